"""Glass, metal and matte spheres on a chequered floor, path traced through a thin lens."""

import math

import numpy as np

import common
import quadrants as qd
from quadrants.math import vec3

parser = common.make_parser(__doc__, "path_tracer.png")
parser.add_argument("--size", type=common.positive_int, default=360, help="picture height in pixels")
parser.add_argument("--samples", type=common.positive_int, default=400, help="paths per pixel")
args = parser.parse_args()

WIDTH, HEIGHT = args.size * 16 // 9, args.size
MAX_BOUNCES = 10
EPSILON = 1e-3  # Keeps a ray from hitting the surface that it has just left.
FAR = 1e4
EYE, TARGET = (0.0, 2.0, 9.0), (0.0, 0.8, 0.0)
FIELD_OF_VIEW, APERTURE = math.radians(27), 0.09
REFRACTIVE_INDEX = 1.5

MATTE, METAL, GLASS = range(3)
SPHERES = [  # x, z, radius, material, colour. Each rests on the floor.
    (-2.15, -0.4, 1.0, MATTE, (0.8, 0.08, 0.06)),
    (0.0, 0.3, 1.0, GLASS, (1.0, 1.0, 1.0)),
    (2.15, -0.4, 1.0, METAL, (0.95, 0.68, 0.28)),
    (-1.25, 2.0, 0.35, METAL, (0.85, 0.87, 0.9)),
    (1.3, 2.1, 0.35, MATTE, (0.05, 0.25, 0.8)),
    (2.5, 1.6, 0.28, GLASS, (0.65, 0.95, 0.8)),
    (-2.7, 1.5, 0.26, MATTE, (0.9, 0.6, 0.05)),
]
FLOOR, NOTHING = -1, -2  # What a ray can hit, other than a sphere's index.

qd.init(arch=qd.cpu)

center = qd.Vector.field(3, qd.f32, shape=len(SPHERES))
radius = qd.field(qd.f32, shape=len(SPHERES))
material = qd.field(qd.i32, shape=len(SPHERES))
albedo = qd.Vector.field(3, qd.f32, shape=len(SPHERES))
radiance = qd.Vector.field(3, qd.f32, shape=(WIDTH, HEIGHT))


@qd.func
def random_direction():
    z = 2.0 * qd.random() - 1.0
    angle = 2 * math.pi * qd.random()
    r = qd.sqrt(1.0 - z * z)
    return vec3(r * qd.cos(angle), r * qd.sin(angle), z)


@qd.func
def sky(direction):
    haze = qd.math.mix(vec3(0.62, 0.66, 0.75), vec3(0.05, 0.17, 0.55), qd.sqrt(max(direction.y, 0.0)))
    sun = qd.math.smoothstep(0.82, 0.9, direction.dot(vec3(-0.6, 0.72, 0.35).normalized()))
    return haze + sun * vec3(5.0, 4.2, 3.2)


@qd.func
def intersect(origin, direction):
    """Returns the distance to the nearest surface, and which one it is."""
    nearest, hit = FAR, NOTHING
    if direction.y < 0.0:
        nearest, hit = min(-origin.y / direction.y, FAR), FLOOR
    for s in range(center.shape[0]):
        to_center = center[s] - origin
        along = to_center.dot(direction)
        discriminant = along**2 - to_center.norm_sqr() + radius[s] ** 2
        if discriminant > 0.0:
            half_chord = qd.sqrt(discriminant)
            t = along - half_chord if along - half_chord > EPSILON else along + half_chord
            if EPSILON < t < nearest:
                nearest, hit = t, s
    return nearest, hit


@qd.func
def scatter(direction, normal, kind):
    result = qd.math.reflect(direction, normal)
    if kind == MATTE:
        result = normal + 0.999 * random_direction()  # Cosine-weighted, and never zero.
    elif kind == METAL:
        result += 0.04 * random_direction()
    else:
        ratio, cosine = 1 / REFRACTIVE_INDEX, -direction.dot(normal)
        facing = normal
        if cosine < 0.0:
            ratio, cosine, facing = REFRACTIVE_INDEX, -cosine, -normal
        refracted_cos2 = 1.0 - ratio**2 * (1.0 - cosine**2)
        reflectance = 0.04 + 0.96 * (1.0 - cosine) ** 5  # Schlick's approximation.
        if refracted_cos2 > 0.0 and qd.random() > reflectance:
            result = ratio * direction + (ratio * cosine - qd.sqrt(refracted_cos2)) * facing
    return result.normalized()


@qd.func
def trace(origin, direction):
    throughput, light = vec3(1.0), vec3(0.0)
    for _ in range(MAX_BOUNCES):
        distance, hit = intersect(origin, direction)
        if hit == NOTHING:
            light = throughput * sky(direction)
            break
        origin += distance * direction
        normal, kind = vec3(0.0, 1.0, 0.0), MATTE
        if hit == FLOOR:
            throughput *= 0.55 if qd.floor(origin.xz, qd.i32).sum() % 2 == 0 else 0.1
        else:
            normal, kind = (origin - center[hit]).normalized(), material[hit]
            throughput *= albedo[hit]
        direction = scatter(direction, normal, kind)
    return light


@qd.kernel
def add_sample():
    view = qd.Vector(TARGET) - qd.Vector(EYE)
    right = view.cross(vec3(0.0, 1.0, 0.0)).normalized()
    up = right.cross(view).normalized()
    pixel_size = 2 * view.norm() * qd.tan(FIELD_OF_VIEW / 2) / HEIGHT
    for i, j in radiance:
        x, y = i + qd.random() - WIDTH / 2, j + qd.random() - HEIGHT / 2
        focus = qd.Vector(TARGET) + pixel_size * (x * right + y * up)
        r, angle = APERTURE * qd.sqrt(qd.random()), 2 * math.pi * qd.random()
        origin = qd.Vector(EYE) + r * (qd.cos(angle) * right + qd.sin(angle) * up)
        radiance[i, j] += trace(origin, (focus - origin).normalized())


def main() -> None:
    for s, (x, z, r, kind, color) in enumerate(SPHERES):
        center[s], radius[s], material[s], albedo[s] = (x, r, z), r, kind, color
    for _ in common.progress(args.samples, unit="sample"):
        add_sample()
    exposed = 1 - np.exp(-1.3 * radiance.to_numpy() / args.samples)
    common.save([qd.tools.to_image(exposed ** (1 / 2.2))], args.output)


if __name__ == "__main__":
    main()
