"""Water, jelly and snow in one tank, by the moving least squares material point method."""

import math

import numpy as np

import common
import quadrants as qd

parser = common.make_parser(__doc__, "mpm.gif")
parser.add_argument("--grid", type=common.positive_int, default=80, help="cells along the tank's height")
parser.add_argument("--size", type=common.positive_int, default=256, help="picture height in pixels")
parser.add_argument("--frames", type=common.positive_int, default=68, help="frames to simulate")
args = parser.parse_args()
if args.grid < 16:
    parser.error("--grid must be at least 16")

WATER, JELLY, SNOW = range(3)
DENSITY = (1.0, 0.5, 0.6)
WATER_BULK_MODULUS = 300.0
JELLY_SHEAR_MODULUS = 14.0
SNOW_SHEAR_MODULUS = 120.0
GRAVITY = 9.8

# The tank is 2 wide and 1 high. The grid reaches WALL cells past each side, so that every stencil fits.
WALL = 3
NX, NY = 2 * args.grid + 2 * WALL + 1, args.grid + 2 * WALL + 1
DX = 1 / args.grid
VOLUME = (DX / 2) ** 2
FRAME_TIME = 0.024
STEPS_PER_FRAME = math.ceil(FRAME_TIME / (0.014 * DX))  # Sound in packed snow must cross under a cell per step.
DT = FRAME_TIME / STEPS_PER_FRAME
WIDTH, HEIGHT = 2 * args.size, args.size


def make_scene() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the positions, velocities and materials of the particles, four to a cell."""
    lattice = (np.mgrid[: 4 * args.grid, : 2 * args.grid].reshape(2, -1).T + 0.5) * DX / 2
    x, y = lattice.T

    def radius(cx: float, cy: float) -> np.ndarray:
        return np.hypot(x - cx, y - cy)

    star = radius(1.12, 0.55) < 0.125 + 0.04 * np.sin(5 * np.arctan2(y - 0.55, x - 1.12))
    bodies = [
        (WATER, (0.0, 0.0), (y < 0.09) | ((x < 0.4) & (y < 0.8))),
        (JELLY, (0.0, 1.0), star),
        (JELLY, (0.3, 0.5), abs(radius(0.68, 0.78) - 0.095) < 0.035),
        (SNOW, (1.6, 1.0), radius(1.38, 0.76) < 0.1),
        (SNOW, (-1.9, 1.7), radius(1.88, 0.62) < 0.085),
    ]
    counts = [np.count_nonzero(inside) for _, _, inside in bodies]
    positions = np.concatenate([lattice[inside] for _, _, inside in bodies])
    # A perfect lattice would crack along its rows.
    positions += np.random.default_rng(0).uniform(-0.15 * DX, 0.15 * DX, positions.shape)
    velocities = np.repeat([velocity for _, velocity, _ in bodies], counts, axis=0)
    materials = np.repeat([kind for kind, _, _ in bodies], counts)
    return positions.astype(np.float32), velocities.astype(np.float32), materials.astype(np.int32)


qd.init(arch=qd.cpu)

start_position, start_velocity, start_material = make_scene()
N = len(start_material)
position = qd.Vector.field(2, qd.f32, shape=N)
velocity = qd.Vector.field(2, qd.f32, shape=N)
velocity_gradient = qd.Matrix.field(2, 2, qd.f32, shape=N)
deformation = qd.Matrix.field(2, 2, qd.f32, shape=N)
plastic_volume = qd.field(qd.f32, shape=N)
material = qd.field(qd.i32, shape=N)

grid_velocity = qd.Vector.field(2, qd.f32, shape=(NX, NY))  # Holds momentum until update_grid divides by mass.
grid_mass = qd.field(qd.f32, shape=(NX, NY))

coverage = qd.Vector.field(3, qd.f32, shape=(WIDTH, HEIGHT))  # One component per material.
pixels = qd.Vector.field(3, qd.f32, shape=(WIDTH, HEIGHT))


@qd.kernel
def relax():
    for p in position:
        deformation[p] = qd.Matrix.identity(qd.f32, 2)
        plastic_volume[p] = 1.0


@qd.func
def stencil(x):
    """Returns the first of the 3x3 nodes around x, the distance from it in cells, and quadratic B-spline weights."""
    cell = x / DX + WALL
    base = qd.cast(cell - 0.5, qd.i32)
    f = cell - base
    return base, f, qd.Matrix.rows([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1.0) ** 2, 0.5 * (f - 0.5) ** 2])


@qd.func
def deform(p):
    """Advances the particle's deformation gradient and returns its Kirchhoff stress."""
    identity = qd.Matrix.identity(qd.f32, 2)
    F = (identity + DT * velocity_gradient[p]) @ deformation[p]
    stress = qd.Matrix.zero(qd.f32, 2, 2)
    if material[p] == WATER:
        # A liquid remembers only its volume, and barely resists being pulled apart.
        J = F.determinant()
        F = qd.sqrt(J) * identity
        stress = WATER_BULK_MODULUS * min(J * (J - 1.0), 0.002) * identity
    else:
        U, S, V = qd.svd(F)
        modulus = JELLY_SHEAR_MODULUS
        if material[p] == SNOW:
            # Strain past the yield limits is permanent. Packed snow hardens and torn snow softens.
            for d in qd.static(range(2)):
                elastic = qd.math.clamp(S[d, d], 0.975, 1.006)
                plastic_volume[p] *= S[d, d] / elastic
                S[d, d] = elastic
            F = U @ S @ V.transpose()
            modulus = SNOW_SHEAR_MODULUS * qd.math.clamp(qd.exp(10.0 * (1.0 - plastic_volume[p])), 0.05, 3.0)
        J = S[0, 0] * S[1, 1]
        stress = modulus * (2.0 * (F - U @ V.transpose()) @ F.transpose() + 2.0 * J * (J - 1.0) * identity)
    deformation[p] = F
    return stress


