"""The dot product of two NumPy arrays, returned to Python."""

from functools import partial

from workload import Case, Kind, Tolerance, Workload, njit, uniform


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    @qd.kernel
    def dot(a: qd.types.ndarray(qd.f32, 1), b: qd.types.ndarray(qd.f32, 1)) -> qd.f32:
        total = 0.0
        for i in a:
            total += a[i] * b[i]
        return total

    run = partial(dot, uniform(-1, 1, n), uniform(-1, 1, n, seed=1))
    return Case(run, run)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def dot(a, b):
        total = f32(0.0)
        for i in prange(len(a)):
            total += a[i] * b[i]
        return total

    run = partial(dot, uniform(-1, 1, n), uniform(-1, 1, n, seed=1))
    return Case(run, run)


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 1 << 16, "large": 1 << 23},
    unit="{n} elements",
    # The peers keep running f32 sums, which wander by about sqrt(n) * 3e-8 = 1e-4 of their size. The terms have mixed
    # signs so that the total stays small enough to show a missing vector of them.
    tolerance=Tolerance(3e-4),
    quadrants=with_quadrants,
    numba=with_numba,
)
