"""Copies of arrays, or of boxes in them, on their own devices."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from quadrants.interop import pytorch
from quadrants.storage import pending
from quadrants.storage.allocation import Grid, allocate
from quadrants.storage.containers import Ndarray
from quadrants.storage.memory import copy_kernel

# A zero-based start and stop for each of the first axes. So the empty tuple is the whole array.
Box = tuple[tuple[int, int], ...]


def boxes_meet(one: Box, other: Box) -> bool:
    return all(max(a[0], b[0]) < min(a[1], b[1]) for a, b in zip(one, other, strict=False))


def hull(one: Box, other: Box) -> Box:
    return tuple((min(a[0], b[0]), max(a[1], b[1])) for a, b in zip(one, other, strict=False))


def identity_of(array: Any) -> int:
    return id(array._storage if isinstance(array, Ndarray) else array)


def extents_of(array: Any) -> tuple[int, ...]:
    return array.shape + array.element_shape if isinstance(array, Ndarray) else tuple(array.shape)


def can_save(array: Any) -> bool:
    return isinstance(array, (Ndarray, np.ndarray)) or pytorch.is_tensor(array)


def _part_of(array: Any, box: Box) -> Any:
    """Return a view, or None if it would be empty. Writes to that of a tensor do not count as changes in place."""
    extents = extents_of(array)
    box = tuple((max(start, 0), min(stop, extent)) for (start, stop), extent in zip(box, extents, strict=False))
    if any(start >= stop for start, stop in box):
        return None
    if not isinstance(array, Ndarray):
        whole: Any = array if isinstance(array, np.ndarray) else array.data
        return whole[(*(slice(*each) for each in box), ...)]
    if not box:
        return array
    storage, extents = array._live_storage(), (*(stop - start for start, stop in box), *extents[len(box) :])
    offset = sum(map(operator.mul, (start for start, _ in box), storage.strides))
    view = storage.view(offset, array.dtype.code, extents, storage.strides, len(array.element_shape))
    return Ndarray._over(view, array._element, Grid.of(extents[: len(array.shape)], array._placed_grid().order))


class Snapshot:
    def __init__(self, array: Any, box: Box = ()) -> None:
        self.array, self._part = array, _part_of(array, box)
        self._copy: Any
        if isinstance(part := self._part, Ndarray):
            grid = part._placed_grid()
            self._copy = Ndarray._over(allocate(grid, part._element), part._element, grid)
            self._assign(self._copy, part)
        elif part is not None:
            self._copy = part.copy() if isinstance(part, np.ndarray) else part.clone()

    def restore(self) -> None:
        if self._part is not None:
            self._assign(self._part, self._copy)

    @staticmethod
    def _assign(to: Any, source: Any) -> None:
        if isinstance(to, Ndarray):
            with pending.ignored():
                copy_kernel(to.dtype)(to, source)
        else:
            to[...] = source
