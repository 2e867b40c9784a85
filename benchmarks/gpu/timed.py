"""Times our kernels beside the hand-written CUDA. Only hardware may come here."""

import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

import quadrants as qd
from gpu import ours, problem, toolkit
from gpu.reference import Reference, Runner
from gpu.workloads import triad

SAMPLES = 15
SAMPLE_SECONDS = 0.02
LAUNCH_SIZE = 32

SLOWDOWN_TARGET = 1.10
CUB_SLOWDOWN_TARGET = 1.15
BANDWIDTH_TARGET = 0.85
LAUNCH_TARGET = 4e-6

COLUMNS = "{:<11}{:>11}{:>12}{:>12}{:>7}{:>11}  {}"


@dataclass(frozen=True)
class Row:
    ours: float
    cuda: float


def _seconds_per_call(runner: Runner, calls: int) -> float:
    start = time.perf_counter()
    runner.repeat(calls)
    return (time.perf_counter() - start) / calls


def _sample(runners: Sequence[Runner]) -> list[list[float]]:
    counts = []
    for runner in runners:
        calls = 1
        while (seconds := min(_seconds_per_call(runner, calls) for _ in range(2))) * calls < SAMPLE_SECONDS / 4:
            calls *= 4
        counts.append(math.ceil(SAMPLE_SECONDS / seconds))
    # Taking turns spreads changes of clock and temperature over all the runners.
    rounds = [[_seconds_per_call(*pair) for pair in zip(runners, counts, strict=True)] for _ in range(SAMPLES)]
    return [list(times) for times in zip(*rounds, strict=True)]


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def _measure(reference: Reference, name: str, n: int) -> Row | None:
    """Prints a row. A wrong result gets no time."""
    work = problem.load(name)
    arrays = work.initial_arrays(n)
    with reference.load(name, n, *arrays) as cuda:
        runners = [ours.load(work, n, *arrays), cuda]
        for runner in runners:
            runner.repeat(1)
        if disagreement := work.disagreement(*(runner.outputs() for runner in runners)):
            print(f"{name:<11}{n:>11}  WRONG RESULT: {disagreement}", flush=True)
            return None
        samples = _sample(runners)
    row = Row(*map(statistics.median, samples))
    noise = max(statistics.median(times) / min(times) - 1 for times in samples)
    ratio = row.ours / row.cuda
    cells = (f"{row.ours * 1e6:.2f}", f"{row.cuda * 1e6:.2f}", f"{noise:.0%}", f"{ratio:.2f}")
    target = CUB_SLOWDOWN_TARGET if work.uses_cub else SLOWDOWN_TARGET
    print(COLUMNS.format(name, n, *cells, f"{target:.2f}: {_verdict(ratio <= target)}"), flush=True)
    return row


def _print_bandwidth(reference: Reference, row: Row) -> None:
    n = triad.PROBLEM.large
    with reference.load("device_copy", n, *triad.PROBLEM.initial_arrays(n)) as runner:
        copy = 8 * n / statistics.median(_sample([runner])[0])
    rate, peak = triad.BYTES_PER_ELEMENT * n / row.ours, reference.peak_bandwidth()
    print(
        f"Triad moves {rate / 1e9:.0f} GB/s: {rate / copy:.0%} of the driver's copy, and {rate / peak:.0%} of the"
        f" memory's peak of {peak / 1e9:.0f} GB/s. Target {BANDWIDTH_TARGET:.0%} of the peak:"
        f" {_verdict(rate / peak >= BANDWIDTH_TARGET)}"
    )


def run(names: Sequence[str], checks: bool) -> bool:
    """Returns whether all results agree."""
    reference = Reference()
    print(
        f"\nOn hardware: {qd.cuda.device_name()}. Ours has the default options, with bounds checks"
        f" {'on' if checks else 'off'}.\nCUDA is built by {toolkit.version('nvcc')} {' '.join(toolkit.NVCC_OPTIONS)}.\n"
        f"Time per call: the median of {SAMPLES} samples of {SAMPLE_SECONDS * 1000:.0f} ms or more, taken in turns."
        " A sample queues calls, ours\nfrom Python and CUDA's from C++, and then waits for them. Noise: the larger"
        " excess of a median over a best sample.\n"
    )
    print(COLUMNS.format("workload", "n", "ours, µs", "CUDA, µs", "noise", "ours/CUDA", "target"))
    rows = {}
    for name in names:
        work = problem.load(name)
        for n in [*([LAUNCH_SIZE] if name == "triad" else []), work.small, work.large]:
            rows[name, n] = _measure(reference, name, n)
    print()
    if row := rows.get(("triad", triad.PROBLEM.large)):
        _print_bandwidth(reference, row)
    if row := rows.get(("triad", LAUNCH_SIZE)):
        print(
            f"A launch with three arrays costs {row.ours * 1e6:.2f} µs, and CUDA's {row.cuda * 1e6:.2f} µs."
            f" Target {LAUNCH_TARGET * 1e6:.0f} µs: {_verdict(row.ours < LAUNCH_TARGET)}"
        )
    return all(rows.values())