@qd.func
def particles_to_grid():
    for p in position:
        mass = VOLUME * qd.Vector(DENSITY)[material[p]]
        affine = mass * velocity_gradient[p] - (4 * DT * VOLUME / DX**2) * deform(p)
        momentum = mass * velocity[p]
        base, f, w = stencil(position[p])
        for i, j in qd.static(qd.ndrange(3, 3)):
            offset = qd.Vector([i, j])
            weight = w[i, 0] * w[j, 1]
            grid_velocity[base + offset] += weight * (momentum + affine @ ((offset - f) * DX))
            grid_mass[base + offset] += weight * mass


@qd.func
def update_grid():
    for i, j in grid_mass:
        if grid_mass[i, j] > 0.0:
            v = grid_velocity[i, j] / grid_mass[i, j]
            v.y -= DT * GRAVITY
            if (i <= WALL and v.x < 0.0) or (i >= NX - 1 - WALL and v.x > 0.0):
                v.x = 0.0
            if (j <= WALL and v.y < 0.0) or (j >= NY - 1 - WALL and v.y > 0.0):
                v.y = 0.0
            grid_velocity[i, j] = v


@qd.func
def grid_to_particles():
    for p in position:
        base, f, w = stencil(position[p])
        v = qd.Vector.zero(qd.f32, 2)
        gradient = qd.Matrix.zero(qd.f32, 2, 2)
        for i, j in qd.static(qd.ndrange(3, 3)):
            offset = qd.Vector([i, j])
            share = w[i, 0] * w[j, 1] * grid_velocity[base + offset]
            v += share
            gradient += (4 / DX) * share.outer_product(offset - f)
        velocity[p] = v
        velocity_gradient[p] = gradient
        position[p] = qd.math.clamp(position[p] + DT * v, -DX, qd.Vector([2 + DX, 1 + DX]))


@qd.kernel
def step():
    for i, j in grid_mass:
        grid_velocity[i, j] = qd.Vector.zero(qd.f32, 2)
        grid_mass[i, j] = 0.0
    particles_to_grid()
    update_grid()
    grid_to_particles()


@qd.func
def paint(below, amount, rim, body):
    """Paints a material over a colour. Its edges and its spray, where the amount is low, take the rim's colour."""
    color = qd.math.mix(rim, body, qd.math.smoothstep(0.4, 0.62, amount))
    return qd.math.mix(below, color, qd.math.smoothstep(0.1, 0.28, amount))


@qd.kernel
def render():
    for i, j in coverage:
        coverage[i, j] = qd.Vector.zero(qd.f32, 3)
    for p in position:
        # Each particle is a soft blob, scaled so that the blobs of undeformed material sum to 1.
        radius = max((1.5 if material[p] == WATER else 1.15) * DX * HEIGHT, 1.0)
        peak = 3 * VOLUME * HEIGHT**2 / (math.pi * radius**2)
        center = position[p] * HEIGHT
        low = max(qd.cast(center - radius, qd.i32), 0)
        high = min(qd.cast(center + radius, qd.i32) + 1, qd.Vector([WIDTH, HEIGHT]))
        for i, j in qd.ndrange((low.x, high.x), (low.y, high.y)):
            distance = (qd.Vector([i, j]) + 0.5 - center) / radius
            coverage[i, j][material[p]] += peak * max(1.0 - distance.norm_sqr(), 0.0) ** 2
    for i, j in pixels:
        amount = coverage[i, j]
        color = qd.math.vec3(0.05, 0.07, 0.14)
        color = paint(color, amount[WATER], qd.math.vec3(0.45, 0.82, 1.0), qd.math.vec3(0.1, 0.5, 0.92))
        color = paint(color, amount[JELLY], qd.math.vec3(1.0, 0.72, 0.5), qd.math.vec3(0.98, 0.36, 0.38))
        color = paint(color, amount[SNOW], qd.math.vec3(0.8, 0.87, 0.97), qd.math.vec3(1.0))
        pixels[i, j] = color


def main() -> None:
    position.from_numpy(start_position)
    velocity.from_numpy(start_velocity)
    material.from_numpy(start_material)
    relax()
    frames = []
    for _ in common.progress(args.frames):
        for _ in range(STEPS_PER_FRAME):
            step()
        render()
        frames.append(qd.tools.to_image(pixels))
    print(f"{N} particles, {args.frames * STEPS_PER_FRAME} steps")
    common.save(frames, args.output)


if __name__ == "__main__":
    main()
