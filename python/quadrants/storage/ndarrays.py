"""`qd.ndarray` and its classes."""

from __future__ import annotations

from typing import Any

from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.lang.suggestions import suggests_keywords
from quadrants.storage.allocation import Element, Grid, allocate
from quadrants.storage.containers import Ndarray, OfMatrices
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import is_real, resolve
from quadrants.types.structs import StructType


class ScalarNdarray(Ndarray):
    """What `qd.ndarray` returns for a scalar type."""

    def __init__(self, dtype: Any, arr_shape: Any) -> None:
        _allocate(self, Element(resolve(dtype)), Grid.of(arr_shape))


class VectorNdarray(Ndarray, OfMatrices):
    """What `qd.ndarray` returns for a vector type."""

    def __init__(self, n: int, dtype: Any, shape: Any) -> None:
        _allocate(self, Element.of(MatrixType((n,), dtype)), Grid.of(shape))


class MatrixNdarray(Ndarray, OfMatrices):
    """What `qd.ndarray` returns for a matrix type."""

    def __init__(self, n: int, m: int, dtype: Any, shape: Any) -> None:
        _allocate(self, Element.of(MatrixType((n, m), dtype)), Grid.of(shape))


def _allocate(blank: Ndarray, element: Element, grid: Grid) -> None:
    Ndarray.__init__(blank, element)
    blank._bind(allocate(grid, element), grid)


def make_ndarray(dtype: Any, grid: Grid, needs_grad: bool = False) -> Ndarray:
    if isinstance(dtype, StructType):
        raise QuadrantsRuntimeError("an ndarray cannot hold structs; use a field, or one ndarray for each member")
    element = Element.of(dtype)
    if needs_grad and not is_real(element.dtype):
        raise QuadrantsRuntimeError(f"needs_grad=True is for floats, not {element.dtype}")
    made: Ndarray = Ndarray.__new__((ScalarNdarray, VectorNdarray, MatrixNdarray)[len(element.shape)])
    _allocate(made, element, grid)
    made.grad = make_ndarray(dtype, grid) if needs_grad else None
    return made


@suggests_keywords
def ndarray(dtype: Any, shape: Any, needs_grad: bool = False) -> Ndarray:
    """Allocate an ndarray, in row-major order."""
    return make_ndarray(dtype, Grid.of(shape), needs_grad)
