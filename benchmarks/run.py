"""Times the same work here, on upstream Quadrants and on Numba, and checks that the results agree.

Exits with status 1 if results disagree or a process fails. A missed target is only reported.
"""

import argparse
import os
import platform
import shutil
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import measure
import workload
from workload import Kind

IMPLEMENTATIONS = ("ours", "upstream", "numba")
RIVALS = {
    Kind.COMPUTE: ("upstream", "numba"),
    Kind.MEMORY: ("upstream", "numba"),
    Kind.CALL: ("numba",),
    Kind.FIRST_CALL: ("upstream",),
}
COLUMNS = "{:<15}{:<27}{:>10}{:>10}{:>10} {:<9}{:>6}{:>9}  {}"


@dataclass(frozen=True)
class Target:
    title: str
    kinds: tuple[Kind, ...]
    combine: Callable[[Sequence[float]], float]
    ratio: float


TARGETS = (
    Target("Compute-bound work, geometric mean", (Kind.COMPUTE,), statistics.geometric_mean, 4.0),
    Target("Compute- and memory-bound work, lowest", (Kind.COMPUTE, Kind.MEMORY), min, 0.9),
    Target("A call with three small arrays", (Kind.CALL,), min, 1.0),
    Target("First call of a small kernel", (Kind.FIRST_CALL,), min, 3.0),
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"workloads to run (default: all): {', '.join(workload.names())}")
    parser.add_argument("--peer-python", metavar="PATH", help="an interpreter that has upstream Quadrants and Numba")
    parser.add_argument("--only", choices=IMPLEMENTATIONS, action="append", help="skip the others; may be repeated")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.names if name not in workload.names()]:
        parser.error(f"unknown workload {', '.join(unknown)}; choose from {', '.join(workload.names())}")
    if set(args.only or IMPLEMENTATIONS) != {"ours"}:
        if not args.peer_python:
            parser.error("give --peer-python, or --only ours")
        if not shutil.which(args.peer_python):
            parser.error(f"{args.peer_python} is not an executable")
    return args


def describe_cpu() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    info = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    flags = info.get("flags", "").split()
    widest = [flag for flag in ("avx512f", "avx2", "sse4_2") if flag in flags][:1]
    return ", ".join([info.get("model name", platform.machine()), f"{len(os.sched_getaffinity(0))} CPUs", *widest])


def format_seconds(seconds: float) -> str:
    scale, unit = next(((s, u) for s, u in ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= s), (1e-9, "ns"))
    value = seconds / scale
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def print_header(versions: dict[str, str]) -> None:
    print(f"{'CPU':<10}{describe_cpu()}")
    for implementation, version in versions.items():
        print(f"{implementation:<10}{version}")
    if settings := [f"{key}={value}" for key, value in os.environ.items() if key.startswith("QD_")]:
        print(f"{'settings':<10}{' '.join(settings)} (ours only)")
    print(
        f"\nTime per call: the best of {measure.SAMPLES} samples of {measure.SAMPLE_SECONDS * 1000:.0f} ms or more,"
        " taken in turns after a warm-up.\n"
        f"First call: the median of {measure.FIRST_CALL_PROCESSES} fresh processes, after import and init, cache off.\n"
        "Noise: the row's largest excess of a median over a best sample. Ratio: the peer's time over ours.\n"
    )
    print(COLUMNS.format("workload", "size", *IMPLEMENTATIONS, "", "noise", "ratio", "against"))


def find_ratio(kind: Kind, timings: dict[str, measure.Timing]) -> tuple[float, str] | None:
    """Returns how many times faster ours is than the fastest rival, and its name, if they all ran."""
    if not {"ours", *RIVALS[kind]} <= timings.keys():
        return None
    rival = min(RIVALS[kind], key=lambda name: timings[name].seconds)
    return timings[rival].seconds / timings["ours"].seconds, rival


def print_row(name: str, size: str, measurement: measure.Measurement, ratio: tuple[float, str] | None) -> None:
    timings = measurement.timings
    times = [format_seconds(timings[key].seconds) if key in timings else "-" for key in IMPLEMENTATIONS]
    variant = timings["numba"].variant if "numba" in timings else ""
    noise = f"{max(timing.noise for timing in timings.values()):.0%}"
    verdict = (f"{ratio[0]:.2f}x", ratio[1]) if ratio else ("-", "")
    print(COLUMNS.format(name, size, *times, variant, noise, *verdict).rstrip(), flush=True)
    for disagreement in measurement.disagreements:
        print(f"  WRONG RESULT: {disagreement}", flush=True)


def print_targets(ratios: dict[str, dict[str, float]]) -> None:
    """Takes ratios by workload and size. A target is judged only if all of its workloads have one."""
    lines = []
    for target in TARGETS:
        members = [ratios.get(name, {}) for name in workload.names() if workload.load(name).kind in target.kinds]
        for size in members[0]:
            if all(size in member for member in members):
                ratio = target.combine([member[size] for member in members])
                verdict = "met" if ratio >= target.ratio else "MISSED"
                lines.append(f"{target.title:<41}{size:<7}{ratio:>8.2f}x   target {target.ratio:.1f}x   {verdict}")
    if lines:
        print("", *lines, sep="\n")


def main() -> int:
    args = parse_arguments()
    selected = [name for name in IMPLEMENTATIONS if name in (args.only or IMPLEMENTATIONS)]
    pythons = {name: sys.executable if name == "ours" else args.peer_python for name in selected}
    try:
        print_header(measure.describe(pythons))
    except measure.BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1

    ratios: dict[str, dict[str, float]] = {}
    failed = set()
    for name in args.names or sorted(workload.names(), key=lambda name: workload.load(name).kind.value):
        work = workload.load(name)
        try:
            for size, measurement in measure.measure(pythons, name):
                ratio = None if measurement.disagreements else find_ratio(work.kind, measurement.timings)
                print_row(name, work.unit.format(n=work.sizes[size]), measurement, ratio)
                if ratio:
                    ratios.setdefault(name, {})[size] = ratio[0]
                if measurement.disagreements:
                    failed.add(name)
        except measure.BenchmarkError as error:
            print(f"error in {name}: {error}", file=sys.stderr)
            failed.add(name)

    print_targets(ratios)
    if failed:
        print(f"\nFailed: {', '.join(sorted(failed))}")
        return 1
    print("\nAll results agree." if len(pythons) > 1 else "\nResults were not compared with another implementation.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
