"""The associative operations that reductions and scans combine with."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from quadrants.lang import control, expr, ops
from quadrants.lang.expr import Expr
from quadrants.lang.function import Function
from quadrants.types.scalars import DataType, is_real, u1

Combine = Callable[[Any, Any], Any]


@dataclasses.dataclass(frozen=True)
class Monoid:
    name: str
    neutral: Callable[[DataType], float]

    def __call__(self, left: Any, right: Any) -> Expr:
        return expr.apply(self.name, (left, right))

    def identity(self, like: Expr) -> Expr:
        return expr.assemble(like.get_shape(), [self.neutral(like.dtype)] * math.prod(like.get_shape()), like.dtype)


def _extremes(dtype: DataType) -> tuple[float, float]:
    if is_real(dtype):
        return -math.inf, math.inf
    return (0, 1) if dtype is u1 else (int(np.iinfo(dtype.numpy).min), int(np.iinfo(dtype.numpy).max))


ADD = Monoid("add", lambda _: 0)
MUL = Monoid("mul", lambda _: 1)
MIN = Monoid("min", lambda dtype: _extremes(dtype)[1])
MAX = Monoid("max", lambda dtype: _extremes(dtype)[0])
AND = Monoid("and", lambda dtype: -1 if _extremes(dtype)[0] else _extremes(dtype)[1])
OR = Monoid("or", lambda _: 0)
XOR = Monoid("xor", lambda _: 0)


def is_func(combine: Combine) -> bool:
    return isinstance(getattr(combine, "__func__", combine), Function)


def combined_if(condition: Any, combine: Combine, left: Expr, right: Expr, otherwise: Expr) -> Expr:
    """Where `condition` is false an operand may be rubbish, which a user's func must not see: it may have checks."""
    if not is_func(combine):
        return ops.select(condition, ops.cast(combine(left, right), otherwise.dtype), otherwise)
    result = control.variable(otherwise)
    with control.when(condition):
        expr.store(result, combine(left, right))
    return result.read()
