"""Runs our side of a workload."""

from collections.abc import Sequence

import numpy as np

import quadrants as qd
from gpu.problem import Problem
from gpu.reference import Runner


def load(work: Problem, n: int, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> Runner:
    program = work.program(n)
    for container, values in zip(program.arrays, [*inputs, *outputs], strict=True):
        container.from_numpy(values)
    kernel, arguments = program.kernel, tuple(program.arguments)

    def repeat(calls: int) -> None:
        for _ in range(calls):
            kernel(*arguments)
        qd.sync()

    return Runner(repeat, lambda: [container.to_numpy() for container in program.arrays[len(inputs) :]])


def check_against_numpy(work: Problem) -> str | None:
    """Says how a tiny run differs from NumPy's result in f64, if it does."""
    inputs, outputs = work.initial_arrays(work.tiny)
    runner = load(work, work.tiny, inputs, outputs)
    runner.repeat(2)  # The second call starts from the outputs of the first, as timed calls do.
    return work.disagreement(runner.outputs(), work.expected(*(array.astype(np.float64) for array in inputs)))
