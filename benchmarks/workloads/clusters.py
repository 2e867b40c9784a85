"""The assignment step of k-means: a short inner loop that finds each point's nearest centre."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, launching, njit, uniform

CENTRES = 24


def make_points(n: int) -> list[np.ndarray]:
    return [uniform(0, 1, (n, 3)), uniform(0, 1, (CENTRES, 3), seed=1), np.zeros(n, np.int32)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    vectors = qd.types.ndarray(qd.math.vec3, 1)

    @qd.kernel
    def assign(points: vectors, centres: vectors, labels: qd.types.ndarray(qd.i32, 1)):
        for i in points:
            best, label = 1e30, 0
            for k in range(centres.shape[0]):
                distance = (points[i] - centres[k]).norm_sqr()
                if distance < best:
                    best, label = distance, k
            labels[i] = label

    return calling(assign, *make_points(n))


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def assign(points, centres, labels):
        for i in prange(len(points)):
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            best, label = f32(1e30), 0
            for k in range(len(centres)):
                distance = (x - centres[k, 0]) ** 2 + (y - centres[k, 1]) ** 2 + (z - centres[k, 2]) ** 2
                if distance < best:
                    best, label = distance, k
            labels[i] = label

    return calling(assign, *make_points(n))


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def assign(points: wp.array(dtype=wp.vec3), centres: wp.array(dtype=wp.vec3), labels: wp.array(dtype=int)):
        best, label = float(1e30), int(0)
        for k in range(centres.shape[0]):
            distance = wp.length_sq(points[wp.tid()] - centres[k])
            if distance < best:
                best = distance
                label = k
        labels[wp.tid()] = label

    return launching(assign, n, *make_points(n))


WORKLOAD = Workload(
    kind=Kind.COMPUTE,
    sizes={"small": 1 << 11, "large": 1 << 18},
    unit="{n} points",
    # A rounding can break a tie.
    tolerance=Tolerance(0.0, outliers=1e-3),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
