"""Where time and memory go. `qd.init(kernel_profiler=True)` or `qd.cfg.kernel_profiler = True` starts the clocks."""

from quadrants.lang import unbuilt as _unbuilt
from quadrants.profiler.chrome import export_chrome_trace
from quadrants.profiler.counters import (
    CuptiMetric,
    collect_kernel_profiler_metrics,
    get_predefined_cupti_metrics,
    set_kernel_profiler_metrics,
    set_kernel_profiler_toolkit,
)
from quadrants.profiler.memory import print_memory_profiler_info
from quadrants.profiler.times import (
    Statistics,
    clear_kernel_profiler_info,
    clear_scoped_profiler_info,
    get_kernel_profiler_total_time,
    print_kernel_profiler_info,
    print_scoped_profiler_info,
    query_kernel_profiler_info,
)

__all__ = [
    "CuptiMetric",
    "Statistics",
    "clear_kernel_profiler_info",
    "clear_scoped_profiler_info",
    "collect_kernel_profiler_metrics",
    "export_chrome_trace",
    "get_kernel_profiler_total_time",
    "get_predefined_cupti_metrics",
    "print_kernel_profiler_info",
    "print_memory_profiler_info",
    "print_scoped_profiler_info",
    "query_kernel_profiler_info",
    "set_kernel_profiler_metrics",
    "set_kernel_profiler_toolkit",
]


def __getattr__(name: str) -> object:
    raise _unbuilt.missing_attribute("qd.profiler", name)
