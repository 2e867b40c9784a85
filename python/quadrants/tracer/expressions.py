"""Names, containers, attributes, subscripts and operators."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from quadrants.lang import expr, matrix
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.lang.function import Function
from quadrants.lang.operand import Operand
from quadrants.lang.structs import Struct
from quadrants.storage.containers import Container
from quadrants.tracer import errors, structs, text
from quadrants.tracer.arrays import TracedArray
from quadrants.tracer.frame import NUMERIC, Frame, handles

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


def binary(op: ast.AST, left: Any, right: Any) -> Any:
    if isinstance(op, (ast.Is, ast.IsNot)):
        return (left is right) == isinstance(op, ast.Is)
    if isinstance(op, (ast.In, ast.NotIn)):
        if expr.has_runtime_value((left, right)):
            raise QuadrantsSyntaxError("'in' needs operands that are known while compiling")
        return (left in right) == isinstance(op, ast.In)
    python, name = BINARY[type(op)]
    if isinstance(left, str) and name == "mod":
        return text.percent(left, right)
    if type(left) is Expr or (type(right) is Expr and isinstance(left, (*NUMERIC, list, tuple, np.ndarray))):
        return expr.apply(name, (left, right))
    return python(left, right)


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
        return matrix.apply("logical_not", operand) if isinstance(operand, Operand) else not operand
    return _UNARY[type(node.op)](operand)


def expand(frame: Frame, nodes: Sequence[ast.expr]) -> Iterator[Any]:
    """Yield the values of a list of expressions, some of which may be starred."""
    for node in nodes:
        if isinstance(node, ast.Starred):
            yield from frame.value(node.value)
        else:
            yield frame.value(node)


@handles(ast.Tuple)
def _tuple(frame: Frame, node: ast.Tuple) -> Any:
    return tuple(expand(frame, node.elts))


@handles(ast.List)
def _list(frame: Frame, node: ast.List) -> Any:
    return list(expand(frame, node.elts))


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
        if not isinstance(key, str):
            raise QuadrantsTypeError("a struct is indexed by the name of a member")
        return structs.member(frame.trace, base, key)
    if isinstance(base, Container):
        return array_of(frame, base)[key]
    if isinstance(base, Operand):
        return frame.trace.read(base)[key]
    if isinstance(getattr(type(base), "__getitem__", None), Function):
        return frame.inline(frame.trace.captures.attribute(base, "__getitem__").__func__, (base, key), {})
    return frame.trace.unwrap(frame.trace.captures.item(base, _static_key(key)))


@handles(ast.Subscript)
def _subscript(frame: Frame, node: ast.Subscript) -> Any:
    return index(frame, frame.visit(node.value), frame.value(node.slice))
