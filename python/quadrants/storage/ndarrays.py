"""`qd.ndarray` and its classes."""

from __future__ import annotations

from typing import Any

from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.storage.allocation import Element, Grid, allocate
from quadrants.storage.containers import Ndarray, OfMatrices
from quadrants.types.scalars import is_real
from quadrants.types.structs import StructType


class ScalarNdarray(Ndarray):
    pass


class VectorNdarray(Ndarray, OfMatrices):
    pass


class MatrixNdarray(Ndarray, OfMatrices):
    pass


def make_ndarray(dtype: Any, grid: Grid, needs_grad: bool = False) -> Ndarray:
    if isinstance(dtype, StructType):
        raise QuadrantsRuntimeError("an ndarray cannot hold structs; use a field, or one ndarray for each member")
    element = Element.of(dtype)
    if needs_grad and not is_real(element.dtype):
        raise QuadrantsRuntimeError(f"needs_grad=True is for floats, not {element.dtype}")
    made = (ScalarNdarray, VectorNdarray, MatrixNdarray)[len(element.shape)](element)
    made._bind(allocate(grid, element), grid)
    made.grad = make_ndarray(dtype, grid) if needs_grad else None
    return made


def ndarray(dtype: Any, shape: Any, needs_grad: bool = False) -> Ndarray:
    """Allocate an ndarray, in row-major order."""
    return make_ndarray(dtype, Grid.of(shape), needs_grad)
