"""Sums, minima and maxima: of a whole array, and of the elements before each."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from quadrants.algorithms import scanning
from quadrants.algorithms.arguments import Call
from quadrants.lang import atomics, control, expr, ops
from quadrants.lang.expr import Expr
from quadrants.simt.monoids import ADD, MAX, MIN, Monoid
from quadrants.tracer.arrays import TracedArray
from quadrants.types.scalars import is_real


def reduce_scratch_slots(n: Any, log256_max_n: int | None = None) -> int:
    """A reduction keeps its partial results in the kernel's own memory, so its scratch is never touched."""
    return 1


def exclusive_scan_scratch_slots(n: Any, log256_max_n: int | None = None) -> Any:
    """Return the length of scratch for up to `n` elements. It holds u32, or u64 for 64-bit elements."""
    return scanning.scratch_slots(n)


def _reduction(monoid: Monoid) -> Callable[..., None]:
    name = f"reduce_{monoid.name}"

    def function(arr: Any, out: Any, scratch: Any, n: Any, dtype: Any, log256_max_n: int) -> None:
        """Combine `arr[:n]` into `out[0]`."""
        call = Call(name, n, log256_max_n)
        dtype = call.number_type(dtype)
        arr, out = call.scalars("arr", arr, dtype=dtype), call.scalars("out", out, 1, dtype)
        with control.one_step(), control.bounds_checks(False):
            call.check_lengths()
            total = control.variable(monoid.identity(ops.cast(0, dtype)))
            with control.parallel_for(call.n) as i:
                getattr(atomics, f"atomic_{monoid.name}")(total, arr[i])
            expr.store(out[0], total)

    function.__name__ = function.__qualname__ = name
    return function


class _Exclusive(scanning.Scan):
    def __init__(self, monoid: Monoid, arr: TracedArray, out: TracedArray) -> None:
        self.combine, self.identity = monoid, monoid.identity(ops.cast(0, arr.dtype))
        self._arr, self._out = arr, out

    def term(self, i: Expr) -> Expr:
        return self._arr[i].read()

    def emit(self, i: Expr, before: Expr, term: Expr) -> None:
        expr.store(self._out[i], before)

    def step(self, indices: list[Expr], running: Expr) -> None:
        """Floats take several cycles to combine, so they are scanned apart from the running total."""
        if not is_real(running.dtype):
            return super().step(indices, running)
        carry = running.read()
        partials = itertools.accumulate([self.term(i) for i in indices], self.combine)
        for i, partial in zip(indices, partials, strict=True):
            expr.store(self._out[i], running)
            expr.store(running, self.combine(carry, partial))


def _exclusive_scan(monoid: Monoid) -> Callable[..., None]:
    name = f"exclusive_scan_{monoid.name}"

    def function(arr: Any, out: Any, scratch: Any, n: Any, dtype: Any, log256_max_n: int) -> None:
        """Combine `arr[:i]` into `out[i]`, for each `i` below `n`. `out` may be `arr`."""
        call = Call(name, n, log256_max_n)
        dtype = call.number_type(dtype)
        arr, out = call.scalars("arr", arr, dtype=dtype), call.scalars("out", out, dtype=dtype)
        call.allow_overlap()
        scanning.run(call, _Exclusive(monoid, arr, out), scratch)

    function.__name__ = function.__qualname__ = name
    return function


reduce_add, reduce_min, reduce_max = map(_reduction, (ADD, MIN, MAX))
exclusive_scan_add, exclusive_scan_min, exclusive_scan_max = map(_exclusive_scan, (ADD, MIN, MAX))
