"""Copies of whole arrays, on their own devices."""

from __future__ import annotations

from typing import Any

import numpy as np

from quadrants.interop import pytorch
from quadrants.storage import pending
from quadrants.storage.allocation import allocate
from quadrants.storage.containers import Ndarray
from quadrants.storage.memory import copy_kernel


def can_save(array: Any) -> bool:
    return isinstance(array, (Ndarray, np.ndarray)) or pytorch.is_tensor(array)


class Snapshot:
    def __init__(self, array: Any) -> None:
        self.array = array
        self._copy: Any
        if isinstance(array, Ndarray):
            grid = array._placed_grid()
            self._copy = Ndarray._over(allocate(grid, array._element), array._element, grid)
            self._assign(self._copy, array)
        else:
            self._copy = array.copy() if isinstance(array, np.ndarray) else array.detach().clone()

    def restore(self) -> None:
        self._assign(self.array, self._copy)

    @staticmethod
    def _assign(to: Any, source: Any) -> None:
        if isinstance(to, Ndarray):
            with pending.ignored():
                copy_kernel(to.dtype)(to, source)
        else:
            (to if isinstance(to, np.ndarray) else to.data)[...] = source
