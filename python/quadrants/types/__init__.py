"""Types, and annotations for parameters."""

from quadrants.lang import unbuilt as _unbuilt
from quadrants.types.annotations import NDArray, Template, ndarray, template
from quadrants.types.matrices import MatrixType, is_tensor, matrix, vector
from quadrants.types.scalars import (
    DataType,
    default_up,
    f32,
    f64,
    float32,
    float64,
    i8,
    i16,
    i32,
    i64,
    int8,
    int16,
    int32,
    int64,
    is_integral,
    is_real,
    is_signed,
    resolve,
    u1,
    u8,
    u16,
    u32,
    u64,
    uint1,
    uint8,
    uint16,
    uint32,
    uint64,
)

# fmt: off
__all__ = [
    "DataType", "MatrixType", "NDArray", "Template", "matrix", "ndarray", "template", "vector",
    "f32", "f64", "i8", "i16", "i32", "i64", "u1", "u8", "u16", "u32", "u64",
    "float32", "float64", "int8", "int16", "int32", "int64", "uint1", "uint8", "uint16", "uint32", "uint64",
    "default_up", "is_integral", "is_real", "is_signed", "is_tensor", "resolve",
]
# fmt: on


def __getattr__(name: str) -> object:
    raise _unbuilt.missing_attribute("qd.types", name)
