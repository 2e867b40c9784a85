"""Semi-Lagrangian advection: each cell gathers a bilinear sample from upstream of itself."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, filled, launching, njit, uniform


def make_flow(n: int) -> list[np.ndarray]:
    """A swirl of up to six cells a step, the dye, and room for the new dye."""
    x, y = np.mgrid[:n, :n] * (6 / n)
    velocity = 6 * np.stack([np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)], axis=-1)
    return [velocity.astype(np.float32), uniform(0, 1, (n, n)), np.zeros((n, n), np.float32)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    flow = make_flow(n)
    velocity = filled(qd.Vector.field(2, qd.f32, shape=(n, n)), flow[0])
    dye, out = filled(qd.field(qd.f32, shape=(n, n)), flow[1]), qd.field(qd.f32, shape=(n, n))

    @qd.kernel
    def advect():
        for i, j in out:
            p = qd.math.clamp(qd.Vector([i, j]) - velocity[i, j], 0.0, n - 1.5)
            x, y = int(p.x), int(p.y)
            low = qd.math.mix(dye[x, y], dye[x + 1, y], p.x - x)
            high = qd.math.mix(dye[x, y + 1], dye[x + 1, y + 1], p.x - x)
            out[i, j] = qd.math.mix(low, high, p.y - y)

    return Case(advect, out.to_numpy)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def advect(velocity, dye, out):
        for i in prange(n):
            for j in range(n):
                px = min(max(f32(i) - velocity[i, j, 0], f32(0.0)), f32(n - 1.5))
                py = min(max(f32(j) - velocity[i, j, 1], f32(0.0)), f32(n - 1.5))
                x, y = np.uint32(px), np.uint32(py)
                low = dye[x, y] + (px - f32(x)) * (dye[x + 1, y] - dye[x, y])
                high = dye[x, y + 1] + (px - f32(x)) * (dye[x + 1, y + 1] - dye[x, y + 1])
                out[i, j] = low + (py - f32(y)) * (high - low)

    return calling(advect, *make_flow(n))


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def advect(velocity: wp.array2d(dtype=wp.vec2), dye: wp.array2d(dtype=float), out: wp.array2d(dtype=float)):
        i, j = wp.tid()
        px = wp.clamp(float(i) - velocity[i, j].x, 0.0, float(n) - 1.5)
        py = wp.clamp(float(j) - velocity[i, j].y, 0.0, float(n) - 1.5)
        x, y = int(px), int(py)
        low = wp.lerp(dye[x, y], dye[x + 1, y], px - float(x))
        high = wp.lerp(dye[x, y + 1], dye[x + 1, y + 1], px - float(x))
        out[i, j] = wp.lerp(low, high, py - float(y))

    return launching(advect, (n, n), *make_flow(n))


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 128, "large": 1500},
    unit="{n} x {n} cells",
    tolerance=Tolerance(1e-5),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
