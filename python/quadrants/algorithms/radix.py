"""What the radix sorts of the CPU and of GPUs share."""

from __future__ import annotations

from typing import Any, NamedTuple

from quadrants.algorithms.arguments import UNSIGNED
from quadrants.lang import control, expr, ops
from quadrants.lang.expr import Expr
from quadrants.tracer.arrays import TracedArray
from quadrants.types.scalars import i32, is_real, is_signed, u32

BITS = 8
DIGITS = 1 << BITS


def ordered_bits(key: Expr) -> Expr:
    """Return an unsigned number that sorts as NumPy sorts `key`: -0 equals +0, and NaNs are equal and come last."""
    key, word = key.read(), UNSIGNED[key.dtype.bits]
    bits, sign = ops.bit_cast(key, word), ops.cast(1 << (word.bits - 1), word)
    if is_real(key.dtype):
        return ops.select(key != key, ~ops.zero(bits), ops.select(bits >= sign, -bits, bits | sign))
    return bits ^ sign if is_signed(key.dtype) else bits


def digit_of(key: Expr, shift: Any) -> Expr:
    bits = ordered_bits(key)
    # The mask spares a run-time shift its test for a count that is too large.
    return (bits >> ops.cast(shift & (bits.dtype.bits - 1), bits.dtype)).cast(i32) & (DIGITS - 1)


class Pass(NamedTuple):
    """Moves `n` entries, stably, into the order of the digit at `shift`."""

    n: Expr
    sources: list[TracedArray]  # the keys, and any values
    targets: list[TracedArray]
    shift: Any = 0

    def following(self) -> Pass:
        return Pass(self.n, self.targets, self.sources, self.shift + BITS)

    def write(self, position: Expr, entries: list[Expr]) -> None:
        control.fail_if(position.cast(u32) >= self.n.cast(u32), "the arrays of qd.algorithms.sort overlap")
        for target, entry in zip(self.targets, entries, strict=True):
            expr.store(target[position], entry)
