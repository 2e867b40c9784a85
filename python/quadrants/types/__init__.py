"""Types, and annotations for parameters."""

# ruff: noqa: F403

from quadrants.lang import unbuilt as _unbuilt
from quadrants.types import scalars as _scalars
from quadrants.types import structs as _structs
from quadrants.types.annotations import NDArray, Template, ndarray, ref, template
from quadrants.types.matrices import MatrixType, is_tensor, matrix, vector
from quadrants.types.scalars import *
from quadrants.types.scalars import DataType, default_up, is_integral, is_real, is_signed, resolve
from quadrants.types.structs import *

# fmt: off
__all__ = [
    "DataType", "MatrixType", "NDArray", "Template", "matrix", "ndarray", "ref", "template", "vector",
    "default_up", "is_integral", "is_real", "is_signed", "is_tensor", "resolve",
]
# fmt: on
__all__ += _scalars.__all__ + _structs.__all__


def __getattr__(name: str) -> object:
    raise _unbuilt.missing_attribute("qd.types", name)
