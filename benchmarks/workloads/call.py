"""A call with three tiny NumPy arrays, so that nearly all of the time is overhead."""

from functools import partial

import numpy as np

from workload import Case, Kind, Tolerance, Workload, njit, uniform


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    @qd.kernel
    def add(a: qd.types.ndarray(qd.f32, 1), b: qd.types.ndarray(qd.f32, 1), out: qd.types.ndarray(qd.f32, 1)):
        for i in out:
            out[i] = a[i] + b[i]

    out = np.zeros(n, np.float32)
    return Case(partial(add, uniform(0, 1, n), uniform(0, 1, n, seed=1), out), out.copy)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import prange

    @njit(parallel)
    def add(a, b, out):
        for i in prange(len(out)):
            out[i] = a[i] + b[i]

    out = np.zeros(n, np.float32)
    return Case(partial(add, uniform(0, 1, n), uniform(0, 1, n, seed=1), out), out.copy)


WORKLOAD = Workload(
    kind=Kind.CALL,
    sizes={"small": 16},
    unit="3 arrays of {n}",
    # One correctly rounded addition.
    tolerance=Tolerance(0.0),
    quadrants=with_quadrants,
    numba=with_numba,
)
