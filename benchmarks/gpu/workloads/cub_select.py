"""`qd.algorithms.select` of a random half, beside CUB's `DeviceSelect::Flagged`."""

import numpy as np

import quadrants as qd
from gpu.problem import Problem, Program
from workload import Tolerance, uniform

Array = qd.types.ndarray()


def inputs(n: int) -> list[np.ndarray]:
    flags = np.random.RandomState(1).randint(0, 2, n // 2, np.int32)
    return [uniform(0, 1, n), np.concatenate([flags, 1 - flags])]


def program(n: int) -> Program:
    @qd.kernel
    def select(x: Array, flags: Array, kept: Array, count: Array, scratch: Array):
        qd.algorithms.select(x, flags, kept, count, scratch, x.shape[0], 4)

    arrays = [qd.ndarray(qd.f32, n), qd.ndarray(qd.i32, n), qd.ndarray(qd.f32, n // 2)]
    others = [qd.ndarray(qd.i32, 1), qd.ndarray(qd.u32, qd.algorithms.select_scratch_slots(n))]
    return Program(select, arrays + others, arrays)


PROBLEM = Problem(
    tiny=10_000,
    small=1 << 16,
    large=1 << 26,
    tolerance=Tolerance(0),
    inputs=inputs,
    output_shapes=lambda n: [(n // 2,)],
    expected=lambda x, flags: [x[flags != 0]],
    program=program,
    uses_cub=True,
)
