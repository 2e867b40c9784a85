"""Collectives of a whole block of up to `size` threads, which join those of its subgroups through shared memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from quadrants.lang import control, expr, ops, state
from quadrants.lang.expr import Expr
from quadrants.simt.lanes import Lanes
from quadrants.simt.monoids import ADD, Combine, combined_if
from quadrants.simt.primitives import SharedArray, operation, shared_like
from quadrants.types.scalars import i32


def _await_last_readers() -> None:
    """In an inner loop, slower threads may still be reading what the last round left in shared memory."""
    if state.builder().depth > 1:
        operation("barrier")


def _gathered(lanes: Lanes, value: Expr, lane: int, size: int) -> list[Expr]:
    """Return the value that `lane` has in each subgroup."""
    groups = -(-size // lanes.width)
    values = shared_like(value, groups)
    _await_last_readers()
    with control.bounds_checks(False):
        with control.when(lanes.lane == lane):
            expr.store(values[lanes.thread // lanes.width], value)
        operation("barrier")
        return [values[group].read() for group in range(groups)]


def reduce(value: Expr, size: int, combine: Combine) -> Expr:
    """Every thread gets the same bits."""
    lanes = Lanes()
    value = lanes.reduce(value, combine)
    if size <= lanes.width:
        return lanes.read(value, 0)
    total, *others = _gathered(lanes, value, 0, size)
    threads = operation("thread_count")
    for group, other in enumerate(others, 1):
        total = combined_if(group * lanes.width < threads, combine, total, other, total)
    return total


def scan(value: Expr, size: int, combine: Combine, identity: Expr | None = None) -> Expr:
    """The scan is exclusive if it is given an identity."""
    lanes = Lanes()
    inclusive = lanes.inclusive(value, combine)
    own = inclusive if identity is None else lanes.shifted(inclusive, identity)
    if size <= lanes.width:
        return own
    before, *others = _gathered(lanes, inclusive, lanes.width - 1, size)[:-1]
    for group, other in enumerate(others, 2):
        before = combined_if(group * lanes.width <= lanes.thread, combine, before, other, before)
    return combined_if(lanes.width <= lanes.thread, combine, before, own, own)


class Ranking(NamedTuple):
    ranks: list[Expr]  # of each of this thread's digits
    size: Expr  # how many there are of the digit that equals this thread's index
    start: Expr  # its first rank


def rank(digits: Sequence[Expr], bits: int, size: int) -> Ranking:
    """Rank i32 digits of `bits` bits, in a full block that has a thread for each possible one.

    Equal digits go by subgroup, then by position in `digits`, and then by lane.
    """
    lanes = Lanes()
    groups, group = -(-size // lanes.width), lanes.thread // lanes.width
    counts = SharedArray((groups, size), i32)
    _await_last_readers()
    with control.bounds_checks(False):
        for each in range(groups):
            expr.store(counts[each, lanes.thread], 0)
        operation("barrier")
        ranks = []
        for digit in digits:
            peers, earlier = lanes.match(digit, bits), counts[group, digit].read()
            ranks.append(earlier + ops.popcnt(peers & lanes.lower()).cast(i32))
            lanes.sync()
            with control.when(ranks[-1] == earlier):
                expr.store(counts[group, digit], earlier + ops.popcnt(peers).cast(i32))
            lanes.sync()
        operation("barrier")

        running = [ops.cast(0, i32)]
        for each in range(groups):
            running.append(running[-1] + counts[each, lanes.thread])
        start = scan(running[-1], size, ADD, running[0])
        for each in range(groups):
            expr.store(counts[each, lanes.thread], start + running[each])
        operation("barrier")
        ranks = [own + counts[group, digit] for own, digit in zip(ranks, digits, strict=True)]
    return Ranking(ranks, running[-1], start)
