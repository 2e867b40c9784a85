"""Compares our GPU kernels with hand-written CUDA, and `qd.algorithms` with CUB.

On hardware it checks and times both. On a simulated device it checks our results and prints no time. With no device it
counts registers and instructions. Exits with status 1 if a result is wrong; a missed target is only reported.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import quadrants as qd
from gpu import ours, problem, static, timed, toolkit
from gpu.reference import Reference


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m gpu", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"workloads (default: all): {', '.join(problem.names())}")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--static", action="store_true", help="count, even if there is a device")
    mode.add_argument("--device", action="store_true", help="fail if there is no device")
    parser.add_argument("--unchecked", action="store_true", help="run ours without bounds checks")
    parser.add_argument("--listings", type=Path, metavar="FOLDER", help="keep the PTX and SASS that were counted")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.names if name not in problem.names()]:
        parser.error(f"unknown workload {', '.join(unknown)}; choose from {', '.join(problem.names())}")
    return args


def run_on_device(names: Sequence[str], checks: bool) -> bool:
    qd.init(arch=qd.cuda, enable_fallback=False, check_out_of_bound=checks)
    device = qd.cuda.device_name()
    print(f"Our results at tiny sizes on {device}, against NumPy:")
    agree = True
    for name in names:
        disagreement = ours.check_against_numpy(problem.load(name))
        print(f"{name:<11}{f'WRONG RESULT: {disagreement}' if disagreement else 'agrees'}", flush=True)
        agree &= not disagreement
    if not device.startswith("Simulated"):
        return timed.run(names, checks) and agree
    Reference(static.TARGET)
    print("\nThe device is simulated, so nothing was timed, and the CUDA code was built but not run.")
    return agree


def main() -> int:
    args = parse_arguments()
    names = args.names or problem.names()
    os.environ.pop("QD_ARCH", None)  # It would beat the arch that the report names.
    if not args.static and (reason := qd.cuda.unavailable_reason()):
        print(f"CUDA is unavailable: {reason}")
        if args.device:
            return 1
        args.static = True
    try:
        if args.static:
            static.run(names, args.listings)
            return 0
        agree = run_on_device(names, not args.unchecked)
    except toolkit.ToolkitError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print("\nAll results agree." if agree else "\nFailed: a result is wrong.")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
