"""Calls: inlined funcs, Python's builtins, and anything else, which simply runs while compiling."""

from __future__ import annotations

import ast
import functools
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from quadrants import _core
from quadrants.lang import atomics, expr, ops, structs
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.lang.function import Function
from quadrants.lang.operand import Operand
from quadrants.storage.containers import Ndarray
from quadrants.tracer import text
from quadrants.tracer.arrays import TracedArray
from quadrants.tracer.captures import is_plain
from quadrants.tracer.choices import merge
from quadrants.tracer.expressions import attribute, expand
from quadrants.tracer.frame import NUMERIC, Flow, Frame, handles
from quadrants.types.annotations import NDArray, Ref, Template
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import is_scalar_type, resolve
from quadrants.types.structs import StructType


def _extreme(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*(operands[0] if len(operands) == 1 else operands))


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


def _is_vector_or_runtime(value: Any) -> bool:
    return isinstance(value, Operand) or expr.has_runtime_value(value)


@handles(ast.Call)
def _call(frame: Frame, node: ast.Call) -> Any:
    callee = frame.visit(node.func)
    bound: tuple[Any, ...] = ()
    if isinstance(callee, types.MethodType) and isinstance(inner := callee.__func__, (Function, _core.Launcher)):
        bound, callee = (callee.__self__,), inner
        if isinstance(bound[0], structs.Struct) and isinstance(getattr(node.func, "value", None), ast.Call):
            bound = (frame.copy_in("self", bound[0]),)  # A method may change a temporary.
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
    frame.trace.captures.whole(callee)
    if type(callee) is types.FunctionType and callee in atomics.TAKE_A_PLACE and node.args:
        args = [frame.visit(node.args[0]), *expand(frame, node.args[1:])]
    else:
        args = list(expand(frame, node.args))
    kwargs = _keywords(frame, node, lambda _, value: frame.value(value))
    if callee is print:
        return text.kernel_print(frame, *args, **kwargs)
    if isinstance(callee, (type, types.BuiltinFunctionType)):
        if isinstance(template := getattr(callee, "__self__", None), str) and callee.__name__ == "format":
            return text.str_format(template, args, kwargs)
        if callee in _BUILTINS and any(map(_is_vector_or_runtime, args)):
            callee = _BUILTINS[callee]
        elif callee in (min, max) and not frame.trace.in_static and any(isinstance(arg, float) for arg in args):
            # The type of a variable must not depend on which constant wins.
            return float(callee(*args, **kwargs))
        elif callee is str and len(args) == 1 and expr.has_runtime_value(args):
            return text.Text(text.pieces_of(args[0]))
    return callee(*args, **kwargs)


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
            return ops.static(frame.trace.pass_on(frame.visit(node.args[0])))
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


def _is_by_reference(function: Function, name: str, value: Any) -> bool:
    source = function.source
    if isinstance(source.annotations.get(name), (Template, Ref)):
        return True
    return function.takes_self and isinstance(value, structs.Struct) and name == source.names[0]


def _call_func(frame: Frame, node: ast.Call, function: Function, args: list[Any]) -> Any:
    source = function.source

    def evaluate(name: str | None, argument: ast.expr) -> Any:
        value = frame.visit(argument)
        by_reference = isinstance(value, Ndarray) or _is_by_reference(function, name or "", value)
        return value if by_reference else frame.trace.pass_on(value)

    for argument in node.args:
        if isinstance(argument, ast.Starred):
            args += frame.value(argument.value)
        else:
            args.append(evaluate(source.names[len(args)] if len(args) < len(source.names) else None, argument))
    kwargs = _keywords(frame, node, evaluate)
    frame.locate(node.lineno)
    return inline(frame, function, args, kwargs)


def _parameter(caller: Frame, function: Function, name: str, value: Any) -> Any:
    """Return what the parameter `name` stands for in the body."""
    if _is_by_reference(function, name, value):
        return value
    annotation, owner = function.source.annotations.get(name), function.source.name
    if annotation is NDArray or isinstance(annotation, NDArray):
        if not isinstance(value, (TracedArray, Ndarray)):
            raise QuadrantsTypeError(f"'{name}' of {owner} needs an ndarray, not {type(value).__name__}")
        return value
    value = caller.trace.pass_on(value)
    if is_scalar_type(annotation):
        value = ops.cast(value, annotation)
    elif isinstance(annotation, MatrixType):
        value = expr.to_expr(value)
        if not annotation.admits(value.get_shape()):
            raise QuadrantsSyntaxError(
                f"'{name}' of {owner} needs a {annotation}, not a value of shape {value.get_shape()}"
            )
    elif isinstance(annotation, StructType) and not isinstance(value, structs.Struct):
        raise QuadrantsSyntaxError(f"'{name}' of {owner} needs a {annotation}, not {value!r}")
    return caller.copy_in(name, value)


def result_annotations(annotation: Any) -> Sequence[Any] | None:
    """Return the parts of an annotation for several results, or None if it is for one."""
    if isinstance(annotation, (tuple, list)):
        return annotation
    return typing.get_args(annotation) if typing.get_origin(annotation) is tuple else None


def _cast_result(value: Any, annotation: Any) -> Any:
    if is_scalar_type(annotation) and isinstance(value, NUMERIC):
        return ops.cast(value, resolve(annotation))
    parts = result_annotations(annotation)
    if parts and isinstance(value, (tuple, list)) and len(parts) == len(value):
        return tuple(map(_cast_result, value, parts))
    return value


def inline(caller: Frame, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if function.call_convention is not None:
        return function.call_convention(caller, args, kwargs)
    trace, source = caller.trace, function.source
    if function.requires_top_level and trace.builder.depth > 0:
        raise QuadrantsSyntaxError(f"{source.name} cannot be called inside a run-time branch or loop")
    if len(args) + len(kwargs) < len(source.names) and not is_plain(source.function.__defaults__):
        # This gives mutable defaults their steps, so that what is read from them is guarded.
        trace.captures.whole(
            trace.captures.attribute(trace.captures.attribute(function, "__wrapped__"), "__defaults__")
        )
    arguments = zip(source.names, source.bind(args, kwargs), strict=True)
    return inline_body(caller, function, {name: _parameter(caller, function, name, value) for name, value in arguments})


def inline_body(caller: Frame, function: Function, parameters: dict[str, Any]) -> Any:
    """Trace the body of `function` in a new frame, whose outermost scope is `parameters`, and return its result."""
    trace, source = caller.trace, function.source
    frame = Frame(trace, source, function)
    frame.scopes[0] = parameters
    body, annotation = source.tree.body, source.annotations.get("return")

    in_static, trace.in_static = trace.in_static, False
    trace.frames.append(frame)
    trace.builder.begin_call()
    flow = frame.block(body)
    trace.builder.end()
    trace.frames.pop()
    trace.in_static = in_static
    caller.locate(caller.line)

    if annotation is not None and not frame.returns:
        raise QuadrantsSyntaxError(f"{source.name} has a return type, but returns nothing")
    if flow is not Flow.LEFT and any(value is not None for _, value in frame.returns):
        raise QuadrantsCompilationError(f"{source.name} returns a value on some paths, but not on all")
    results = [(flag, _cast_result(trace.read(value), annotation)) for flag, value in frame.returns]
    last = results.pop()[1] if results else None
    return functools.reduce(
        lambda later, site: merge(typing.cast(Expr, site[0]), site[1], later), reversed(results), last
    )


Frame.inline = inline
