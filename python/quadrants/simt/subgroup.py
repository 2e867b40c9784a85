"""A subgroup of threads: 32 lanes on CUDA, and 64 on AMD.

Each `_tiled` function acts independently on aligned groups of `2**log2_size` lanes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from quadrants.lang import expr, ops, state, unbuilt
from quadrants.lang.arch import amdgpu, cuda
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsRuntimeError, QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.simt.lanes import Lanes, operand
from quadrants.simt.monoids import ADD, AND, MAX, MIN, MUL, OR, XOR, Monoid
from quadrants.simt.primitives import operation, subgroup_size
from quadrants.types.scalars import i32, is_integral, u32, u64


def group_size() -> int:
    """Return the number of lanes. This works on the host too."""
    if state.thread.trace is not None:
        return subgroup_size()
    arch = state.require_program().config.arch
    if arch not in (cuda, amdgpu):
        raise QuadrantsRuntimeError(f"only a GPU has subgroups, and the arch is {arch.name}")
    return 64 if arch is amdgpu else 32


def log2_group_size() -> int:
    return group_size().bit_length() - 1


def invocation_id() -> Expr:
    """Return this thread's lane."""
    return Lanes().lane


def elect() -> Expr:
    """Return 1 on lane 0, and 0 on the others."""
    return (invocation_id() == 0).cast(i32)


def sync() -> None:
    """Wait until all lanes are here. Each then sees what the others wrote before."""
    Lanes().sync()


def mem_fence() -> None:
    """Make this thread's earlier writes visible to its subgroup before its later ones."""
    operation("block_fence")


def _index(number: Any) -> Expr:
    value = expr.to_expr(number)
    if value.get_shape() or not is_integral(value.dtype):
        raise QuadrantsTypeError("a lane must be an integer scalar")
    return value.cast(i32)


def shuffle(value: Any, index: Any) -> Expr:
    """Return the value of lane `index`, modulo the number of lanes."""
    return Lanes().read(value, _index(index))


broadcast = shuffle


def broadcast_first(value: Any) -> Expr:
    return shuffle(value, 0)


def shuffle_xor(value: Any, mask: Any) -> Expr:
    return shuffle(value, invocation_id() ^ _index(mask))


def shuffle_up(value: Any, offset: Any) -> Expr:
    """Return the value of the lane `offset` below. The lowest lanes get their own."""
    return Lanes().read_or_own(value, invocation_id() - _index(offset))


def shuffle_down(value: Any, offset: Any) -> Expr:
    """Return the value of the lane `offset` above. The highest lanes get their own."""
    return Lanes().read_or_own(value, invocation_id() + _index(offset))


def ballot(predicate: Any) -> Expr:
    """Return a u64 with a bit for each lane whose predicate holds."""
    return Lanes().ballot(predicate).cast(u64)


def ballot_first_n(predicate: Any, n: int) -> Expr:
    """The same for the first `n` lanes, as a u32."""
    if not 1 <= operator.index(n) <= 32:
        raise QuadrantsCompilationError(f"ballot_first_n takes from 1 to 32 lanes, not {n}")
    return ballot(predicate).cast(u32) & ops.cast(2**n - 1, u32)


def lanemask_eq(lane_id: Any) -> Expr:
    return ops.cast(1, u32) << _index(lane_id).cast(u32)


def lanemask_lt(lane_id: Any) -> Expr:
    return lanemask_eq(lane_id) - ops.cast(1, u32)


def lanemask_le(lane_id: Any) -> Expr:
    return lanemask_lt(lane_id) | lanemask_eq(lane_id)


def lanemask_gt(lane_id: Any) -> Expr:
    return ~lanemask_le(lane_id)


def lanemask_ge(lane_id: Any) -> Expr:
    return ~lanemask_lt(lane_id)


def _tile(log2_size: int) -> Lanes:
    if not 0 <= operator.index(log2_size) <= log2_group_size():
        raise QuadrantsCompilationError(f"log2_size must be from 0 to {log2_group_size()} here, not {log2_size}")
    return Lanes(1 << log2_size)


def all_true_tiled(predicate: Any, log2_size: int) -> Expr:
    return _tile(log2_size).all(predicate).cast(i32)


def any_true_tiled(predicate: Any, log2_size: int) -> Expr:
    return _tile(log2_size).any(predicate).cast(i32)


