"""Particles in random order add their mass to the 3x3 grid nodes around them."""

from functools import partial

import numpy as np

from workload import Case, Kind, Tolerance, Workload, launching, njit, uniform


def grid_size(n: int) -> int:
    return round((n / 4) ** 0.5)  # About four particles to a cell.


def make_particles(n: int) -> tuple[np.ndarray, np.ndarray]:
    return uniform(0.05, 0.95, (n, 2)), uniform(0.5, 1.5, n, seed=1)


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    cells = grid_size(n)
    position = qd.Vector.field(2, qd.f32, shape=n)
    mass = qd.field(qd.f32, shape=n)
    grid = qd.field(qd.f32, shape=(cells, cells))

    @qd.kernel
    def scatter():
        for i, j in grid:
            grid[i, j] = 0.0
        for p in position:
            base = qd.cast(position[p] * cells - 0.5, qd.i32)
            f = position[p] * cells - base
            w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1.0) ** 2, 0.5 * (f - 0.5) ** 2]
            for i, j in qd.static(qd.ndrange(3, 3)):
                grid[base + qd.Vector([i, j])] += w[i].x * w[j].y * mass[p]

    for field, values in zip((position, mass), make_particles(n), strict=True):
        field.from_numpy(values)
    return Case(scatter, grid.to_numpy)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import get_num_threads, prange

    cells = grid_size(n)

    @njit()
    def spline(x):
        base = int(x * f32(cells) - f32(0.5))
        f = x * f32(cells) - f32(base)
        return base, (f32(0.5) * (f32(1.5) - f) ** 2, f32(0.75) - (f - f32(1.0)) ** 2, f32(0.5) * (f - f32(0.5)) ** 2)

    @njit()
    def scatter(position, mass, grid):
        grid[:] = 0
        for p in range(len(mass)):
            bx, wx = spline(position[p, 0])
            by, wy = spline(position[p, 1])
            m = mass[p]
            for i in range(3):
                for j in range(3):
                    grid[bx + i, by + j] += wx[i] * wy[j] * m

    # Numba has no atomics on the CPU, so each thread fills a grid of its own.
    @njit(parallel=True)
    def scatter_in_parallel(position, mass, grid, copies):
        threads = len(copies)
        for t in prange(threads):
            start, stop = t * n // threads, (t + 1) * n // threads
            scatter(position[start:stop], mass[start:stop], copies[t])
        for i in prange(cells):
            for j in range(cells):
                grid[i, j] = copies[0, i, j]
            for t in range(1, threads):
                for j in range(cells):
                    grid[i, j] += copies[t, i, j]

    grid = np.zeros((cells, cells), np.float32)
    if parallel:
        copies = np.zeros((get_num_threads(), cells, cells), np.float32)
        return Case(partial(scatter_in_parallel, *make_particles(n), grid, copies), grid.copy)
    return Case(partial(scatter, *make_particles(n), grid), grid.copy)


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def scatter(position: wp.array(dtype=wp.vec2), mass: wp.array(dtype=float), grid: wp.array2d(dtype=float)):
        p = wp.tid()
        x = position[p] * float(grid.shape[0])
        bx, by = int(x.x - 0.5), int(x.y - 0.5)
        fx, fy = x.x - float(bx), x.y - float(by)
        wx = wp.vec3(0.5 * (1.5 - fx) * (1.5 - fx), 0.75 - (fx - 1.0) * (fx - 1.0), 0.5 * (fx - 0.5) * (fx - 0.5))
        wy = wp.vec3(0.5 * (1.5 - fy) * (1.5 - fy), 0.75 - (fy - 1.0) * (fy - 1.0), 0.5 * (fy - 0.5) * (fy - 0.5))
        for i in range(3):
            for j in range(3):
                grid[bx + i, by + j] += wx[i] * wy[j] * mass[p]

    return launching(scatter, n, *make_particles(n), np.zeros((grid_size(n),) * 2, np.float32), clear=True)


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 1 << 14, "large": 1 << 20},
    unit="{n} particles",
    # Each node sums about 45 terms in any order. One lost update is typically a thousand times larger than this.
    tolerance=Tolerance(5e-6),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
