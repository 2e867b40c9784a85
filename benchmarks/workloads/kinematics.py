"""Forward kinematics: a chain of quaternions along the links of a robot, in a batch of environments."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, filled, launching, njit, uniform

LINKS = 12


def make_robot(n: int) -> list[np.ndarray]:
    """Each joint's axis and offset, and its angle in each environment."""
    axes = uniform(-1, 1, (LINKS, 3))
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    return [axes, uniform(-0.3, 0.3, (LINKS, 3), seed=1), uniform(-3, 3, (LINKS, n), seed=2)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    axes, offsets, angles = make_robot(n)
    axis = filled(qd.Vector.field(3, qd.f32, shape=LINKS), axes)
    offset = filled(qd.Vector.field(3, qd.f32, shape=LINKS), offsets)
    angle = filled(qd.field(qd.f32, shape=(LINKS, n)), angles)
    position = qd.Vector.field(3, qd.f32, shape=(LINKS, n))

    @qd.kernel
    def kinematics():
        for env in range(n):
            p, u, w = qd.Vector([0.0, 0.0, 0.0]), qd.Vector([0.0, 0.0, 0.0]), 1.0
            for link in range(LINKS):
                v, c = axis[link] * qd.sin(0.5 * angle[link, env]), qd.cos(0.5 * angle[link, env])
                u, w = w * v + c * u + u.cross(v), w * c - u.dot(v)
                t = 2.0 * u.cross(offset[link])
                p += offset[link] + w * t + u.cross(t)
                position[link, env] = p

    return Case(kinematics, position.to_numpy)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit()
    def cross(a, b):
        return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]

    @njit(parallel)
    def kinematics(axis, offset, angle, position):
        for env in prange(n):
            px = py = pz = x = y = z = f32(0.0)
            w = f32(1.0)
            for link in range(LINKS):
                s, c = np.sin(f32(0.5) * angle[link, env]), np.cos(f32(0.5) * angle[link, env])
                v = axis[link, 0] * s, axis[link, 1] * s, axis[link, 2] * s
                k, dot = cross((x, y, z), v), x * v[0] + y * v[1] + z * v[2]
                x, y, z = w * v[0] + c * x + k[0], w * v[1] + c * y + k[1], w * v[2] + c * z + k[2]
                w = w * c - dot
                o = offset[link, 0], offset[link, 1], offset[link, 2]
                t = cross((x + x, y + y, z + z), o)
                r = cross((x, y, z), t)
                px, py, pz = px + o[0] + w * t[0] + r[0], py + o[1] + w * t[1] + r[1], pz + o[2] + w * t[2] + r[2]
                position[link, env, 0], position[link, env, 1], position[link, env, 2] = px, py, pz

    return calling(kinematics, *make_robot(n), np.zeros((LINKS, n, 3), np.float32))


def with_warp(n: int) -> Case:
    import warp as wp

    vectors = wp.array(dtype=wp.vec3)

    @wp.kernel(module="unique")
    def kinematics(axis: vectors, offset: vectors, angle: wp.array2d(dtype=float), position: wp.array2d(dtype=wp.vec3)):
        env = wp.tid()
        p, q = wp.vec3(), wp.quat_identity()
        for link in range(axis.shape[0]):
            q = q * wp.quat_from_axis_angle(axis[link], angle[link, env])
            p += wp.quat_rotate(q, offset[link])
            position[link, env] = p

    return launching(kinematics, n, *make_robot(n), np.zeros((LINKS, n, 3), np.float32))


WORKLOAD = Workload(
    kind=Kind.COMPUTE,
    sizes={"small": 256, "large": 30_000},
    unit="{n} environments",
    tolerance=Tolerance(1e-5),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
