"""Gives each element the combination of those before it. Scans, selection and reduction by key are all this."""

from __future__ import annotations

from typing import Any

from quadrants.algorithms.arguments import UNSIGNED, Call, parts_of
from quadrants.algorithms.chunks import Chunks
from quadrants.lang import atomics, control, expr, ops
from quadrants.lang.expr import Expr
from quadrants.simt import blockwide
from quadrants.simt.lanes import Lanes
from quadrants.simt.monoids import Combine
from quadrants.simt.primitives import is_on_gpu, operation, shared_like
from quadrants.tracer.arrays import TracedArray
from quadrants.types.scalars import i32

BLOCK = 256
_ITEMS = 15  # for each thread; an odd number keeps their runs in different banks of shared memory
_TILE = BLOCK * _ITEMS
_MAX_CHUNKS, _GROUP = 4096, 16
_TILE_TOTAL, _RUNNING_TOTAL = 1, 2


class Scan:
    """What to combine, and what to do with the results. A term is a scalar or a vector."""

    identity: Expr
    combine: Combine

    def term(self, i: Expr) -> Expr:
        raise NotImplementedError

    def emit(self, i: Expr, before: Expr, term: Expr) -> None:
        raise NotImplementedError

    def finish(self, total: Expr) -> None:
        """Take the combination of all the terms."""

    def walk(self, chunks: Chunks, chunk: Expr, running: Expr) -> None:
        """Do one chunk on the CPU, updating the variable `running`."""
        chunks.walk_in_groups(chunk, lambda indices: self.step(indices, running))

    def step(self, indices: list[Expr], running: Expr) -> None:
        for i in indices:
            term = self.term(i)
            self.emit(i, running.read(), term)
            expr.store(running, self.combine(running.read(), term))


def scratch_slots(n: Any, components: int = 1) -> Any:
    return 1 + 2 * components * parts_of(n, _TILE)


def _words_of(value: Expr) -> list[Expr]:
    bits = ops.bit_cast(value, UNSIGNED[value.dtype.bits])
    return list(bits) if bits.ndim else [bits]


def _from_words(words: list[Expr], like: Expr) -> Expr:
    return ops.bit_cast(expr.assemble(like.get_shape(), words), like.dtype)


def _scan_in_chunks(scan: Scan, n: Expr, scratch: TracedArray) -> None:
    """Total each chunk but the last, scan the totals, and then scan each chunk."""
    chunks, components = Chunks(n, _MAX_CHUNKS, _GROUP), len(_words_of(scan.identity))

    def save(chunk: Any, value: Expr) -> None:
        for part, word in enumerate(_words_of(value)):
            expr.store(scratch[chunk * components + part], word)

    def saved(chunk: Expr) -> Expr:
        word = UNSIGNED[scan.identity.dtype.bits]
        return _from_words([scratch[chunk * components + part].cast(word) for part in range(components)], scan.identity)

    with chunks.each(chunks.count - 1) as chunk:
        total = control.variable(scan.identity)
        chunks.walk(chunk, lambda i: expr.store(total, scan.combine(total.read(), scan.term(i))))
        save(chunk + 1, total)
    running = control.variable(scan.identity)
    save(0, running)
    with control.serial_for(1, chunks.count) as chunk:
        expr.store(running, scan.combine(running.read(), saved(chunk)))
        save(chunk, running)
    with chunks.each() as chunk:
        running = control.variable(saved(chunk))
        scan.walk(chunks, chunk, running)
        with control.when(chunk == chunks.count - 1):
            scan.finish(running.read())


def next_tile(counter: Expr) -> Expr:
    """Number the blocks in the order in which they start, so that one only ever waits for others that are running."""
    ticket = shared_like(ops.cast(0, i32), 1)
    with control.when(operation("thread_index") == 0):
        expr.store(ticket[0], atomics.atomic_add(counter, 1))
    operation("barrier")
    return ticket[0].read()


