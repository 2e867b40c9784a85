"""Fluid density: each particle searches the cells of a uniform grid around it for neighbours."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, launching, njit, uniform


def make_particles(n: int) -> list[np.ndarray]:
    """Positions in cells, about eight to each and sorted by cell; where each cell starts; and room for densities."""
    side = round((n / 8) ** (1 / 3))
    x = uniform(1, side + 0.999, (n, 3))
    cell = np.ravel_multi_index(x.astype(int).T, (side + 2,) * 3)
    counts = np.bincount(cell, minlength=(side + 2) ** 3).reshape((side + 2,) * 3)
    ends = np.cumsum(counts).reshape(counts.shape).astype(np.int32)
    return [x[np.argsort(cell, kind="stable")], (ends - counts).astype(np.int32), ends, np.zeros(n, np.float32)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    cells = qd.types.ndarray(qd.i32, 3)

    @qd.kernel
    def density(x: qd.types.ndarray(qd.math.vec3, 1), starts: cells, ends: cells, out: qd.types.ndarray(qd.f32, 1)):
        for i in x:
            home, total = qd.cast(x[i], qd.i32), 0.0
            for offset in qd.grouped(qd.ndrange((-1, 2), (-1, 2), (-1, 2))):
                for j in range(starts[home + offset], ends[home + offset]):
                    r2 = (x[i] - x[j]).norm_sqr()
                    if r2 < 1.0:
                        total += (1.0 - r2) ** 3
            out[i] = total

    return calling(density, *make_particles(n))


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def density(x, starts, ends, out):
        for i in prange(len(x)):
            total = f32(0.0)
            for a in range(int(x[i, 0]) - 1, int(x[i, 0]) + 2):
                for b in range(int(x[i, 1]) - 1, int(x[i, 1]) + 2):
                    for c in range(int(x[i, 2]) - 1, int(x[i, 2]) + 2):
                        for j in range(np.uint32(starts[a, b, c]), np.uint32(ends[a, b, c])):
                            r2 = (x[i, 0] - x[j, 0]) ** 2 + (x[i, 1] - x[j, 1]) ** 2 + (x[i, 2] - x[j, 2]) ** 2
                            if r2 < 1:
                                total += (f32(1.0) - r2) ** 3
            out[i] = total

    return calling(density, *make_particles(n))


def with_warp(n: int) -> Case:
    import warp as wp

    cells = wp.array3d(dtype=int)

    @wp.kernel(module="unique")
    def density(x: wp.array(dtype=wp.vec3), starts: cells, ends: cells, out: wp.array(dtype=float)):
        p, total = x[wp.tid()], float(0.0)
        for a in range(int(p.x) - 1, int(p.x) + 2):
            for b in range(int(p.y) - 1, int(p.y) + 2):
                for c in range(int(p.z) - 1, int(p.z) + 2):
                    for j in range(starts[a, b, c], ends[a, b, c]):
                        gap = 1.0 - wp.length_sq(p - x[j])
                        if gap > 0.0:
                            total += gap * gap * gap
        out[wp.tid()] = total

    return launching(density, n, *make_particles(n))


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 512, "large": 1 << 15},
    unit="{n} particles",
    tolerance=Tolerance(1e-5),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
