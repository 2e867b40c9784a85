"""Scalar types."""

from __future__ import annotations

from typing import Any

import numpy as np

from quadrants import _core
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsSyntaxError, QuadrantsTypeError

# fmt: off
__all__ = [
    "f32", "f64", "i8", "i16", "i32", "i64", "u1", "u8", "u16", "u32", "u64",
    "float32", "float64", "int8", "int16", "int32", "int64", "uint1", "uint8", "uint16", "uint32", "uint64",
]
# fmt: on


class DataType:
    """A scalar type. There is one object for each, so types compare by identity."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.code = _core.TYPES.index(name)
        self.numpy: np.dtype = np.dtype("?" if name == "u1" else f"{name[0]}{int(name[1:]) // 8}")

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name

    def to_string(self) -> str:
        return self.name

    def __call__(self, value: Any) -> Any:
        """Give a literal this type, with no rounding on the way, or cast a run-time scalar."""
        from quadrants.lang import ops

        if isinstance(value, (float, np.floating)) and not is_real(self):
            raise QuadrantsTypeError(f"{value} is not a literal of type {self}; use qd.cast to truncate it")
        if isinstance(value, (int, np.integer)) and not is_real(self):
            low, high = (0, 1) if self is u1 else (np.iinfo(self.numpy).min, np.iinfo(self.numpy).max)
            if not low <= int(value) <= high:
                raise QuadrantsTypeError(f"the integer {value} does not fit {self}")
        if hasattr(value, "get_shape") and value.get_shape():
            raise QuadrantsSyntaxError(f"{self}() takes a scalar; use .cast({self}) on a vector or matrix")
        return ops.cast(value, self)


u1 = DataType("u1")
i8 = DataType("i8")
i16 = DataType("i16")
i32 = DataType("i32")
i64 = DataType("i64")
u8 = DataType("u8")
u16 = DataType("u16")
u32 = DataType("u32")
u64 = DataType("u64")
f32 = DataType("f32")
f64 = DataType("f64")

int8, int16, int32, int64 = i8, i16, i32, i64
uint1, uint8, uint16, uint32, uint64 = u1, u8, u16, u32, u64
float32, float64 = f32, f64

BY_CODE = {dtype.code: dtype for dtype in (u1, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64)}
BY_NUMPY = {dtype.numpy: dtype for dtype in BY_CODE.values()}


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
    return is_scalar_type(dtype) and resolve(dtype).name[0] == "f"


def is_integral(dtype: Any) -> bool:
    return is_scalar_type(dtype) and not is_real(dtype)


def is_signed(dtype: Any) -> bool:
    return is_scalar_type(dtype) and resolve(dtype).name[0] != "u"
