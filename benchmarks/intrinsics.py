"""Compiles and calls `intrinsics.cpp`."""

import ctypes
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

from workload import Case


@cache
def library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        options = ["-O3", "-march=x86-64-v3", "-mtune=native", "-fopenmp", "-shared", "-fPIC"]
        subprocess.run(["g++", *options, Path(__file__).with_suffix(".cpp"), "-o", f"{folder}/limit.so"], check=True)
        return ctypes.CDLL(f"{folder}/limit.so")


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line."""
    block = np.empty(array.nbytes + 64, np.uint8)
    copy = block[-block.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def native(name: str, n: int, *arrays: np.ndarray) -> Case:
    """The last array receives the result."""
    copies = [aligned(array) for array in arrays]
    pointers = [copy.ctypes.data_as(ctypes.c_void_p) for copy in copies]
    return Case(partial(getattr(library(), name), n, *pointers), copies[-1].copy)
