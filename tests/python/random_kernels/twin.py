"""The part of the language that random kernels use, on NumPy scalars."""

import itertools
import types

import numpy as np

from .writer import DTYPES


def cast(value, dtype):
    value = np.asarray(value)
    if value.dtype.kind == "f" and np.dtype(dtype).kind != "f":
        limits = np.iinfo(dtype)
        return dtype(0 if np.isnan(value) else int(min(max(float(value), limits.min), limits.max)))
    return value.astype(dtype)[()]


def i32_range(*bounds):
    return map(np.int32, range(*bounds))


def ndrange(*dims):
    ranges = [i32_range(*dim) if isinstance(dim, tuple) else i32_range(dim) for dim in dims]
    return ranges[0] if len(dims) == 1 else itertools.product(*ranges)


def vector(entries):
    return np.array(entries)


vector.zero = lambda dtype, length: np.zeros(length, dtype)

# What `qd` means to the Python twin.
NUMPY_QD = types.SimpleNamespace(
    **DTYPES,
    Vector=vector,
    abs=np.abs,
    cast=cast,
    ceil=np.ceil,
    floor=np.floor,
    grouped=lambda indices: map(np.atleast_1d, indices),
    max=np.fmax,
    min=np.fmin,
    ndrange=ndrange,
    select=lambda condition, a, b: a if condition else b,
    sqrt=np.sqrt,
    static=lambda value: value,
)
