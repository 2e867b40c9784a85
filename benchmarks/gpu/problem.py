"""What a GPU workload is. Each module in `workloads/` defines one, as `PROBLEM`."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from workload import Tolerance

FOLDER = Path(__file__).with_name("workloads")


@dataclass(frozen=True)
class Program:
    """Our kernel and its storage. The inputs come first and the outputs last, as they do for the CUDA code."""

    kernel: Any
    arguments: Sequence[Any]
    arrays: Sequence[Any]


@dataclass(frozen=True)
class Problem:
    tiny: int  # For checks against NumPy. It fills more than one block, and leaves the last incomplete if it may.
    small: int
    large: int  # Far beyond the cache, or long enough to hide the launch.
    tolerance: Tolerance
    inputs: Callable[[int], list[np.ndarray]]
    output_shapes: Callable[[int], list[tuple[int, ...]]]
    expected: Callable[..., list[np.ndarray]]  # From the inputs, widened to f64.
    program: Callable[[int], Program]  # After `qd.init`.
    uses_cub: bool = False  # The CUDA side is a call of NVIDIA's library, which has many kernels.

    def initial_arrays(self, n: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The inputs, and outputs that show any element left unwritten."""
        return self.inputs(n), [np.full(shape, np.nan, np.float32) for shape in self.output_shapes(n)]

    def disagreement(self, actual: Sequence[np.ndarray], reference: Sequence[np.ndarray]) -> str | None:
        return next(
            filter(None, (self.tolerance.violation(*pair) for pair in zip(actual, reference, strict=True))), None
        )


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("[!_]*.py"))


def load(name: str) -> Problem:
    return importlib.import_module(f"gpu.workloads.{name}").PROBLEM
