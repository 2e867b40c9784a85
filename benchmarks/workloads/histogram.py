"""Counts floats into 256 bins."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, launching, njit, uniform

BINS = 256


def make_arrays(n: int) -> list[np.ndarray]:
    return [uniform(0, 1, n) * uniform(0, 1.1, n, seed=1), np.zeros(BINS, np.int32)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    @qd.kernel
    def histogram(values: qd.types.ndarray(qd.f32, 1), counts: qd.types.ndarray(qd.i32, 1)):
        for k in counts:
            counts[k] = 0
        for i in values:
            counts[min(int(values[i] * BINS), BINS - 1)] += 1

    return calling(histogram, *make_arrays(n))


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import get_num_threads, prange

    shares = get_num_threads() if parallel else 1

    @njit(parallel)
    def histogram(values, copies, counts):
        for t in prange(shares):
            own = copies[t]
            own[:] = 0
            for value in values[t * n // shares : (t + 1) * n // shares]:
                own[np.uint32(min(int(value * f32(BINS)), BINS - 1))] += 1
        for k in range(BINS):
            counts[k] = 0
            for t in range(shares):
                counts[k] += copies[t, k]

    values, counts = make_arrays(n)
    return calling(histogram, values, np.zeros((shares, 2 * BINS), np.int32), counts)


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def histogram(values: wp.array(dtype=float), counts: wp.array(dtype=int)):
        counts[wp.min(int(values[wp.tid()] * float(BINS)), BINS - 1)] += 1

    return launching(histogram, n, *make_arrays(n), clear=True)


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 1 << 14, "large": 1 << 22},
    unit="{n} values",
    tolerance=Tolerance(0.0),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