def all_equal_tiled(value: Any, log2_size: int) -> Expr:
    lanes = _tile(log2_size)
    return lanes.all((lanes.read(value, 0) == value).all()).cast(i32)


def bitonic_sort_kv_tiled(key: Any, value: Any, log2_size: int) -> tuple[Expr, Expr]:
    """Sort the lanes' pairs in ascending order of key, and then of value. NaN comes last."""
    key, value = expr.to_expr(key), expr.to_expr(value)
    if key.get_shape() or value.get_shape():
        raise QuadrantsTypeError("bitonic_sort_kv sorts pairs of scalars")
    return _tile(log2_size).sort(key, value)


def all_true(predicate: Any) -> Expr:
    return all_true_tiled(predicate, log2_group_size())


def any_true(predicate: Any) -> Expr:
    return any_true_tiled(predicate, log2_group_size())


def all_equal(value: Any) -> Expr:
    return all_equal_tiled(value, log2_group_size())


def bitonic_sort_kv(key: Any, value: Any) -> tuple[Expr, Expr]:
    return bitonic_sort_kv_tiled(key, value, log2_group_size())


_Collective = Callable[..., Expr]


def _named(name: str, whole: _Collective, tiled: _Collective) -> tuple[_Collective, _Collective]:
    whole.__name__ = whole.__qualname__ = name
    tiled.__name__ = tiled.__qualname__ = f"{name}_tiled"
    return whole, tiled


def _collective(method: Callable[[Lanes, Expr, Monoid], Expr], monoid: Monoid) -> tuple[_Collective, _Collective]:
    return _named(
        f"{method.__name__}_{monoid.name}",
        lambda value: method(Lanes(), operand(value), monoid),
        lambda value, log2_size: method(_tile(log2_size), operand(value), monoid),
    )


def _segmented(monoid: Monoid) -> tuple[_Collective, _Collective]:
    return _named(
        f"segmented_reduce_{monoid.name}",
        lambda value, head_flag: Lanes().segmented(operand(value), head_flag, monoid),
        lambda value, head_flag, log2_size: _tile(log2_size).segmented(operand(value), head_flag, monoid),
    )


reduce_add, reduce_add_tiled = _collective(Lanes.reduce, ADD)
reduce_min, reduce_min_tiled = _collective(Lanes.reduce, MIN)
reduce_max, reduce_max_tiled = _collective(Lanes.reduce, MAX)
reduce_all_add, reduce_all_add_tiled = _collective(Lanes.reduce_all, ADD)
reduce_all_min, reduce_all_min_tiled = _collective(Lanes.reduce_all, MIN)
reduce_all_max, reduce_all_max_tiled = _collective(Lanes.reduce_all, MAX)
inclusive_add, inclusive_add_tiled = _collective(Lanes.inclusive, ADD)
inclusive_mul, inclusive_mul_tiled = _collective(Lanes.inclusive, MUL)
inclusive_min, inclusive_min_tiled = _collective(Lanes.inclusive, MIN)
inclusive_max, inclusive_max_tiled = _collective(Lanes.inclusive, MAX)
inclusive_and, inclusive_and_tiled = _collective(Lanes.inclusive, AND)
inclusive_or, inclusive_or_tiled = _collective(Lanes.inclusive, OR)
inclusive_xor, inclusive_xor_tiled = _collective(Lanes.inclusive, XOR)
exclusive_add, exclusive_add_tiled = _collective(Lanes.exclusive, ADD)
exclusive_mul, exclusive_mul_tiled = _collective(Lanes.exclusive, MUL)
exclusive_min, exclusive_min_tiled = _collective(Lanes.exclusive, MIN)
exclusive_max, exclusive_max_tiled = _collective(Lanes.exclusive, MAX)
exclusive_and, exclusive_and_tiled = _collective(Lanes.exclusive, AND)
exclusive_or, exclusive_or_tiled = _collective(Lanes.exclusive, OR)
exclusive_xor, exclusive_xor_tiled = _collective(Lanes.exclusive, XOR)
segmented_reduce_add, segmented_reduce_add_tiled = _segmented(ADD)
segmented_reduce_min, segmented_reduce_min_tiled = _segmented(MIN)
segmented_reduce_max, segmented_reduce_max_tiled = _segmented(MAX)


def __getattr__(name: str) -> object:
    raise unbuilt.missing_attribute("qd.simt.subgroup", name)
