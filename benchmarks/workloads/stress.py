"""Hyperelastic stress from each element's deformation, with mat3 fields laid out as a struct of arrays."""

from functools import partial

import numpy as np

from workload import Case, Kind, Tolerance, Workload, filled, launching, njit, uniform

MU, LAMBDA = 4.0, 3.0


def make_matrices(n: int) -> np.ndarray:
    return uniform(-0.2, 0.2, (n, 3, 3)) + np.eye(3, dtype=np.float32)


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    deformation = filled(qd.Matrix.field(3, 3, qd.f32, shape=n, layout=qd.Layout.SOA), make_matrices(n))
    stress = qd.Matrix.field(3, 3, qd.f32, shape=n, layout=qd.Layout.SOA)

    @qd.kernel
    def neo_hookean():
        for i in deformation:
            F = deformation[i]
            stress[i] = MU * F + (LAMBDA * qd.log(F.determinant()) - MU) * F.inverse().transpose()

    return Case(neo_hookean, stress.to_numpy)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def neo_hookean(F, stress):
        for i in prange(n):
            a, b, c, d, e, f, g, h, k = F[0, i], F[1, i], F[2, i], F[3, i], F[4, i], F[5, i], F[6, i], F[7, i], F[8, i]
            top = e * k - f * h, f * g - d * k, d * h - e * g
            cofactors = (*top, c * h - b * k, a * k - c * g, b * g - a * h, b * f - c * e, c * d - a * f, a * e - b * d)
            J = a * top[0] + b * top[1] + c * top[2]
            scale = (f32(LAMBDA) * np.log(J) - f32(MU)) / J
            for entry in range(9):
                stress[entry, i] = f32(MU) * F[entry, i] + scale * cofactors[entry]

    stress = np.zeros((9, n), np.float32)
    run = partial(neo_hookean, make_matrices(n).reshape(n, 9).T.copy(), stress)
    return Case(run, lambda: stress.T.reshape(n, 3, 3))


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def neo_hookean(deformation: wp.array(dtype=wp.mat33), stress: wp.array(dtype=wp.mat33)):
        F = deformation[wp.tid()]
        stress[wp.tid()] = MU * F + (LAMBDA * wp.log(wp.determinant(F)) - MU) * wp.transpose(wp.inverse(F))

    return launching(neo_hookean, n, make_matrices(n), np.zeros((n, 3, 3), np.float32))


WORKLOAD = Workload(
    kind=Kind.COMPUTE,
    sizes={"small": 1 << 10, "large": 1 << 17},
    unit="{n} elements",
    tolerance=Tolerance(1e-5),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
