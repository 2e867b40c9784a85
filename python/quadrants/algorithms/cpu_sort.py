"""The radix sort of the CPU. Passes come in pairs, so that one pair can be left out and the keys still end in place."""

from __future__ import annotations

from typing import Any

from quadrants.algorithms.arguments import UNSIGNED
from quadrants.algorithms.chunks import Chunks
from quadrants.algorithms.radix import BITS, DIGITS, Pass, digit_of, ordered_bits
from quadrants.lang import atomics, control, expr, ops
from quadrants.lang.expr import Expr
from quadrants.tracer.arrays import TracedArray
from quadrants.types.scalars import i32

_MAX_CHUNKS, _GROUP = 64, 8
_PAIR = 2 * BITS
_MAX_SHORT, _MOVES_FOR_EACH = 8192, 4


def _run(each: Pass, scratch: TracedArray, is_needed: Expr) -> None:
    """Count the digits of each chunk, turn the counts into positions, and move each chunk."""
    chunks = Chunks(each.n, _MAX_CHUNKS, _GROUP)
    used = ops.select(is_needed, chunks.count, 0)

    def count(indices: list[Expr]) -> None:
        for i in indices:
            place = table[digit_of(each.sources[0][i], each.shift)]
            expr.store(place, place + 1)

    def move(indices: list[Expr]) -> None:
        for i in indices:
            entries = [source[i].read() for source in each.sources]
            place = table[digit_of(entries[0], each.shift)]
            position = place.read()
            expr.store(place, position + 1)
            each.write(position, entries)

    with chunks.each(used) as chunk:
        table = control.variable(expr.assemble((DIGITS,), [0] * DIGITS, i32))
        chunks.walk_in_groups(chunk, count)
        with control.serial_for(0, DIGITS) as digit:
            expr.store(scratch[digit * chunks.count + chunk], table[digit])
    running = control.variable(ops.cast(0, i32))
    with control.serial_for(0, DIGITS * used) as slot:
        size = scratch[slot].cast(i32)
        expr.store(scratch[slot], running)
        expr.store(running, running + size)
    with chunks.each(used) as chunk:
        table = control.variable(expr.assemble((DIGITS,), [0] * DIGITS, i32))
        with control.serial_for(0, DIGITS) as digit:
            expr.store(table[digit], scratch[digit * chunks.count + chunk])
        chunks.walk_in_groups(chunk, move)


def _run_pair(first: Pass, shift: Any, scratch: TracedArray, is_needed: Expr) -> None:
    first = first._replace(shift=shift)
    _run(first, scratch, is_needed)
    _run(first.following(), scratch, is_needed)


def _varying_bits(keys: TracedArray, n: Expr, mask: Expr) -> Expr:
    somewhere, everywhere = control.variable(ops.zero(mask)), control.variable(mask)
    with control.parallel_for(n) as i:
        bits = ordered_bits(keys[i])
        atomics.atomic_or(somewhere, bits)
        atomics.atomic_and(everywhere, bits)
    return somewhere & ~everywhere & mask


def _insert_strays(arrays: list[TracedArray], n: Expr, mask: Expr) -> Expr:
    """An insertion sort that gives up once the entries prove far from their places. Return whether it got through."""
    moves = control.variable(_MOVES_FOR_EACH * n)
    with control.serial_for(1, n) as i:
        bits = ordered_bits(arrays[0][i]) & mask
        with control.when(ordered_bits(arrays[0][i - 1]) & mask > bits):
            entries, hole = [array[i].read() for array in arrays], control.variable(i)
            with control.forever():
                for array in arrays:
                    expr.store(array[hole], array[hole - 1])
                expr.store(hole, hole - 1)
                control.break_if(hole == 0)
                control.break_if(ordered_bits(arrays[0][hole - 1]) & mask <= bits)
            for array, entry in zip(arrays, entries, strict=True):
                expr.store(array[hole], entry)
            expr.store(moves, moves - (i - hole))
            control.break_if(moves < 0)
    return moves >= 0


def sort(first: Pass, end_bit: int, scratch: TracedArray) -> None:
    n, keys = first.n, first.sources[0]
    mask = ops.cast(2**end_bit - 1, UNSIGNED[keys.dtype.bits])
    varying = _varying_bits(keys, n, mask)
    if end_bit > _PAIR:
        # The highest bits that vary nearly settle a short array. If they do not, no harm is done: all steps are stable.
        shift = mask.dtype.bits - _PAIR - ops.clz(varying).cast(i32)
        is_tried = (n <= _MAX_SHORT) & (shift > 0)
        _run_pair(first, shift, scratch, is_tried)
        is_sorted = is_tried & _insert_strays(first.sources, ops.select(is_tried, n, 0), mask)
        varying = ops.select(is_sorted, ops.zero(varying), varying)
    for low in range(0, end_bit, _PAIR):
        _run_pair(first, low, scratch, (varying >> low) & (2**_PAIR - 1) != 0)
