"""Finds the velocity at which to throw a soft block so that it bounces onto a target, through 200 steps of MPM."""

import numpy as np
from PIL import Image, ImageDraw

import common
import quadrants as qd

parser = common.make_parser(__doc__, "soft_body_throw.png")
parser.add_argument("--rounds", type=common.positive_int, default=30, help="steps of gradient descent")
args = parser.parse_args()

STEPS, DT = 200, 2e-3
CELLS, SIDE = 32, 14
COUNT = SIDE * SIDE
GRAVITY, STIFFNESS, WALL_CELLS = 9.8, 20.0, 3
TARGET = (0.75, 0.22)
LEARNING_RATE = 2.0
PANEL = 360

qd.init(arch=qd.cpu)

# Particles have a slot for each step. The grid is used again and again, and the tape saves what it needs of it.
position, velocity = (qd.Vector.field(2, qd.f32, (STEPS + 1, COUNT), needs_grad=True) for _ in range(2))
affine, deformation = (qd.Matrix.field(2, 2, qd.f32, (STEPS + 1, COUNT), needs_grad=True) for _ in range(2))
grid_momentum, grid_velocity = (qd.Vector.field(2, qd.f32, (CELLS, CELLS), needs_grad=True) for _ in range(2))
grid_mass = qd.field(qd.f32, (CELLS, CELLS), needs_grad=True)
throw = qd.Vector.field(2, qd.f32, (), needs_grad=True)
loss = qd.field(qd.f32, (), needs_grad=True)


@qd.func
def stencil(point):
    base = qd.cast(point * CELLS - 0.5, qd.i32)
    f = point * CELLS - base
    return base, f, [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]


@qd.kernel
def start():
    for p in range(COUNT):
        position[0, p] = qd.Vector([0.15, 0.3]) + qd.Vector([p // SIDE, p % SIDE]) / (2 * CELLS)
        velocity[0, p] = throw[None]
        deformation[0, p] = qd.Matrix.identity(qd.f32, 2)


@qd.kernel
def step(t: int):
    for i, j in grid_mass:
        grid_momentum[i, j] = 0
        grid_mass[i, j] = 0
    for p in range(COUNT):
        base, f, w = stencil(position[t, p])
        F = (qd.Matrix.identity(qd.f32, 2) + DT * affine[t, p]) @ deformation[t, p]
        deformation[t + 1, p] = F
        R, _ = qd.polar_decompose(F)
        J = F.determinant()
        stress = STIFFNESS * (2 * (F - R) @ F.transpose() + qd.Matrix.identity(qd.f32, 2) * (J - 1) * J)
        spread = affine[t, p] - 4 * DT * CELLS**2 * stress
        for i, j in qd.static(qd.ndrange(3, 3)):
            offset, weight = qd.Vector([i, j]), w[i].x * w[j].y
            grid_momentum[base + offset] += weight * (velocity[t, p] + spread @ (offset - f) / CELLS)
            grid_mass[base + offset] += weight
    for i, j in grid_mass:
        moved = grid_momentum[i, j] / (grid_mass[i, j] + 1e-6) - qd.Vector([0, DT * GRAVITY])
        cell = qd.Vector([i, j])
        leaves = (cell < WALL_CELLS) & (moved < 0) | (cell > CELLS - WALL_CELLS) & (moved > 0)
        grid_velocity[i, j] = qd.select(leaves, 0, moved)
    for p in range(COUNT):
        base, f, w = stencil(position[t, p])
        speed, gradient = qd.Vector.zero(qd.f32, 2), qd.Matrix.zero(qd.f32, 2, 2)
        for i, j in qd.static(qd.ndrange(3, 3)):
            offset = qd.Vector([i, j])
            share = w[i].x * w[j].y * grid_velocity[base + offset]
            speed += share
            gradient += 4 * CELLS * share.outer_product(offset - f)
        velocity[t + 1, p], affine[t + 1, p] = speed, gradient
        position[t + 1, p] = position[t, p] + DT * speed


@qd.kernel
def measure():
    centre = qd.Vector.zero(qd.f32, 2)
    for p in range(COUNT):
        centre += position[STEPS, p] / COUNT
    loss[None] = (centre - qd.Vector(TARGET)).norm_sqr()


def draw(losses: list[float]) -> Image.Image:
    """The last throw on the left, and the loss on the right."""
    picture = Image.new("RGB", (2 * PANEL, PANEL), "white")
    pen = ImageDraw.Draw(picture)
    path = (position.to_numpy() * [1, -1] + [0, 1]) * PANEL
    for t, color in ((0, "#c6dbef"), (STEPS // 2, "#6baed6"), (STEPS, "#08519c")):
        for x, y in path[t]:
            pen.ellipse((x - 2, y - 2, x + 2, y + 2), color)
    pen.line(path.mean(axis=1).ravel().tolist(), "gray")
    x, y = TARGET[0] * PANEL, (1 - TARGET[1]) * PANEL
    pen.ellipse((x - 6, y - 6, x + 6, y + 6), outline="#e6550d", width=3)

    left, right, top, bottom = PANEL + 50, 2 * PANEL - 20, 30, PANEL - 35
    exponents = np.log10(np.maximum(losses, 1e-12))
    low, high = int(np.floor(exponents.min())), int(np.floor(exponents.max())) + 1
    for exponent in range(low, high + 1):
        y = np.interp(exponent, (low, high), (bottom, top))
        pen.line((left, y, right, y), "#e0e0e0")
        pen.text((left - 38, y - 6), f"1e{exponent}", "black")
    xs, ys = np.linspace(left, right, len(losses)), np.interp(exponents, (low, high), (bottom, top))
    pen.line(np.column_stack([xs, ys]).ravel().tolist(), "#e6550d", 2)
    pen.text((left, 8), "Loss: squared distance to the target", "black")
    pen.text((left, bottom + 10), f"Rounds 1 to {len(losses)}", "black")
    return picture


def main() -> None:
    losses = []
    for _ in common.progress(args.rounds, "round"):
        throw[None] -= LEARNING_RATE * throw.grad[None]
        with qd.ad.Tape(loss):
            start()
            for t in range(STEPS):
                step(t)
            measure()
        losses.append(loss[None])
    print(f"Loss: {losses[0]:.8f} at the start, {losses[-1]:.8f} at the end")
    print(f"Velocity: {throw[None].x:.3f}, {throw[None].y:.3f}")
    common.save([draw(losses)], args.output)


if __name__ == "__main__":
    main()
