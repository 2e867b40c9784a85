"""The sum of an array, left on the device."""

import quadrants as qd
from gpu.problem import Problem, Program
from workload import Tolerance, uniform

Floats = qd.types.ndarray(qd.f32, 1)


def program(n: int) -> Program:
    @qd.kernel
    def add_up(x: Floats, total: Floats):
        total[0] = 0.0
        for i in x:
            total[0] += x[i]

    arrays = [qd.ndarray(qd.f32, n), qd.ndarray(qd.f32, 1)]
    return Program(add_up, arrays, arrays)


PROBLEM = Problem(
    tiny=1000,
    small=1 << 16,
    large=1 << 27,
    # Thousands of blocks add to one f32 in any order, which moves it by about sqrt(10000) * 6e-8.
    tolerance=Tolerance(5e-5),
    inputs=lambda n: [uniform(0, 1, n)],
    output_shapes=lambda n: [(1,)],
    expected=lambda x: [x.sum(keepdims=True)],
    program=program,
)
