"""Parallel algorithms on whole arrays, for the CPU and GPUs. A kernel calls them outside any run-time branch or loop.

`n` counts the leading elements to work on. `log256_max_n`, from 1 to 4, has no effect: any `n` works with each.
"""

from quadrants.algorithms.compaction import (
    reduce_by_key_add,
    reduce_by_key_scratch_slots,
    select,
    select_scratch_slots,
)
from quadrants.algorithms.reductions import (
    exclusive_scan_add,
    exclusive_scan_max,
    exclusive_scan_min,
    exclusive_scan_scratch_slots,
    reduce_add,
    reduce_max,
    reduce_min,
    reduce_scratch_slots,
)
from quadrants.algorithms.sorting import sort, sort_scratch_slots
from quadrants.lang import unbuilt as _unbuilt

__all__ = [
    "exclusive_scan_add",
    "exclusive_scan_max",
    "exclusive_scan_min",
    "exclusive_scan_scratch_slots",
    "reduce_add",
    "reduce_by_key_add",
    "reduce_by_key_scratch_slots",
    "reduce_max",
    "reduce_min",
    "reduce_scratch_slots",
    "select",
    "select_scratch_slots",
    "sort",
    "sort_scratch_slots",
]


def __getattr__(name: str) -> object:
    raise _unbuilt.missing_attribute("qd.algorithms", name)
