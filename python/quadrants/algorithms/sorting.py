"""A stable radix sort, a byte at a time from the lowest."""

from __future__ import annotations

import operator
from typing import Any

from quadrants.algorithms import cpu_sort, gpu_sort
from quadrants.algorithms.arguments import Call
from quadrants.algorithms.radix import BITS, Pass
from quadrants.lang import control
from quadrants.lang.exception import QuadrantsCompilationError
from quadrants.simt.primitives import is_on_gpu


def sort_scratch_slots(n: Any, log256_max_n: int | None = None) -> Any:
    """Return the length of u32 scratch for up to `n` elements."""
    return gpu_sort.scratch_slots(n)  # The CPU needs less.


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
    if operator.index(end_bit) % (2 * BITS) or not 0 < end_bit <= dtype.bits:
        raise QuadrantsCompilationError(f"end_bit must be a multiple of 16, from 16 to {dtype.bits}, not {end_bit}")
    sources, targets = [call.scalars("keys", keys, dtype=dtype)], [call.scalars("tmp_keys", tmp_keys, dtype=dtype)]
    if has_values:
        sources.append(call.scalars("values", values))
        targets.append(call.scalars("tmp_values", tmp_values, dtype=sources[1].dtype))
    scratch = call.integers("scratch", scratch, sort_scratch_slots(call.n), 32)
    call.refuse_gradients()
    first = Pass(call.n, sources, targets)
    with control.one_step(), control.bounds_checks(False):
        call.check()
        if is_on_gpu():
            gpu_sort.OneSweep(first, end_bit, scratch).run()
        else:
            cpu_sort.sort(first, end_bit, scratch)
