"""Escape times over the whole Mandelbrot set: an inner loop whose length varies by pixel."""

from functools import partial

import numpy as np

from intrinsics import native
from workload import Case, Kind, Tolerance, Workload, launching, njit

MAX_ITERATIONS = 256


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    counts = qd.field(qd.i32, shape=(n, n))

    @qd.kernel
    def mandelbrot():
        for i, j in counts:
            c = qd.Vector([i, j]) * (2.5 / n) - qd.Vector([2.0, 1.25])
            z = qd.Vector([0.0, 0.0])
            count = 0
            while count < MAX_ITERATIONS and z.norm_sqr() < 4.0:
                z = qd.Vector([z.x * z.x - z.y * z.y, 2.0 * z.x * z.y]) + c
                count += 1
            counts[i, j] = count

    return Case(mandelbrot, counts.to_numpy)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange, set_parallel_chunksize

    @njit(parallel)
    def mandelbrot(counts):
        if parallel:
            set_parallel_chunksize(8)  # Rows differ in cost, so equal shares would leave threads idle.
        for i in prange(n):
            for j in range(n):
                cx = f32(i) * f32(2.5 / n) - f32(2.0)
                cy = f32(j) * f32(2.5 / n) - f32(1.25)
                x = y = f32(0.0)
                count = 0
                while count < MAX_ITERATIONS and x * x + y * y < f32(4.0):
                    x, y = x * x - y * y + cx, f32(2.0) * x * y + cy
                    count += 1
                counts[i, j] = count

    counts = np.zeros((n, n), np.int32)
    return Case(partial(mandelbrot, counts), counts.copy)


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def mandelbrot(scale: float, counts: wp.array2d(dtype=int)):
        i, j = wp.tid()
        c = wp.vec2(float(i), float(j)) * scale - wp.vec2(2.0, 1.25)
        z = wp.vec2()
        count = int(0)
        while count < MAX_ITERATIONS and wp.length_sq(z) < 4.0:
            z = wp.vec2(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c
            count += 1
        counts[i, j] = count

    return launching(mandelbrot, (n, n), 2.5 / n, np.zeros((n, n), np.int32))


WORKLOAD = Workload(
    kind=Kind.COMPUTE,
    sizes={"small": 64, "large": 768},
    unit="{n} x {n} pixels",
    # Orbits near the set's edge are chaotic, so fusing a multiply and an add changes about 0.3% of the counts.
    tolerance=Tolerance(0.0, outliers=0.01),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
    intrinsics=lambda n: native("mandelbrot", n, np.zeros((n, n), np.int32)),
)
