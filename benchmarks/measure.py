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

OURS = ("ours", "unchecked")
SAMPLES = 9
SAMPLE_SECONDS = 0.01
# Noise is not what keeps an entrant this far behind the best peer, so it gets only the first few samples.
FAR_BEHIND, FEW_SAMPLES = 3.0, 3
SETTLE_SECONDS = 0.015  # Idle pool threads spin for a while, and would slow the next process down.


class BenchmarkError(Exception):
    pass


class Worker:
    """A running `worker.py`."""

    def __init__(self, implementation: str, python: str) -> None:
        self.implementation = implementation
        command, environment = [python], dict(os.environ)
        if implementation not in OURS:
            # PYTHONPATH could lead a peer to this checkout, and QD_* settings are meant for it too.
            command += ["-E", "-s"]
            environment = {key: value for key, value in environment.items() if not key.startswith("QD_")}
        command += [str(Path(__file__).with_name("worker.py")), implementation]
        self.log = tempfile.TemporaryFile("w+", errors="replace")
        self.process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log, text=True
        )

    def ask(self, method: str, *arguments: object) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)

    def answer(self) -> Any:
        assert self.process.stdout
        if reply := self.process.stdout.readline():
            return json.loads(reply)
        status = self.process.wait()
        self.log.seek(0)
        raise BenchmarkError(f"the process for {self.implementation} ended with status {status}:\n{self.log.read()}")

    def call(self, method: str, *arguments: object) -> Any:
        self.ask(method, *arguments)
        return self.answer()

    def close(self) -> None:
        self.process.communicate()
        self.log.close()


@contextlib.contextmanager
def start(pythons: Mapping[str, str]) -> Iterator[list[Worker]]:
    """Yields a worker for each implementation, given the interpreter of each."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(contextlib.closing(Worker(name, python))) for name, python in pythons.items()]


def describe(workers: list[Worker]) -> dict[str, str]:
    """Returns each implementation's versions, having made sure that upstream is not this project."""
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


Results = dict[tuple[str, str], np.ndarray]  # By implementation and variant.


def calls_per_sample(worker: Worker, variant: str) -> int:
    calls = 1
    # The better of two tries, so that one stall cannot leave the samples too short.
    while (seconds := min(worker.call("time", variant, calls) for _ in range(2))) * calls < SAMPLE_SECONDS / 4:
        calls *= 4
    return math.ceil(SAMPLE_SECONDS / seconds)


def sample(entrants: list[tuple[Worker, str]]) -> dict[tuple[Worker, str], list[float]]:
    calls = {entrant: calls_per_sample(*entrant) for entrant in entrants}
    samples = defaultdict(list)
    # Taking turns spreads a busy spell on the machine over all implementations.
    for turn in range(SAMPLES):
        if turn == FEW_SAMPLES:
            peers = {key: min(samples[key]) for key in entrants if key[0].implementation not in (*OURS, "limit")}
            entrants = [key for key in entrants if key not in peers or peers[key] < FAR_BEHIND * min(peers.values())]
        for worker, variant in entrants:
            time.sleep(SETTLE_SECONDS)
            samples[worker, variant].append(worker.call("time", variant, calls[worker, variant]))
    return samples


def compare(results: Results, tolerance: workload.Tolerance) -> list[str]:
    def label(key: tuple[str, str]) -> str:
        return " ".join(key).removesuffix(" default")

    # A lone result is compared with itself, which still shows that it is finite.
    reference = next((key for key in results if key[0] not in OURS), next(iter(results)))
    violations = {key: tolerance.violation(result, results[reference]) for key, result in results.items()}
    return [f"{label(key)} against {label(reference)}: {text}" for key, text in violations.items() if text]


def measure(workers: list[Worker], name: str, size: int) -> Measurement:
    with tempfile.TemporaryDirectory() as folder:
        for worker in workers:
            worker.ask("prepare", name, size, folder)
        entrants = [(worker, variant) for worker in workers for variant in worker.answer()]
        checked = [(worker.implementation, variant) for worker, variant in entrants if variant != "probe"]
        results = {key: np.load(f"{folder}/{' '.join(key)}.npy", mmap_mode="r") for key in checked}
        disagreements = compare(results, workload.load(name).tolerance) if results else []
    timings: dict[str, Timing] = {}
    for (worker, variant), times in sample(entrants).items():
        timing = Timing(min(times), variant, statistics.median(times) / min(times) - 1)
        if timing.seconds <= timings.get(worker.implementation, timing).seconds:
            timings[worker.implementation] = timing
    return Measurement(timings, disagreements)
