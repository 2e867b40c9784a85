"""Collectives of an aligned group of lanes. Lanes past the end of the block or the loop add nothing to any result."""

from __future__ import annotations

import functools
from typing import Any

from quadrants.lang import expr, ops
from quadrants.lang.expr import Expr
from quadrants.simt.monoids import Combine, Monoid, combined_if, is_func
from quadrants.simt.primitives import operation, subgroup_size
from quadrants.types.scalars import i32, is_real, u1, u32, u64


def operand(value: Any) -> Expr:
    """Truth values are counted, as in Python."""
    value = expr.to_expr(value).read()
    return value.cast(i32) if value.dtype is u1 else value


def _precedes(a: Expr, b: Expr) -> Expr:
    """NaN comes last."""
    return (a < b) | ((b != b) & (a == a)) if is_real(a.dtype) else a < b


class Lanes:
    """This thread's group of `width` lanes, or of those among them that `mask` has a bit for."""

    def __init__(self, width: int | None = None, mask: Any = None) -> None:
        size = subgroup_size()
        self.width = width = width or size
        self.thread = operation("thread_index")
        self.lane = self.thread & ops.cast(width - 1, i32)
        self._word = u64 if width > 32 else u32
        self._first = (self.thread & (size - width)).cast(u64)
        self._members = ops.cast(2**width - 1 if mask is None else mask, self._word).cast(u64) << self._first
        self._distances = [1 << step for step in range(width.bit_length() - 1)]

    @functools.cached_property
    def count(self) -> Expr:
        """How many of the lanes have a thread."""
        return ops.min(operation("thread_count") - (self.thread & -self.width), self.width)

    def read(self, value: Any, lane: Any, reach: int | None = None) -> Expr:
        """Return the value of `lane`, counted round an aligned group of `reach`. Some GPUs gain from a short one."""
        return operation("shuffle", value, lane, reach or self.width, self._members)

    def read_or_own(self, value: Any, lane: Expr) -> Expr:
        return self.read(value, ops.select(lane.cast(u32) < self.width, lane, self.lane))

    def _own_bits(self, subgroup_bits: Expr) -> Expr:
        return (subgroup_bits >> self._first).cast(self._word)

    def ballot(self, predicate: Any) -> Expr:
        """Return a bit for each lane, in a u32 if that is enough."""
        return self._own_bits(operation("ballot", predicate, self._members))

    def active(self) -> Expr:
        return self._own_bits(operation("active_lanes") & self._members)

    def lower(self) -> Expr:
        """Return a bit for each lane below this one."""
        one = ops.cast(1, self._word)
        return (one << self.lane.cast(self._word)) - one

    def sync(self) -> None:
        operation("subgroup_barrier", self._members)

    def any(self, predicate: Any) -> Expr:
        return self.ballot(predicate) != 0

    def all(self, predicate: Any) -> Expr:
        return self.ballot(expr.apply("logical_not", (predicate,))) == 0

    def match(self, value: Expr, bits: int) -> Expr:
        """Return a bit for each lane whose value has the same low `bits` bits."""
        peers = self.ballot(True)
        for bit in range(bits):
            is_set = ((value >> bit) & 1) != 0
            votes = self.ballot(is_set)
            peers = peers & ops.select(is_set, votes, ~votes)
        return peers

    def reduce(self, value: Expr, combine: Combine) -> Expr:
        """The first lane gets the result. Operands keep their order."""
        for distance in self._distances:
            other = self.read(value, self.lane ^ distance, 2 * distance)
            combines = (self.lane ^ distance) < self.count
            if is_func(combine):  # The other lanes have operands that are out of order, and nobody needs their results.
                combines = combines & (self.lane & (2 * distance - 1) == 0)
            value = combined_if(combines, combine, value, other, value)
        return value

    def reduce_all(self, value: Expr, combine: Monoid) -> Expr:
        for distance in self._distances:
            # Each aligned run of `distance` lanes agrees by now, so its last thread can stand in for a missing one.
            partner = self.lane ^ distance
            other = self.read(value, ops.min(partner, self.count - 1), 2 * distance)
            value = combined_if((partner & -distance) < self.count, combine, value, other, value)
        return value

    def inclusive(self, value: Expr, combine: Combine, behind: Expr | None = None) -> Expr:
        """Scan over this lane and the `behind` before it, or all of them."""
        behind = self.lane if behind is None else behind
        for distance in self._distances:
            value = combined_if(distance <= behind, combine, self.read(value, self.lane - distance), value, value)
        return value

    def shifted(self, value: Expr, first: Expr) -> Expr:
        return ops.select(self.lane == 0, first, self.read(value, self.lane - 1))

    def exclusive(self, value: Expr, combine: Monoid) -> Expr:
        return self.shifted(self.inclusive(value, combine), combine.identity(value))

    def segmented(self, value: Expr, is_head: Any, combine: Monoid) -> Expr:
        heads = (self.ballot(is_head) | ops.cast(1, self._word)) << (self._word.bits - 1 - self.lane).cast(self._word)
        return self.inclusive(value, combine, ops.clz(heads).cast(i32))

    def sort(self, key: Expr, value: Expr) -> tuple[Expr, Expr]:
        """A bitonic network in which each exchange moves the lesser pair down, so missing lanes can sit it out."""
        for stage, half in enumerate(self._distances):
            for flip in (2 * half - 1, *reversed(self._distances[:stage])):
                partner, reach = self.lane ^ flip, 1 << flip.bit_length()
                other_key, other_value = self.read(key, partner, reach), self.read(value, partner, reach)
                is_less, is_greater = _precedes(other_key, key), _precedes(key, other_key)
                takes = (partner < self.count) & ops.select(
                    self.lane < partner,
                    is_less | (~is_greater & _precedes(other_value, value)),
                    is_greater | (~is_less & _precedes(value, other_value)),
                )
                key, value = ops.select(takes, other_key, key), ops.select(takes, other_value, value)
        return key, value
