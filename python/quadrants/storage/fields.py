"""Fields of scalars, vectors and matrices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from quadrants import _core
from quadrants.lang.exception import QuadrantsBoundsError, QuadrantsRuntimeError
from quadrants.storage.allocation import Element, Grid, Layout, allocate, interleave
from quadrants.storage.containers import FREED, NO_GRADIENT, UNPLACED, Container, Field, OfMatrices
from quadrants.types.scalars import is_real

if TYPE_CHECKING:
    from quadrants.storage.snode import SNode


class ScalarField(Field):
    """What `qd.field` returns for a scalar type."""

    # For a component of a matrix field: all of that field's storage, and the position in its elements. Kernels
    # reach the component through that storage, so that no two of their fields ever share an element.
    _whole: tuple[_core.Storage, int] | None = None
    _is_component = False

    def _release(self, why: str = FREED) -> None:
        super()._release(why)
        self._whole = None


class MatrixField(Field, OfMatrices):
    """What `qd.field` returns for a vector or matrix type."""

    def __init__(self, element: Element) -> None:
        super().__init__(element)
        self._components: dict[int, ScalarField] = {}
        self._placed_components: set[ScalarField] | None = None  # if they are placed one by one

    def to_numpy(self, keep_dims: bool = False, dtype: Any = None, *, copy: bool | None = True) -> np.ndarray:  # type: ignore[override]
        """Elements of one column come as vectors, unless `keep_dims` keeps their last axis of 1."""
        array = super().to_numpy(dtype, copy=copy)
        return array.reshape(self.shape + ((self.n, self.m) if keep_dims or self.m > 1 else (self.n,)))

    def get_scalar_field(self, i: int, j: int = 0) -> ScalarField:
        """Return one component of every element, as a field that shares this one's memory."""
        i, j = operator.index(i), operator.index(j)
        if not (0 <= i < self.n and 0 <= j < self.m):
            raise QuadrantsBoundsError(f"elements of shape {self.element_shape} have no component ({i}, {j})")
        if (position := i * self.m + j) not in self._components:
            component = ScalarField(Element(self.dtype))
            component._is_component, component._absence = True, self._absence
            component.grad = self.grad and self.grad.get_scalar_field(i, j)
            component.dual = self.dual and self.dual.get_scalar_field(i, j)
            self._adopt(component, f".get_scalar_field({i}{f', {j}' * (self.ndim - 1)})")
            self._bind_component(position, component)
            self._components.setdefault(position, component)
        return self._components[position]

    def _bind(self, storage: _core.Storage, grid: Grid) -> None:
        super()._bind(storage, grid)
        for position, component in self._components.items():
            self._bind_component(position, component)

    def _bind_component(self, position: int, component: ScalarField) -> None:
        if (whole := self._storage) is not None:
            rank, strides = len(self.shape), whole.strides
            start = sum(map(operator.mul, divmod(position, self.m), strides[rank:]))
            component._whole, component._node = (whole, position), self._node
            component._bind(whole.view(start, self.dtype.code, self.shape, strides[:rank], 0), self._placed_grid())


def declare(element: Element, name: str = "") -> Field:
    """Make an unplaced field. One of floats owns a gradient and a dual, which are unplaced too."""
    kind = MatrixField if element.shape else ScalarField
    made = kind(element)
    made.name = made._name = name
    if is_real(element.dtype):
        made.grad, made.dual = kind(element), kind(element)
        for suffix, derivative in ((".grad", made.grad), (".dual", made.dual)):
            derivative._absence, derivative.name = NO_GRADIENT, name and name + suffix
            made._adopt(derivative, suffix)
    return made


def place(leaves: Sequence[Field], grid: Grid, layout: Layout = Layout.AOS, node: SNode | None = None) -> None:
    """Give fields storage. AOS interleaves them all, and SOA separates even their components."""
    components = [(leaf, owner) for leaf in leaves if (owner := _matrix_field_of(leaf)) is not None]
    plain = [leaf for leaf in leaves if _matrix_field_of(leaf) is None]
    for leaf in leaves:
        _require_placeable(leaf, grid, is_repeated=leaves.count(leaf) > 1)
    for leaf, owner in components:
        if owner in plain:
            raise QuadrantsRuntimeError(f"{leaf._label()} is placed twice, by itself and with its whole field")
    elements = [leaf._element for leaf in plain]
    separate = layout is Layout.SOA
    storages = [allocate(grid, element, layout) for element in elements] if separate else interleave(grid, elements)
    for leaf, storage in zip(plain, storages, strict=True):
        leaf._node, leaf._arrangement = node, layout
        leaf._bind(storage, grid)
    # The first component to be placed brings the others with it, since a field has one stride for each axis.
    for leaf, owner in components:
        if owner._placed_components is None:
            place([owner], grid, Layout.SOA, node)
            owner._placed_components = set()
        assert isinstance(leaf, ScalarField)
        owner._placed_components.add(leaf)


def _matrix_field_of(leaf: Field) -> MatrixField | None:
    owner = leaf._owner[0]() if isinstance(leaf, ScalarField) and leaf._is_component and leaf._owner else None
    return owner if isinstance(owner, MatrixField) else None


def _require_placeable(leaf: Field, grid: Grid, is_repeated: bool) -> None:
    if leaf._absence not in (UNPLACED, NO_GRADIENT):
        raise QuadrantsRuntimeError(f"{leaf._label()} {leaf._absence}")
    owner = _matrix_field_of(leaf)
    placed = owner and owner._placed_components
    if is_repeated or (leaf._storage is not None and (not placed or leaf in placed)):
        raise QuadrantsRuntimeError(f"{leaf._label()} is already placed")
    if placed and leaf._placed_grid().bounds != grid.bounds:
        raise QuadrantsRuntimeError(f"{leaf._label()} needs the shape and offset of the components placed before it")


def whole_of(container: Container) -> Container:
    """Return the matrix field that this is a component of, or else itself."""
    return (isinstance(container, Field) and _matrix_field_of(container)) or container
