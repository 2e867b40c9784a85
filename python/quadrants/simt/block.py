"""A block of threads. Iteration `i` of a loop from zero runs as thread `i % block_dim` of its block."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from quadrants.lang import control, expr, ops, state, unbuilt
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.simt import blockwide
from quadrants.simt.monoids import ADD, MAX, MIN, Combine, Monoid
from quadrants.simt.primitives import SharedArray as SharedArray
from quadrants.simt.primitives import operation
from quadrants.types.scalars import i32, u32


def sync() -> None:
    """Wait until all threads of the block are here. Each then sees what the others wrote before."""
    operation("barrier")


def sync_count_nonzero(predicate: Any) -> Expr:
    """A barrier that returns for how many threads the predicate holds."""
    return operation("counting_barrier", predicate)


def sync_any_nonzero(predicate: Any) -> Expr:
    return (sync_count_nonzero(predicate) != 0).cast(i32)


def sync_all_nonzero(predicate: Any) -> Expr:
    return (sync_count_nonzero(predicate) == operation("thread_count")).cast(i32)


def mem_fence() -> None:
    """Make this thread's earlier writes visible to its block before its later ones."""
    operation("block_fence")


def thread_idx() -> Expr:
    return operation("thread_index")


def global_thread_idx() -> Expr:
    """Return the iteration's position in its loop, counted from zero with the last axis fastest."""
    return operation("global_thread_index")


def _size(block_dim: int) -> int:
    actual = state.require_trace("qd.simt.block").block_dim
    if operator.index(block_dim) < actual:
        raise QuadrantsCompilationError(
            f"block_dim is {block_dim} here, but the loop's blocks have {actual} threads; "
            f"put qd.loop_config(block_dim={block_dim}) before the loop"
        )
    return actual


def _combine(op: Any) -> Combine:
    if not callable(op):
        raise QuadrantsTypeError(f"op must be a func of two values, not {op!r}")
    return op


def reduce(value: Any, block_dim: int, op: Combine, dtype: Any) -> Expr:
    """Combine the threads' values, in order, with an associative func. Every thread gets the result."""
    return blockwide.reduce(ops.cast(value, dtype), _size(block_dim), _combine(op))


reduce_all = reduce


def inclusive_scan(value: Any, block_dim: int, op: Combine, dtype: Any) -> Expr:
    return blockwide.scan(ops.cast(value, dtype), _size(block_dim), _combine(op))


def exclusive_scan(value: Any, block_dim: int, op: Combine, identity: Any, dtype: Any) -> Expr:
    return blockwide.scan(ops.cast(value, dtype), _size(block_dim), _combine(op), ops.cast(identity, dtype))


def _family(monoid: Monoid) -> list[Callable[..., Expr]]:
    functions: dict[str, Callable[..., Expr]] = {
        "reduce": lambda value, block_dim, dtype: reduce(value, block_dim, monoid, dtype),
        "inclusive": lambda value, block_dim, dtype: inclusive_scan(value, block_dim, monoid, dtype),
        "exclusive": lambda value, block_dim, dtype: exclusive_scan(
            value, block_dim, monoid, monoid.identity(ops.cast(value, dtype)), dtype
        ),
    }
    for kind, function in functions.items():
        function.__name__ = function.__qualname__ = f"{kind}_{monoid.name}"
    return list(functions.values())


reduce_add, inclusive_add, exclusive_add = _family(ADD)
reduce_min, inclusive_min, exclusive_min = _family(MIN)
reduce_max, inclusive_max, exclusive_max = _family(MAX)
reduce_all_add, reduce_all_min, reduce_all_max = reduce_add, reduce_min, reduce_max


def radix_rank_match_atomic_or(
    key: Any, block_dim: int, radix_bits: int, bit_start: Any, num_bits: int, bins: Any, excl_prefix: Any
) -> Expr:
    """Return the stable rank in the block of a u32 key's digit: its `num_bits` bits from `bit_start`.

    The shared arrays `bins` and `excl_prefix` get each digit's count and first rank. The block must be full.
    """
    if not _size(block_dim) == block_dim == 2 ** operator.index(radix_bits):
        raise QuadrantsCompilationError(f"ranking by {radix_bits} bits needs blocks of {2**radix_bits} threads")
    if not 0 <= operator.index(num_bits) <= radix_bits:
        raise QuadrantsCompilationError(f"num_bits must be from 0 to radix_bits, {radix_bits}, not {num_bits}")
    threads = operation("thread_count")
    control.fail_if(threads != block_dim, f"ranking needs a full block of {block_dim} threads, not ", threads)
    digit = (ops.cast(key, u32) >> ops.cast(bit_start, u32)).cast(i32) & (2**num_bits - 1)
    ranking = blockwide.rank([digit], num_bits, block_dim)
    expr.store(bins[thread_idx()], ranking.size)
    expr.store(excl_prefix[thread_idx()], ranking.start)
    sync()
    return ranking.ranks[0]


def __getattr__(name: str) -> object:
    raise unbuilt.missing_attribute("qd.simt.block", name)
