"""STREAM's triad: two arrays in and one out."""

import numpy as np

from intrinsics import native
from workload import Case, Kind, Tolerance, Workload, calling, launching, njit, uniform


def make_arrays(n: int) -> list[np.ndarray]:
    return [uniform(0, 1, n), uniform(0, 1, n, seed=1), np.zeros(n, np.float32)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    @qd.kernel
    def triad(a: qd.types.ndarray(qd.f32, 1), b: qd.types.ndarray(qd.f32, 1), out: qd.types.ndarray(qd.f32, 1)):
        for i in out:
            out[i] = a[i] + 3.0 * b[i]

    return calling(triad, *make_arrays(n))


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def triad(a, b, out):
        for i in prange(len(out)):
            out[i] = a[i] + f32(3.0) * b[i]

    return calling(triad, *make_arrays(n))


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def triad(a: wp.array(dtype=float), b: wp.array(dtype=float), out: wp.array(dtype=float)):
        i = wp.tid()
        out[i] = a[i] + 3.0 * b[i]

    return launching(triad, n, *make_arrays(n))


WORKLOAD = Workload(
    kind=Kind.STREAM,
    sizes={"small": 1 << 14, "large": 1 << 24},
    unit="{n} elements",
    # Fusing the multiply and the add saves one rounding.
    tolerance=Tolerance(2e-7),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
    probe=lambda n: native("triad_past_cache", n, *make_arrays(n)),
)
