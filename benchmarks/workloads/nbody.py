"""Softened gravity between all pairs of bodies: a long inner loop with a square root and a division."""

from functools import partial

import numpy as np

from intrinsics import native
from workload import Case, Kind, Tolerance, Workload, launching, njit, uniform

SOFTENING = 1e-2


def make_bodies(n: int) -> tuple[np.ndarray, np.ndarray]:
    return uniform(-1, 1, (n, 3)), uniform(0.5, 1.5, n, seed=1)


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    position = qd.Vector.field(3, qd.f32, shape=n)
    acceleration = qd.Vector.field(3, qd.f32, shape=n)
    mass = qd.field(qd.f32, shape=n)

    @qd.kernel
    def gravity():
        for i in position:
            p = position[i]
            total = qd.Vector([0.0, 0.0, 0.0])
            for j in range(n):
                d = position[j] - p
                r2 = d.norm_sqr() + SOFTENING
                total += mass[j] / (r2 * qd.sqrt(r2)) * d
            acceleration[i] = total

    for field, values in zip((position, mass), make_bodies(n), strict=True):
        field.from_numpy(values)
    return Case(gravity, acceleration.to_numpy)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def gravity(position, mass, acceleration):
        for i in prange(n):
            x, y, z = position[0, i], position[1, i], position[2, i]
            ax = ay = az = f32(0.0)
            for j in range(n):
                dx, dy, dz = position[0, j] - x, position[1, j] - y, position[2, j] - z
                r2 = dx * dx + dy * dy + dz * dz + f32(SOFTENING)
                scale = mass[j] / (r2 * np.sqrt(r2))
                ax += scale * dx
                ay += scale * dy
                az += scale * dz
            acceleration[i, 0], acceleration[i, 1], acceleration[i, 2] = ax, ay, az

    position, mass = make_bodies(n)
    acceleration = np.zeros((n, 3), np.float32)
    # A row per coordinate, as Numba users learn to write: with (n, 3) the inner loop is several times slower.
    return Case(partial(gravity, position.T.copy(), mass, acceleration), acceleration.copy)


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def gravity(position: wp.array(dtype=wp.vec3), mass: wp.array(dtype=float), acceleration: wp.array(dtype=wp.vec3)):
        i = wp.tid()
        total = wp.vec3()
        for j in range(mass.shape[0]):
            d = position[j] - position[i]
            r2 = wp.length_sq(d) + SOFTENING
            total += mass[j] / (r2 * wp.sqrt(r2)) * d
        acceleration[i] = total

    return launching(gravity, n, *make_bodies(n), np.zeros((n, 3), np.float32))


WORKLOAD = Workload(
    kind=Kind.COMPUTE,
    sizes={"small": 256, "large": 4096},
    unit="{n} bodies",
    # Reordering an f32 sum of 4096 terms moves it by about sqrt(4096) * 6e-8 = 4e-6.
    tolerance=Tolerance(2e-5),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
    intrinsics=lambda n: native("nbody", n, *make_bodies(n), np.zeros((n, 3), np.float32)),
)
