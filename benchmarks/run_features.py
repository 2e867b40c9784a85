"""Times single features here and on upstream Quadrants, and checks that the results agree."""

import argparse
import sys

import measure
import workload
from report import describe_cpu, format_seconds

COLUMNS = "{:<48}{:>10}{:>10}{:>7}{:>10}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose names contain one of these")
    parser.add_argument("--peer-python", metavar="PATH", required=True, help="an interpreter that has upstream")
    args = parser.parse_intermixed_args()
    pythons = {"ours": sys.executable, "upstream": args.peer_python}
    with measure.start(pythons) as workers:
        print(describe_cpu(), *measure.describe(workers).values(), sep="\n")
    print(COLUMNS.format("\ncase", "ours", "upstream", "noise", "ratio"))
    failed = False
    for name in workload.feature_names():
        if args.words and not any(word in name for word in args.words):
            continue
        try:
            with measure.start(pythons) as workers:
                found = measure.measure(workers, name, 0)
        except measure.BenchmarkError as error:
            print(f"error in {name}: {error}", file=sys.stderr)
            failed = True
            continue
        ours, upstream = found.timings["ours"], found.timings["upstream"]
        times = map(format_seconds, (ours.seconds, upstream.seconds))
        noise, ratio = max(ours.noise, upstream.noise), upstream.seconds / ours.seconds
        print(COLUMNS.format(name, *times, f"{noise:.0%}", f"{ratio:.2f}x"), flush=True)
        for disagreement in found.disagreements:
            print(f"  WRONG RESULT: {disagreement}", flush=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
