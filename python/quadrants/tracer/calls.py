"""Calls: inlined funcs, Python's builtins, and anything else, which simply runs while compiling."""

from __future__ import annotations

import ast
import functools
import types
import warnings
from collections.abc import Callable
from typing import Any

from quadrants import _core
from quadrants.lang import atomics, expr, ops, structs
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError
from quadrants.lang.function import Function
from quadrants.lang.operand import Operand
from quadrants.tracer import text
from quadrants.tracer.attributes import attribute
from quadrants.tracer.expressions import expand, is_static, referred
from quadrants.tracer.frame import Frame, handles
from quadrants.tracer.inlining import inline, is_by_reference
from quadrants.types.annotations import Template


def _extreme(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(
        *(operands[0] if len(operands) == 1 and getattr(operands[0], "ndim", True) else operands)
    )


# What Python's builtins mean when they are given a run-time value or a vector.
_BUILTINS: dict[Any, Callable[..., Any]] = {
    min: _extreme(ops.min),
    max: _extreme(ops.max),
    int: lambda x: ops.cast(x, int),
    float: lambda x: ops.cast(x, float),
    bool: lambda x: ops.cast(x, bool),
    any: lambda x: expr.to_expr(x).any(),
    all: lambda x: expr.to_expr(x).all(),
}
# These compare or show their arguments.
_READ_FIELDS = (min, max, sorted, str, repr, ascii, format)


def _is_vector_or_runtime(value: Any) -> bool:
    return isinstance(value, Operand) or expr.has_runtime_value(value)


@handles(ast.Call)
def _call(frame: Frame, node: ast.Call) -> Any:
    callee = frame.visit(node.func)
    bound: tuple[Any, ...] = ()
    if isinstance(type(callee).__call__, Function):
        callee = attribute(frame, callee, "__call__")
    if isinstance(callee, types.MethodType) and isinstance(inner := callee.__func__, (Function, _core.Launcher)):
        bound, callee = (callee.__self__,), inner
        if isinstance(node.func, ast.Attribute):
            bound = (_changeable(frame, node.func.value, "self", bound[0]),)
    if isinstance(callee, _core.Launcher):
        raise QuadrantsSyntaxError("a kernel cannot be called from inside a kernel; make it a @qd.func")
    if isinstance(callee, Function):
        return _call_func(frame, node, callee, list(bound))
    if callee is ops.static:
        return _call_static(frame, node)
    if callee is ops.select and len(node.args) == 3 and _is_positional(node):
        return _call_select(frame, node)
    if (callee is len or callee is getattr or callee is hasattr) and _is_positional(node):
        return _call_inspector(frame, callee, frame.visit(node.args[0]), *expand(frame, node.args[1:]))
    if callee is super and not node.args:
        return super(frame.look_up("__class__"), frame.scopes[0][frame.source.names[0]])
    frame.trace.captures.whole(callee)
    is_users = not frame.source.is_library or frame.trace.captures.step_of(callee) is not None
    log = frame.trace.call_log if is_users else None
    evaluate = functools.partial(_for_replay, frame) if log and log.replays(callee) else frame.value
    if type(callee) is types.FunctionType and callee in atomics.TAKE_A_PLACE and node.args:
        args = [frame.visit(node.args[0]), *expand(frame, node.args[1:])]
    else:
        args = list(expand(frame, node.args, evaluate))
    kwargs = _keywords(frame, node, lambda _, value: evaluate(value))
    if callee is print:
        return text.kernel_print(frame, *args, **kwargs)
    if isinstance(callee, (type, types.BuiltinFunctionType)):
        if isinstance(owner := getattr(callee, "__self__", None), str) and callee.__name__ == "format":
            return text.str_format(owner, args, kwargs)
        if callee in _BUILTINS and any(map(_is_vector_or_runtime, args)):
            callee = _BUILTINS[callee]
        elif callee in (min, max) and not frame.trace.in_static and any(isinstance(arg, float) for arg in args):
            # The type of a variable must not depend on which constant wins.
            return float(callee(*args, **kwargs) if kwargs else _BUILTINS[callee](*args))
        elif callee is str and len(args) == 1 and expr.has_runtime_value(args):
            return text.Text(text.pieces_of(args[0]))
        if callee in _READ_FIELDS or isinstance(owner, (list, tuple)):
            frame.trace.captures.fields((args, owner if isinstance(owner, (list, tuple)) else None))
    result = log.call(callee, args, kwargs) if log else callee(*args, **kwargs)
    _warn_if_foreign(frame, node, callee)
    return frame.trace.unwrap(result)


def _for_replay(frame: Frame, node: ast.expr) -> Any:
    """Evaluate an argument of a call that the cache makes again, which repeats whatever methods of it the call runs."""
    value = frame.visit(node)
    return value if frame.trace.captures.is_opaque(value) else frame.trace.read(value)


def _warn_if_foreign(frame: Frame, node: ast.Call, callee: Any) -> None:
    """Python's builtins are left out, since no one mistakes them for funcs."""
    trace = frame.trace
    if trace.in_static or trace.in_dead_code or trace.runs_now or frame.source.is_library:
        return
    home = getattr(callee, "__module__", None) or type(callee).__module__
    if home.partition(".")[0] not in ("quadrants", "builtins"):
        message = (
            f"{ast.unparse(node.func)} is not a func, so Python runs it once, while compiling; "
            "make it a @qd.func, or say that this is meant with qd.static(...)"
        )
        warnings.warn_explicit(message, SyntaxWarning, frame.source.file, node.lineno)


def _is_positional(node: ast.Call) -> bool:
    return bool(node.args) and not node.keywords and not any(isinstance(arg, ast.Starred) for arg in node.args)


def _call_inspector(frame: Frame, callee: Callable[..., Any], base: Any, *args: Any) -> Any:
    """`len`, `getattr` and `hasattr` are reads rather than calls, and guard just what they look at."""
    captures = frame.trace.captures
    if callee is len and not args:
        return captures.length(base)
    if callee is hasattr and len(args) == 1:
        return captures.has_attribute(base, args[0])
    if callee is getattr and len(args) in (1, 2):
        is_missing = len(args) == 2 and not captures.has_attribute(base, args[0])
        return args[1] if is_missing else attribute(frame, base, args[0])
    return callee(base, *args)


def _keywords(frame: Frame, node: ast.Call, evaluate: Callable[[str, ast.expr], Any]) -> dict[str, Any]:
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        more = (
            frame.value(keyword.value) if keyword.arg is None else {keyword.arg: evaluate(keyword.arg, keyword.value)}
        )
        if repeated := kwargs.keys() & more.keys():
            raise QuadrantsSyntaxError(f"the argument '{repeated.pop()}' is given twice")
        kwargs.update(more)
    return kwargs


def _call_static(frame: Frame, node: ast.Call) -> Any:
    outer, frame.trace.in_static = frame.trace.in_static, True
    try:
        if len(node.args) == 1 and _is_positional(node):
            value = frame.trace.pass_on(frame.visit(node.args[0]))
            if isinstance(value, expr.RunTimeValue):
                raise QuadrantsCompilationError("qd.static needs a value that is known while compiling, not a struct")
            return ops.static(value)
        return ops.static(*expand(frame, node.args))
    finally:
        frame.trace.in_static = outer


def _call_select(frame: Frame, node: ast.Call) -> Any:
    """Both arms are evaluated, but a read in the arm that a scalar condition does not choose never fails."""
    condition, arms = frame.value(node.args[0]), []
    if isinstance(condition, Operand) and condition.get_shape():
        return ops.select(condition, *expand(frame, node.args[1:]))
    for arm, holds in zip(node.args[1:], (True, False), strict=True):
        outer = frame.builder.guard_reads(expr.native(condition), holds)
        arms.append(frame.value(arm))
        frame.builder.restore_read_guard(outer)
    return ops.select(condition, *arms)


def _changeable(frame: Frame, node: ast.expr, name: str, value: Any) -> Any:
    """Give variables to a struct or vector that a call made, since a func may change what it takes by reference."""
    is_compound = isinstance(value, structs.Struct) or (isinstance(value, expr.Expr) and value.ndim > 0)
    return frame.copy_in(name, value) if is_compound and isinstance(node, ast.Call) else value


def _reference(frame: Frame, node: ast.expr) -> Any:
    """Evaluate an argument so that it keeps its places, through a list or a static choice between names too."""
    if isinstance(node, (ast.List, ast.Tuple)):
        return referred(frame, node)
    if isinstance(node, ast.IfExp) and is_static(frame, node.test):
        if all(isinstance(arm, (ast.Name, ast.Attribute, ast.Subscript)) for arm in (node.body, node.orelse)):
            return frame.visit(node.body if frame.value(node.test) else node.orelse)
    return frame.visit(node)


def _call_func(frame: Frame, node: ast.Call, function: Function, args: list[Any]) -> Any:
    names = function.source.names

    def passed(name: str, value: Any) -> Any:
        return value if is_by_reference(function, name, value) else frame.trace.pass_on(value)

    def evaluate(name: str, argument: ast.expr) -> Any:
        if isinstance(function.source.annotations.get(name), Template):
            return _changeable(frame, argument, name, _reference(frame, argument))
        return passed(name, frame.visit(argument))

    def next_name() -> str:
        return names[len(args)] if len(args) < len(names) else ""

    for argument in node.args:
        if isinstance(argument, ast.Starred):
            for value in frame.trace.refer(frame.visit(argument.value)):
                args.append(passed(next_name(), frame.trace.unwrap(value)))
        else:
            args.append(evaluate(next_name(), argument))
    kwargs = _keywords(frame, node, evaluate)
    frame.locate(node.lineno)
    return inline(frame, function, args, kwargs)
