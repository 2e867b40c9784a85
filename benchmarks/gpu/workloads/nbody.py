"""Softened gravity between all pairs of bodies, a tile at a time through shared memory. n is a multiple of TILE."""

import numpy as np

import quadrants as qd
from gpu.problem import Problem, Program
from workload import Tolerance, uniform

TILE = 128
SOFTENING = 1e-2
vec3, vec4 = qd.types.vector(3, qd.f32), qd.types.vector(4, qd.f32)


def program(n: int) -> Program:
    # A body is its position and then its mass.
    @qd.kernel
    def gravity(bodies: qd.types.ndarray(vec4, 1), acceleration: qd.types.ndarray(vec3, 1)):
        qd.loop_config(block_dim=TILE)
        for i in bodies:
            tile = qd.simt.block.SharedArray((TILE,), vec4)
            lane = qd.simt.block.thread_idx()
            position = bodies[i].xyz
            total = vec3(0.0)
            for k in range(bodies.shape[0] // TILE):
                tile[lane] = bodies[k * TILE + lane]
                qd.simt.block.sync()
                for j in range(TILE):
                    other = tile[j]
                    d = other.xyz - position
                    inverse = qd.rsqrt(d.norm_sqr() + SOFTENING)
                    total += other.w * inverse * inverse * inverse * d
                qd.simt.block.sync()
            acceleration[i] = total

    arrays = [qd.Vector.ndarray(4, qd.f32, n), qd.Vector.ndarray(3, qd.f32, n)]
    return Program(gravity, arrays, arrays)


def expected(bodies: np.ndarray) -> list[np.ndarray]:
    d = bodies[None, :, :3] - bodies[:, None, :3]
    scale = bodies[:, 3] * ((d * d).sum(axis=2) + SOFTENING) ** -1.5
    return [(scale[..., None] * d).sum(axis=1)]


PROBLEM = Problem(
    tiny=2 * TILE,
    small=1 << 10,
    large=1 << 17,
    # Rounding moves an f32 sum of 2^17 terms by about sqrt(2^17) * 6e-8 = 2e-5.
    tolerance=Tolerance(1e-4),
    inputs=lambda n: [np.hstack([uniform(-1, 1, (n, 3)), uniform(0.5, 1.5, (n, 1), seed=1)])],
    output_shapes=lambda n: [(n, 3)],
    expected=expected,
    program=program,
)
