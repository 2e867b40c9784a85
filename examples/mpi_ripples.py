"""Waves through two slits, split between MPI ranks: mpiexec -n 4 python mpi_ripples.py

Each rank has a band of columns, and a halo of one more on each side. MPI reads and writes the fields' own memory.
"""

import math
import os

import numpy as np
from mpi4py import MPI

import common
import quadrants as qd

parser = common.make_parser(__doc__, "mpi_ripples.png")
parser.add_argument("--size", type=common.positive_int, default=480, help="cells along each side")
parser.add_argument("--arch", choices=["cpu", "cuda", "amdgpu"], default="cpu", help="a GPU needs an MPI that knows it")
args = parser.parse_args()

world = MPI.COMM_WORLD
if args.size < world.size:
    parser.error("--size must be at least the number of ranks")
SIZE, WAVELENGTH, SPEED = args.size, args.size / 16, 0.5
FIRST, END = (SIZE * rank // world.size for rank in (world.rank, world.rank + 1))
COLUMNS = END - FIRST
LEFT = world.rank - 1 if world.rank > 0 else MPI.PROC_NULL
RIGHT = world.rank + 1 if world.rank + 1 < world.size else MPI.PROC_NULL

# The ranks on one machine take a GPU each, or a share of its cores.
machine = world.Split_type(MPI.COMM_TYPE_SHARED)
os.environ["QD_VISIBLE_DEVICE"] = str(machine.rank)
threads = max(1, (os.cpu_count() or 1) // machine.size)
# Without fast_math, no result depends on where the bands meet.
qd.init(getattr(qd, args.arch), enable_fallback=False, cpu_max_num_threads=threads, fast_math=False, log_level="warn")
heights = [qd.field(qd.f32, shape=(COLUMNS + 2, SIZE), offset=(FIRST - 1, 0)) for _ in range(2)]


@qd.kernel
def advance(now: qd.template(), other: qd.template(), source: qd.f32):
    """`other` has the step before, and gets the step after."""
    for x, y in qd.ndrange((FIRST, END), (1, SIZE - 1)):
        curvature = now[x - 1, y] + now[x + 1, y] + now[x, y - 1] + now[x, y + 1] - 4 * now[x, y]
        from_edge = min(y, SIZE - 1 - y, SIZE - 1 - x) / SIZE
        friction = 2 * max(0.1 - from_edge, 0)
        other[x, y] = now[x, y] + (1 - friction) * (now[x, y] - other[x, y]) + SPEED**2 * curvature
        is_slit = abs(abs(y - (SIZE - 1) / 2) - 0.11 * SIZE) < 0.02 * SIZE
        if x == 0:
            other[x, y] = source
        elif x == SIZE // 5 and not is_slit:
            other[x, y] = 0


def exchange_halos(field: qd.Field) -> None:
    def column(index: int) -> list:
        return [field, (SIZE, index * SIZE), MPI.FLOAT]  # mpi4py takes the field through DLPack.

    qd.sync()
    world.Sendrecv(column(COLUMNS), RIGHT, recvbuf=column(0), source=LEFT)
    world.Sendrecv(column(1), LEFT, recvbuf=column(COLUMNS + 1), source=RIGHT)


def main() -> None:
    for step in range(int(1.1 * SIZE / SPEED)):
        advance(*heights, math.sin(2 * math.pi * SPEED * step / WAVELENGTH))
        heights.reverse()
        exchange_halos(heights[0])
    bands = world.gather(np.asarray(heights[0])[1:-1])
    if bands is not None:
        height = np.concatenate(bands)
        print(f"Sum of squares: {np.square(height, dtype=np.float64).sum()!s}")
        common.save([qd.tools.to_image([0.1, 0.4, 0.6] + np.tanh(2 * height)[..., None] * 0.4)], args.output)


if __name__ == "__main__":
    main()
