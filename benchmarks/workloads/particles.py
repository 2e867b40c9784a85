"""Particles in an array of structs fall and bounce: an update in place."""

import numpy as np

from intrinsics import native
from workload import Case, Kind, Tolerance, Workload, calling, launching, njit, uniform

DT = 1e-3


def make_particles(n: int) -> np.ndarray:
    """Columns: position, velocity, mass and age."""
    return uniform(0, 1, (n, 8)) + np.float32([0, 0, 0, 0, -1, 0, 1, 0])


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    particles = qd.Struct.field({"x": qd.math.vec3, "v": qd.math.vec3, "mass": qd.f32, "age": qd.f32}, shape=n)

    @qd.kernel
    def advance():
        for i in particles:
            p = particles[i]
            p.v += DT * (qd.Vector([0.0, -9.8, 0.0]) - 0.1 / p.mass * p.v)
            p.x += DT * p.v
            if p.x.y < 0.0:
                p.v.y = abs(p.v.y)
            p.age += DT
            particles[i] = p

    def result() -> np.ndarray:
        members = particles.to_numpy()
        return np.column_stack([members[name] for name in ("x", "v", "mass", "age")])

    start = make_particles(n)
    members = {"x": start[:, :3], "v": start[:, 3:6], "mass": start[:, 6], "age": start[:, 7]}
    particles.from_numpy({name: values.copy() for name, values in members.items()})
    return Case(advance, result)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def advance(p):
        for i in prange(len(p)):
            drag = f32(0.1) / p[i, 6]
            for k in range(3):
                p[i, 3 + k] += f32(DT) * (f32(-9.8 if k == 1 else 0.0) - drag * p[i, 3 + k])
                p[i, k] += f32(DT) * p[i, 3 + k]
            if p[i, 1] < 0:
                p[i, 4] = abs(p[i, 4])
            p[i, 7] += f32(DT)

    return calling(advance, make_particles(n))


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def advance(p: wp.array2d(dtype=float)):
        i = wp.tid()
        drag = 0.1 / p[i, 6]
        for k in range(3):
            v = p[i, 3 + k] + DT * (wp.where(k == 1, -9.8, 0.0) - drag * p[i, 3 + k])
            p[i, 3 + k] = v
            p[i, k] = p[i, k] + DT * v
        if p[i, 1] < 0.0:
            p[i, 4] = wp.abs(p[i, 4])
        p[i, 7] = p[i, 7] + DT

    return launching(advance, n, make_particles(n))


WORKLOAD = Workload(
    kind=Kind.STREAM,
    sizes={"small": 1 << 12, "large": 1 << 22},
    unit="{n} particles",
    # A rounding can decide whether a particle bounces.
    tolerance=Tolerance(1e-6, outliers=1e-5),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
    probe=lambda n: native("increment", 8 * n, make_particles(n)),
)
