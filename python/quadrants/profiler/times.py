"""The times of launches and of compiles, as numbers and as tables."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any, NamedTuple

from quadrants.lang import log
from quadrants.lang.suggestions import did_you_mean
from quadrants.profiler import records
from quadrants.profiler.records import COMPILES, LAUNCHES, Activity, Record


class Statistics(NamedTuple):
    """How often a kernel was launched, and how many milliseconds a launch took."""

    counter: int = 0
    min: float = 0.0
    max: float = 0.0
    avg: float = 0.0


def _by_name(timed: Iterable[Record]) -> dict[str, Statistics]:
    times = collections.defaultdict(list)
    for record in timed:
        times[record.name].append(record.seconds * 1e3)
    return {name: Statistics(len(each), min(each), max(each), sum(each) / len(each)) for name, each in times.items()}


def query_kernel_profiler_info(name: Any) -> Statistics:
    """Return the statistics of a kernel, given its name or itself. Kernels that share a name count as one."""
    name, found = getattr(name, "__name__", name), _by_name(records.of(LAUNCHES))
    if name not in found and (hint := did_you_mean(name, found)):
        log.warn(f"no launch of {name} has been timed{hint}")
    return found.get(name, Statistics())


def get_kernel_profiler_total_time() -> float:
    """Return the seconds that all launches took."""
    return sum((record.seconds for record in records.of(LAUNCHES)), 0.0)


def clear_kernel_profiler_info() -> None:
    """Forget the launches so far."""
    records.forget(LAUNCHES)


def print_kernel_profiler_info(mode: str = "count") -> None:
    """Print a row for each kernel, the costliest first, or with `"trace"` for each launch."""
    if mode not in ("count", "trace"):
        raise ValueError(f"mode must be 'count' or 'trace', not {mode!r}{did_you_mean(mode, ('count', 'trace'))}")
    launches = records.of(LAUNCHES)
    total = sum(record.seconds for record in launches) * 1e3
    print(f"Kernel profiler on {records.device_name()}: {len(launches)} launches took {total:.3f} ms")
    if mode == "trace":
        print(f"{'start ms':>12} {'ms':>10}  kernel")
        for record in launches:
            print(f"{(record.start - launches[0].start) * 1e3:12.3f} {record.seconds * 1e3:10.3f}  {record.name}")
        return
    print(f"{'share':>6} {'total ms':>12} {'count':>8} {'min ms':>10} {'avg ms':>10} {'max ms':>10}  kernel")
    for name, row in sorted(_by_name(launches).items(), key=lambda item: -item[1].avg * item[1].counter):
        spent = row.avg * row.counter
        times = f"{row.min:10.3f} {row.avg:10.3f} {row.max:10.3f}"
        print(f"{spent / (total or 1):6.1%} {spent:12.3f} {row.counter:8} {times}  {name}")


def print_scoped_profiler_info() -> None:
    """Print the time that each kernel took to trace and to compile. What a cache served counts as neither."""
    spent: dict[str, dict[int, float]] = collections.defaultdict(lambda: dict.fromkeys(COMPILES, 0.0))
    for record in records.of(COMPILES):
        spent[record.name][record.activity] += record.seconds * 1e3
    print(f"{'trace ms':>12} {'compile ms':>12}  kernel")
    for name, row in sorted(spent.items(), key=lambda item: -sum(item[1].values())):
        print(f"{row[Activity.TRACE]:12.3f} {row[Activity.COMPILE]:12.3f}  {name}")


def clear_scoped_profiler_info() -> None:
    """Forget the traces and compiles so far."""
    records.forget(COMPILES)
