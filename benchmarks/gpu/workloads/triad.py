"""STREAM's triad: two reads and a write for each element."""

import quadrants as qd
from gpu.problem import Problem, Program
from workload import Tolerance, uniform

BYTES_PER_ELEMENT = 12
Floats = qd.types.ndarray(qd.f32, 1)


def program(n: int) -> Program:
    @qd.kernel
    def triad(b: Floats, c: Floats, a: Floats):
        for i in a:
            a[i] = b[i] + 3.0 * c[i]

    arrays = [qd.ndarray(qd.f32, n) for _ in range(3)]
    return Program(triad, arrays, arrays)


PROBLEM = Problem(
    tiny=1000,
    small=1 << 16,
    large=1 << 26,
    tolerance=Tolerance(1e-6),
    inputs=lambda n: [uniform(-1, 1, n), uniform(-1, 1, n, seed=1)],
    output_shapes=lambda n: [(n,)],
    expected=lambda b, c: [b + 3 * c],
    program=program,
)
