"""Where elements lie in memory: every layout is an allocation, a byte offset into it, and strides."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from quadrants import _core
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import DataType, resolve, u8

MAX_RANK = 12
MAX_EXTENT = 2**31 - 1


class Layout(enum.Enum):
    """Whether a field keeps each element together, or each component or member."""

    AOS = 0
    SOA = 1


class Element(NamedTuple):
    dtype: DataType
    shape: tuple[int, ...] = ()

    @staticmethod
    def of(kind: Any) -> Element:
        if not isinstance(kind, MatrixType):
            return Element(resolve(kind))
        if kind.element is None or None in kind.shape:
            raise QuadrantsTypeError(f"the elements of an array need a complete type, not {kind}")
        return Element(resolve(kind.element), checked_extents(kind.shape))

    @property
    def type(self) -> Any:
        return MatrixType(self.shape, self.dtype) if self.shape else self.dtype

    @property
    def scalar_bytes(self) -> int:
        return -(-self.dtype.bits // 8)


class Grid(NamedTuple):
    """The indices of a container, and the order in which they run through memory."""

    shape: tuple[int, ...]
    order: tuple[int, ...]  # the axes, from the slowest to the fastest
    offset: tuple[int, ...]  # the lowest index on each axis

    @staticmethod
    def of(shape: Any, order: Iterable[int] | None = None, offset: Any = None) -> Grid:
        extents = checked_extents(shape)
        rank = len(extents)
        if rank > MAX_RANK:
            raise QuadrantsRuntimeError(f"an array has at most {MAX_RANK} axes, not {rank}")
        lowest = (0,) * rank if offset is None else integers(offset, "an offset")
        if len(lowest) != rank:
            raise QuadrantsSyntaxError(f"the offset {lowest} needs one index for each axis of the shape {extents}")
        if not all(-MAX_EXTENT <= low <= MAX_EXTENT - extent for low, extent in zip(lowest, extents, strict=True)):
            raise QuadrantsRuntimeError(f"with the offset {lowest}, the indices of the shape {extents} do not fit i32")
        return Grid(extents, tuple(range(rank) if order is None else order), lowest)

    @property
    def layout(self) -> tuple[int, ...] | None:
        return None if list(self.order) == sorted(self.order) else self.order

    @property
    def bounds(self) -> list[tuple[int, int]]:
        return [(low, low + extent) for low, extent in zip(self.offset, self.shape, strict=True)]


def integers(value: Any, what: str) -> tuple[int, ...]:
    """Return one integer, or several, as a tuple."""
    try:
        several = isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0
        return tuple(map(operator.index, value if several else [value]))
    except TypeError:
        raise QuadrantsTypeError(f"{what} must be an integer or a sequence of integers, not {value!r}") from None


def checked_extents(shape: Any) -> tuple[int, ...]:
    extents = integers(shape, "a shape")
    if not all(0 < extent <= MAX_EXTENT for extent in extents):
        raise QuadrantsRuntimeError(f"each extent must be from 1 to {MAX_EXTENT}, but they are {extents}")
    return extents


def allocate(grid: Grid, element: Element, layout: Layout = Layout.AOS) -> _core.Storage:
    state.require_host("creating a field or ndarray")
    rank, extents = len(grid.shape), grid.shape + element.shape
    inner = tuple(range(rank, len(extents)))
    axes = inner + grid.order if layout is Layout.SOA else grid.order + inner
    return _core.Storage(state.require_program().runtime, element.dtype.code, extents, len(inner), axes)


def interleave(grid: Grid, elements: Sequence[Element]) -> list[_core.Storage]:
    """Allocate one array of cells that are laid out as C structs, and return a view for each member."""
    if len(elements) < 2:
        return [allocate(grid, element) for element in elements]
    starts, size = [], 0
    for element in elements:
        starts.append(size + -size % element.scalar_bytes)
        size = starts[-1] + math.prod(element.shape) * element.scalar_bytes
    size += -size % max(element.scalar_bytes for element in elements)
    cells = allocate(grid, Element(u8, checked_extents(size)))

    def view(start: int, element: Element) -> _core.Storage:
        shape = element.shape
        inner = tuple(math.prod(shape[axis + 1 :]) * element.scalar_bytes for axis in range(len(shape)))
        return cells.view(start, element.dtype.code, grid.shape + shape, cells.strides[:-1] + inner, len(shape))

    return list(map(view, starts, elements))
