"""Starts a process per implementation, times a workload in each and compares their results."""

import contextlib
import json
import math
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import workload

SAMPLES = 15
SAMPLE_SECONDS = 0.02
FIRST_CALL_PROCESSES = 5
SETTLE_SECONDS = 0.02  # Idle pool threads spin for a while, and would slow the next process down.


class BenchmarkError(Exception):
    pass


class Worker:
    """A running `worker.py`."""

    def __init__(self, implementation: str, python: str) -> None:
        self.implementation = implementation
        command, environment = [python], dict(os.environ)
        if implementation != "ours":
            # PYTHONPATH could lead a peer to this checkout, and QD_* settings are meant for it too.
            command += ["-E", "-s"]
            environment = {key: value for key, value in environment.items() if not key.startswith("QD_")}
        command += [str(Path(__file__).with_name("worker.py")), implementation]
        self.log = tempfile.TemporaryFile("w+", errors="replace")
        self.process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log, text=True
        )

    def call(self, method: str, *arguments: object) -> Any:
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)
        if reply := self.process.stdout.readline():
            return json.loads(reply)
        status = self.process.wait()
        self.log.seek(0)
        raise BenchmarkError(f"the process for {self.implementation} ended with status {status}:\n{self.log.read()}")

    def close(self) -> None:
        self.process.communicate()
        self.log.close()


@contextlib.contextmanager
def start(pythons: Mapping[str, str]) -> Iterator[list[Worker]]:
    """Yields a worker for each implementation, given the interpreter of each."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(contextlib.closing(Worker(name, python))) for name, python in pythons.items()]


def describe(pythons: Mapping[str, str]) -> dict[str, str]:
    """Returns each implementation's versions, having made sure that upstream is not this project."""
    with start(pythons) as workers:
        found = {worker.implementation: worker.call("describe") for worker in workers}
    if "upstream" in found:
        path = found["upstream"]["path"]
        checkout = Path(__file__).resolve().parents[1] / "python"
        if Path(path).is_relative_to(checkout) or path == found.get("ours", {}).get("path"):
            raise BenchmarkError(f"upstream needs an environment of its own, but --peer-python imports {path}")
    return {name: description["version"] for name, description in found.items()}


@dataclass(frozen=True)
class Timing:
    seconds: float
    variant: str
    noise: float  # How far the median sample lies above the best, as a fraction.


@dataclass(frozen=True)
class Measurement:
    timings: dict[str, Timing]  # Each implementation's fastest variant.
    disagreements: list[str]


Samples = dict[tuple[str, str], list[float]]  # By implementation and variant.
Results = dict[tuple[str, str], np.ndarray]


def fetch_result(worker: Worker, variant: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "result.npy")
        worker.call("save_result", variant, path)
        return np.load(path)


def calls_per_sample(worker: Worker, variant: str) -> int:
    calls = 1
    # The better of two tries, so that one stall cannot leave the samples too short.
    while (seconds := min(worker.call("time", variant, calls) for _ in range(2))) * calls < SAMPLE_SECONDS / 4:
        calls *= 4
    return math.ceil(SAMPLE_SECONDS / seconds)


def sample_warm_calls(workers: list[Worker], name: str, size: int) -> tuple[Samples, Results]:
    entrants = [(worker, variant) for worker in workers for variant in worker.call("prepare", name, size)]
    results = {(worker.implementation, variant): fetch_result(worker, variant) for worker, variant in entrants}
    calls = {entrant: calls_per_sample(*entrant) for entrant in entrants}
    samples: Samples = defaultdict(list)
    # Taking turns spreads a busy spell on the machine over all implementations.
    for _ in range(SAMPLES):
        for worker, variant in entrants:
            time.sleep(SETTLE_SECONDS)
            samples[worker.implementation, variant].append(worker.call("time", variant, calls[worker, variant]))
    return samples, results


def sample_first_calls(pythons: Mapping[str, str], name: str, size: int) -> tuple[Samples, Results]:
    samples: Samples = defaultdict(list)
    results: Results = {}
    for _ in range(FIRST_CALL_PROCESSES):
        for implementation, python in pythons.items():
            with start({implementation: python}) as (worker,):
                # Only one call in a process is its first. Numba's first variant, serial, compiles faster.
                variant = worker.call("prepare", name, size)[0]
                samples[implementation, variant].append(worker.call("time", variant, 1))
                if (implementation, variant) not in results:
                    results[implementation, variant] = fetch_result(worker, variant)
    return samples, results


def compare(results: Results, tolerance: workload.Tolerance) -> list[str]:
    def label(key: tuple[str, str]) -> str:
        return " ".join(key).removesuffix(" default")

    # A lone result is compared with itself, which still shows that it is finite.
    reference = next((key for key in results if key[0] != "ours"), next(iter(results)))
    violations = {key: tolerance.violation(result, results[reference]) for key, result in results.items()}
    return [f"{label(key)} against {label(reference)}: {text}" for key, text in violations.items() if text]


def measure(pythons: Mapping[str, str], name: str) -> Iterator[tuple[str, Measurement]]:
    """Yields the name and the measurement of each of the workload's sizes."""
    work = workload.load(name)
    cold = work.kind is workload.Kind.FIRST_CALL
    with start({} if cold else pythons) as workers:
        for label, size in work.sizes.items():
            samples, results = (
                sample_first_calls(pythons, name, size) if cold else sample_warm_calls(workers, name, size)
            )
            timings: dict[str, Timing] = {}
            for (implementation, variant), times in samples.items():
                best, median = min(times), statistics.median(times)
                timing = Timing(median if cold else best, variant, median / best - 1)
                if implementation not in timings or timing.seconds < timings[implementation].seconds:
                    timings[implementation] = timing
            yield label, Measurement(timings, compare(results, work.tolerance))
