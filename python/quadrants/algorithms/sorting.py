"""A stable radix sort, a byte at a time from the lowest."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from quadrants.algorithms.arguments import UNSIGNED, Call, parts_of
from quadrants.algorithms.scanning import BLOCK, next_tile
from quadrants.lang import atomics, control, expr, ops
from quadrants.lang.exception import QuadrantsCompilationError
from quadrants.lang.expr import Expr
from quadrants.simt import blockwide
from quadrants.simt.lanes import Lanes
from quadrants.simt.monoids import ADD
from quadrants.simt.primitives import SharedArray, is_on_gpu, operation
from quadrants.tracer.arrays import TracedArray
from quadrants.types.scalars import i32, is_real, is_signed, u32

_BITS = 8
_DIGITS = 1 << _BITS
_MAX_PASSES = 64 // _BITS

_MIN_CHUNK, _MAX_CHUNKS = 1 << 14, 256

# A GPU's scratch has each pass's histogram, its count of started tiles, and two boards that the passes take turns on.
_TICKETS = _MAX_PASSES * _DIGITS
_BOARDS = _TICKETS + _DIGITS
_STAGED_BYTES, _MAX_ITEMS = 96, 16  # for each thread
_MIN_TILE = BLOCK * _STAGED_BYTES // 16
_MAX_COUNTING_BLOCKS = 1024


def sort_scratch_slots(n: Any, log256_max_n: int | None = None) -> Any:
    """Return the length of u32 scratch for up to `n` elements."""
    return _BOARDS + 2 * _DIGITS * parts_of(n, _MIN_TILE)


def _digit(key: Expr, number: int) -> Expr:
    """The order is NumPy's: -0 equals +0, and NaNs are equal and come last."""
    word = UNSIGNED[key.dtype.bits]
    bits, sign = ops.bit_cast(key, word), ops.cast(1 << (word.bits - 1), word)
    if is_real(key.dtype):
        bits = ops.select(key != key, ~ops.zero(bits), ops.select(bits >= sign, -bits, bits | sign))
    elif is_signed(key.dtype):
        bits = bits ^ sign
    return (bits >> number * _BITS).cast(i32) & (_DIGITS - 1)


class _Pass(NamedTuple):
    number: int
    sources: list[TracedArray]  # the keys, and any values
    targets: list[TracedArray]

    def write(self, position: Expr, entries: list[Expr]) -> None:
        # Positions are in range unless the arrays overlap in part.
        with control.bounds_checks(True):
            for target, entry in zip(self.targets, entries, strict=True):
                expr.store(target[position], entry)


def _sort_in_chunks(passes: list[_Pass], n: Expr, scratch: TracedArray) -> None:
    """Each pass counts the digits of each chunk, turns the counts into positions, and moves each chunk."""
    chunks = ops.min(parts_of(n, _MIN_CHUNK), _MAX_CHUNKS)
    length = parts_of(n, chunks)

    def elements_of(chunk: Expr) -> Any:
        return control.serial_for(chunk * length, chunk * length + ops.min(n - chunk * length, length))

    for each in passes:
        with control.parallel_for(chunks) as chunk:
            counts = control.variable(expr.assemble((_DIGITS,), [0] * _DIGITS, i32))
            with elements_of(chunk) as i:
                count = counts[_digit(each.sources[0][i].read(), each.number)]
                expr.store(count, count + 1)
            with control.serial_for(0, _DIGITS) as digit:
                expr.store(scratch[digit * chunks + chunk], counts[digit])
        running = control.variable(ops.cast(0, i32))
        with control.serial_for(0, _DIGITS * chunks) as slot:
            count = scratch[slot].cast(i32)
            expr.store(scratch[slot], running)
            expr.store(running, running + count)
        with control.parallel_for(chunks) as chunk:
            positions = control.variable(expr.assemble((_DIGITS,), [0] * _DIGITS, i32))
            with control.serial_for(0, _DIGITS) as digit:
                expr.store(positions[digit], scratch[digit * chunks + chunk])
            with elements_of(chunk) as i:
                entries = [source[i].read() for source in each.sources]
                place = positions[_digit(entries[0], each.number)]
                position = place.read()
                expr.store(place, position + 1)
                each.write(position, entries)


