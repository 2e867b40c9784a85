"""Julia sets, as their constant goes round a circle. Each pixel leaves its loop at a different time."""

import math

import common
import quadrants as qd

parser = common.make_parser(__doc__, "julia.gif")
parser.add_argument("--size", type=common.positive_int, default=400, help="picture width and height in pixels")
parser.add_argument("--frames", type=common.positive_int, default=90, help="frames in one turn of the constant")
args = parser.parse_args()

SIZE, ROUNDS = args.size, 200

qd.init(arch=qd.cpu)
pixels = qd.Vector.field(3, qd.f32, shape=(SIZE, SIZE))


@qd.kernel
def paint(c: qd.math.vec2):
    for x, y in pixels:
        z = (qd.math.vec2(x, y) + 0.5 - SIZE / 2) * (3.2 / SIZE)
        rounds = 0
        while z.norm_sqr() < 256 and rounds < ROUNDS:
            z = qd.math.cmul(z, z) + c
            rounds += 1
        pixels[x, y] = 0
        if rounds < ROUNDS:
            # How far the last step overshot removes the bands between whole counts.
            depth = (rounds + 3 - qd.math.log2(qd.math.log2(z.norm_sqr()))) / 40
            pixels[x, y] = 1 - qd.exp(-depth * qd.math.vec3(1.6, 0.9, 0.5) * depth - depth * qd.math.vec3(0, 0.7, 2))


def main() -> None:
    frames = []
    for frame in common.progress(args.frames):
        angle = 2.95 + 2 * math.pi * frame / args.frames
        paint(0.7885 * qd.Vector([math.cos(angle), math.sin(angle)]))
        frames.append(qd.tools.to_image(pixels))
    common.save(frames, args.output)


if __name__ == "__main__":
    main()
