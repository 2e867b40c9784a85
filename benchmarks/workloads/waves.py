"""A step of the wave equation in a periodic box: a seven-point stencil with wrapped edges."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, filled, launching, njit, uniform


def make_grids(n: int) -> list[np.ndarray]:
    return [uniform(-1, 1, (n, n, n)), uniform(-1, 1, (n, n, n), seed=1), np.zeros((n, n, n), np.float32)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    before, u, after = (filled(qd.field(qd.f32, shape=(n, n, n)), grid) for grid in make_grids(n))

    @qd.kernel
    def step():
        for I in qd.grouped(u):
            around = 0.0
            for axis in qd.static(range(3)):
                e = qd.Vector.unit(3, axis, qd.i32)
                around += u[(I + e) % n] + u[(I - e) % n]
            after[I] = 1.4 * u[I] - before[I] + 0.1 * around

    return Case(step, after.to_numpy)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def step(before, u, after):
        for row in prange(n):
            i = np.int64(row)
            for j in range(n):
                for k in range(n):
                    around = u[(i + 1) % n, j, k] + u[i - 1, j, k] + u[i, (j + 1) % n, k] + u[i, j - 1, k]
                    around += u[i, j, (k + 1) % n] + u[i, j, k - 1]
                    after[i, j, k] = f32(1.4) * u[i, j, k] - before[i, j, k] + f32(0.1) * around

    return calling(step, *make_grids(n))


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def step(before: wp.array3d(dtype=float), u: wp.array3d(dtype=float), after: wp.array3d(dtype=float)):
        i, j, k = wp.tid()
        around = u[(i + 1) % n, j, k] + u[(i + n - 1) % n, j, k] + u[i, (j + 1) % n, k] + u[i, (j + n - 1) % n, k]
        around += u[i, j, (k + 1) % n] + u[i, j, (k + n - 1) % n]
        after[i, j, k] = 1.4 * u[i, j, k] - before[i, j, k] + 0.1 * around

    return launching(step, (n, n, n), *make_grids(n))


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 30, "large": 160},
    unit="{n} x {n} x {n} cells",
    tolerance=Tolerance(1e-6),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
