"""The arrays in which a tape follows stored factors of decompositions: see core/autodiff/twins.h."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from quadrants._core import Factor
from quadrants.ad.interception import clear
from quadrants.ad.snapshots import extents_of, identity_of
from quadrants.ad.views import clear_where
from quadrants.interop import pytorch
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.storage.allocation import Element, Grid
from quadrants.storage.containers import Container, Ndarray
from quadrants.storage.fields import whole_of
from quadrants.storage.ndarrays import make_ndarray
from quadrants.storage.struct_fields import StructField


def _gradient_of(array: Any) -> np.ndarray:
    if pytorch.is_tensor(array):
        return pytorch.to_numpy(pytorch._gradient(array)).copy()
    live = (each for each in list(state.require_program().resources) if isinstance(each, Container))
    owners = (each for each in live if not isinstance(each, StructField) and each._storage is array._storage)
    return next((each.grad.to_numpy() for each in owners if each.has_grad()), np.zeros(extents_of(array)))


class CompanionStore:
    def __init__(self) -> None:
        self._kept: dict[tuple[int, Factor], tuple[Any, Ndarray]] = {}

    def among(self, arrays: dict[int, Any]) -> frozenset[tuple[int, Factor]]:
        if not self._kept:
            return frozenset()
        pairs = ((number, factor) for number in arrays for factor in (Factor.VALUES, Factor.VECTORS))
        return frozenset((n, factor) for n, factor in pairs if (identity_of(arrays[n]), factor) in self._kept)

    def of(self, array: Any, factor: Factor, element: Element, rank: int) -> Ndarray:
        if (key := (identity_of(array), factor)) not in self._kept:
            shape = [max(extent, 1) for extent in extents_of(array)[:rank]]
            self._kept[key] = array, make_ndarray(element.type, Grid.of(shape), False)
        return self._kept[key][1]

    def all_of(self, array: Any) -> list[Ndarray]:
        return [companion for (identity, _), (_, companion) in self._kept.items() if identity == identity_of(array)]

    def forget(self, container: Container, key: Any, component: tuple[int, ...]) -> None:
        """The host is about to replace these scalars, so they are no longer factors."""
        whole = whole_of(container)
        for companion in self.all_of(whole._as_ndarray()):
            if container is not whole:
                component = tuple(map(int, np.unravel_index(container._whole[1], whole.element_shape)))  # type: ignore[attr-defined]
            if key is ... and component:
                clear_where(companion, (..., *component))
            else:
                clear(companion, key if key is ... else container._checked(key), component)

    def _vectors(self) -> list[tuple[Any, Ndarray]]:
        return [pair for (_, factor), pair in self._kept.items() if factor == Factor.VECTORS]

    def require_unseeded(self) -> None:
        """Only a kernel on the tape can work out the derivative of a vector whose value is repeated."""
        for array, repeated in self._vectors():
            self._refuse(repeated, _gradient_of(array) != 0)

    def run_by_hand(self, reverse: Callable[[], Any]) -> None:
        before = [(array, repeated, _gradient_of(array)) for array, repeated in self._vectors()]
        reverse()
        for array, repeated, gradient in before:
            self._refuse(repeated, _gradient_of(array) != gradient)

    @staticmethod
    def _refuse(repeated: Ndarray, has_gradient: np.ndarray) -> None:
        if has_gradient.any() and repeated.to_numpy()[has_gradient].any():
            raise QuadrantsRuntimeError(
                "a stored singular vector or eigenvector belongs to a repeated value, and gets a gradient from outside"
                " the tape's kernels; give the decomposition a reverse of its own too, with qd.ad.grad_replaced"
            )
