"""One step of the 2-D material point method for an elastic block: scatter, grid update and gather."""

from functools import partial

import numpy as np

from workload import Case, Kind, Tolerance, Workload, njit, uniform

MU, LAMBDA = 400.0, 300.0
GRAVITY = 9.8
WALL = 3


def discretize(n: int) -> tuple[int, float]:
    """Returns the cells per side, for about four particles in each that the block covers, and a stable time step."""
    cells = round((n / 2) ** 0.5)
    return cells, 0.01 / cells


def make_particles(n: int) -> list[np.ndarray]:
    """Returns position, velocity, velocity gradient and deformation. The block starts strained and swirling."""
    x = uniform(0, 0.7, (n, 2)) + np.float32([0.15, 0.02])
    wave = np.sin(2 * np.pi * x[:, ::-1])
    deformation = np.eye(2, dtype=np.float32) + wave[:, :, None] * np.float32([0.02, -0.03])
    return [x, wave * np.float32([1, -1]), np.zeros((n, 2, 2), np.float32), deformation]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    cells, dt = discretize(n)
    x = qd.Vector.field(2, qd.f32, shape=n)
    v = qd.Vector.field(2, qd.f32, shape=n)
    C = qd.Matrix.field(2, 2, qd.f32, shape=n)
    F = qd.Matrix.field(2, 2, qd.f32, shape=n)
    grid_v = qd.Vector.field(2, qd.f32, shape=(cells, cells))
    grid_m = qd.field(qd.f32, shape=(cells, cells))

    # Every particle has unit mass and unit density.
    @qd.kernel
    def step():
        for i, j in grid_m:
            grid_v[i, j] = qd.Vector([0.0, 0.0])
            grid_m[i, j] = 0.0
        for p in x:
            base = qd.cast(x[p] * cells - 0.5, qd.i32)
            f = x[p] * cells - base
            w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1.0) ** 2, 0.5 * (f - 0.5) ** 2]
            F[p] = (qd.Matrix.identity(qd.f32, 2) + dt * C[p]) @ F[p]
            R, _ = qd.polar_decompose(F[p])
            J = F[p].determinant()
            stress = 2 * MU * (F[p] - R) @ F[p].transpose() + LAMBDA * J * (J - 1.0) * qd.Matrix.identity(qd.f32, 2)
            affine = C[p] / cells - 4 * dt * cells * stress
            for i, j in qd.static(qd.ndrange(3, 3)):
                offset = qd.Vector([i, j])
                weight = w[i].x * w[j].y
                grid_v[base + offset] += weight * (v[p] + affine @ (offset - f))
                grid_m[base + offset] += weight
        for i, j in grid_m:
            if grid_m[i, j] > 0.0:
                u = grid_v[i, j] / grid_m[i, j]
                u.y -= dt * GRAVITY
                if (i < WALL and u.x < 0.0) or (i >= cells - WALL and u.x > 0.0):
                    u.x = 0.0
                if (j < WALL and u.y < 0.0) or (j >= cells - WALL and u.y > 0.0):
                    u.y = 0.0
                grid_v[i, j] = u
        for p in x:
            base = qd.cast(x[p] * cells - 0.5, qd.i32)
            f = x[p] * cells - base
            w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1.0) ** 2, 0.5 * (f - 0.5) ** 2]
            new_v = qd.Vector.zero(qd.f32, 2)
            new_C = qd.Matrix.zero(qd.f32, 2, 2)
            for i, j in qd.static(qd.ndrange(3, 3)):
                offset = qd.Vector([i, j])
                share = w[i].x * w[j].y * grid_v[base + offset]
                new_v += share
                new_C += share.outer_product(offset - f)
            v[p] = new_v
            C[p] = 4 * cells * new_C
            x[p] += dt * new_v

    start = make_particles(n)

    def reset() -> None:
        for field, values in zip((x, v, C, F), start, strict=True):
            field.from_numpy(values)

    return Case(step, lambda: np.hstack([x.to_numpy(), v.to_numpy()]), reset)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import get_num_threads, prange

    cells, dt = discretize(n)
    # Numba has no atomics on the CPU, so each thread scatters to a grid of its own. The first receives the sum.
    threads = get_num_threads() if parallel else 1

    @njit()
    def spline(x):
        base = int(x * f32(cells) - f32(0.5))
        f = x * f32(cells) - f32(base)
        w = (f32(0.5) * (f32(1.5) - f) ** 2, f32(0.75) - (f - f32(1.0)) ** 2, f32(0.5) * (f - f32(0.5)) ** 2)
        return base, f, w

    @njit()
    def scatter(x, v, C, F, grid, start, stop):
        grid[:] = 0
        for p in range(start, stop):
            bx, fx, wx = spline(x[p, 0])
            by, fy, wy = spline(x[p, 1])
            c00, c01, c10, c11 = C[p, 0, 0], C[p, 0, 1], C[p, 1, 0], C[p, 1, 1]
            a = F[p, 0, 0] + f32(dt) * (c00 * F[p, 0, 0] + c01 * F[p, 1, 0])
            b = F[p, 0, 1] + f32(dt) * (c00 * F[p, 0, 1] + c01 * F[p, 1, 1])
            c = F[p, 1, 0] + f32(dt) * (c10 * F[p, 0, 0] + c11 * F[p, 1, 0])
            d = F[p, 1, 1] + f32(dt) * (c10 * F[p, 0, 1] + c11 * F[p, 1, 1])
            F[p, 0, 0], F[p, 0, 1], F[p, 1, 0], F[p, 1, 1] = a, b, c, d
            scale = f32(1.0) / np.sqrt((a + d) ** 2 + (c - b) ** 2)
            cos, sin = (a + d) * scale, (c - b) * scale
            J = a * d - b * c
            pressure = f32(LAMBDA) * J * (J - f32(1.0))
            s00 = f32(2 * MU) * ((a - cos) * a + (b + sin) * b) + pressure
            s01 = f32(2 * MU) * ((a - cos) * c + (b + sin) * d)
            s11 = f32(2 * MU) * ((c - sin) * c + (d - cos) * d) + pressure
            h, k = f32(1 / cells), f32(4 * dt * cells)
            a00, a01, a10, a11 = h * c00 - k * s00, h * c01 - k * s01, h * c10 - k * s01, h * c11 - k * s11
            vx, vy = v[p, 0], v[p, 1]
            for i in range(3):
                for j in range(3):
                    weight, dx, dy = wx[i] * wy[j], f32(i) - fx, f32(j) - fy
                    grid[bx + i, by + j, 0] += weight * (vx + a00 * dx + a01 * dy)
                    grid[bx + i, by + j, 1] += weight * (vy + a10 * dx + a11 * dy)
                    grid[bx + i, by + j, 2] += weight

    @njit(parallel)
    def step(x, v, C, F, grids):
        for t in prange(threads):
            scatter(x, v, C, F, grids[t], t * n // threads, (t + 1) * n // threads)
        for i in prange(cells):
            for j in range(cells):
                ux = uy = m = f32(0.0)
                for t in range(threads):
                    ux += grids[t, i, j, 0]
                    uy += grids[t, i, j, 1]
                    m += grids[t, i, j, 2]
                if m > 0:
                    ux, uy = ux / m, uy / m - f32(dt * GRAVITY)
                    if (i < WALL and ux < 0) or (i >= cells - WALL and ux > 0):
                        ux = f32(0.0)
                    if (j < WALL and uy < 0) or (j >= cells - WALL and uy > 0):
                        uy = f32(0.0)
                    grids[0, i, j, 0], grids[0, i, j, 1] = ux, uy
        for p in prange(n):
            bx, fx, wx = spline(x[p, 0])
            by, fy, wy = spline(x[p, 1])
            vx = vy = c00 = c01 = c10 = c11 = f32(0.0)
            for di in range(3):
                for dj in range(3):
                    weight, dx, dy = wx[di] * wy[dj], f32(di) - fx, f32(dj) - fy
                    sx, sy = weight * grids[0, bx + di, by + dj, 0], weight * grids[0, bx + di, by + dj, 1]
                    vx, vy = vx + sx, vy + sy
                    c00, c01, c10, c11 = c00 + sx * dx, c01 + sx * dy, c10 + sy * dx, c11 + sy * dy
            k = f32(4 * cells)
            v[p, 0], v[p, 1] = vx, vy
            C[p, 0, 0], C[p, 0, 1], C[p, 1, 0], C[p, 1, 1] = k * c00, k * c01, k * c10, k * c11
            x[p, 0] += f32(dt) * vx
            x[p, 1] += f32(dt) * vy

    start, state = make_particles(n), make_particles(n)

    def reset() -> None:
        for array, values in zip(state, start, strict=True):
            array[:] = values

    grids = np.zeros((threads, cells, cells, 3), np.float32)
    return Case(partial(step, *state, grids), lambda: np.hstack(state[:2]), reset)


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 1 << 13, "large": 1 << 17},
    unit="{n} particles",
    # F - R cancels, and the moduli scale its rounding error of 1e-7 by about 30 on the way to each step's velocity.
    tolerance=Tolerance(5e-5),
    quadrants=with_quadrants,
    numba=with_numba,
)
