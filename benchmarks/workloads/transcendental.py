"""A formula of exp, log, sin, cos and tanh, applied to each element of a NumPy array."""

from functools import partial

import numpy as np

from workload import Case, Kind, Tolerance, Workload, launching, njit, uniform


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    @qd.kernel
    def formula(xs: qd.types.ndarray(qd.f32, 1), ys: qd.types.ndarray(qd.f32, 1)):
        for i in xs:
            x = xs[i]
            ys[i] = qd.exp(-0.5 * x * x) * qd.sin(3.0 * x) + qd.log(1.0 + x * x) * qd.cos(x) + qd.tanh(x)

    ys = np.zeros(n, np.float32)
    return Case(partial(formula, uniform(-4, 4, n), ys), ys.copy)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def formula(xs, ys):
        for i in prange(len(xs)):
            x = xs[i]
            ys[i] = np.exp(f32(-0.5) * x * x) * np.sin(f32(3.0) * x) + np.log(f32(1.0) + x * x) * np.cos(x) + np.tanh(x)

    ys = np.zeros(n, np.float32)
    return Case(partial(formula, uniform(-4, 4, n), ys), ys.copy)


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def formula(xs: wp.array(dtype=float), ys: wp.array(dtype=float)):
        x = xs[wp.tid()]
        ys[wp.tid()] = wp.exp(-0.5 * x * x) * wp.sin(3.0 * x) + wp.log(1.0 + x * x) * wp.cos(x) + wp.tanh(x)

    return launching(formula, n, uniform(-4, 4, n), np.zeros(n, np.float32))


WORKLOAD = Workload(
    kind=Kind.COMPUTE,
    sizes={"small": 1 << 12, "large": 1 << 20},
    unit="{n} elements",
    # Five functions, each allowed 4 ULP of 1.2e-7.
    tolerance=Tolerance(2.4e-6),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
