"""Algorithms whose output is shorter than their input. Its length depends on the data, so those indices are checked."""

from __future__ import annotations

from typing import Any

from quadrants.algorithms import scanning
from quadrants.algorithms.arguments import Call
from quadrants.algorithms.chunks import Chunks
from quadrants.lang import control, expr, ops, structs
from quadrants.lang.exception import QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.simt.monoids import ADD
from quadrants.tracer.arrays import TracedArray
from quadrants.types.scalars import i32


def select_scratch_slots(n: Any) -> Any:
    """Return the length of u32 scratch for up to `n` elements."""
    return scanning.scratch_slots(n)


def reduce_by_key_scratch_slots(n: Any) -> Any:
    """Return the length of u32 scratch for up to `n` elements."""
    return scanning.scratch_slots(n, 2)


def _copy(target: Any, source: Any, checked: bool = True) -> None:
    if isinstance(target, structs.Struct):
        for name, member in structs.matching_members(target, source).items():
            _copy(target[name], member, checked)
        return
    value = source.read()
    with control.bounds_checks(checked):
        expr.store(target, value)


class _Selection(scanning.Scan):
    def __init__(self, call: Call, arr: Any, flags: Any, out: Any, num_out: Any) -> None:
        self.combine, self.identity = ADD, ops.cast(0, i32)
        self._arr, self._flags = call.array("arr", arr), call.integers("flags", flags)
        call.allow_overlap()
        self._out, self._num_out = call.array("out", out, 0), call.integers("num_out", num_out, 1, 32)
        self._room = call.length_of(self._out)

    def term(self, i: Expr) -> Expr:
        return (self._flags[i] != 0).cast(i32)

    def emit(self, i: Expr, before: Expr, term: Expr) -> None:
        with control.when(term):
            _copy(self._out[before], self._arr[i])

    def finish(self, total: Expr) -> None:
        expr.store(self._num_out[0], total)

    def walk(self, chunks: Chunks, chunk: Expr, running: Expr) -> None:
        """Up to the last that is kept, each element is copied with no branch, and overwritten unless it is kept."""
        last = chunks.last_where(chunk, self.term)

        def visit(indices: list[Expr]) -> None:
            with control.when((indices[-1] <= last) & (running <= self._room - len(indices))):
                for i in indices:
                    position = running.read()
                    expr.store(running, position + self.term(i))
                    _copy(self._out[position], self._arr[i], checked=False)
                control.otherwise()
                self.step(indices, running)

        chunks.walk_in_groups(chunk, visit)


def select(arr: Any, flags: Any, out: Any, num_out: Any, scratch: Any, n: Any, log256_max_n: int) -> None:
    """Copy the elements of `arr[:n]` whose flag is not 0 to the start of `out`, in order. `num_out[0]` counts them."""
    call = Call("select", n, log256_max_n)
    scanning.run(call, _Selection(call, arr, flags, out, num_out), scratch)


class _Runs(scanning.Scan):
    """A term is a vector of two i32: how many runs start in a stretch, and the bits of the last one's sum."""

    def __init__(self, keys: list[TracedArray], values: list[TracedArray], num_runs: TracedArray) -> None:
        self.combine, self.identity = self._combine, expr.assemble((2,), [0, 0], i32)
        (self._keys, self._keys_out), (self._values, self._sums) = keys, values
        self._num_runs = num_runs

    def _sum(self, term: Expr) -> Expr:
        return ops.bit_cast(term[1], self._values.dtype)

    def _combine(self, left: Expr, right: Expr) -> Expr:
        joined = ops.bit_cast(self._sum(left) + self._sum(right), i32)
        return expr.assemble((2,), [left[0] + right[0], ops.select(right[0] == 0, joined, right[1])])

    def term(self, i: Expr) -> Expr:
        is_head = (i == 0) | (self._keys[i] != self._keys[ops.max(i - 1, 0)])
        return expr.assemble((2,), [is_head.cast(i32), ops.bit_cast(self._values[i], i32)])

    def _close(self, before: Expr) -> None:
        with control.when(before[0] > 0):
            _copy(self._sums[before[0] - 1], self._sum(before))

    def emit(self, i: Expr, before: Expr, term: Expr) -> None:
        with control.when(term[0]):
            _copy(self._keys_out[before[0]], self._keys[i])
            self._close(before)

    def finish(self, total: Expr) -> None:
        self._close(total)
        expr.store(self._num_runs[0], total[0])


def reduce_by_key_add(
    keys_in: Any,
    values_in: Any,
    keys_out: Any,
    values_out: Any,
    num_runs: Any,
    scratch: Any,
    n: Any,
    value_dtype: Any,
    log256_max_n: int,
) -> None:
    """Write the key and the sum of each run of equal keys, and their count in `num_runs[0]`."""
    call = Call("reduce_by_key_add", n, log256_max_n)
    dtype = call.number_type(value_dtype)
    if dtype.bits != 32:
        raise QuadrantsTypeError(f"{call.name} sums 32-bit values, not {dtype}")
    keys, values = [call.scalars("keys_in", keys_in)], [call.scalars("values_in", values_in, dtype=dtype)]
    call.allow_overlap()
    keys.append(call.scalars("keys_out", keys_out, 0))
    values.append(call.scalars("values_out", values_out, 0, dtype))
    scanning.run(call, _Runs(keys, values, call.integers("num_runs", num_runs, 1, 32)), scratch)
