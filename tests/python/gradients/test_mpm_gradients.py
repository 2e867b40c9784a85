"""Two shapes of a differentiable MPM whose body starts at rest, against finite differences."""

import numpy as np
import pytest

import quadrants as qd

PARTICLES, CELLS, STEPS, DT = 6, 8, 4, 0.01
on_cpu = pytest.mark.qd(include=["cpu"], default_fp=qd.f64)


@qd.data_oriented
class Body:
    """Its kernels go from frame `t` to frame `to`, which may be the same."""

    def __init__(self):
        shape, cells = (STEPS + 1, PARTICLES), (CELLS, CELLS)
        self.x, self.v = (qd.Vector.field(2, float, shape, needs_grad=True) for _ in range(2))
        self.C, self.F = (qd.Matrix.field(2, 2, float, shape, needs_grad=True) for _ in range(2))
        self.trial, self.U, self.S, self.V = (
            qd.Matrix.field(2, 2, float, PARTICLES, needs_grad=True) for _ in range(4)
        )
        self.grid_v = qd.Vector.field(2, float, cells, needs_grad=True)
        self.grid_m, self.loss = (qd.field(float, each, needs_grad=True) for each in (cells, ()))

    @qd.func
    def weights(self, x):
        base = int(x * CELLS - 0.5)
        f = x * CELLS - base
        return base, f, [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]

    @qd.func
    def decompose(self, t):
        for p in range(PARTICLES):
            self.trial[p] = (qd.Matrix.identity(float, 2) + DT * self.C[t, p]) @ self.F[t, p]
        for p in range(PARTICLES):
            self.U[p], self.S[p], self.V[p] = qd.svd(self.trial[p])

    @qd.func
    def transfer(self, t, to):
        for i, j in self.grid_m:
            self.grid_v[i, j], self.grid_m[i, j] = [0, 0], 0
        for p in range(PARTICLES):
            base, f, w = self.weights(self.x[t, p])
            S, U, V = self.S[p], self.U[p], self.V[p]
            strain = qd.Matrix([[qd.log(S[0, 0]), 0], [0, qd.log(S[1, 1])]])
            stress = U @ strain @ U.transpose() + (self.trial[p] - U @ V.transpose()) @ self.trial[p].transpose()
            self.F[to, p] = U @ S @ V.transpose()
            for i, j in qd.static(qd.ndrange(3, 3)):
                push = (self.C[t, p] - 40 * stress) @ (qd.Vector([i, j]) - f) / CELLS
                self.grid_v[base + qd.Vector([i, j])] += w[i].x * w[j].y * (self.v[t, p] + push)
                self.grid_m[base + qd.Vector([i, j])] += w[i].x * w[j].y
        for i, j in self.grid_m:
            if self.grid_m[i, j] > 0:
                self.grid_v[i, j] = self.grid_v[i, j] / self.grid_m[i, j]
                self.grid_v[i, j].y -= DT * 10
                if j < 3 and self.grid_v[i, j].y < 0:
                    self.grid_v[i, j].y = 0
        for p in range(PARTICLES):
            base, f, w = self.weights(self.x[t, p])
            v, C = qd.Vector.zero(float, 2), qd.Matrix.zero(float, 2, 2)
            for i, j in qd.static(qd.ndrange(3, 3)):
                share = w[i].x * w[j].y * self.grid_v[base + qd.Vector([i, j])]
                v += share
                C += 4 * CELLS * share.outer_product(qd.Vector([i, j]) - f)
            self.v[to, p], self.C[to, p], self.x[to, p] = v, C, self.x[t, p] + DT * v

    @qd.kernel
    def run(self, t: int, to: int, decomposes: qd.template(), transfers: qd.template()):
        if qd.static(decomposes):
            self.decompose(t)
        if qd.static(transfers):
            self.transfer(t, to)

    @qd.kernel
    def measure(self, t: int):
        for p in range(PARTICLES):
            self.loss[None] += (p + 1) * self.x[t, p].x * self.x[t, p].y


@on_cpu
@pytest.mark.parametrize("in_place", [False, pytest.param(True, marks=pytest.mark.full)])
def test_body_at_rest_with_stored_factors(in_place):
    body, rng = Body(), np.random.default_rng(0)
    start, velocity = rng.uniform(0.35, 0.6, (PARTICLES, 2)), rng.normal(size=(PARTICLES, 2))
    direction = rng.normal(size=(PARTICLES, 2, 2))

    def begin(step):
        for field, first in (body.x, start), (body.v, velocity), (body.F, np.eye(2) + step * direction):
            field.from_numpy(np.broadcast_to(first, (STEPS + 1, *first.shape)))
        body.C.fill(0)
        body.loss.fill(0)

    def simulate():
        for t in range(STEPS):
            if in_place:
                body.run(0, 0, True, True)
            else:
                body.run(t, t + 1, True, False)
                body.run(t, t + 1, False, True)
        body.measure(0 if in_place else STEPS)
        return body.loss[None]

    ends = [begin(step) or simulate() for step in (1e-5, -1e-5, 0)]
    begin(0)
    with qd.ad.Tape(body.loss):
        assert simulate() == pytest.approx(ends[2], rel=1e-13)
    assert (body.F.grad.to_numpy()[0] * direction).sum() == pytest.approx((ends[0] - ends[1]) / 2e-5, rel=1e-5)
