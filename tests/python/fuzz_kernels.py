"""Compares random kernels with NumPy on qd.python, each vector width and both simulated GPUs, for a given time."""

import argparse
import faulthandler
import os
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

import quadrants as qd
from cpu_targets import CPU_LANES, host_targets
from differential import GRIDS, SMALL_GRIDS, compare_with_python
from random_kernels import Program

# The arch, QD_CPU_TARGET and QD_CPU_LANES.
VARIANTS = {
    "python": (qd.python, "", ""),
    **{target: (qd.cpu, target, "") for target in host_targets()},
    **{f"lanes{lanes}": (qd.cpu, "", str(lanes)) for lanes in CPU_LANES},
    "cuda": (qd.cuda, "", ""),
    "amdgpu": (qd.amdgpu, "", ""),
}


def findings(seed, variants, folder):
    """Yield a line for each variant that fails or differs."""
    program, known = Program(seed), {}
    for name in variants:
        arch, os.environ["QD_CPU_TARGET"], os.environ["QD_CPU_LANES"] = VARIANTS[name]
        grids = (SMALL_GRIDS if arch is qd.python else GRIDS)[program.rank]
        known |= {grid: program.expected(grid) for grid in grids if grid not in known}
        qd.init(arch, enable_fallback=False, log_level="error")
        try:
            found = compare_with_python(program, {grid: known[grid] for grid in grids}, folder)
        except Exception:
            found = f"seed {seed}: {traceback.format_exc()}"
        if found:
            yield f"{name}, {found}\n  again: ./dev fuzz kernels 0 --seed {seed} --only {name}"


def main():
    parser = argparse.ArgumentParser("./dev fuzz kernels", description=__doc__)
    parser.add_argument("seconds", type=float, nargs="?", default=600)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first; by default a random one")
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    args = parser.parse_args()
    os.environ["QD_VERIFY"] = "1"
    os.environ.pop("QD_ARCH", None)
    faulthandler.enable()
    print(f"From seed {args.seed}, on {', '.join(args.only)}", flush=True)
    end, seed, failures = time.monotonic() + args.seconds, args.seed, 0
    while seed == args.seed or time.monotonic() < end:
        with tempfile.TemporaryDirectory(prefix="quadrants-fuzz-") as folder:
            for finding in findings(seed, args.only, Path(folder)):
                failures += 1
                print(finding, flush=True)
        seed += 1
        if (seed - args.seed) % 50 == 0:
            print(f"{seed - args.seed} kernels so far, and the next seed is {seed}", flush=True)
    print(f"{seed - args.seed} kernels on {len(args.only)} variants: {failures} differences")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
