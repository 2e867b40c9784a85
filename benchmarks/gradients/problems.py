"""Each problem gives its launches in order, the array whose gradient is compared, and a function that seeds."""

import numpy as np

import quadrants as qd


def mpm():
    """One step of two-dimensional elastic MPM, with a slot for each time, as differentiable simulators have it."""
    count, cells, dt, stiffness = 32_768, 128, 1e-4, 400.0
    x, v = (qd.Vector.field(2, qd.f32, (2, count), needs_grad=True) for _ in range(2))
    C, F = (qd.Matrix.field(2, 2, qd.f32, (2, count), needs_grad=True) for _ in range(2))
    momentum, velocity = (qd.Vector.field(2, qd.f32, (cells, cells), needs_grad=True) for _ in range(2))
    mass = qd.field(qd.f32, (cells, cells), needs_grad=True)

    @qd.func
    def stencil(position):
        base = qd.cast(position * cells - 0.5, qd.i32)
        f = position * cells - base
        return base, f, [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]

    @qd.kernel
    def to_grid(t: qd.i32):
        for p in range(count):
            base, f, w = stencil(x[t, p])
            deformed = (qd.Matrix.identity(qd.f32, 2) + dt * C[t, p]) @ F[t, p]
            F[t + 1, p] = deformed
            J = deformed.determinant()
            R, _ = qd.polar_decompose(deformed)
            stress = 2 * (deformed - R) @ deformed.transpose() + qd.Matrix.identity(qd.f32, 2) * (J - 1) * J
            affine = -4 * dt * stiffness * cells * cells * stress + C[t, p]
            for i, j in qd.static(qd.ndrange(3, 3)):
                offset = qd.Vector([i, j])
                weight = w[i][0] * w[j][1]
                momentum[base + offset] += weight * (v[t, p] + affine @ ((offset - f) / cells))
                mass[base + offset] += weight

    @qd.kernel
    def on_grid():
        for i, j in mass:
            moved = momentum[i, j] / (mass[i, j] + 1e-3) + qd.Vector([0.0, -9.8 * dt])
            if j < 3 and moved[1] < 0:
                moved[1] = 0.0
            velocity[i, j] = moved

    @qd.kernel
    def to_particles(t: qd.i32):
        for p in range(count):
            base, f, w = stencil(x[t, p])
            speed, gradient = qd.Vector.zero(qd.f32, 2), qd.Matrix.zero(qd.f32, 2, 2)
            for i, j in qd.static(qd.ndrange(3, 3)):
                offset = qd.Vector([i, j])
                share = w[i][0] * w[j][1] * velocity[base + offset]
                speed += share
                gradient += 4 * cells * share.outer_product(offset - f)
            v[t + 1, p] = speed
            C[t + 1, p] = gradient
            x[t + 1, p] = x[t, p] + dt * speed

    rng = np.random.RandomState(0)
    x.from_numpy(rng.uniform(0.2, 0.8, (2, count, 2)).astype(np.float32))
    v.from_numpy(rng.normal(size=(2, count, 2)).astype(np.float32))
    F.from_numpy((np.eye(2) + 0.01 * rng.normal(size=(2, count, 2, 2))).astype(np.float32))
    return [(to_grid, (0,)), (on_grid, ()), (to_particles, (0,))], F, lambda: v.grad.fill(1)


def springs():
    """A sheet of masses, each tied to four of its neighbours."""
    side, dt = 128, 1e-3
    count, rng = side * side, np.random.RandomState(0)
    first = np.tile(np.arange(count - side - 1), 4)
    pairs = np.stack([first, first + np.repeat([1, side - 1, side, side + 1], count - side - 1)], 1)
    ends, rest = qd.Vector.field(2, qd.i32, len(pairs)), qd.field(qd.f32, len(pairs), needs_grad=True)
    x, v, force = (qd.Vector.field(3, qd.f32, (2, count), needs_grad=True) for _ in range(3))

    @qd.kernel
    def pull(t: qd.i32):
        for s in ends:
            a, b = ends[s][0], ends[s][1]
            d = x[t, a] - x[t, b]
            length = d.norm() + 1e-4
            impulse = 100 * (length - rest[s]) * d / length
            force[t, a] -= impulse
            force[t, b] += impulse

    @qd.kernel
    def advance(t: qd.i32):
        for i in range(count):
            speed = 0.99 * v[t, i] + dt * (force[t, i] + qd.Vector([0.0, -9.8, 0.0]))
            if x[t, i][1] < 0.1 and speed[1] < 0:
                speed = qd.Vector.zero(qd.f32, 3)
            v[t + 1, i] = speed
            x[t + 1, i] = x[t, i] + dt * speed

    ends.from_numpy(pairs.astype(np.int32))
    rest.fill(0.5)
    x.from_numpy(rng.random((2, count, 3)).astype(np.float32))
    return [(pull, (0,)), (advance, (0,))], rest, lambda: v.grad.fill(1)


def nbody():
    """A loss over each body's potential, which an inner loop sums."""
    count, rng = 2048, np.random.RandomState(0)
    x, mass = qd.Vector.field(3, qd.f32, count, needs_grad=True), qd.field(qd.f32, count)
    loss = qd.field(qd.f32, (), needs_grad=True)

    @qd.kernel
    def measure():
        for i in x:
            potential = 0.0
            for j in range(count):
                potential += mass[j] / qd.sqrt((x[i] - x[j]).norm_sqr() + 0.01)
            loss[None] += (potential - 1) ** 2

    x.from_numpy(rng.random((count, 3)).astype(np.float32))
    mass.fill(1 / count)
    return [(measure, ())], x, lambda: loss.grad.fill(1)


def recurrence(rounds):
    """A pendulum for each element, whose state the reverse needs at every step."""
    start, end = (qd.field(qd.f32, 64, needs_grad=True) for _ in range(2))

    @qd.kernel
    def swing(n: qd.i32):
        for i in start:
            angle, speed = start[i], 0.0
            for _ in range(n):
                speed -= 1e-4 * qd.sin(angle)
                angle += 1e-4 * speed
            end[i] = angle

    start.fill(1)
    return [(swing, (rounds,))], start, lambda: end.grad.fill(1)
