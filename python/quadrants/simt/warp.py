"""CUDA's warp functions. `mask` has a bit for each lane that takes part. On AMD, a warp is half a subgroup."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from quadrants.lang import expr, ops
from quadrants.lang.expr import Expr
from quadrants.simt.lanes import Lanes
from quadrants.types.scalars import DataType, f32, i32, u32, u64

_SIZE = 32


def _shuffle(kind: str, dtype: DataType, source: Callable[[Expr, Expr], Expr]) -> Callable[..., Expr]:
    def function(mask: Any, val: Any, offset: Any) -> Expr:
        lanes = Lanes(_SIZE, mask)
        return lanes.read_or_own(ops.cast(val, dtype), source(lanes.lane, ops.cast(offset, i32) & (_SIZE - 1)))

    function.__name__ = function.__qualname__ = f"shfl_{kind}_{dtype}"
    return function


shfl_sync_i32, shfl_sync_f32 = (_shuffle("sync", dtype, lambda _, lane: lane) for dtype in (i32, f32))
shfl_up_i32, shfl_up_f32 = (_shuffle("up", dtype, Expr.__sub__) for dtype in (i32, f32))
shfl_down_i32, shfl_down_f32 = (_shuffle("down", dtype, Expr.__add__) for dtype in (i32, f32))
shfl_xor_i32 = _shuffle("xor", i32, Expr.__xor__)


def sync(mask: Any) -> None:
    Lanes(_SIZE, mask).sync()


def all_nonzero(mask: Any, predicate: Any) -> Expr:
    return Lanes(_SIZE, mask).all(predicate).cast(i32)


def any_nonzero(mask: Any, predicate: Any) -> Expr:
    return Lanes(_SIZE, mask).any(predicate).cast(i32)


def unique(mask: Any, predicate: Any) -> Expr:
    """Return 1 if the predicate holds for all the lanes or for none."""
    lanes = Lanes(_SIZE, mask)
    return (lanes.all(predicate) | ~lanes.any(predicate)).cast(i32)


def ballot(predicate: Any) -> Expr:
    """Return a u32 with a bit for each lane whose predicate holds. The whole warp takes part."""
    return Lanes(_SIZE).ballot(predicate)


def _bits_of(value: Any) -> Expr:
    value = expr.to_expr(value)
    return ops.bit_cast(value, u64) if value.dtype.bits == 64 else ops.bit_cast(_widened(value), u32)


def _widened(value: Expr) -> Expr:
    return value if value.dtype.bits == 32 else value.cast(f32)


def match_any(mask: Any, value: Any) -> Expr:
    """Return a u32 with a bit for each lane whose value has the same bits as this one's."""
    bits = _bits_of(value)
    return Lanes(_SIZE, mask).match(bits, bits.dtype.bits)


def match_all(mask: Any, val: Any) -> Expr:
    """Return `mask` if all its lanes have the same bits, and otherwise 0."""
    lanes, bits = Lanes(_SIZE, mask), _bits_of(val)
    first = lanes.read(bits, ops.ffs(lanes.ballot(True)) - 1)
    return ops.select(lanes.all(bits == first), ops.cast(mask, u32), ops.cast(0, u32))


def active_mask() -> Expr:
    """Return a u32 with a bit for each lane that happens to be here at the same time."""
    return Lanes(_SIZE).active()
