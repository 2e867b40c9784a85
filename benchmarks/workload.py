"""What a workload is. Each file in `workloads/` defines one, as `WORKLOAD`.

Workload files import Quadrants, Numba and Warp inside their functions, because each process has only one of them.
One source serves this project, upstream and Taichi.
"""

import enum
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np


class Kind(enum.Enum):
    """Decides which target applies to a workload."""

    COMPUTE = enum.auto()
    MEMORY = enum.auto()
    STREAM = enum.auto()
    FEATURE = enum.auto()


@dataclass(frozen=True)
class Case:
    """One implementation of a workload at one size. Only `run` is timed."""

    run: Callable[[], object]
    result: Callable[[], Any]
    reset: Callable[[], object] = lambda: None  # Restores the state that `run` advances.


@dataclass(frozen=True)
class Tolerance:
    """Elements may differ by `error` times the largest reference magnitude, and a fraction `outliers` by more."""

    error: float
    outliers: float = 0.0

    def violation(self, actual: np.ndarray, reference: np.ndarray) -> str | None:
        if actual.shape != reference.shape:
            return f"shapes {actual.shape} and {reference.shape} differ"
        if not (np.isfinite(actual).all() and np.isfinite(reference).all()):
            return "a result is not finite"
        difference = np.abs(actual.astype(np.float64) - reference)
        limit = self.error * np.abs(reference).max()
        fraction = np.mean(difference > limit)
        if fraction > self.outliers:
            return f"{fraction:.3%} of elements differ by over {limit:.3g}, the worst by {difference.max():.3g}"
        return None


@dataclass(frozen=True)
class Workload:
    kind: Kind
    sizes: Mapping[str, int]
    unit: str  # Describes a size, which replaces each {n}.
    tolerance: Tolerance
    quadrants: Callable[[int], Case]  # Takes a size, after `qd.init`.
    numba: Callable[[int, bool], Case] | None  # Takes a size, and whether to use threads.
    warp: Callable[[int], Case] | None = None
    intrinsics: Callable[[int], Case] | None = None
    probe: Callable[[int], Case] | None = None  # Moves the same bytes as fast as the machine can, with any result.


def names() -> list[str]:
    return sorted(path.stem for path in Path(__file__).with_name("workloads").glob("[!_]*.py"))


def _feature_cases(area: str) -> dict[str, Callable[[], tuple[Callable[[], object], Callable[[], Any]]]]:
    """Each file in `features/` has `CASES`. A case runs after `qd.init`, and gives what to time and what to compare."""
    return importlib.import_module(f"features.{area}").CASES


def feature_names() -> list[str]:
    areas = sorted(path.stem for path in Path(__file__).with_name("features").glob("[!_]*.py"))
    return [f"{area}: {case}" for area in areas for case in _feature_cases(area)]


def load(name: str) -> Workload:
    area, is_feature, case = name.partition(": ")
    if is_feature:
        return Workload(Kind.FEATURE, {"": 0}, "", Tolerance(1e-3), lambda _: Case(*_feature_cases(area)[case]()), None)
    return importlib.import_module(f"workloads.{name}").WORKLOAD


def njit(parallel: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Numba's decorator, with upstream's default of fast math. Python's error model would block vectorised division."""
    import numba

    return numba.njit(parallel=parallel, fastmath=True, error_model="numpy")


def calling(function: Callable[..., object], *arguments: Any) -> Case:
    """A call whose last argument is a NumPy array for the result."""
    return Case(partial(function, *arguments), arguments[-1].copy)


def launching(kernel: Any, shape: int | tuple[int, ...], *arguments: Any, clear: bool = False) -> Case:
    """The same for Warp, with the launch recorded beforehand. `clear` zeroes the result before each."""
    import warp as wp

    inputs = [
        wp.array(value, dtype=parameter.type.dtype, device="cpu", copy=False)
        if isinstance(value, np.ndarray)
        else value
        for value, parameter in zip(arguments, kernel.adj.args, strict=True)
    ]
    launch = wp.launch(kernel, shape, inputs, device="cpu", record_cmd=True).launch
    return Case((lambda: (inputs[-1].zero_(), launch())) if clear else launch, lambda: inputs[-1].numpy().copy())


def filled(field: Any, values: np.ndarray) -> Any:
    field.from_numpy(values)
    return field


def uniform(low: float, high: float, shape: int | tuple[int, ...], seed: int = 0) -> np.ndarray:
    """Random f32 input that is the same in every process."""
    # Unlike Generator's, RandomState's stream is the same in every NumPy version.
    return np.random.RandomState(seed).uniform(low, high, shape).astype(np.float32)
