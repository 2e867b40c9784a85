"""Rounds of two Jacobi sweeps along a line, which a counter on the device ends: a graph with a conditional node."""

import numpy as np

import quadrants as qd
from gpu.problem import Problem, Program
from workload import Tolerance, uniform

ROUNDS = 20

Line = qd.types.ndarray(qd.f32, ndim=1)


@qd.func
def sweep(old: Line, new: Line):
    for i in new:
        new[i] = 0.25 * (old[qd.max(i - 1, 0)] + old[qd.min(i + 1, new.shape[0] - 1)]) + 0.5 * old[i]


@qd.kernel(graph=True)
def relax(start: Line, odd: Line, even: Line, left: qd.types.ndarray(qd.i32, ndim=0)):
    left[()] = ROUNDS
    sweep(start, even)
    while qd.graph.do_while(left):
        left[()] -= 1
        sweep(even, odd)
        sweep(odd, even)


def program(n: int) -> Program:
    arrays = [qd.ndarray(qd.f32, n) for _ in range(3)]
    return Program(relax, [*arrays, qd.ndarray(qd.i32, ())], arrays)


def expected(start: np.ndarray) -> list[np.ndarray]:
    odd = even = start
    for _ in range(2 * ROUNDS + 1):
        odd, even = even, np.convolve(np.pad(even, 1, "edge"), [0.25, 0.5, 0.25], "valid")
    return [odd, even]


PROBLEM = Problem(
    tiny=300,
    small=10_000,
    large=1 << 24,
    tolerance=Tolerance(1e-5),
    inputs=lambda n: [uniform(0, 1, (n,))],
    output_shapes=lambda n: [(n,), (n,)],
    expected=expected,
    program=program,
)
