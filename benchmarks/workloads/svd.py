"""The nearest rotation to each of many 3x3 matrices, by SVD. Numba has only LAPACK for that, and sits out."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, filled, launching, uniform


def make_matrices(n: int) -> np.ndarray:
    return uniform(-0.3, 0.3, (n, 3, 3)) + np.eye(3, dtype=np.float32)


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    deformation = filled(qd.Matrix.field(3, 3, qd.f32, shape=n), make_matrices(n))
    rotation = qd.Matrix.field(3, 3, qd.f32, shape=n)

    @qd.kernel
    def rotations():
        for i in deformation:
            U, _, V = qd.svd(deformation[i])
            rotation[i] = U @ V.transpose()

    return Case(rotations, rotation.to_numpy)


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def rotations(deformation: wp.array(dtype=wp.mat33), rotation: wp.array(dtype=wp.mat33)):
        U, _sigma, V = wp.svd3(deformation[wp.tid()])
        rotation[wp.tid()] = U * wp.transpose(V)

    return launching(rotations, n, make_matrices(n), np.zeros((n, 3, 3), np.float32))


WORKLOAD = Workload(
    kind=Kind.COMPUTE,
    sizes={"small": 1 << 9, "large": 1 << 16},
    unit="{n} matrices",
    # The peers stop after a fixed number of approximate sweeps.
    tolerance=Tolerance(2e-3, outliers=1e-3),
    quadrants=with_quadrants,
    numba=None,
    warp=with_warp,
)
