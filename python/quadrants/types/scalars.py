"""Scalar types."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from quadrants import _core
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsSyntaxError, QuadrantsTypeError

# fmt: off
__all__ = [
    "f32", "f64", "i8", "i16", "i32", "i64", "u1", "u8", "u16", "u32", "u64",
    "float32", "float64", "int8", "int16", "int32", "int64", "uint1", "uint8", "uint16", "uint32", "uint64",
    "f16", "bf16", "f8e4m3fn", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz",
    "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz",
]
# fmt: on


class DataType:
    """A scalar type. There is one object for each, so types compare by identity."""

    def __init__(self, name: str, numpy_name: str, bits: int) -> None:
        self.name = name
        self.numpy_name = numpy_name  # also that of ml_dtypes and PyTorch
        self.bits = bits
        self.code = _core.TYPES.index(name)

    @functools.cached_property
    def numpy(self) -> np.dtype:
        """The dtype in NumPy, which for bf16 and FP8 is that of ml_dtypes."""
        if self.numpy_name in np.sctypeDict:
            return np.dtype(self.numpy_name)
        import ml_dtypes  # Only a program that uses its types waits for it.

        return np.dtype(getattr(ml_dtypes, self.numpy_name))

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name

    def to_string(self) -> str:
        """Return the short name, such as "f32"."""
        return self.name

    def __call__(self, value: Any) -> Any:
        """Give a literal this type, with no rounding on the way, or cast a run-time scalar."""
        from quadrants.lang import ops

        if is_real_number(value) and not is_real(self):
            raise QuadrantsTypeError(f"{value} is not a literal of type {self}; use qd.cast to truncate it")
        if isinstance(value, (int, np.integer)) and not is_real(self):
            low, high = (0, 1) if self is u1 else (np.iinfo(self.numpy).min, np.iinfo(self.numpy).max)
            if not low <= int(value) <= high:
                raise QuadrantsTypeError(f"the integer {value} does not fit {self}")
        if hasattr(value, "get_shape") and value.get_shape():
            raise QuadrantsSyntaxError(f"{self}() takes a scalar; use .cast({self}) on a vector or matrix")
        return ops.cast(value, self)


u1 = DataType("u1", "bool", 1)
i8 = DataType("i8", "int8", 8)
i16 = DataType("i16", "int16", 16)
i32 = DataType("i32", "int32", 32)
i64 = DataType("i64", "int64", 64)
u8 = DataType("u8", "uint8", 8)
u16 = DataType("u16", "uint16", 16)
u32 = DataType("u32", "uint32", 32)
u64 = DataType("u64", "uint64", 64)
f32 = DataType("f32", "float32", 32)
f64 = DataType("f64", "float64", 64)
f16 = DataType("f16", "float16", 16)
bf16 = DataType("bf16", "bfloat16", 16)
f8e4m3fn = DataType("f8e4m3fn", "float8_e4m3fn", 8)
f8e5m2 = DataType("f8e5m2", "float8_e5m2", 8)
f8e4m3fnuz = DataType("f8e4m3fnuz", "float8_e4m3fnuz", 8)
f8e5m2fnuz = DataType("f8e5m2fnuz", "float8_e5m2fnuz", 8)

int8, int16, int32, int64 = i8, i16, i32, i64
uint1, uint8, uint16, uint32, uint64 = u1, u8, u16, u32, u64
float16, bfloat16, float32, float64 = f16, bf16, f32, f64
float8_e4m3fn, float8_e5m2, float8_e4m3fnuz, float8_e5m2fnuz = f8e4m3fn, f8e5m2, f8e4m3fnuz, f8e5m2fnuz

# The types that NumPy itself lacks. Their dtypes' `kind` says nothing, and their scalars are not `np.number`.
ML_FLOATS = (bf16, f8e4m3fn, f8e5m2, f8e4m3fnuz, f8e5m2fnuz)
_FLOATS = frozenset((f16, f32, f64, *ML_FLOATS))
BY_CODE = {dtype.code: dtype for dtype in (u1, i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64, *ML_FLOATS)}


class _ByNumpy(Mapping[np.dtype, DataType]):
    """The type of each NumPy dtype. Looking one up never imports ml_dtypes."""

    _known = {dtype.numpy: dtype for dtype in BY_CODE.values() if dtype not in ML_FLOATS}

    def __getitem__(self, key: np.dtype) -> DataType:
        if key not in self._known and isinstance(key, np.dtype):
            self._known.update({dtype.numpy: dtype for dtype in ML_FLOATS if dtype.numpy_name == key.name})
        return self._known[key]

    def __iter__(self) -> Iterator[np.dtype]:
        return (dtype.numpy for dtype in BY_CODE.values())

    def __len__(self) -> int:
        return len(BY_CODE)


BY_NUMPY: Mapping[np.dtype, DataType] = _ByNumpy()


def holds_floats(dtype: np.dtype) -> bool:
    """Like `dtype.kind == "f"`, but right for ml_dtypes too."""
    return dtype.kind == "f" or (dtype.kind == "V" and dtype in BY_NUMPY)


def is_real_number(value: Any) -> bool:
    """Whether `value` is a float of Python, NumPy or ml_dtypes."""
    return isinstance(value, float) or (isinstance(value, np.generic) and holds_floats(value.dtype))


class default_up:
    """Stands for the unsigned counterpart of `default_ip`, as `int` stands for `default_ip`."""


def is_scalar_type(value: Any) -> bool:
    return isinstance(value, DataType) or value is int or value is float or value is bool or value is default_up


def resolve(dtype: Any) -> DataType:
    """Return the scalar type that `dtype` names under the current defaults."""
    if isinstance(dtype, DataType):
        return dtype
    if not is_scalar_type(dtype):
        raise QuadrantsTypeError(f"{dtype!r} is not a scalar type such as qd.f32, int or float")
    if dtype is bool:
        return u1
    real, integer = (state.program.config.default_fp, state.program.config.default_ip) if state.program else (f32, i32)
    if dtype is default_up:
        return u64 if integer is i64 else u32
    return real if dtype is float else integer


def is_real(dtype: Any) -> bool:
    """Whether this is a scalar float type, FP8 included."""
    return is_scalar_type(dtype) and resolve(dtype) in _FLOATS


def is_integral(dtype: Any) -> bool:
    """Whether this is a scalar integer type, `u1` included."""
    return is_scalar_type(dtype) and not is_real(dtype)


def is_signed(dtype: Any) -> bool:
    """Whether this is a scalar type with negative values: a signed integer or a float."""
    return is_scalar_type(dtype) and resolve(dtype).name[0] != "u"
