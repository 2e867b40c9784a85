"""Upstream's calls for CUPTI's hardware counters. None is collected, so a program that asks is warned, and goes on."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from quadrants.lang import log
from quadrants.lang.suggestions import did_you_mean


class CuptiMetric(NamedTuple):
    """The description of a hardware counter."""

    name: str = ""
    header: str = "unnamed_header"
    val_format: str = "     {:8.0f} "
    scale: float = 1.0


def _warn() -> None:
    log.warn("qd.profiler measures only time; for hardware counters, use perf, Nsight Compute or rocprof")


def set_kernel_profiler_toolkit(toolkit_name: str = "default") -> bool:
    """Return whether the toolkit is in use, which only `"default"` is."""
    if toolkit_name not in (known := ("default", "cupti")):
        raise ValueError(
            f"the toolkit is 'default' or 'cupti', not {toolkit_name!r}{did_you_mean(toolkit_name, known)}"
        )
    if toolkit_name != "default":
        _warn()
    return toolkit_name == "default"


def get_predefined_cupti_metrics(name: str = "") -> list[CuptiMetric]:
    """Warn that there are no counters, and return none."""
    _warn()
    return []


def set_kernel_profiler_metrics(metric_list: Sequence[CuptiMetric] = ()) -> None:
    """Warn that there are no counters."""
    _warn()


@contextlib.contextmanager
def collect_kernel_profiler_metrics(metric_list: Sequence[CuptiMetric] = ()) -> Iterator[None]:
    """Warn that there are no counters. The launches inside are timed as usual."""
    _warn()
    yield
