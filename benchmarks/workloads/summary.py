"""Several reductions at once: the sum, sum of squares, minimum and maximum of an array."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, njit, uniform


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    @qd.kernel
    def summarise(values: qd.types.ndarray(qd.f32, 1), out: qd.types.ndarray(qd.f32, 1)):
        total, squares, low, high = 0.0, 0.0, 1e30, -1e30
        for i in values:
            total += values[i]
            squares += values[i] ** 2
            qd.atomic_min(low, values[i])
            qd.atomic_max(high, values[i])
        out[0], out[1], out[2], out[3] = total / n, squares / n, low, high

    return calling(summarise, uniform(-1, 2, n), np.zeros(4, np.float32))


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def summarise(values, out):
        total, squares, low, high = f32(0.0), f32(0.0), f32(1e30), f32(-1e30)
        for i in prange(len(values)):
            total += values[i]
            squares += values[i] * values[i]
            low = min(low, values[i])
            high = max(high, values[i])
        out[0], out[1], out[2], out[3] = total / n, squares / n, low, high

    return calling(summarise, uniform(-1, 2, n), np.zeros(4, np.float32))


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 1 << 15, "large": 1 << 22},
    unit="{n} values",
    # The peers' running f32 sums drift.
    tolerance=Tolerance(5e-3),
    quadrants=with_quadrants,
    numba=with_numba,
)
