"""The radix sort of GPUs."""

from __future__ import annotations

from typing import Any

from quadrants.algorithms.arguments import parts_of
from quadrants.algorithms.radix import BITS, DIGITS, Pass, digit_of
from quadrants.algorithms.scanning import BLOCK, next_tile
from quadrants.lang import atomics, control, expr, ops
from quadrants.lang.expr import Expr
from quadrants.simt import blockwide
from quadrants.simt.lanes import Lanes
from quadrants.simt.monoids import ADD
from quadrants.simt.primitives import SharedArray, operation
from quadrants.tracer.arrays import TracedArray
from quadrants.types.scalars import i32, u32

# The scratch has each pass's histogram, its count of started tiles, and two boards that the passes take turns on.
_TICKETS = 64 // BITS * DIGITS
_BOARDS = _TICKETS + DIGITS
_STAGED_BYTES, _MAX_ITEMS = 96, 16  # for each thread
_MIN_TILE = BLOCK * _STAGED_BYTES // 16
_MAX_COUNTING_BLOCKS = 1024


def scratch_slots(n: Any) -> Any:
    return _BOARDS + 2 * DIGITS * parts_of(n, _MIN_TILE)


class OneSweep:
    """Adinets and Merrill's sort for GPUs: after one count of all digits, a pass reads and writes each key once.

    A thread finds where its tile's share of one digit goes by looking back at the tiles before. A post is 0 until it is
    made, then one more than the tile's own count, and finally the position after its share, with the top bit set.
    """

    def __init__(self, first: Pass, end_bit: int, scratch: TracedArray) -> None:
        passes, n = [first], first.n
        while len(passes) * BITS < end_bit:
            passes.append(passes[-1].following())
        self._passes, self._n, self._scratch = passes, n, scratch
        element_bytes = sum(array.dtype.numpy.itemsize for array in passes[0].sources)
        self._items = min(_STAGED_BYTES // element_bytes, _MAX_ITEMS)
        self._tile = BLOCK * self._items
        self._tiles = parts_of(n, self._tile)
        self._top_bit = ops.cast(1 << 31, u32)

    def run(self) -> None:
        with control.parallel_for(_BOARDS + DIGITS * self._tiles) as slot:
            expr.store(self._scratch[slot], 0)
        self._count_digits()
        for number, each in enumerate(self._passes):
            with control.parallel_for(ops.select(self._n > 0, self._tiles * BLOCK, 0), BLOCK):
                self._move_tile(number, each)

    def _post(self, number: int, tile: Expr) -> Expr:
        return self._scratch[_BOARDS + (number % 2 * self._tiles + tile) * DIGITS + operation("thread_index")]

    def _count_digits(self) -> None:
        threads, numbers = ops.min(self._tiles, _MAX_COUNTING_BLOCKS) * BLOCK, range(len(self._passes))
        with control.parallel_for(threads, BLOCK) as first:
            counts, thread = SharedArray((len(numbers), DIGITS), i32), operation("thread_index")
            for number in numbers:
                expr.store(counts[number, thread], 0)
            operation("barrier")
            with control.serial_for(0, (self._n - 1 - first) // threads + 1) as step:
                key = self._passes[0].sources[0][first + step * threads].read()
                for number in numbers:
                    atomics.atomic_add(counts[number, digit_of(key, number * BITS)], 1)
            operation("barrier")
            for number in numbers:
                atomics.atomic_add(self._scratch[number * DIGITS + thread], counts[number, thread])

    def _look_back(self, number: int, tile: Expr) -> Expr:
        """Return the first position for this thread's digit."""
        position, other = control.variable(ops.cast(0, i32)), control.variable(tile - 1)
        with control.when(tile == 0):
            total = self._scratch[number * DIGITS + operation("thread_index")].cast(i32)
            expr.store(position, blockwide.scan(total, BLOCK, ADD, position.read()))
        with control.when(tile > 0), control.forever():
            post = atomics.volatile_load(self._post(number, other)).cast(u32)
            is_final = post >= self._top_bit
            with control.when(post != 0):
                expr.store(position, position + ops.select(is_final, post ^ self._top_bit, post - 1).cast(i32))
                expr.store(other, other - 1)
            control.break_if(is_final)
        return position.read()

    def _move_tile(self, number: int, each: Pass) -> None:
        lanes, tile = Lanes(), next_tile(self._scratch[_TICKETS + number])
        start = tile * self._tile
        size = ops.min(self._n - start, self._tile)
        first = (lanes.thread - lanes.lane) * self._items + lanes.lane
        offsets = [first + item * lanes.width for item in range(self._items)]

        def load(array: TracedArray) -> list[Expr]:
            return [array[start + ops.min(offset, size - 1)].read() for offset in offsets]

        # What lies past the end ranks last, in the one tile whose posts no other reads.
        keys = load(each.sources[0])
        digits = [
            ops.select(at < size, digit_of(key, each.shift), DIGITS - 1) for at, key in zip(offsets, keys, strict=True)
        ]
        ranks, count, first_rank = blockwide.rank(digits, BITS, BLOCK)
        with control.when(tile > 0):
            expr.store(self._post(number, tile), count + 1)
        expr.store(self._post(number + 1, tile), 0)

        # Ordering the tile in shared memory lets neighbouring threads write neighbouring elements.
        staged = [SharedArray(self._tile, array.dtype) for array in each.sources]
        for stage, entries in zip(staged, [keys, *map(load, each.sources[1:])], strict=True):
            for rank, entry in zip(ranks, entries, strict=True):
                expr.store(stage[rank], entry)
        position, shifts = self._look_back(number, tile), SharedArray(DIGITS, i32)
        expr.store(self._post(number, tile), (position + count).cast(u32) | self._top_bit)
        expr.store(shifts[lanes.thread], position - first_rank)
        operation("barrier")
        for item in range(self._items):
            rank = item * BLOCK + lanes.thread
            with control.when(rank < size):
                entries = [stage[rank].read() for stage in staged]
                each.write(shifts[digit_of(entries[0], each.shift)] + rank, entries)
