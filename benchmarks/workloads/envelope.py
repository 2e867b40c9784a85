"""An envelope follower over an audio signal: a serial loop, in which each sample needs the one before."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, launching, njit, uniform


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    @qd.kernel
    def follow(signal: qd.types.ndarray(qd.f32, 1), out: qd.types.ndarray(qd.f32, 1)):
        level = 0.0
        qd.loop_config(serialize=True)
        for i in range(signal.shape[0]):
            gap = abs(signal[i]) - level
            level += (0.3 if gap > 0.0 else 0.01) * gap
            out[i] = level

    return calling(follow, uniform(-1, 1, n), np.zeros(n, np.float32))


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32

    @njit()
    def follow(signal, out):
        level = f32(0.0)
        for i in range(len(signal)):
            gap = abs(signal[i]) - level
            level += (f32(0.3) if gap > 0 else f32(0.01)) * gap
            out[i] = level

    return calling(follow, uniform(-1, 1, n), np.zeros(n, np.float32))


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def follow(signal: wp.array(dtype=float), out: wp.array(dtype=float)):
        level = float(0.0)
        for i in range(signal.shape[0]):
            gap = wp.abs(signal[i]) - level
            level += wp.where(gap > 0.0, 0.3, 0.01) * gap
            out[i] = level

    return launching(follow, 1, uniform(-1, 1, n), np.zeros(n, np.float32))


WORKLOAD = Workload(
    kind=Kind.COMPUTE,
    sizes={"small": 1 << 12, "large": 1 << 20},
    unit="{n} samples",
    tolerance=Tolerance(1e-5),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
