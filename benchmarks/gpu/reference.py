"""Builds and runs the hand-written CUDA."""

import contextlib
import ctypes
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpu import problem, toolkit


@dataclass(frozen=True)
class Runner:
    """One implementation of a workload, with its data on the device."""

    repeat: Callable[[int], None]  # Launches so many times, then waits.
    outputs: Callable[[], list[np.ndarray]]


class Reference:
    def __init__(self, target: str = "native") -> None:
        sources = [Path(__file__).with_name("harness.cu"), *sorted(problem.FOLDER.glob("*.cu"))]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "reference.so")
            options = [*toolkit.NVCC_OPTIONS, f"-arch={target}", "-shared", "-Xcompiler=-fPIC"]
            toolkit.run("nvcc", *options, *sources, "-o", path)
            self._library = ctypes.CDLL(str(path))

    def _call(self, name: str, *arguments: object) -> None:
        function = getattr(self._library, name)
        function.restype = ctypes.c_char_p
        if error := function(*arguments):
            raise toolkit.ToolkitError(f"the CUDA reference failed in {name}: {error.decode()}")

    def peak_bandwidth(self) -> float:
        """In bytes a second, from the memory's clock and width."""
        peak = ctypes.c_double()
        self._call("peak_bandwidth", ctypes.byref(peak))
        return peak.value

    @contextlib.contextmanager
    def load(self, name: str, n: int, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> Iterator[Runner]:
        with contextlib.ExitStack() as stack:
            pointers = []
            for array in map(np.ascontiguousarray, [*inputs, *outputs]):
                pointer, size = ctypes.c_void_p(), ctypes.c_size_t(array.nbytes)
                self._call("allocate", ctypes.byref(pointer), size)
                stack.callback(self._call, "release", pointer)
                self._call("copy", pointer, array.ctypes, size)
                pointers.append(pointer)
            workload, table = getattr(self._library, name), (ctypes.c_void_p * len(pointers))(*pointers)

            def download() -> list[np.ndarray]:
                results = [np.empty_like(array) for array in outputs]
                for result, pointer in zip(results, pointers[len(inputs) :], strict=True):
                    self._call("copy", result.ctypes, pointer, ctypes.c_size_t(result.nbytes))
                return results

            yield Runner(lambda calls: self._call("repeat", workload, table, n, calls), download)
