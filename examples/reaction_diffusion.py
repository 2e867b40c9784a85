"""Gray and Scott's two chemicals, which grow into coral. One feeds on the other, and diffuses half as fast."""

import common
import quadrants as qd

parser = common.make_parser(__doc__, "reaction_diffusion.gif")
parser.add_argument("--size", type=common.positive_int, default=320, help="cells along each side")
parser.add_argument("--frames", type=common.positive_int, default=90, help="frames to simulate")
args = parser.parse_args()

SIZE, STEPS_PER_FRAME = args.size, 100
FEED, KILL = 0.0545, 0.062

qd.init(arch=qd.cpu)
now, then = (qd.Vector.field(2, qd.f32, shape=(SIZE, SIZE), layout=qd.Layout.SOA) for _ in range(2))
pixels = qd.Vector.field(3, qd.f32, shape=(SIZE, SIZE))


@qd.kernel
def seed():
    for x, y in now:
        is_seed = (qd.math.vec2(x, y) - SIZE / 2).norm() < 6
        now[x, y] = qd.math.vec2(0.5, 0.2 + 0.1 * qd.random()) if is_seed else qd.math.vec2(1, 0)


@qd.kernel
def react(old: qd.template(), new: qd.template()):
    for x, y in old:
        here = old[x, y]
        around = old[(x - 1) % SIZE, y] + old[(x + 1) % SIZE, y] + old[x, (y - 1) % SIZE] + old[x, (y + 1) % SIZE]
        eaten = here.x * here.y**2
        change = qd.math.vec2(FEED * (1 - here.x) - eaten, eaten - (FEED + KILL) * here.y)
        new[x, y] = here + qd.math.vec2(0.2, 0.1) * (around - 4 * here) + change


@qd.kernel
def render():
    for x, y in pixels:
        share = qd.math.smoothstep(0.05, 0.35, now[x, y].y)
        pixels[x, y] = qd.math.mix(qd.math.vec3(0.02, 0.15, 0.25), qd.math.vec3(1.0, 0.55, 0.45), share)


def main() -> None:
    seed()
    frames = []
    for _ in common.progress(args.frames):
        for _ in range(STEPS_PER_FRAME // 2):
            react(now, then)
            react(then, now)
        render()
        frames.append(qd.tools.to_image(pixels))
    common.save(frames, args.output)


if __name__ == "__main__":
    main()
