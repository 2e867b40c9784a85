"""Solves Kepler's equation for many orbits by Newton's method, in f64."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, launching, njit, uniform


def make_orbits(n: int) -> list[np.ndarray]:
    return [uniform(0, 6.28, n).astype(np.float64), uniform(0, 0.8, n, seed=1).astype(np.float64), np.zeros(n)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    doubles = qd.types.ndarray(qd.f64, 1)

    @qd.kernel
    def solve(mean: doubles, eccentricity: doubles, out: doubles):
        for i in out:
            anomaly, e = mean[i], eccentricity[i]
            for _ in range(30):
                step = (anomaly - e * qd.sin(anomaly) - mean[i]) / (1 - e * qd.cos(anomaly))
                anomaly -= step
                if abs(step) < 1e-12:
                    break
            out[i] = anomaly

    return calling(solve, *make_orbits(n))


def with_numba(n: int, parallel: bool) -> Case:
    from numba import prange

    @njit(parallel)
    def solve(mean, eccentricity, out):
        for i in prange(len(out)):
            anomaly, e = mean[i], eccentricity[i]
            for _ in range(30):
                step = (anomaly - e * np.sin(anomaly) - mean[i]) / (1 - e * np.cos(anomaly))
                anomaly -= step
                if abs(step) < 1e-12:
                    break
            out[i] = anomaly

    return calling(solve, *make_orbits(n))


def with_warp(n: int) -> Case:
    import warp as wp

    doubles = wp.array(dtype=wp.float64)

    @wp.kernel(module="unique")
    def solve(mean: doubles, eccentricity: doubles, out: doubles):
        i = wp.tid()
        anomaly, e = wp.float64(mean[i]), eccentricity[i]
        for _ in range(30):
            step = (anomaly - e * wp.sin(anomaly) - mean[i]) / (wp.float64(1) - e * wp.cos(anomaly))
            anomaly -= step
            if wp.abs(step) < wp.float64(1e-12):
                break
        out[i] = anomaly

    return launching(solve, n, *make_orbits(n))


WORKLOAD = Workload(
    kind=Kind.COMPUTE,
    sizes={"small": 1 << 10, "large": 1 << 17},
    unit="{n} orbits",
    tolerance=Tolerance(1e-13),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
