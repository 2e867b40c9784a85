"""Names, containers, attributes, subscripts and operators."""

from __future__ import annotations

import ast
import functools
import operator
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from quadrants.lang import expr, matrix, ops, state
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr, RunTimeValue
from quadrants.lang.function import Function
from quadrants.lang.operand import Operand
from quadrants.lang.structs import Struct
from quadrants.simt import tiles
from quadrants.storage.containers import Container
from quadrants.tracer import errors, structs, text
from quadrants.tracer.arrays import TracedArray
from quadrants.tracer.captures import is_plain
from quadrants.tracer.frame import NUMERIC, Frame, handles
from quadrants.types.scalars import is_real_number

# Each has Python's operator, for static operands, and the name of ours.
BINARY: dict[type, tuple[Callable[[Any, Any], Any], str]] = {
    ast.Add: (operator.add, "add"),
    ast.Sub: (operator.sub, "sub"),
    ast.Mult: (operator.mul, "mul"),
    ast.Div: (operator.truediv, "div"),
    ast.FloorDiv: (operator.floordiv, "floor_div"),
    ast.Mod: (operator.mod, "mod"),
    ast.Pow: (operator.pow, "pow"),
    ast.LShift: (operator.lshift, "shl"),
    ast.RShift: (operator.rshift, "shr"),
    ast.BitAnd: (operator.and_, "and"),
    ast.BitOr: (operator.or_, "or"),
    ast.BitXor: (operator.xor, "xor"),
    ast.MatMult: (operator.matmul, "matmul"),
    ast.Eq: (operator.eq, "eq"),
    ast.NotEq: (operator.ne, "ne"),
    ast.Lt: (operator.lt, "lt"),
    ast.LtE: (operator.le, "le"),
    ast.Gt: (operator.gt, "gt"),
    ast.GtE: (operator.ge, "ge"),
}
_UNARY: dict[type, Callable[[Any], Any]] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}


def _widened(value: Any) -> Any:
    """A constant has Python's precision, whatever its width in NumPy."""
    if not isinstance(value, np.generic):
        return value
    return int(value) if isinstance(value, np.integer) else np.float64(value) if is_real_number(value) else value


def _equal_tuples(left: tuple[Any, ...], right: tuple[Any, ...]) -> Any:
    if len(left) != len(right):
        return False
    return functools.reduce(operator.and_, (expr.to_expr(a == b).all() for a, b in zip(left, right, strict=True)))


def calls(frame: Frame, node: ast.expr, function: Any) -> bool:
    """Whether `node` calls `function`. Other methods are not looked up: a property on the way may have effects."""
    if not isinstance(node, ast.Call) or getattr(node.func, "attr", function.__name__) != function.__name__:
        return False
    root = node.func
    while isinstance(root, ast.Attribute):
        root = root.value
    return isinstance(root, ast.Name) and frame.visit(node.func) is function


def is_static(frame: Frame, node: ast.expr) -> bool:
    return calls(frame, node, ops.static)


def truth(frame: Frame, node: ast.expr, value: Any) -> bool:
    """Decide on a Python object. Outside `qd.static`, one that is always true stands where a number was meant."""
    if not (frame.trace.in_static or is_static(frame, node)):
        if isinstance(value, (Struct, RunTimeValue, TracedArray, Container)):
            raise QuadrantsTypeError("a condition must be an integer or a comparison, not a struct or a whole array")
        if isinstance(value, (Function, types.MethodType)):
            raise QuadrantsTypeError("a condition must be an integer or a comparison, not a func or method; call it")
    return bool(value)


def _guard_compared(left: Any, right: Any) -> None:
    if not is_plain(left) and not is_plain(right):
        state.require_trace().captures.fields((left, right))


def binary(op: ast.AST, left: Any, right: Any) -> Any:
    if isinstance(op, (ast.Is, ast.IsNot)):
        return (left is right) == isinstance(op, ast.Is)
    if isinstance(op, (ast.In, ast.NotIn)):
        if expr.has_runtime_value((left, right)):
            raise QuadrantsSyntaxError("'in' needs operands that are known while compiling")
        _guard_compared(left, right)
        return (left in right) == isinstance(op, ast.In)
    python, name = BINARY[type(op)]
    if isinstance(left, str) and name == "mod":
        return text.percent(left, right)
    if type(left) is Expr or (type(right) is Expr and isinstance(left, (*NUMERIC, list, tuple, np.ndarray))):
        return expr.apply(name, (left, right))
    if isinstance(op, ast.cmpop):
        _guard_compared(left, right)
    if name in ("eq", "ne"):
        in_static = state.require_trace().in_static
        for array, number in ((left, right), (right, left)):
            if isinstance(array, (TracedArray, Container)) and isinstance(number, NUMERIC) and not in_static:
                raise QuadrantsTypeError("a whole array cannot be compared with a number; index it, as in x[None]")
        if isinstance(left, tuple) and isinstance(right, tuple) and expr.has_runtime_value((left, right)):
            return python(_equal_tuples(left, right), True)
    return python(_widened(left), _widened(right))


