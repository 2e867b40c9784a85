"""Expressions that skip an operand: `and`, `or`, comparison chains and the conditional expression."""

from __future__ import annotations

import ast
import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

from quadrants import _core
from quadrants.lang import expr, matrix, structs
from quadrants.lang.exception import QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr, RunTimeValue
from quadrants.lang.operand import Operand
from quadrants.tracer.arrays import TracedArray
from quadrants.tracer.errors import TraceError
from quadrants.tracer.expressions import binary, truth
from quadrants.tracer.frame import NUMERIC, Frame, handles
from quadrants.types.scalars import BY_CODE, f64


class FloatLiterals(RunTimeValue):
    """One of several float literals, chosen at run time. Like each of them, it is exact until it meets its final type.

    Dead code removal drops the form that goes unused.
    """

    def __init__(self, rounded: Expr, exact: Expr) -> None:
        self.rounded, self.exact = rounded, exact

    @staticmethod
    def of(value: Any) -> Any:
        return FloatLiterals(expr.to_expr(value), expr.assemble((), [value], f64)) if type(value) is float else value

    def read(self) -> FloatLiterals:
        return FloatLiterals(self.rounded.read(), self.exact.read())

    def beside(self, other: Any) -> Expr:
        if not isinstance(other, Expr) or _core.promote(other.dtype.code, code := self.rounded.dtype.code) == code:
            return self.rounded
        return self.exact.cast(BY_CODE[_core.promote(other.dtype.code, code)])


def settled(value: Any) -> Any:
    """Give float literals that have met no other type the default one."""
    if type(value) in (list, tuple) and expr.has_runtime_value(value):
        return type(value)(map(settled, value))
    return value.rounded if isinstance(value, FloatLiterals) else value


def _merge_literals(condition: Expr, yes: Any, no: Any) -> Any:
    if not isinstance(no, FloatLiterals):
        return merge(condition, yes.beside(no), no)
    if not isinstance(yes, FloatLiterals):
        return merge(condition, yes, no.beside(yes))
    return FloatLiterals(merge(condition, yes.rounded, no.rounded), merge(condition, yes.exact, no.exact))


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_make")


def carry_out(frame: Frame, value: Any, depth: int) -> Any:
    """Make `value` readable after the regions below `depth` have ended."""
    if isinstance(value, Expr):
        return Expr(frame.builder.carry_out(value.read().node, depth))
    if isinstance(value, FloatLiterals):
        return FloatLiterals(carry_out(frame, value.rounded, depth), carry_out(frame, value.exact, depth))
    if isinstance(value, structs.TracedStruct):
        return structs.mapped(value, lambda _, member: carry_out(frame, member, depth))
    if type(value) in (list, tuple):
        return type(value)([carry_out(frame, item, depth) for item in value])
    if _is_named_tuple(value) and expr.has_runtime_value(value):
        return value._make(carry_out(frame, tuple(value), depth))
    if type(value) is dict and expr.has_runtime_value(list(value.values())):
        return {key: carry_out(frame, item, depth) for key, item in value.items()}
    return value


def merge(condition: Expr, yes: Any, no: Any) -> Any:
    """Choose at run time between two values of one structure."""
    if isinstance(yes, (list, tuple)) and isinstance(no, (list, tuple)) and len(yes) == len(no):
        merged = [merge(condition, a, b) for a, b in zip(yes, no, strict=True)]
        if _is_named_tuple(yes) and type(yes) is type(no):
            return type(yes)(*merged)
        return tuple(merged) if isinstance(yes, tuple) else merged
    if type(yes) is dict and type(no) is dict and yes.keys() == no.keys():
        return {key: merge(condition, item, no[key]) for key, item in yes.items()}
    if isinstance(yes, FloatLiterals) or isinstance(no, FloatLiterals):
        return _merge_literals(condition, FloatLiterals.of(yes), FloatLiterals.of(no))
    if isinstance(yes, NUMERIC) and isinstance(no, NUMERIC):
        return expr.apply("select", (condition, yes, no))
    if isinstance(yes, structs.Struct) and isinstance(no, structs.Struct):
        others = structs.matching_members(yes, structs.at_run_time(no))
        return structs.mapped(yes, lambda name, member: merge(condition, member, others[name]))
    if yes is not no:
        raise QuadrantsTypeError(f"cannot choose between {_describe(yes)} and {_describe(no)} at run time")
    return yes