class _Board:
    """Where tiles post their totals. Each slot has half a word and says what kind it is, so no fence is needed."""

    def __init__(self, scratch: TracedArray, identity: Expr) -> None:
        self._scratch, self._identity = scratch, identity
        self._word, self._half = UNSIGNED[identity.dtype.bits], identity.dtype.bits // 2
        self._low = ops.cast(2**self._half - 1, self._word)
        self._slots = 2 * len(_words_of(identity))

    def _places(self, tile: Expr) -> list[Expr]:
        return [self._scratch[1 + tile * self._slots + slot] for slot in range(self._slots)]

    def post(self, tile: Expr, kind: int, value: Expr) -> None:
        halves = [half for word in _words_of(value) for half in (word & self._low, word >> self._half)]
        for place, half in zip(self._places(tile), halves, strict=True):
            expr.store(place, half | ops.cast(kind << self._half, self._word))

    def wait_for(self, tile: Expr) -> tuple[Expr, Expr]:
        """Return a tile's latest post, and whether it covers all the tiles before it too."""
        value, is_complete = control.variable(self._identity), control.variable(True)
        with control.when(tile >= 0), control.forever():
            slots = [atomics.volatile_load(place).cast(self._word) for place in self._places(tile)]
            pairs = zip(slots[::2], slots[1::2], strict=True)
            expr.store(value, _from_words([(low & self._low) | (high << self._half) for low, high in pairs], value))
            kind = slots[0]
            for slot in slots[1:]:
                kind = kind & slot
            expr.store(is_complete, kind >> self._half == _RUNNING_TOTAL)
            control.break_if(kind >> self._half != 0)
        return value.read(), is_complete.read()


def _look_back(scan: Scan, board: _Board, tile: Expr) -> Expr:
    """Return, in the first lane, the combination of all the tiles before this one."""
    lanes, before, end = Lanes(), control.variable(scan.identity), control.variable(tile)
    with control.forever():
        value, is_complete = board.wait_for(end - lanes.width + lanes.lane)
        complete = lanes.ballot(is_complete)
        is_covered = complete >> lanes.lane.cast(complete.dtype) > 1
        window = lanes.reduce(ops.select(is_covered, scan.identity, value), scan.combine)
        expr.store(before, scan.combine(window, before.read()))
        expr.store(end, end - lanes.width)
        control.break_if(complete != 0)
    return before.read()


def _scan_in_one_pass(scan: Scan, n: Expr, scratch: TracedArray) -> None:
    """Merrill and Garland's decoupled look-back, which reads each element once."""
    tiles, board = parts_of(n, _TILE), _Board(scratch, scan.identity)
    with control.parallel_for(tiles * BLOCK, BLOCK):
        lanes, tile = Lanes(), next_tile(scratch[0])
        staged, carried = shared_like(scan.identity, _TILE), shared_like(scan.identity, 1)
        start = tile * _TILE
        # Neighbouring threads read neighbouring elements, and then each scans a run of its own.
        offsets = [item * BLOCK + lanes.thread for item in range(_ITEMS)]
        run = [staged[lanes.thread * _ITEMS + item] for item in range(_ITEMS)]
        terms = [control.variable(scan.identity) for _ in offsets]
        with control.when(n > 0):
            for offset, term in zip(offsets, terms, strict=True):
                loaded = scan.term(start + ops.min(offset, n - start - 1))
                expr.store(term, ops.select(offset < n - start, loaded, scan.identity))
        for offset, term in zip(offsets, terms, strict=True):
            expr.store(staged[offset], term)
        operation("barrier")

        partial = [scan.identity]
        for place in run:
            partial.append(scan.combine(partial[-1], place.read()))
        before = blockwide.scan(partial[-1], BLOCK, scan.combine, scan.identity)
        with control.when(lanes.thread >= BLOCK - lanes.width):
            total = lanes.read(scan.combine(before, partial[-1]), lanes.width - 1)
            with control.when(lanes.lane == 0):
                board.post(tile, _TILE_TOTAL, total)
            earlier = _look_back(scan, board, tile)
            with control.when(lanes.lane == 0):
                board.post(tile, _RUNNING_TOTAL, scan.combine(earlier, total))
                expr.store(carried[0], earlier)
                with control.when(tile == tiles - 1):
                    scan.finish(scan.combine(earlier, total))
        for place, own in zip(run, partial, strict=False):
            expr.store(place, scan.combine(before, own))
        operation("barrier")

        earlier = carried[0].read()
        for offset, term in zip(offsets, terms, strict=True):
            with control.when(offset < n - start):
                scan.emit(start + offset, scan.combine(earlier, staged[offset].read()), term.read())


def run(call: Call, scan: Scan, scratch: Any) -> None:
    slots = scratch_slots(call.n, len(_words_of(scan.identity)))
    scratch = call.integers("scratch", scratch, slots, scan.identity.dtype.bits)
    call.refuse_gradients()
    with control.one_step(), control.bounds_checks(False):
        if not is_on_gpu():
            call.check()
            _scan_in_chunks(scan, call.n, scratch)
            return
        # Checking here saves a launch.
        with control.parallel_for(slots) as slot:
            call.check_lengths()
            with control.when(slot == 0):
                call.check_apart()
            expr.store(scratch[slot], 0)
        _scan_in_one_pass(scan, call.n, scratch)
