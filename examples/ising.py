"""The Ising model of a magnet, by Metropolis steps on a chequerboard. It is cold on the left and hot on the right."""

import numpy as np

import common
import quadrants as qd

parser = common.make_parser(__doc__, "ising.gif")
parser.add_argument("--size", type=common.positive_int, default=400, help="spins along each side, an even number")
parser.add_argument("--frames", type=common.positive_int, default=60, help="frames to simulate")
parser.add_argument("--cold", type=float, default=2.0, help="the temperature on the left; order ends at 2.269")
parser.add_argument("--hot", type=float, default=2.6, help="the temperature on the right")
args = parser.parse_args()
if args.size % 2 or not min(args.cold, args.hot) > 0:
    parser.error("--size must be even, and the temperatures positive")

SIZE, COLD, HOT, SWEEPS_PER_FRAME = args.size, args.cold, args.hot, 20

qd.init(arch=qd.cpu)
spin = qd.field(qd.i8, shape=(SIZE, SIZE))


@qd.kernel
def update(colour: int):
    # Squares of one colour have neighbours only of the other, so they can all change at once.
    for x, half in qd.ndrange(SIZE, SIZE // 2):
        y = 2 * half + (x + colour) % 2
        around = spin[(x - 1) % SIZE, y] + spin[(x + 1) % SIZE, y] + spin[x, (y - 1) % SIZE] + spin[x, (y + 1) % SIZE]
        if qd.random() < qd.exp(-2 * spin[x, y] * around / qd.math.mix(COLD, HOT, x / SIZE)):
            spin[x, y] = -spin[x, y]


def main() -> None:
    spin.fill(1)
    colours, frames = np.array([[0.99, 0.75, 0.3], [0.1, 0.17, 0.35]]), []
    for _ in common.progress(args.frames):
        for step in range(2 * SWEEPS_PER_FRAME):
            update(step % 2)
        frames.append(qd.tools.to_image(colours[(np.asarray(spin) + 1) // 2]))
    print(f"Magnetisation: {np.mean(spin):.4f}")
    common.save(frames, args.output)


if __name__ == "__main__":
    main()