@handles(ast.Constant)
def _constant(frame: Frame, node: ast.Constant) -> Any:
    return node.value


@handles(ast.Name)
def _name(frame: Frame, node: ast.Name) -> Any:
    value = frame.look_up(node.id)
    return value if type(value) is Expr else frame.trace.unwrap(value)


@handles(ast.BinOp)
def _binary(frame: Frame, node: ast.BinOp) -> Any:
    # A long sum leans left, and would otherwise use up Python's stack.
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    result = frame.value(chain[-1].left)
    for link in reversed(chain):
        try:
            result = binary(link.op, result, frame.value(link.right))
        except Exception as error:
            raise errors.located(error, frame.index, frame.source, link) from None
    return result


@handles(ast.UnaryOp)
def _unary(frame: Frame, node: ast.UnaryOp) -> Any:
    operand = frame.value(node.operand)
    if isinstance(node.op, ast.Not):
        return (
            matrix.apply("logical_not", operand)
            if isinstance(operand, Operand)
            else not truth(frame, node.operand, operand)
        )
    return _UNARY[type(node.op)](_widened(operand))


def expand(frame: Frame, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], Any] | None = None) -> Iterator[Any]:
    """Yield the values of a list of expressions, some of which may be starred."""
    for node in nodes:
        if isinstance(node, ast.Starred):
            yield from frame.value(node.value)
        else:
            yield (evaluate or frame.value)(node)


def referred(frame: Frame, node: ast.List | ast.Tuple) -> Any:
    """Make a list or tuple that holds the variables and elements that it names, and not their values."""
    items: list[Any] = []
    for item in node.elts:
        if isinstance(item, ast.Starred):
            items += frame.trace.refer(frame.visit(item.value))
        elif isinstance(item, (ast.List, ast.Tuple)):
            items.append(referred(frame, item))
        else:
            items.append(frame.trace.refer(frame.visit(item)))
    return items if isinstance(node, ast.List) else tuple(items)


@handles(ast.Tuple)
def _tuple(frame: Frame, node: ast.Tuple) -> Any:
    return referred(frame, node) if frame.trace.in_static else tuple(expand(frame, node.elts))


@handles(ast.List)
def _list(frame: Frame, node: ast.List) -> Any:
    return referred(frame, node) if frame.trace.in_static else list(expand(frame, node.elts))


@handles(ast.Dict)
def _dict(frame: Frame, node: ast.Dict) -> Any:
    result: dict[Any, Any] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        result.update(frame.value(value) if key is None else {_static_key(frame.value(key)): frame.value(value)})
    return result


@handles(ast.Slice)
def _slice(frame: Frame, node: ast.Slice) -> Any:
    return slice(*[None if part is None else frame.value(part) for part in (node.lower, node.upper, node.step)])


def _static_key(key: Any) -> Any:
    if expr.has_runtime_value(key):
        raise QuadrantsTypeError(
            "a Python list, tuple, dict or NumPy array needs an index that is known while compiling; "
            "use qd.static, a qd.Vector or an array argument"
        )
    return key


def array_of(frame: Frame, container: Container) -> TracedArray:
    """Return a captured container whose elements the kernel is about to use."""
    if frame.trace.captures.is_only_a_variable.get(id(container)) and container._storage is not None:
        raise QuadrantsCompilationError(
            "a kernel cannot use the elements of a global ndarray; "
            "pass it as an argument or an attribute of one, or use a field"
        )
    return frame.trace.array(container)


def index(frame: Frame, base: Any, key: Any) -> Any:
    if isinstance(base, (Expr, TracedArray, structs.UnpackedVector)):
        return base[key]
    if isinstance(base, Struct):
        if tiles.is_tile(base) and isinstance(key, slice) and key.start is key.stop is key.step is None:
            return base
        if not isinstance(key, str):
            raise QuadrantsTypeError("a struct is indexed by the name of a member")
        return structs.member(frame.trace, base, key)
    if isinstance(base, Container):
        return array_of(frame, base)[key]
    if isinstance(base, Operand):
        return frame.trace.read(base)[key]
    captures, method = frame.trace.captures, getattr(type(base), "__getitem__", None)
    if isinstance(method, Function):
        return frame.inline(captures.attribute(base, "__getitem__").__func__, (base, key), {})
    if not isinstance(method, types.FunctionType) or captures.step_of(base) is None:
        return frame.trace.unwrap(captures.item(base, _static_key(key)))
    # Like a property, it is traced if it computes at run time.
    if not expr.has_runtime_value(key):
        is_known, value = frame.trial(lambda: captures.item(base, key))
        if is_known:
            return frame.trace.unwrap(value)
    return frame.inline(Function(captures.attribute(base, "__getitem__").__func__, True), (base, key), {})


@handles(ast.Subscript)
def _subscript(frame: Frame, node: ast.Subscript) -> Any:
    return index(frame, frame.visit(node.value), frame.value(node.slice))
