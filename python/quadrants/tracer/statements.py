"""Assignments, branches, assertions and returns."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from quadrants.lang import atomics, expr, ops, state, structs
from quadrants.lang.exception import QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr, RunTimeValue
from quadrants.lang.operand import Operand
from quadrants.simt import tiles
from quadrants.tracer import text
from quadrants.tracer.early_returns import return_early
from quadrants.tracer.expressions import binary, is_static, truth
from quadrants.tracer.frame import NUMERIC, Flow, Frame, handles
from quadrants.tracer.inlining import result_annotations
from quadrants.tracer.structs import UnpackedVector
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import f16, is_real, is_scalar_type, resolve, u1
from quadrants.types.structs import StructType


def unpack(targets: list[ast.expr], value: Any) -> list[tuple[ast.expr, Any]]:
    if not isinstance(value, (list, tuple, range)) and not (isinstance(value, Operand) and value.ndim == 1):
        raise QuadrantsSyntaxError(f"cannot unpack {value!r} into {len(targets)} names")
    values = list(value)
    if len(values) != len(targets):
        raise QuadrantsSyntaxError(f"cannot unpack {len(values)} values into {len(targets)} names")
    return list(zip(targets, values, strict=True))


def _store(target: Any, value: Any, node: ast.expr) -> None:
    if isinstance(target, (list, tuple)) and isinstance(value, (list, tuple)) and len(target) == len(value):
        for part, item in zip(target, value, strict=True):
            _store(part, item, node)
    elif isinstance(target, tiles.Window) or isinstance(value, tiles.Window):
        tiles.transfer(target, value)
    elif isinstance(target, Expr) and target.is_place:
        expr.store(target, value)
    elif isinstance(target, structs.TracedStruct):
        for name, item in structs.matching_members(target, value).items():
            _store(target._get_member(name), item, node)
    elif isinstance(target, UnpackedVector):
        target.read()
    elif target is not value:
        raise QuadrantsSyntaxError(
            f"cannot assign to '{ast.unparse(node)}': "
            "kernel parameters, static values and Python objects are constant in a kernel"
        )


def _is_of_type(value: Any, variable: Any) -> bool:
    if not (isinstance(variable, Expr) and variable.is_place):
        return False
    if isinstance(value, Expr):
        return (value.dtype, value.get_shape()) == (variable.dtype, variable.get_shape())
    return type(value) in (bool, int, float) and (resolve(type(value)), ()) == (variable.dtype, variable.get_shape())


def assign(frame: Frame, target: ast.expr, value: Any, static: bool = False) -> None:
    if isinstance(target, (ast.Tuple, ast.List)):
        for part, item in unpack(target.elts, value):
            assign(frame, part, item, static)
    elif not isinstance(target, ast.Name):
        _store(frame.visit(target), value, target)
    elif (scope := frame.scope_of(target.id)) is None:
        frame.scopes[-1][target.id] = value if static else frame.copy_in(target.id, value)
    elif static and scope is frame.scopes[-1] and not isinstance(scope[target.id], (Expr, RunTimeValue)):
        scope[target.id] = value
    elif target.id == "_" and not _is_of_type(value, scope["_"]):
        frame.scopes[-1]["_"] = frame.copy_in("_", value)
    else:
        _store(scope[target.id], value, target)


@handles(ast.Assign)
def _assign(frame: Frame, node: ast.Assign) -> None:
    static, value = is_static(frame, node.value), frame.visit(node.value)
    if not static:
        value = frame.trace.pass_on(value)
    for target in node.targets:
        assign(frame, target, value, static)


@handles(ast.NamedExpr)
def _named(frame: Frame, node: ast.NamedExpr) -> Any:
    assign(frame, node.target, frame.value(node.value))
    return frame.look_up(node.target.id)


def convert(value: Any, annotation: Any) -> Any:
    """Give `value` a declared type."""
    if is_scalar_type(annotation):
        value = ops.cast(value, annotation)
        if value.get_shape():
            raise QuadrantsTypeError(f"expected a scalar of type {resolve(annotation)}, not shape {value.get_shape()}")
        return value
    if isinstance(annotation, StructType):
        if not (isinstance(value, structs.Struct) and structs.conforms(value, annotation)):
            raise QuadrantsTypeError(f"expected a {annotation}, not {value!r}")
        return structs.of_type(annotation, structs.members_of(value))
    if not isinstance(annotation, MatrixType):
        raise QuadrantsTypeError(f"{annotation!r} is not a scalar, vector, matrix or struct type")
    value = expr.to_expr(value) if annotation.element is None else ops.cast(value, annotation.element)
    if not annotation.admits(value.get_shape()):
        raise QuadrantsTypeError(f"expected a {annotation}, not a value of shape {value.get_shape()}")
    return value


@handles(ast.AnnAssign)
def _annotated_assign(frame: Frame, node: ast.AnnAssign) -> None:
    if node.value is None or not isinstance(node.target, ast.Name):
        raise QuadrantsSyntaxError("an annotated assignment needs a name and a value")
    value = convert(frame.value(node.value), frame.value(node.annotation))
    earlier = (frame.scope_of(node.target.id) or {}).get(node.target.id)
    if isinstance(earlier, Expr) and isinstance(value, Expr) and earlier.dtype is not value.dtype:
        raise QuadrantsSyntaxError(f"'{node.target.id}' already has type {earlier.dtype}")
    assign(frame, node.target, value)


def _multiply(target: Expr, factor: Any) -> None:
    """`*=`. `atomic_mul` converts its factor first, so it cannot be used where that would lose the factor."""
    if isinstance(factor, int):
        factor = float(factor) if is_real(target.dtype) else ops.cast(factor, target.dtype)
    builder, typed = state.builder(), expr.to_expr(factor)
    is_wider = is_real(typed.dtype) and typed.dtype.bits > target.dtype.bits
    place = expr.place_of(target, "*=")
    is_fractional = is_real(typed.dtype) and not is_real(target.dtype)

    def scale() -> None:
        builder.scale(place, expr.native(factor), expr.converted_for(place, target.read() * factor).type)

    # A plain update of a shared variable makes its loop serial, so it is still right.
    if (is_fractional or is_wider) and builder.is_variable(place):
        expr.store(target, target.read() * factor)
    elif is_fractional:
        scale()
    elif is_wider and target.dtype is f16:
        size, limits = abs(typed), np.finfo(np.float16)
        is_lost = (size > float(limits.max)) | ((size > 0) & (size < float(limits.smallest_normal)))
        builder.begin_if(is_lost.any().node)
        scale()
        builder.begin_else()
        atomics.atomic_mul(target, factor)
        builder.end()
    else:
        atomics.atomic_mul(target, factor)


_ATOMIC: dict[type, Callable[[Expr, Any], Any]] = {
    ast.Add: atomics.atomic_add,
    ast.Sub: atomics.atomic_sub,
    ast.Mult: _multiply,
    ast.BitAnd: atomics.atomic_and,
    ast.BitOr: atomics.atomic_or,
    ast.BitXor: atomics.atomic_xor,
}


@handles(ast.AugAssign)
def _augmented_assign(frame: Frame, node: ast.AugAssign) -> None:
    if isinstance(node.op, ast.MatMult):
        raise QuadrantsSyntaxError("@= is not supported inside a kernel; write `a = a @ b`")
    target, value = frame.visit(node.target), frame.value(node.value)
    if tiles.is_tile(target):
        return tiles.subtract(target, value, isinstance(node.op, ast.Sub))
    if isinstance(target, structs.Struct):
        raise QuadrantsTypeError("a struct has no arithmetic; update its members one by one")
    if not (isinstance(target, Expr) and target.is_place):
        _store(target, object(), node.target)
    frame.locate(node.lineno)
    update = _ATOMIC.get(type(node.op))
    if target.dtype is u1 and isinstance(node.op, (ast.Add, ast.Sub)):
        frame.trace.warn_once("this counts in a u1, which holds only 0 or 1; start from int(...)")
    if update is None:
        expr.store(target, binary(node.op, target.read(), value))
    else:
        update(target, value)


@handles(ast.Expr)
def _expression(frame: Frame, node: ast.Expr) -> None:
    frame.visit(node.value)


@handles(ast.Pass)
def _pass(frame: Frame, node: ast.Pass) -> None:
    pass


def condition_of(frame: Frame, node: ast.expr) -> Any:
    value = frame.value(node)
    if isinstance(value, Operand) and value.get_shape():
        raise QuadrantsTypeError(f"a condition must be a scalar, not of shape {value.get_shape()}; use any() or all()")
    return expr.native(value) if isinstance(value, NUMERIC) else truth(frame, node, value)


@handles(ast.If)
def _if(frame: Frame, node: ast.If) -> Flow | None:
    if is_static(frame, node.test):
        return frame.block(node.body if frame.value(node.test) else node.orelse)
    frame.builder.begin_if(condition_of(frame, node.test))
    frame.nesting += 1
    flows = [frame.block(node.body)]
    frame.builder.begin_else()
    flows.append(frame.block(node.orelse))
    frame.nesting -= 1
    frame.builder.end()
    return None if None in flows else Flow.LEFT


@handles(ast.Assert)
def _assert(frame: Frame, node: ast.Assert) -> None:
    if not (frame.trace.config.assertions or frame.trace.config.debug):
        return
    frame.builder.begin_if(condition_of(frame, node.test))
    frame.builder.begin_else()
    with frame.scope():
        message = ast.unparse(node.test) if node.msg is None else frame.value(node.msg)
        frame.locate(node.lineno)
        frame.builder.fail(text.pieces_of(message))
    frame.builder.end()


def _kernel_return(frame: Frame, value: Any) -> None:
    annotation = frame.source.annotations.get("return")
    if frame.builder.depth > 0:
        raise QuadrantsSyntaxError("a kernel cannot return from inside a run-time branch or loop")
    if (annotation is None) != (value is None):
        raise QuadrantsSyntaxError("a kernel returns a value exactly when it has a return type, such as `-> qd.f32`")
    parts = result_annotations(annotation)
    if parts is not None and (not isinstance(value, (tuple, list)) or len(value) != len(parts)):
        raise QuadrantsTypeError(f"the return type has {len(parts)} values, and this does not")
    for item, part in (
        [] if value is None else [(value, annotation)] if parts is None else zip(value, parts, strict=True)
    ):
        result = convert(item, part)
        for leaf in structs.leaves_of(result):
            frame.builder.add_result(leaf.node)
        frame.returns.append((None, result))


@handles(ast.Return)
def _return(frame: Frame, node: ast.Return) -> Flow:
    value = None if node.value is None else frame.value(node.value)
    builder = frame.builder
    if frame.index == 0:
        _kernel_return(frame, value)
    elif builder.depth == frame.entry_depth:
        frame.returns.append((None, value))
    else:
        return_early(frame, value)
        if frame.nesting > 0:
            builder.leave_call()
    return Flow.LEFT
