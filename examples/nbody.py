"""Two disc galaxies collide. Every body attracts every other, and leapfrog steps conserve the energy."""

import math

import common
import quadrants as qd

parser = common.make_parser(__doc__, "nbody.gif")
parser.add_argument("--bodies", type=common.positive_int, default=5000, help="stars, and the two galactic cores")
parser.add_argument("--size", type=common.positive_int, default=400, help="picture width and height in pixels")
parser.add_argument("--frames", type=common.positive_int, default=90, help="frames to simulate")
args = parser.parse_args()
if args.bodies < 4:
    parser.error("--bodies must be at least 4")

N, SIZE = args.bodies, args.size
CORE_MASS, DISC_MASS = 1.0, 0.08  # Per galaxy, in units where G is 1.
DISC_RADIUS = 0.85
SOFTENING = 0.15
DT, STEPS_PER_FRAME = 0.02, 6
VIEW_RADIUS = 3.0

qd.init(arch=qd.cpu)

# Even bodies belong to one galaxy and odd ones to the other. Bodies 0 and 1 are the cores.
position = qd.Vector.field(3, qd.f32, shape=N)
velocity = qd.Vector.field(3, qd.f32, shape=N)
mass = qd.field(qd.f32, shape=N)
light = qd.Vector.field(3, qd.f32, shape=(SIZE, SIZE))
pixels = qd.Vector.field(3, qd.f32, shape=(SIZE, SIZE))


@qd.kernel
def make_galaxies():
    for i in position:
        side = 1.0 - 2.0 * (i % 2)
        position[i] = side * qd.math.vec3(-1.5, -1.1, 0.0)
        velocity[i] = side * qd.math.vec3(0.3, -0.13, 0.0)
        mass[i] = CORE_MASS
        if i >= 2:
            fraction = qd.random()
            radius = DISC_RADIUS * fraction
            angle = 2 * math.pi * qd.random()
            tilt = 0.3 - 0.4 * side
            u = qd.math.vec3(1.0, 0.0, 0.0)
            v = qd.math.vec3(0.0, qd.cos(tilt), qd.sin(tilt))
            orbital_speed = radius * qd.sqrt(CORE_MASS + fraction * DISC_MASS) / (radius**2 + SOFTENING**2) ** 0.75
            position[i] += radius * (qd.cos(angle) * u + qd.sin(angle) * v)
            velocity[i] += orbital_speed * (qd.cos(angle) * v - qd.sin(angle) * u)
            mass[i] = 2 * DISC_MASS / (N - 2)


@qd.kernel
def step():
    for i in position:
        position[i] += 0.5 * DT * velocity[i]
    for i in position:
        acceleration = qd.math.vec3(0.0)
        for j in range(N):
            d = position[j] - position[i]
            acceleration += mass[j] * d.norm_inv(SOFTENING**2) ** 3 * d
        velocity[i] += DT * acceleration
    for i in position:
        position[i] += 0.5 * DT * velocity[i]


@qd.kernel
def energy() -> qd.f32:
    total = 0.0
    for i in position:
        potential = 0.0
        for j in range(i):
            potential -= mass[j] * (position[j] - position[i]).norm_inv(SOFTENING**2)
        total += mass[i] * (0.5 * velocity[i].norm_sqr() + potential)
    return total


@qd.kernel
def render():
    for x, y in light:
        light[x, y] *= 0.35  # What remains of earlier frames draws short trails.
    for i in position:
        center = (0.5 + position[i].xy / (2 * VIEW_RADIUS)) * SIZE
        color = qd.math.mix(qd.math.vec3(0.25, 0.5, 1.0), qd.math.vec3(1.0, 0.45, 0.18), i % 2)
        for dx, dy in qd.ndrange((-6, 7), (-6, 7)):
            pixel = qd.floor(center, qd.i32) + qd.Vector([dx, dy])
            if 0 <= pixel.x < SIZE and 0 <= pixel.y < SIZE:
                r2 = (pixel + 0.5 - center).norm_sqr()
                light[pixel] += (0.8 * qd.exp(-1.4 * r2) + 0.025 * qd.exp(-0.08 * r2)) * color
    for x, y in pixels:
        pixels[x, y] = 1.0 - qd.exp(-light[x, y] - qd.math.vec3(0.01, 0.012, 0.035))


def main() -> None:
    make_galaxies()
    initial_energy = energy()
    frames = []
    for _ in common.progress(args.frames):
        for _ in range(STEPS_PER_FRAME):
            step()
        render()
        frames.append(qd.tools.to_image(pixels))
    print(f"Energy: {initial_energy:.5f} at the start, {energy():.5f} at the end")
    common.save(frames, args.output)


if __name__ == "__main__":
    main()
