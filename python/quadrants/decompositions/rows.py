"""What the decompositions share: their checks, their scaling, and matrices as lists of run-time scalars."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from quadrants.lang import ops, state
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsTypeError
from quadrants.lang.matrix import Matrix
from quadrants.types import f32, f64, i32, i64, is_real, resolve

Rows = list[list[Any]]


class Precision(NamedTuple):
    bits: Any  # the integer type of the same width
    roundoff: float
    smallest_normal: float


PRECISIONS = {f32: Precision(i32, 2.0**-24, 2.0**-126), f64: Precision(i64, 2.0**-53, 2.0**-1022)}


def shape_of(value: Any) -> tuple[int, ...]:
    return tuple(value.get_shape()) if hasattr(value, "get_shape") else ()


def check(name: str, sizes: Sequence[int], dt: Any, A: Any, *others: Any) -> tuple[Any, Any]:
    """Return the type of the results and the type to compute in."""
    state.require_trace(f"qd.{name}")
    if shape_of(A) not in [(n, n) for n in sizes]:
        span = f"{sizes[0]} to {sizes[-1]}" if len(sizes) > 1 else sizes[0]
        raise QuadrantsCompilationError(
            f"{name} needs a square matrix of size {span}, not a value of shape {shape_of(A)}"
        )
    if dt is None:
        dt = f64 if any(getattr(value, "dtype", None) is f64 for value in (A, *others)) else float
    dt = resolve(dt)
    if not is_real(dt):
        raise QuadrantsTypeError(f"{name} needs a floating-point type, not {dt}")
    return dt, f64 if dt is f64 else f32


def scale_of(values: Iterable[Any], dt: Any) -> Any:
    """Return a power of two near the largest magnitude. It and its reciprocal are normal numbers."""
    precision = PRECISIONS[dt]
    largest = ops.max(ops.cast(precision.smallest_normal, dt), *map(ops.abs, values))
    exponent_bits = ops.bit_cast(ops.cast(math.inf, dt), precision.bits)
    scale = ops.bit_cast(ops.bit_cast(largest, precision.bits) & exponent_bits, dt)
    # The reciprocal of the largest power of two is subnormal, and multiplying by that is slow.
    return ops.min(scale, ops.cast(1 / precision.smallest_normal, dt))


def reciprocal(x: Any) -> Any:
    return ops.cast(1, x.dtype) / x


def normalise(A: Any, dt: Any) -> tuple[Rows, Any]:
    """Divide `A` by a power of two near its largest entry, so that fourth powers stay in range. Return both."""
    A = ops.cast(A, dt)
    scale = scale_of([ops.abs(A).max()], dt)
    if state.require_trace().differentiates:
        # Derivatives at a zero matrix would underflow on their way through the smallest scale.
        scale = ops.select((A == 0).all(), 1, scale)
    return rows_of(A * reciprocal(scale)), scale


def nan_unless_finite(rows: Rows) -> Any:
    """Return 0, or NaN if an entry is not finite. Adding it to a result keeps selects from hiding bad input."""
    M = Matrix(rows)
    return (M - M).sum()


def rotate(p: list[Any], q: list[Any], c: Any, s: Any) -> tuple[list[Any], list[Any]]:
    pairs = list(zip(p, q, strict=True))
    return [c * x + s * y for x, y in pairs], [c * y - s * x for x, y in pairs]


def dot(p: list[Any], q: list[Any]) -> Any:
    total = p[0] * q[0]
    for x, y in zip(p[1:], q[1:], strict=True):
        total = total + x * y
    return total


def swap_if(condition: Any, p: Any, q: Any) -> tuple[Any, Any]:
    return ops.select(condition, q, p), ops.select(condition, p, q)


def transpose(rows: Rows) -> Rows:
    return [list(column) for column in zip(*rows, strict=True)]


def rows_of(M: Any) -> Rows:
    return [list(row) for row in M]