class _OneSweep:
    """Adinets and Merrill's sort for GPUs: after one count of all digits, a pass reads and writes each key once.

    A thread finds where its tile's share of one digit goes by looking back at the tiles before. A post is 0 until it is
    made, then one more than the tile's own count, and finally the position after its share, with the top bit set.
    """

    def __init__(self, passes: list[_Pass], n: Expr, scratch: TracedArray) -> None:
        self._passes, self._n, self._scratch = passes, n, scratch
        element_bytes = sum(array.dtype.numpy.itemsize for array in passes[0].sources)
        self._items = min(_STAGED_BYTES // element_bytes, _MAX_ITEMS)
        self._tile = BLOCK * self._items
        self._tiles = parts_of(n, self._tile)
        self._top_bit = ops.cast(1 << 31, u32)

    def run(self) -> None:
        with control.parallel_for(_BOARDS + _DIGITS * self._tiles) as slot:
            expr.store(self._scratch[slot], 0)
        self._count_digits()
        for each in self._passes:
            with control.parallel_for(ops.select(self._n > 0, self._tiles * BLOCK, 0), BLOCK):
                self._move_tile(each)

    def _post(self, number: int, tile: Expr) -> Expr:
        return self._scratch[_BOARDS + (number % 2 * self._tiles + tile) * _DIGITS + operation("thread_index")]

    def _count_digits(self) -> None:
        threads, numbers = ops.min(self._tiles, _MAX_COUNTING_BLOCKS) * BLOCK, range(len(self._passes))
        with control.parallel_for(threads, BLOCK) as first:
            counts, thread = SharedArray((len(numbers), _DIGITS), i32), operation("thread_index")
            for number in numbers:
                expr.store(counts[number, thread], 0)
            operation("barrier")
            with control.serial_for(0, (self._n - 1 - first) // threads + 1) as step:
                key = self._passes[0].sources[0][first + step * threads].read()
                for number in numbers:
                    atomics.atomic_add(counts[number, _digit(key, number)], 1)
            operation("barrier")
            for number in numbers:
                atomics.atomic_add(self._scratch[number * _DIGITS + thread], counts[number, thread])

    def _look_back(self, number: int, tile: Expr) -> Expr:
        """Return the first position for this thread's digit."""
        position, other = control.variable(ops.cast(0, i32)), control.variable(tile - 1)
        with control.when(tile == 0):
            total = self._scratch[number * _DIGITS + operation("thread_index")].cast(i32)
            expr.store(position, blockwide.scan(total, BLOCK, ADD, position.read()))
        with control.when(tile > 0), control.forever():
            post = atomics.volatile_load(self._post(number, other)).cast(u32)
            is_final = post >= self._top_bit
            with control.when(post != 0):
                expr.store(position, position + ops.select(is_final, post ^ self._top_bit, post - 1).cast(i32))
                expr.store(other, other - 1)
            control.break_if(is_final)
        return position.read()

    def _move_tile(self, each: _Pass) -> None:
        lanes, tile = Lanes(), next_tile(self._scratch[_TICKETS + each.number])
        start = tile * self._tile
        size = ops.min(self._n - start, self._tile)
        first = (lanes.thread - lanes.lane) * self._items + lanes.lane
        offsets = [first + item * lanes.width for item in range(self._items)]

        def load(array: TracedArray) -> list[Expr]:
            return [array[start + ops.min(offset, size - 1)].read() for offset in offsets]

        # What lies past the end ranks last, in the one tile whose posts no other reads.
        keys = load(each.sources[0])
        digits = [
            ops.select(at < size, _digit(key, each.number), _DIGITS - 1) for at, key in zip(offsets, keys, strict=True)
        ]
        ranks, count, first_rank = blockwide.rank(digits, _BITS, BLOCK)
        with control.when(tile > 0):
            expr.store(self._post(each.number, tile), count + 1)
        expr.store(self._post(each.number + 1, tile), 0)

        # Ordering the tile in shared memory lets neighbouring threads write neighbouring elements.
        staged = [SharedArray(self._tile, array.dtype) for array in each.sources]
        for stage, entries in zip(staged, [keys, *map(load, each.sources[1:])], strict=True):
            for rank, entry in zip(ranks, entries, strict=True):
                expr.store(stage[rank], entry)
        position, shifts = self._look_back(each.number, tile), SharedArray(_DIGITS, i32)
        expr.store(self._post(each.number, tile), (position + count).cast(u32) | self._top_bit)
        expr.store(shifts[lanes.thread], position - first_rank)
        operation("barrier")
        for item in range(self._items):
            rank = item * BLOCK + lanes.thread
            with control.when(rank < size):
                entries = [stage[rank].read() for stage in staged]
                each.write(shifts[_digit(entries[0], each.number)] + rank, entries)


def sort(
    keys: Any,
    tmp_keys: Any,
    values: Any,
    tmp_values: Any,
    scratch: Any,
    n: Any,
    key_dtype: Any,
    has_values: bool,
    end_bit: int,
    log256_max_n: int,
) -> None:
    """Sort `keys[:n]` in place by their low `end_bit` bits, stably, and with `has_values` move `values` likewise.

    `n` is an array of rank 0, or a number. Without `has_values`, `values` and `tmp_values` may be anything.
    """
    call = Call("sort", n, log256_max_n)
    dtype = call.number_type(key_dtype)
    if operator.index(end_bit) % (2 * _BITS) or not 0 < end_bit <= dtype.bits:
        raise QuadrantsCompilationError(f"end_bit must be a multiple of 16, from 16 to {dtype.bits}, not {end_bit}")
    sources, targets = [call.scalars("keys", keys, dtype=dtype)], [call.scalars("tmp_keys", tmp_keys, dtype=dtype)]
    call.keep_apart("'keys' and 'tmp_keys'", sources[0], targets[0])
    if has_values:
        sources.append(call.scalars("values", values))
        targets.append(call.scalars("tmp_values", tmp_values, dtype=sources[1].dtype))
        call.keep_apart("'values' and 'tmp_values'", sources[1], targets[1])
        call.keep_apart("'tmp_keys' and 'tmp_values'", *targets)
    scratch = call.integers("scratch", scratch, sort_scratch_slots(call.n), 32)
    sides = sources, targets
    passes = [_Pass(number, sides[number % 2], sides[1 - number % 2]) for number in range(end_bit // _BITS)]
    with control.bounds_checks(False):
        call.check()
        if is_on_gpu():
            _OneSweep(passes, call.n, scratch).run()
        else:
            _sort_in_chunks(passes, call.n, scratch)
