"""Elementwise functions that are formulas over the scalar operators.

They work in f64, which leaves a narrower result all but correctly rounded, and avoid cancellation for f64's sake.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from quadrants.fusion.fused import operation
from quadrants.fusion.placeholder import Placeholder
from quadrants.ops.elementwise import (
    apply,
    atan2,
    copysign,
    exp,
    floor,
    isinf,
    isnan,
    log,
    maximum,
    minimum,
    sqrt,
    where,
)
from quadrants.ops.types import astype, float_type, promoted
from quadrants.types.scalars import f64, i16, i32, i64

__all__ = [
    "acosh",
    "asinh",
    "atan",
    "atanh",
    "cosh",
    "expm1",
    "hypot",
    "log1p",
    "log10",
    "logaddexp",
    "nextafter",
    "sinh",
]

# Beyond this, 1 is lost beside the square.
_LARGE = 2.0**28


def _size(x: Any) -> Any:
    """Unlike that of `abs`, its slope at zero is not zero."""
    return copysign(x, 1)


def _with_slope_of(value: Any, other: Any) -> Any:
    return apply("attach", value, other)


def _in_f64(formula: Callable[..., Any]) -> Any:
    @functools.wraps(formula)
    def evaluate(*operands: Any) -> Any:
        arrays = promoted(formula.__name__, *operands)
        # Multiplying refuses FP8, as any arithmetic does.
        dtype = float_type((arrays[0] * arrays[0])._type)
        return astype(formula(*(astype(each, f64) for each in arrays)), dtype)

    return operation(evaluate)


@operation
def atan(x: Any, /) -> Any:
    """In radians, from -pi/2 to pi/2."""
    (x,) = promoted("atan", x)
    return atan2(x, 1)


@operation
def log10(x: Any, /) -> Any:
    """Exact at the powers of ten, up to the rounding of its argument."""
    (x,) = promoted("log10", x)
    if (dtype := float_type((x * x)._type)) is not f64:
        return astype(log(astype(x, f64)) * (1 / math.log(10)), dtype)
    estimate = log(x := astype(x, f64)) / math.log(10)
    whole = floor(estimate + 0.5)
    is_power = (abs(x - 10.0**whole) <= x * 2.0**-52) & (whole != 0) & (x > 1e-305)
    return _with_slope_of(where(is_power, whole, estimate), estimate)


@_in_f64
def log1p(x: Any, /) -> Any:
    """`log(1 + x)`, accurate near zero."""
    # The second term puts back what the sum has rounded off.
    total = 1 + x
    return where(total == 1, x, log(total) + where((total == 0) | isinf(x), 0, (x - (total - 1)) / total))


@_in_f64
def expm1(x: Any, /) -> Any:
    """`exp(x) - 1`, accurate near zero."""
    series = functools.reduce(
        lambda rest, n: rest * x + 1 / math.factorial(n), range(16, 1, -1), 1 / math.factorial(17)
    )
    return where(abs(x) < 0.7, where(x == 0, x, x + x * x * series), exp(x) - 1)


def _half_of_exp(size: Any) -> Any:
    """Finite for as long as the result is."""
    root = exp(size * 0.5)
    return root * 0.5 * root


@_in_f64
def sinh(x: Any, /) -> Any:
    """Accurate near zero, and finite for as long as the result fits."""
    grown = expm1(size := _size(x))
    return copysign(where(size < 700, 0.5 * (grown + grown / (grown + 1)), _half_of_exp(size)), x)


@_in_f64
def cosh(x: Any, /) -> Any:
    """Finite for as long as the result fits."""
    grown = exp(size := abs(x))
    return where(size < 700, 0.5 * grown + 0.5 / grown, _half_of_exp(size))


@_in_f64
def asinh(x: Any, /) -> Any:
    """The inverse of `sinh`, with no overflow on the way."""
    is_large = (size := _size(x)) > _LARGE
    rest = where(is_large, size, size + size * size / (1 + sqrt(1 + size * size)))
    return copysign(where(is_large, log(size) + math.log(2), log1p(rest)), x)


@_in_f64
def acosh(x: Any, /) -> Any:
    """The inverse of `cosh`, and NaN below 1."""
    above = where(x < 1, math.nan, x - 1)
    return where(x > _LARGE, log(x) + math.log(2), log1p(above + sqrt(above * (above + 2))))


@_in_f64
def atanh(x: Any, /) -> Any:
    """The inverse of `tanh`, and NaN outside [-1, 1]."""
    size = _size(x)
    return copysign(0.5 * log1p(2 * size / (1 - size)), x)


@_in_f64
def hypot(x1: Any, x2: Any, /) -> Any:
    """`sqrt(x1**2 + x2**2)`, with no overflow or underflow on the way."""
    # A power of two keeps the squares in range, and rounds nothing.
    larger = maximum(abs(x1), abs(x2))
    scale = where(larger > 2.0**500, 2.0**-600, where(larger < 2.0**-500, 2.0**600, 1.0))
    a, b = x1 * scale, x2 * scale
    return where(isinf(x1) | isinf(x2), math.inf, sqrt(a * a + b * b) / scale)


@_in_f64
def logaddexp(x1: Any, x2: Any, /) -> Any:
    """`log(exp(x1) + exp(x2))`, with no overflow on the way."""
    larger = maximum(x1, x2)
    return where(x1 == x2, 0.5 * x1 + 0.5 * x2 + math.log(2), larger + log1p(exp(minimum(x1, x2) - larger)))


def _bit_cast(x: Placeholder, dtype: Any) -> Any:
    return Placeholder(x._graph().bit_cast(x._node(), dtype.code))


@operation
def nextafter(x1: Any, x2: Any, /) -> Any:
    """The float next to `x1` in the direction of `x2`."""
    x, to = promoted("nextafter", x1, x2)
    x, to = (astype(each, float_type(x._type)) for each in (x, to))
    start = where(x == 0, copysign(x, to), x)
    bits = _bit_cast(start, {16: i16, 32: i32, 64: i64}[x._type.bits])
    moved = _bit_cast(where((x == 0) | ((x < to) == (x > 0)), bits + 1, bits - 1), x._type)
    return _with_slope_of(where(isnan(x) | isnan(to), math.nan, where(x == to, to, moved)), x)
