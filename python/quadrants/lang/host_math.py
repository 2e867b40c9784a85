"""The language's operators on Python numbers and NumPy arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from quadrants.types.scalars import BY_NUMPY, ML_FLOATS, DataType, bf16, f16, holds_floats, is_real, resolve, u1


def _bits(x: Any) -> int:
    return int(x) % 2 ** _width()


def _width() -> int:
    return 8 * resolve(int).numpy.itemsize


def _round(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _truncated_quotient(a: Any, b: Any) -> Any:
    return a / b if holds_floats(np.result_type(a, b)) else (a - np.fmod(a, b)) // b


OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in "add sub mul mod pow xor neg abs matmul lt le gt ge eq ne".split()},
    **{name: getattr(np, name) for name in "sin cos tan tanh exp log log2 sqrt floor ceil minimum maximum".split()},
    "div": operator.truediv,
    "floor_div": operator.floordiv,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "quot": _truncated_quotient,
    "rem": np.fmod,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan2": np.arctan2,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round": _round,
    "min": np.fmin,
    "max": np.fmax,
    "select": np.where,
    "logical_not": np.logical_not,
    "logical_and": lambda a, b: np.where(a, b, a),
    "logical_or": lambda a, b: np.where(a, a, b),
    "bit_shr": np.vectorize(lambda x, count: _bits(x) >> count if count else x),
    "popcnt": np.vectorize(lambda x: _bits(x).bit_count()),
    "clz": np.vectorize(lambda x: _width() - _bits(x).bit_length()),
    "ffs": np.vectorize(lambda x: (int(x) & -int(x)).bit_length()),
}


def as_array(values: Any) -> np.ndarray:
    """Like `np.asarray`, which would round integers to floats when only some of them are beyond i64."""
    array = np.asarray(values)
    if isinstance(values, (list, tuple)) and array.dtype == np.float64 and array.size and array.max() >= 2.0**63:
        exact = np.array(values, object)
        if all(isinstance(item, (int, np.integer)) and item >= 0 for item in exact.flat):
            return exact.astype(np.uint64)
    return array


def widened(array: np.ndarray) -> np.ndarray:
    """Return numbers in the types that stand for Python's own."""
    if array.itemsize == 8 or array.dtype.kind == "b":
        return array
    return array.astype(np.float64 if holds_floats(array.dtype) else np.int64)


def _sticky_f32(array: np.ndarray) -> np.ndarray:
    """Round to odd, so that a narrower float made from the result is rounded only once."""
    if array.dtype.kind in "iu" and array.itemsize == 8:
        excess = array.dtype.type(0x7FF)
        is_exact = np.abs(array.astype(np.float64)) < 2.0**53
        array = np.where(is_exact, array, (array | ((array & excess) + excess)) & ~excess)
    if array.dtype.kind != "f":
        array = array.astype(np.float64)
    nearest = array.astype(np.float32)
    size, wanted = np.abs(nearest), np.abs(array)
    return np.asarray((nearest.view(np.uint32) - (size > wanted)) | (size < wanted) | (size > wanted)).view(np.float32)


def cast(values: Any, dtype: DataType) -> np.ndarray:
    """Convert as kernels do: a float rounds once or saturates, with NaN giving 0, and an integer wraps."""
    array = as_array(values)
    with np.errstate(all="ignore"):
        source = BY_NUMPY.get(array.dtype)
        if source is dtype:
            return array.copy()
        if source is bf16 and dtype is f16:
            return array.astype(dtype.numpy)
        if source in ML_FLOATS or (source is f16 and not is_real(dtype)):
            array = array.astype(np.float32)
        elif dtype in ML_FLOATS and not np.can_cast(array.dtype, np.float32):
            # Older releases of ml_dtypes would round to f32 first.
            array = _sticky_f32(array)
        if array.dtype.kind != "f" or is_real(dtype) or dtype is u1:
            return array.astype(dtype.numpy)
        limits = np.iinfo(dtype.numpy)
        inside = np.maximum(np.where(np.isnan(array), 0, array), limits.min).astype(dtype.numpy)
        return np.where(array >= limits.max, dtype.numpy.type(limits.max), inside)
