"""Times calls, compiles and start-up here and on the peers, and checks that the results agree."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from report import describe_cpu, format_seconds

COLUMNS = "{:<14}{:<44}{:>10}{:>10}{:>10}{:>9}{:>8}"
GROWTH_SIZES = (1_500, 15_000, 150_000)


@dataclass(frozen=True)
class Row:
    title: str
    clock: str  # "call", "turns" (calls that alternate between two sets of arrays), "compile" or "start"
    program: str
    size: int
    peers: tuple[str, ...]
    target: float
    peer_processes: int | None = None  # for a peer that takes minutes


ROWS = {
    "call": Row("A call with three small arrays", "call", "add", 16, ("numba",), 2),
    "state-48": Row("A call with 48 arrays in dataclasses", "call", "nested_state", 48, ("upstream",), 20),
    "state-160": Row("A call with 160 arrays in dataclasses", "call", "nested_state", 160, ("upstream",), 20),
    "turns": Row("Three small arrays, others each time", "turns", "add", 16, ("numba",), 2),
    "turns-160": Row("160 arrays, others each time", "turns", "nested_state", 160, ("upstream",), 20),
    "first": Row("First call of a small kernel", "compile", "add", 1024, ("upstream", "numba"), 5),
    "start": Row("New process, warm cache, a small kernel", "start", "add", 1024, ("upstream",), 3),
    "start-state": Row("New process, warm cache, 160 arrays", "start", "nested_state", 160, ("upstream",), 3),
    "start-solver": Row("New process, warm cache, 12 solves", "start", "solver", 12, ("upstream",), 3),
    "solver": Row("First call of a kernel with 66 solves", "compile", "solver", 66, ("upstream",), 100, 1),
}


def probe(python: str, compiler: str, clock: str, program: str, size: int, folder: str) -> dict[str, Any]:
    # PYTHONPATH could lead a peer to this checkout, and QD_* settings are meant for it too.
    is_ours = compiler == "ours"
    environment = {key: value for key, value in os.environ.items() if is_ours or not key.startswith("QD_")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode, as the peers do.
    script = Path(__file__).with_name("probe.py")
    command = [python, *([] if is_ours else ["-E", "-s"]), str(script), clock, compiler, program, str(size), folder]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"the process for {compiler} ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return json.loads(Path(folder, "probe.json").read_text())


def measure(row: Row, pythons: dict[str, str], processes: int) -> dict[str, list[dict[str, Any]]]:
    samples: dict[str, list[dict[str, Any]]] = {name: [] for name in ("ours", *row.peers) if name in pythons}
    with tempfile.TemporaryDirectory() as root:
        # Taking turns spreads a busy spell on the machine over all. A turn before the first fills the caches.
        for turn in range(-1 if row.clock == "start" else 0, processes):
            for name, taken in samples.items():
                if name != "ours" and len(taken) == row.peer_processes:
                    continue
                os.makedirs(folder := os.path.join(root, name), exist_ok=True)
                sample = probe(pythons[name], name, row.clock, row.program, row.size, folder)
                taken += [sample] * (turn >= 0)
    return samples


def report(name: str, samples: dict[str, list[dict[str, Any]]], measure: str) -> bool:
    """Print a row, and return whether the results agree."""
    row = ROWS[name]
    choose = min if row.clock in ("call", "turns") else statistics.median
    seconds = {compiler: choose([sample[measure] for sample in taken]) for compiler, taken in samples.items()}
    times = [format_seconds(seconds[each]) if each in seconds else "" for each in ("ours", "upstream", "numba")]
    peers = [time for compiler, time in seconds.items() if compiler != "ours"]
    ratio = f"{min(peers) / seconds['ours']:.1f}x" if peers else ""
    print(COLUMNS.format(name, row.title, *times, ratio, f"{row.target:g}x"), flush=True)
    results = [sample["result"] for taken in samples.values() for sample in taken]
    agree = all(np.allclose(result, results[0], rtol=1e-4, atol=1e-5) for result in results)
    if not agree:
        print("  WRONG RESULT: the implementations disagree")
    return agree


def report_growth(measure: str) -> None:
    print(f"\n{'first call':<16}{'statements':>11}{'time':>10}{'each':>10}{'memory':>10}{'each':>10}")
    for program in ("statements", "early_returns"):
        for size in GROWTH_SIZES:
            with tempfile.TemporaryDirectory() as folder:
                sample = probe(sys.executable, "ours", "compile", program, size, folder)
            times = [format_seconds(seconds) for seconds in (sample[measure], sample[measure] / size)]
            memory = f"{sample['bytes'] / 2**20:>6.0f} MiB{sample['bytes'] / size / 2**10:>6.1f} KiB"
            print(f"{program:<16}{size:>11,}{times[0]:>10}{times[1]:>10}{memory}", flush=True)


def main() -> int:
    known = [*ROWS, "growth"]
    parser = argparse.ArgumentParser(prog="./dev bench --clocks", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"what to run (default: all): {', '.join(known)}")
    parser.add_argument("--peer-python", metavar="PATH", help="an interpreter that has upstream Quadrants and Numba")
    parser.add_argument("--only-ours", action="store_true", help="leave out the peers")
    parser.add_argument("--processes", type=int, default=5, help="for each row and compiler (default: 5)")
    parser.add_argument("--cpu-time", action="store_true", help="count the CPU time of all threads, for a busy machine")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.rows if name not in known]:
        parser.error(f"unknown row {', '.join(unknown)}; choose from {', '.join(known)}")
    if not args.peer_python and not args.only_ours:
        parser.error("give --peer-python or --only-ours")
    pythons = {"ours": sys.executable} | dict.fromkeys(
        () if args.only_ours else ("upstream", "numba"), args.peer_python
    )
    chosen, kind = args.rows or known, "cpu_seconds" if args.cpu_time else "seconds"
    print(describe_cpu())
    print(COLUMNS.format("row", "", "ours", "upstream", "numba", "ratio", "target"))
    agreed = [report(name, measure(ROWS[name], pythons, args.processes), kind) for name in chosen if name in ROWS]
    if "growth" in chosen:
        report_growth(kind)
    return int(not all(agreed))


if __name__ == "__main__":
    sys.exit(main())
