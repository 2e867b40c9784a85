"""Reductions and the matrix product."""

from __future__ import annotations

import math
from typing import Any

from quadrants.fusion import recording
from quadrants.fusion.fused import operation
from quadrants.fusion.placeholder import Placeholder, as_array
from quadrants.ops.elementwise import maximum, sqrt
from quadrants.ops.manipulation import axes_of
from quadrants.ops.types import astype
from quadrants.types.scalars import f32, f64, i64, is_real, is_signed, u1, u64

__all__ = ["all", "any", "matmul", "max", "mean", "min", "prod", "std", "sum", "var"]


def _reduce(name: str, x: Any, axis: Any, keepdims: bool) -> Any:
    x = as_array(x)
    return Placeholder(x._graph().reduce(name, x._node(), axes_of(x, axis), bool(keepdims)))


def _accumulated(x: Any, dtype: Any) -> Any:
    x = as_array(x)
    if dtype is None and not is_real(x._type):
        dtype = i64 if is_signed(x._type) or x._type is u1 else u64
    return x if dtype is None else astype(x, dtype)


def _averaged(x: Any) -> tuple[Any, Any]:
    """Return `x` in the type that its statistics are computed in, and the type of the result."""
    x = as_array(x)
    if not is_real(x._type):
        return astype(x, f64), f64
    return astype(x, f32) if x._type.bits == 16 else x, x._type


def _count(x: Placeholder, axis: Any) -> Any:
    return math.prod(x.shape[each] for each in axes_of(x, axis))


@operation
def sum(x: Any, /, axis: Any = None, *, dtype: Any = None, keepdims: bool = False) -> Any:
    """Integers are summed in 64 bits."""
    return _reduce("sum", _accumulated(x, dtype), axis, keepdims)


@operation
def prod(x: Any, /, axis: Any = None, *, dtype: Any = None, keepdims: bool = False) -> Any:
    """Integers are multiplied in 64 bits."""
    return _reduce("prod", _accumulated(x, dtype), axis, keepdims)


@operation
def min(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Any:
    """A NaN among the elements gives NaN."""
    return _reduce("min", x, axis, keepdims)


@operation
def max(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Any:
    """A NaN among the elements gives NaN."""
    return _reduce("max", x, axis, keepdims)


@operation
def any(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Any:
    """Whether some element is not zero."""
    return _reduce("sum", astype(x, u1), axis, keepdims)


@operation
def all(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Any:
    """Whether no element is zero."""
    return ~any(~astype(x, u1), axis, keepdims=keepdims)


@operation
def mean(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Any:
    """Integers give f64. 16-bit floats are averaged in f32."""
    x, dtype = _averaged(x)
    return astype(sum(x, axis, keepdims=keepdims) / _count(x, axis), dtype)


def _variance(x: Any, axis: Any, correction: Any, keepdims: bool) -> Any:
    deviation = x - mean(x, axis, keepdims=True)
    freedom = maximum(astype(_count(x, axis) - correction, x._type), 0)
    return sum(deviation * deviation, axis, keepdims=keepdims) / freedom


@operation
def var(x: Any, /, axis: Any = None, *, correction: float = 0, keepdims: bool = False) -> Any:
    """The sum of squared deviations from the mean, divided by the count less `correction`."""
    x, dtype = _averaged(x)
    return astype(_variance(x, axis, correction, keepdims), dtype)


@operation
def std(x: Any, /, axis: Any = None, *, correction: float = 0, keepdims: bool = False) -> Any:
    """The square root of `var`."""
    x, dtype = _averaged(x)
    return astype(sqrt(_variance(x, axis, correction, keepdims)), dtype)


@operation
def matmul(x1: Any, x2: Any, /) -> Any:
    """Leading axes are batches, and broadcast."""
    owner = recording.current()
    return Placeholder(owner.graph.matmul(owner.node_of(x1), owner.node_of(x2)))
