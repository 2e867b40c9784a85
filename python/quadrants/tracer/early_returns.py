"""A func's `return` inside a run-time branch or loop.

Each flag and variable that one leaves is carried through every later branch. So returns whose values have one form
share them, and a long chain of returns takes linear time.
"""

from __future__ import annotations

from typing import Any

from quadrants.lang import expr, ops, structs
from quadrants.lang.expr import Expr
from quadrants.tracer.choices import FloatLiterals, carry_out
from quadrants.tracer.frame import NUMERIC, Frame
from quadrants.tracer.inlining import result_annotations
from quadrants.types.scalars import is_scalar_type


def _at_run_time(value: Any, annotation: Any) -> Any:
    if is_scalar_type(annotation) and isinstance(value, NUMERIC):
        return ops.cast(value, annotation)
    if type(value) is bool or (type(value) is int and abs(value) < 2**31):
        return expr.to_expr(value)
    if type(value) is float:
        return FloatLiterals.of(value)
    if type(value) in (list, tuple):
        parts = result_annotations(annotation) or ()
        parts = parts if len(parts) == len(value) else [None] * len(value)
        return type(value)(_at_run_time(item, part) for item, part in zip(value, parts, strict=True))
    return value


def _stores(variable: Any, value: Any) -> list[tuple[Expr, Expr]] | None:
    """Pair the parts of two values, or return None unless they have one form."""
    if isinstance(variable, Expr) and isinstance(value, Expr):
        is_alike = (variable.dtype, variable.get_shape()) == (value.dtype, value.get_shape())
        return [(variable, value)] if is_alike else None
    if type(variable) is not type(value):
        return None
    if isinstance(value, FloatLiterals):
        return [(variable.rounded, value.rounded), (variable.exact, value.exact)]
    if isinstance(value, structs.TracedStruct) and variable._member_names == value._member_names:
        is_alike = variable._methods == value._methods
        return _stores(*(list(structs.members_of(each).values()) for each in (variable, value))) if is_alike else None
    if not isinstance(value, (list, tuple)):
        return [] if value is None else None
    parts = [_stores(*pair) for pair in zip(variable, value, strict=False)]
    if len(variable) != len(value) or any(part is None for part in parts):
        return None
    return [pair for part in parts for pair in part or ()]


def return_early(frame: Frame, value: Any) -> None:
    annotation = frame.source.annotations.get("return")
    value = _at_run_time(value, annotation)
    for flag, variable in frame.returns:
        if (stores := _stores(variable, value)) is not None:
            for place, part in [(flag, True), *stores]:
                expr.store(place, part)
            return
    depth = frame.entry_depth
    frame.returns.append((Expr(frame.builder.raise_flag(depth)), carry_out(frame, value, depth)))
