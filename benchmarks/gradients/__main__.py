"""Times gradient kernels and their compiles here and on upstream, and checks that the gradients agree."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from report import describe_cpu, format_seconds

PROBLEMS = ("mpm", "springs", "nbody")
ROUNDS = (100, 1_000, 10_000, 100_000, 1_000_000)
COLUMNS = "{:<10}" + "{:>11}" * 9


def probe(python: str | None, *arguments: object) -> dict[str, np.ndarray]:
    # PYTHONPATH could lead the peer to this checkout, and QD_* settings are meant for it too.
    dropped = ("QD_", "PYTHON") if python else ()
    environment = {key: value for key, value in os.environ.items() if not key.startswith(dropped)}
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/figures.npz"
        command = [python or sys.executable, str(Path(__file__).with_name("probe.py")), path, *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
        with np.load(path) as figures:
            return dict(figures)


def compare(names: list[str], peer: str, processes: int) -> bool:
    print(
        COLUMNS.format(
            "\nproblem",
            "gradient",
            "upstream",
            "ratio",
            "compile",
            "upstream",
            "ratio",
            "forward",
            "cost",
            "upstream's",
        )
    )
    ratios, agree = [], True
    for name in names:
        # Taking turns spreads a busy spell on the machine over both.
        runs = list(zip(*[(probe(None, name), probe(peer, name)) for _ in range(processes)], strict=True))
        reverse, forward = ([min(float(run[key]) for run in side) for side in runs] for key in ("reverse", "forward"))
        compiles = [statistics.median(float(run["compile"]) for run in side) for side in runs]
        ratios.append((reverse[1] / reverse[0], compiles[1] / compiles[0]))
        cells = [
            *map(format_seconds, reverse),
            f"{ratios[-1][0]:.1f}x",
            *map(format_seconds, compiles),
            f"{ratios[-1][1]:.1f}x",
        ]
        costs = [f"{back / forth:.1f}x" for back, forth in zip(reverse, forward, strict=True)]
        print(COLUMNS.format(name, *cells, format_seconds(forward[0]), *costs), flush=True)
        ours, theirs = (side[0]["gradient"] for side in runs)
        if not np.abs(ours - theirs).max() <= 1e-3 * np.abs(theirs).max():
            print(f"  WRONG RESULT: they differ by {np.abs(ours - theirs).max():.3g} in {np.abs(theirs).max():.3g}")
            agree = False
    print(
        "Geometric means: gradient {:.1f}x, compile {:.1f}x".format(
            *map(statistics.geometric_mean, zip(*ratios, strict=True))
        )
    )
    return agree


def show_growth() -> None:
    print(f"\n{'rounds':<10}{'gradient':>11}{'cost':>11}{'peak memory':>14}")
    for rounds in ROUNDS:
        run = probe(None, "recurrence", rounds)
        cost, peak = run["reverse"] / run["forward"], run["peak"] / 2**20
        print(f"{rounds:<10}{format_seconds(float(run['reverse'])):>11}{cost:>10.1f}x{peak:>10.1f} MiB", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(PROBLEMS)} and growth; by default all")
    parser.add_argument("--peer-python", metavar="PATH", required=True, help="an interpreter that has upstream")
    parser.add_argument("--processes", type=int, default=3, help="fresh processes for each figure")
    args = parser.parse_intermixed_args()
    if unknown := set(args.names) - {*PROBLEMS, "growth"}:
        parser.error(f"there is no problem {min(unknown)}")
    print(describe_cpu())
    names = [name for name in PROBLEMS if name in args.names or not args.names]
    agree = not names or compare(names, args.peer_python, args.processes)
    if "growth" in args.names or not args.names:
        show_growth()
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
