"""Sphere tracing of a distance field, with shading: inlined calls, early exits and divergent branches."""

from functools import partial

import numpy as np

from intrinsics import native
from workload import Case, Kind, Tolerance, Workload, launching, njit

MAX_STEPS = 96
HIT, FAR = 1e-3, 20.0
NUDGE = 1e-2  # Half the span of the finite difference that gives the slope towards the light.
LIGHT = (0.48, 0.8, -0.36)


def with_quadrants(n: int) -> Case:
    import quadrants as qd
    from quadrants.math import vec2, vec3

    image = qd.field(qd.f32, shape=(n, n))

    @qd.func
    def scene(p):
        sphere = (p - vec3(-1.1, 0.0, 0.0)).norm() - 0.9
        torus = vec2((p.xy - vec2(1.1, 0.0)).norm() - 0.7, p.z).norm() - 0.25
        box = max(abs(p - vec3(0.0, -0.7, -1.2)) - 0.25, 0.0).norm() - 0.05
        return min(sphere, torus, box, p.y + 1.0)

    @qd.kernel
    def render():
        for i, j in image:
            eye = vec3(0.0, 0.3, -4.0)
            direction = vec3((i + 0.5) / n - 0.5, (j + 0.5) / n - 0.6, 0.9).normalized()
            t = 0.0
            shade = 0.0
            for _ in range(MAX_STEPS):
                p = eye + t * direction
                distance = scene(p)
                if distance < HIT:
                    nudge = NUDGE * qd.Vector(LIGHT)
                    shade = 0.1 + 0.9 * max((scene(p + nudge) - scene(p - nudge)) / (2 * NUDGE), 0.0)
                    break
                t += distance
                if t > FAR:
                    break
            image[i, j] = shade

    return Case(render, image.to_numpy)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange, set_parallel_chunksize

    @njit()
    def length(x, y, z):
        return np.sqrt(x * x + y * y + z * z)

    @njit()
    def scene(x, y, z):
        sphere = length(x + f32(1.1), y, z) - f32(0.9)
        ring = np.sqrt((x - f32(1.1)) ** 2 + y * y) - f32(0.7)
        torus = np.sqrt(ring * ring + z * z) - f32(0.25)
        bx = max(abs(x) - f32(0.25), f32(0.0))
        by = max(abs(y + f32(0.7)) - f32(0.25), f32(0.0))
        bz = max(abs(z + f32(1.2)) - f32(0.25), f32(0.0))
        return min(sphere, torus, length(bx, by, bz) - f32(0.05), y + f32(1.0))

    @njit(parallel)
    def render(image):
        nx, ny, nz = f32(NUDGE * LIGHT[0]), f32(NUDGE * LIGHT[1]), f32(NUDGE * LIGHT[2])
        if parallel:
            set_parallel_chunksize(8)  # Rows differ in cost, so equal shares would leave threads idle.
        for i in prange(n):
            for j in range(n):
                u = (f32(i) + f32(0.5)) / f32(n) - f32(0.5)
                v = (f32(j) + f32(0.5)) / f32(n) - f32(0.6)
                scale = f32(1.0) / length(u, v, f32(0.9))
                dx, dy, dz = u * scale, v * scale, f32(0.9) * scale
                t = shade = f32(0.0)
                for _ in range(MAX_STEPS):
                    x, y, z = t * dx, f32(0.3) + t * dy, f32(-4.0) + t * dz
                    distance = scene(x, y, z)
                    if distance < f32(HIT):
                        slope = (scene(x + nx, y + ny, z + nz) - scene(x - nx, y - ny, z - nz)) / f32(2 * NUDGE)
                        shade = f32(0.1) + f32(0.9) * max(slope, f32(0.0))
                        break
                    t += distance
                    if t > f32(FAR):
                        break
                image[i, j] = shade

    image = np.zeros((n, n), np.float32)
    return Case(partial(render, image), image.copy)


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.func
    def scene(p: wp.vec3):
        sphere = wp.length(p - wp.vec3(-1.1, 0.0, 0.0)) - 0.9
        torus = wp.length(wp.vec2(wp.length(wp.vec2(p.x - 1.1, p.y)) - 0.7, p.z)) - 0.25
        box = wp.length(wp.max(wp.abs(p - wp.vec3(0.0, -0.7, -1.2)) - wp.vec3(0.25), wp.vec3())) - 0.05
        return wp.min(wp.min(sphere, torus), wp.min(box, p.y + 1.0))

    @wp.kernel(module="unique")
    def render(nudge: wp.vec3, image: wp.array2d(dtype=float)):
        i, j = wp.tid()
        size = float(image.shape[0])
        direction = wp.normalize(wp.vec3((float(i) + 0.5) / size - 0.5, (float(j) + 0.5) / size - 0.6, 0.9))
        t, shade = float(0.0), float(0.0)
        for _ in range(MAX_STEPS):
            p = wp.vec3(0.0, 0.3, -4.0) + t * direction
            distance = scene(p)
            if distance < HIT:
                shade = 0.1 + 0.9 * wp.max((scene(p + nudge) - scene(p - nudge)) / (2.0 * NUDGE), 0.0)
                break
            t += distance
            if t > FAR:
                break
        image[i, j] = shade

    return launching(render, (n, n), wp.vec3(*LIGHT) * NUDGE, np.zeros((n, n), np.float32))


WORKLOAD = Workload(
    kind=Kind.COMPUTE,
    sizes={"small": 64, "large": 512},
    unit="{n} x {n} pixels",
    # The finite difference magnifies rounding 50 times. A few rays take one more step, or graze past an edge.
    tolerance=Tolerance(2e-4, outliers=0.002),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
    intrinsics=lambda n: native("ray_march", n, np.zeros((n, n), np.float32)),
)
