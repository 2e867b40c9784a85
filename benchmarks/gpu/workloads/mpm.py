"""The scatter of a 3-D material point method for water: 108 atomic additions a particle, on a grid of n^3 nodes."""

import itertools

import numpy as np

import quadrants as qd
from gpu.problem import Problem, Program
from workload import Tolerance, uniform

STIFFNESS = 2.0


def particles(n: int) -> int:
    """Eight for each cell of a block half as wide as the grid."""
    return n**3


def inputs(n: int) -> list[np.ndarray]:
    """Position in cells, velocity, velocity gradient and volume ratio. The particles are in no spatial order."""
    count = particles(n)
    x = uniform(0.25 * n, 0.75 * n, (count, 3))
    return [x, uniform(-1, 1, (count, 3), 1), uniform(-1, 1, (count, 3, 3), 2), uniform(0.9, 1.1, count, 3)]


def program(n: int) -> Program:
    x = qd.Vector.field(3, qd.f32, shape=particles(n))
    v = qd.Vector.field(3, qd.f32, shape=particles(n))
    C = qd.Matrix.field(3, 3, qd.f32, shape=particles(n))
    J = qd.field(qd.f32, shape=particles(n))
    momentum = qd.Vector.field(3, qd.f32, shape=(n, n, n))
    mass = qd.field(qd.f32, shape=(n, n, n))

    @qd.kernel
    def scatter():
        for I in qd.grouped(mass):
            momentum[I] = qd.Vector.zero(qd.f32, 3)
            mass[I] = 0.0
        for p in x:
            base = qd.cast(x[p] - 0.5, qd.i32)
            f = x[p] - base
            w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1.0) ** 2, 0.5 * (f - 0.5) ** 2]
            affine = C[p] - STIFFNESS * (J[p] - 1.0) * qd.Matrix.identity(qd.f32, 3)
            for i, j, k in qd.static(qd.ndrange(3, 3, 3)):
                offset = qd.Vector([i, j, k])
                weight = w[i].x * w[j].y * w[k].z
                momentum[base + offset] += weight * (v[p] + affine @ (offset - f))
                mass[base + offset] += weight

    return Program(scatter, [], [x, v, C, J, momentum, mass])


def expected(x: np.ndarray, v: np.ndarray, C: np.ndarray, J: np.ndarray) -> list[np.ndarray]:
    n = round(len(x) ** (1 / 3))
    momentum, mass = np.zeros((n, n, n, 3)), np.zeros((n, n, n))
    base = (x - 0.5).astype(int)
    f = x - base
    w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
    affine = C - STIFFNESS * (J - 1)[:, None, None] * np.eye(3)
    for i, j, k in itertools.product(range(3), repeat=3):
        weight, nodes = w[i][:, 0] * w[j][:, 1] * w[k][:, 2], tuple((base + (i, j, k)).T)
        np.add.at(momentum, nodes, weight[:, None] * (v + np.einsum("pab,pb->pa", affine, (i, j, k) - f)))
        np.add.at(mass, nodes, weight)
    return [momentum, mass]


PROBLEM = Problem(
    tiny=7,
    small=20,
    large=160,
    # About 200 terms reach each node, in any order.
    tolerance=Tolerance(1e-5),
    inputs=inputs,
    output_shapes=lambda n: [(n, n, n, 3), (n, n, n)],
    expected=expected,
    program=program,
)
