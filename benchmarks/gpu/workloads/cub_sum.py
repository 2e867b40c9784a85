"""`qd.algorithms.reduce_add`, beside CUB's `DeviceReduce::Sum`."""

import dataclasses

import quadrants as qd
from gpu.problem import Program
from gpu.workloads import reduction

Array = qd.types.ndarray()


def program(n: int) -> Program:
    @qd.kernel
    def add_up(x: Array, total: Array, scratch: Array):
        qd.algorithms.reduce_add(x, total, scratch, x.shape[0], qd.f32, 4)

    arrays = [qd.ndarray(qd.f32, n), qd.ndarray(qd.f32, 1)]
    return Program(add_up, [*arrays, qd.ndarray(qd.u32, qd.algorithms.reduce_scratch_slots(n))], arrays)


PROBLEM = dataclasses.replace(reduction.PROBLEM, program=program, uses_cub=True)
