"""Three jets of dye meet in a closed box of incompressible fluid, by the stable fluids method."""

import math

import common
import quadrants as qd

parser = common.make_parser(__doc__, "stable_fluid.gif")
parser.add_argument("--size", type=common.positive_int, default=320, help="cells, and pixels, along each side")
parser.add_argument("--frames", type=common.positive_int, default=100, help="frames to simulate")
args = parser.parse_args()

# Lengths are in cells.
N = args.size
DT, STEPS_PER_FRAME = 0.02, 3
PRESSURE_SWEEPS = 40
JET_SPEED, JET_RADIUS = 0.8 * N, 0.025 * N
JET_COLORS = ((2.6, 0.25, 0.5), (0.1, 1.1, 2.6), (2.4, 1.3, 0.1))
SWIRL = 3.5
DYE_LIFETIME = 2.0

qd.init(arch=qd.cpu)

# The grid is staggered: velocity[i, j].x lies on the cell's left face and .y on its bottom face.
velocity = qd.Vector.field(2, qd.f32, shape=(N, N))
dye = qd.Vector.field(3, qd.f32, shape=(N, N))
next_velocity = qd.Vector.field(2, qd.f32, shape=(N, N))
next_dye = qd.Vector.field(3, qd.f32, shape=(N, N))
curl = qd.field(qd.f32, shape=(N, N))
divergence = qd.field(qd.f32, shape=(N, N))
pressure = qd.field(qd.f32, shape=(N, N))
next_pressure = qd.field(qd.f32, shape=(N, N))
pixels = qd.Vector.field(3, qd.f32, shape=(N, N))


@qd.func
def at(field: qd.template(), i, j):
    return field[qd.math.clamp(i, 0, N - 1), qd.math.clamp(j, 0, N - 1)]


@qd.func
def interpolate(field: qd.template(), p):
    cell = qd.floor(p, qd.i32)
    t = p - cell
    bottom = qd.math.mix(at(field, cell.x, cell.y), at(field, cell.x + 1, cell.y), t.x)
    top = qd.math.mix(at(field, cell.x, cell.y + 1), at(field, cell.x + 1, cell.y + 1), t.x)
    return qd.math.mix(bottom, top, t.y)


@qd.func
def velocity_at(p):
    u = interpolate(velocity, p + qd.math.vec2(0.5, 0.0)).x
    v = interpolate(velocity, p + qd.math.vec2(0.0, 0.5)).y
    return qd.math.vec2(u, v)


@qd.func
def trace_back(p):
    """Returns where the fluid now at p was a step ago, by the midpoint rule."""
    return p - DT * velocity_at(p - 0.5 * DT * velocity_at(p))


@qd.func
def outflow(i, j):
    right = velocity[i + 1, j].x if i + 1 < N else 0.0
    top = velocity[i, j + 1].y if j + 1 < N else 0.0
    return right + top - velocity[i, j].sum()


@qd.kernel
def advect():
    for i, j in velocity:
        next_velocity[i, j].x = velocity_at(trace_back(qd.math.vec2(i - 0.5, j))).x
        next_velocity[i, j].y = velocity_at(trace_back(qd.math.vec2(i, j - 0.5))).y
        next_dye[i, j] = interpolate(dye, trace_back(qd.math.vec2(i, j)))
        dv_dx = at(velocity, i + 1, j).y - at(velocity, i - 1, j).y
        du_dy = at(velocity, i, j + 1).x - at(velocity, i, j - 1).x
        curl[i, j] = 0.5 * (dv_dx - du_dy)


@qd.kernel
def apply_forces(time: qd.f32):
    for i, j in velocity:
        v = next_velocity[i, j]
        color = next_dye[i, j] * (1 - DT / DYE_LIFETIME)

        # Vorticity confinement gives back the small eddies that interpolation smooths away.
        dx = abs(at(curl, i + 1, j)) - abs(at(curl, i - 1, j))
        dy = abs(at(curl, i, j + 1)) - abs(at(curl, i, j - 1))
        v += DT * SWIRL * curl[i, j] * qd.math.vec2(dy, -dx).normalized(1e-3)

        for k in qd.static(range(3)):
            angle = 2 * math.pi * (k / 3 + 0.25)
            nozzle = N * (0.5 + 0.4 * qd.math.vec2(qd.cos(angle), qd.sin(angle)))
            aim = angle + math.pi + 0.15 + 0.25 * qd.sin((2.0 + k) * time)
            strength = 1.0 - qd.math.smoothstep(0.5, 1.0, (qd.math.vec2(i, j) - nozzle).norm() / JET_RADIUS)
            v = qd.math.mix(v, JET_SPEED * qd.math.vec2(qd.cos(aim), qd.sin(aim)), strength)
            color = qd.math.mix(color, qd.Vector(JET_COLORS[k]), strength)

        velocity[i, j] = qd.math.vec2(v.x if i > 0 else 0.0, v.y if j > 0 else 0.0)
        dye[i, j] = color


@qd.kernel
def find_divergence() -> qd.f32:
    """Fills the divergence field and returns its root mean square."""
    total = 0.0
    for i, j in divergence:
        divergence[i, j] = outflow(i, j)
        total += divergence[i, j] ** 2
    return qd.sqrt(total) / N


@qd.kernel
def jacobi_sweep(old: qd.template(), new: qd.template()):
    for i, j in old:
        neighbors = at(old, i - 1, j) + at(old, i + 1, j) + at(old, i, j - 1) + at(old, i, j + 1)
        # Undamped sweeps never shrink a checkerboard error.
        new[i, j] = qd.math.mix(old[i, j], 0.25 * (neighbors - divergence[i, j]), 0.95)


@qd.kernel
def subtract_pressure_gradient():
    for i, j in velocity:
        velocity[i, j] -= pressure[i, j] - qd.math.vec2(at(pressure, i - 1, j), at(pressure, i, j - 1))


@qd.kernel
def render():
    for i, j in pixels:
        pixels[i, j] = 1.0 - qd.exp(-1.6 * dye[i, j] - qd.math.vec3(0.02, 0.02, 0.05))


def step(time: float) -> float:
    """Advances the fluid and returns the divergence that the projection had to remove."""
    advect()
    apply_forces(time)
    before = find_divergence()
    # The last step's pressure is the first guess, so a few sweeps are enough.
    for _ in range(PRESSURE_SWEEPS // 2):
        jacobi_sweep(pressure, next_pressure)
        jacobi_sweep(next_pressure, pressure)
    subtract_pressure_gradient()
    return before


def main() -> None:
    frames = []
    before = 0.0
    for frame in common.progress(args.frames):
        for k in range(STEPS_PER_FRAME):
            before = step((frame * STEPS_PER_FRAME + k) * DT)
        render()
        frames.append(qd.tools.to_image(pixels))
    print(f"Divergence: {before:.5f} before the last projection, {find_divergence():.5f} after")
    common.save(frames, args.output)


if __name__ == "__main__":
    main()
