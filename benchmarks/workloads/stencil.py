"""One explicit step of the heat equation: a five-point stencil over a grid's interior."""

from functools import partial

import numpy as np

from workload import Case, Kind, Tolerance, Workload, launching, njit, uniform

RATE = 0.2


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    old = qd.field(qd.f32, shape=(n, n))
    new = qd.field(qd.f32, shape=(n, n))

    @qd.kernel
    def diffuse():
        for i, j in qd.ndrange((1, n - 1), (1, n - 1)):
            neighbors = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
            new[i, j] = old[i, j] + RATE * (neighbors - 4.0 * old[i, j])

    old.from_numpy(uniform(0, 1, (n, n)))
    return Case(diffuse, new.to_numpy)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def diffuse(old, new):
        for i in prange(1, n - 1):
            for j in range(1, n - 1):
                neighbors = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
                new[i, j] = old[i, j] + f32(RATE) * (neighbors - f32(4.0) * old[i, j])

    new = np.zeros((n, n), np.float32)
    return Case(partial(diffuse, uniform(0, 1, (n, n)), new), new.copy)


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def diffuse(old: wp.array2d(dtype=float), out: wp.array2d(dtype=float)):
        i, j = wp.tid()
        neighbors = old[i, j + 1] + old[i + 2, j + 1] + old[i + 1, j] + old[i + 1, j + 2]
        out[i + 1, j + 1] = old[i + 1, j + 1] + RATE * (neighbors - 4.0 * old[i + 1, j + 1])

    return launching(diffuse, (n - 2, n - 2), uniform(0, 1, (n, n)), np.zeros((n, n), np.float32))


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 256, "large": 3000},
    unit="{n} x {n} cells",
    # Six roundings, which fast math may reorder or fuse.
    tolerance=Tolerance(1e-6),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
