"""One step of diffusion on an n by n grid with a fixed border: a five-point stencil."""

import numpy as np

import quadrants as qd
from gpu.problem import Problem, Program
from workload import Tolerance, uniform

RATE = 0.2


def program(n: int) -> Program:
    old = qd.field(qd.f32, shape=(n + 2, n + 2))
    new = qd.field(qd.f32, shape=(n, n))

    @qd.kernel
    def diffuse():
        for i, j in new:
            center = old[i + 1, j + 1]
            neighbors = old[i, j + 1] + old[i + 2, j + 1] + old[i + 1, j] + old[i + 1, j + 2]
            new[i, j] = center + RATE * (neighbors - 4.0 * center)

    return Program(diffuse, [], [old, new])


def expected(old: np.ndarray) -> list[np.ndarray]:
    center = old[1:-1, 1:-1]
    return [center + RATE * (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:] - 4 * center)]


PROBLEM = Problem(
    tiny=37,
    small=250,
    large=8000,
    tolerance=Tolerance(1e-6),
    inputs=lambda n: [uniform(0, 1, (n + 2, n + 2))],
    output_shapes=lambda n: [(n, n)],
    expected=expected,
    program=program,
)