def _describe(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"{len(value)} values"
    return "a number, vector or matrix" if isinstance(value, NUMERIC) else "nothing" if value is None else repr(value)


def _lazily(frame: Frame, condition: Expr, yes: Callable[[], Any], no: Callable[[], Any]) -> tuple[Any, Any]:
    """Trace each arm under its side of `condition`, and return both results."""
    if frame.stepper:
        return frame.stepper.choose(condition, yes, no)
    builder, depth = frame.builder, frame.builder.depth
    builder.begin_if(condition.node)
    with frame.scope():
        first = carry_out(frame, yes(), depth)
    builder.begin_else()
    with frame.scope():
        second = carry_out(frame, no(), depth)
    builder.end()
    return first, second


def _combine(frame: Frame, is_and: bool, left: Any, right: Callable[[], Any]) -> Any:
    name = "logical_and" if is_and else "logical_or"
    if not isinstance(left, Operand):
        return right() if bool(left) == is_and else left
    if not frame.trace.config.short_circuit_operators:
        return matrix.apply("and" if is_and else "or", left, right())
    if left.get_shape():
        return matrix.apply(name, left, right())
    assert isinstance(left, Expr)
    wanted = left if is_and else expr.apply("logical_not", (left,))
    return expr.apply(name, (left, _lazily(frame, wanted, right, lambda: None)[0]))


@handles(ast.BoolOp)
def _bool_op(frame: Frame, node: ast.BoolOp) -> Any:
    def evaluate(operand: ast.expr) -> Any:
        value = frame.value(operand)
        if operand is not node.values[-1] and not isinstance(value, Operand):
            truth(frame, operand, value)
        return value

    result = evaluate(node.values[0])
    for operand in node.values[1:]:
        result = _combine(frame, isinstance(node.op, ast.And), result, functools.partial(evaluate, operand))
    return result


def _identity(frame: Frame, op: ast.cmpop, left: Any, right: Any) -> bool:
    """`is` and `is not` depend on which objects they are given, and not on what is in them."""
    if (isinstance(left, Expr) and right is not None) or (isinstance(right, Expr) and left is not None):
        raise QuadrantsSyntaxError("`is` cannot compare values that are known only at run time; use ==")
    frame.trace.captures.distinct(left, right)
    if isinstance(left, TracedArray) or isinstance(right, TracedArray):
        left, right = frame.trace.read(left), frame.trace.read(right)
    return binary(op, left, right)


@handles(ast.Compare)
def _compare(frame: Frame, node: ast.Compare) -> Any:
    if all(isinstance(op, (ast.Is, ast.IsNot)) for op in node.ops):
        operands = [frame.visit(operand) for operand in (node.left, *node.comparators)]
        return all(map(functools.partial(_identity, frame), node.ops, operands, operands[1:]))

    def chain(left: Any, position: int) -> Any:
        right = frame.value(node.comparators[position])
        result = binary(node.ops[position], left, right)
        if position + 1 == len(node.ops):
            return result
        return _combine(frame, True, result, lambda: chain(right, position + 1))

    return chain(frame.value(node.left), 0)


def _type_only(frame: Frame, node: ast.expr) -> Any:
    """Trace an arm that is never taken, and return a stand-in for its value. Return None if it does not compile."""
    value = None
    with contextlib.suppress(TraceError), frame.dead_code():
        value = frame.value(node)
    if not isinstance(value, Expr):
        return value
    return expr.assemble(value.get_shape(), [0] * math.prod(value.get_shape()), value.dtype)


@handles(ast.IfExp)
def _conditional(frame: Frame, node: ast.IfExp) -> Any:
    condition = frame.value(node.test)
    if isinstance(condition, Expr):
        return merge(
            condition, *_lazily(frame, condition, lambda: frame.value(node.body), lambda: frame.value(node.orelse))
        )
    chosen, other = (node.body, node.orelse) if truth(frame, node.test, condition) else (node.orelse, node.body)
    result = frame.value(chosen)
    if frame.trace.in_static or frame.trace.in_dead_code or not isinstance(result, NUMERIC):
        return result
    # The arms promote even under a static condition: `0 if first else x[i]` is a float.
    unchosen = _type_only(frame, other)
    if isinstance(result, Operand) and result.get_shape():
        if isinstance(unchosen, Expr):
            unchosen = expr.assemble((), [0], unchosen.dtype)  # Its shape may differ, and then does not count.
    elif isinstance(unchosen, Operand):
        unchosen = expr.to_expr(unchosen)
    if isinstance(unchosen, (Expr, int, float)) and expr.has_runtime_value((result, unchosen)):
        return expr.apply("select", (True, result, unchosen))
    return float(result) if isinstance(unchosen, float) and isinstance(result, int) else result
