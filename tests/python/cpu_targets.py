"""The instruction sets that this processor can run."""

import functools
from pathlib import Path

# Best first, each with the /proc/cpuinfo flags that it needs.
CPU_TARGETS = {
    "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
    "avx2": {"avx2", "fma"},
    "sse": {"sse4_2", "popcnt"},
}
CPU_LANES = (1, 4, 8, 16, 32)


@functools.cache
def host_targets():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return [target for target, needed in CPU_TARGETS.items() if needed <= flags]
