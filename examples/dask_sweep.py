"""A parameter sweep on Dask: the routes to chaos of a driven pendulum. Each task is a band of driving forces."""

import math

import numpy as np
from dask.distributed import Client, LocalCluster

import common
import quadrants as qd

FORCES = (1.0, 1.55)
FREQUENCY, DAMPING = 2 / 3, 0.5
STEPS_PER_PERIOD, SETTLING_PERIODS = 48, 100
DT = 2 * math.pi / FREQUENCY / STEPS_PER_PERIOD


@qd.func
def slope(state, force, time):
    return qd.math.vec2(state.y, force * qd.cos(FREQUENCY * time) - DAMPING * state.y - qd.sin(state.x))


@qd.kernel
def count_speeds(forces: qd.types.ndarray(), counts: qd.types.ndarray(), periods: int):
    """Note each pendulum's speed once in each period of its drive."""
    for i in forces:
        state = qd.math.vec2(0.2, 0.0)
        for period in range(-SETTLING_PERIODS, periods):
            for step in range(STEPS_PER_PERIOD):
                middle = state + DT / 2 * slope(state, forces[i], step * DT)
                state += DT * slope(middle, forces[i], (step + 0.5) * DT)
            state.x %= 2 * math.pi
            row = int((state.y + 0.6) / 3 * counts.shape[1])
            if period >= 0 and 0 <= row < counts.shape[1]:
                counts[i, row] += 1


def task(forces: np.ndarray, height: int, periods: int) -> qd.Ndarray:
    """Dask sends this function with the kernel that it names, and brings the ndarray back."""
    counts = qd.ndarray(qd.i32, (len(forces), height))
    count_speeds(forces, counts, periods)
    return counts


def main() -> None:
    parser = common.make_parser(__doc__, "dask_sweep.png")
    parser.add_argument("--size", type=common.positive_int, default=600, help="forces, and pixels along each side")
    parser.add_argument("--periods", type=common.positive_int, default=1000, help="of the drive, for each force")
    parser.add_argument("--workers", type=int, default=2, help="processes of the local cluster; 0 uses no Dask")
    args = parser.parse_args()

    # A worker starts with the arch and the options of the process that sends it a kernel.
    qd.init(arch=qd.cpu, cpu_max_num_threads=1)
    bands = np.array_split(np.linspace(*FORCES, args.size, dtype=np.float32), -(-args.size // 32))
    if args.workers == 0:
        results = [task(band, args.size, args.periods) for band in bands]
    else:
        cluster = LocalCluster(n_workers=args.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with cluster, Client(cluster) as client:
            results = client.gather(client.map(task, bands, height=args.size, periods=args.periods))
    counts = np.concatenate(results)
    ink = 1 - np.exp(-counts * (0.3 * args.size / args.periods))
    common.save([qd.tools.to_image(1 - ink[..., None] * [0.95, 0.7, 0.4])], args.output)


if __name__ == "__main__":
    main()
