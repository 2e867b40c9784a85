"""Times the same work here, on four peers and in hand-written intrinsics, and checks that the results agree.

Exits with status 1 if results disagree or a process fails. A missed target is only reported.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

import measure
import report
import workload
from report import IMPLEMENTATIONS, PEERS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"workloads to run (default: all): {', '.join(workload.names())}")
    parser.add_argument("--peer-python", metavar="PATH", help="an interpreter that has the peers")
    parser.add_argument("--only", choices=IMPLEMENTATIONS, action="append", help="skip the others; may be repeated")
    parser.add_argument("--chart", metavar="FILE", type=Path, help="draw the ratios in this SVG file")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.names if name not in workload.names()]:
        parser.error(f"unknown workload {', '.join(unknown)}; choose from {', '.join(workload.names())}")
    if set(args.only or IMPLEMENTATIONS) & set(PEERS):
        if not args.peer_python:
            parser.error("give --peer-python, or --only ours")
        if not shutil.which(args.peer_python):
            parser.error(f"{args.peer_python} is not an executable")
    return args


def print_header(versions: dict[str, str]) -> None:
    print(f"{'CPU':<10}{report.describe_cpu()}")
    for implementation, version in versions.items():
        print(f"{implementation:<10}{version}")
    if settings := [f"{key}={value}" for key, value in os.environ.items() if key.startswith("QD_")]:
        print(f"{'settings':<10}{' '.join(settings)} (ours only)")
    print(
        f"\nTime per call: the best of {measure.SAMPLES} samples of {measure.SAMPLE_SECONDS * 1000:.0f} ms or more,"
        " taken in turns after a warm-up.\n"
        "Ratio: the fastest peer's time over ours. Of the limit: the intrinsics' or the bandwidth probe's time over\n"
        "ours. Checks: the time that they add.\n"
    )
    print(report.table_line(report.HEADER), "|---" * len(report.HEADER) + "|", sep="\n")


def run(workers: list[measure.Worker], args: argparse.Namespace) -> int:
    print_header(measure.describe(workers))
    rows, failed = [], set()
    for name in args.names or sorted(workload.names(), key=lambda name: workload.load(name).kind.value):
        work = workload.load(name)
        for label, size in work.sizes.items():
            found = measure.measure(workers, name, size)
            row = report.Row(name, work.kind, label, work.unit.format(n=f"{size:,}"), found.timings)
            print(report.table_line(row.cells()), flush=True)
            for disagreement in found.disagreements:
                print(f"  WRONG RESULT: {disagreement}", flush=True)
                failed.add(name)
            if not found.disagreements:
                rows.append(row)
    print("", *report.summary(rows), sep="\n")
    if args.chart:
        args.chart.write_text(report.chart(rows))
    if failed:
        print(f"\nFailed: {', '.join(sorted(failed))}")
        return 1
    print("\nAll results agree." if len(workers) > 1 else "\nResults were not compared with another implementation.")
    return 0


def main() -> int:
    args = parse_arguments()
    selected = [name for name in IMPLEMENTATIONS if name in (args.only or IMPLEMENTATIONS)]
    try:
        with measure.start(
            {name: args.peer_python if name in PEERS else sys.executable for name in selected}
        ) as workers:
            return run(workers, args)
    except measure.BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
