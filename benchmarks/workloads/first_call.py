"""The first call of a small kernel. Its definition is timed too, so work done by the decorator counts."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, njit, uniform


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    x, y, out = uniform(0, 1, n), uniform(0, 1, n, seed=1), np.zeros(n, np.float32)

    def define_and_call() -> None:
        @qd.kernel
        def saxpy(
            a: qd.f32, x: qd.types.ndarray(qd.f32, 1), y: qd.types.ndarray(qd.f32, 1), out: qd.types.ndarray(qd.f32, 1)
        ):
            for i in out:
                out[i] = a * x[i] + y[i]

        saxpy(1.5, x, y, out)

    return Case(define_and_call, out.copy)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import prange

    x, y, out = uniform(0, 1, n), uniform(0, 1, n, seed=1), np.zeros(n, np.float32)

    def define_and_call() -> None:
        @njit(parallel)
        def saxpy(a, x, y, out):
            for i in prange(len(out)):
                out[i] = a * x[i] + y[i]

        saxpy(np.float32(1.5), x, y, out)

    return Case(define_and_call, out.copy)


WORKLOAD = Workload(
    kind=Kind.FIRST_CALL,
    sizes={"small": 1024},
    unit="saxpy of {n}",
    # Fusing the multiply and the add saves one rounding.
    tolerance=Tolerance(2e-7),
    quadrants=with_quadrants,
    numba=with_numba,
)
