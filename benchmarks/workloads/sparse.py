"""A sparse matrix in CSR form times a vector. Rows hold 4 to 28 entries, within a band."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, launching, njit, uniform


def make_system(n: int) -> list[np.ndarray]:
    lengths = uniform(4, 29, n).astype(np.int32)
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    columns = (np.repeat(np.arange(n), lengths) + uniform(-2000, 2000, starts[-1], seed=1).astype(int)) % n
    values = uniform(-1, 1, starts[-1], seed=2)
    return [starts, columns.astype(np.int32), values, uniform(-1, 1, n, seed=3), np.zeros(n, np.float32)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    ints, floats = qd.types.ndarray(qd.i32, 1), qd.types.ndarray(qd.f32, 1)

    @qd.kernel
    def multiply(starts: ints, columns: ints, values: floats, x: floats, y: floats):
        for row in y:
            total = 0.0
            for k in range(starts[row], starts[row + 1]):
                total += values[k] * x[columns[k]]
            y[row] = total

    return calling(multiply, *make_system(n))


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def multiply(starts, columns, values, x, y):
        for row in prange(len(y)):
            total = f32(0.0)
            for k in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
                total += values[k] * x[np.uint32(columns[k])]
            y[row] = total

    return calling(multiply, *make_system(n))


def with_warp(n: int) -> Case:
    import warp as wp

    ints, floats = wp.array(dtype=int), wp.array(dtype=float)

    @wp.kernel(module="unique")
    def multiply(starts: ints, columns: ints, values: floats, x: floats, y: floats):
        row = wp.tid()
        total = float(0.0)
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total

    return launching(multiply, n, *make_system(n))


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 1 << 11, "large": 1 << 18},
    unit="{n} rows",
    tolerance=Tolerance(1e-6),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
