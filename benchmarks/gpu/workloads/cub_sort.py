"""`qd.algorithms.sort` of f32 keys and values, beside CUB's `DeviceRadixSort::SortPairs`."""

import quadrants as qd
from gpu.problem import Problem, Program
from workload import Tolerance, uniform

Array = qd.types.ndarray()


def program(n: int) -> Program:
    @qd.kernel
    def sort(x: Array, y: Array, keys: Array, values: Array, spare_keys: Array, spare_values: Array, scratch: Array):
        for i in x:
            keys[i], values[i] = x[i], y[i]
        qd.algorithms.sort(keys, spare_keys, values, spare_values, scratch, x.shape[0], qd.f32, True, 32, 4)

    arrays = [qd.ndarray(qd.f32, n) for _ in range(6)]
    return Program(sort, [*arrays, qd.ndarray(qd.u32, qd.algorithms.sort_scratch_slots(n))], arrays[:4])


PROBLEM = Problem(
    tiny=10_000,
    small=1 << 16,
    large=1 << 25,
    tolerance=Tolerance(0),
    inputs=lambda n: [uniform(-1, 1, n), uniform(0, 1, n, seed=1)],
    output_shapes=lambda n: [(n,), (n,)],
    expected=lambda x, y: [each[x.argsort(kind="stable")] for each in (x, y)],
    program=program,
    uses_cub=True,
)
