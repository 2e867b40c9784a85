"""Finds the host's writes that do not go through a container's own methods."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from quadrants.interop import pytorch
from quadrants.lang import state
from quadrants.storage.containers import Container
from quadrants.storage.fields import whole_of
from quadrants.storage.memory import HostMemory


def _placed_containers() -> list[Container]:
    live = list(state.require_program().resources)
    return [each for each in live if isinstance(each, Container) and each._memory is not None]


def scalars_at(place: Any, key: Any) -> Iterator[tuple[Container, tuple[int, ...], tuple[int, ...]]]:
    """Yield the container, index and component of each scalar in `place[key]`.

    `place` is the NumPy array of a host vector or matrix, which may view no container, or a view of one on a GPU.
    """
    for container in _placed_containers():
        memory = container._memory
        if isinstance(place, np.ndarray) and isinstance(memory, HostMemory) and place.base is memory._array.base:
            start = place.ctypes.data - memory._array.ctypes.data
            offsets = start + np.tensordot(place.strides, np.indices(place.shape), 1)
        elif not isinstance(place, np.ndarray) and place._memory is memory:
            offsets = place._offsets
        else:
            continue
        grid, extents = container._placed_grid(), container.shape + container.element_shape
        strides = container._live_storage().strides
        axes = sorted((axis for axis, extent in enumerate(extents) if extent > 1), key=lambda axis: -strides[axis])
        for offset in np.ravel(offsets[key]).tolist():
            position, rest = [0] * len(extents), offset
            for axis in axes:
                position[axis], rest = divmod(rest, strides[axis])
            index = tuple(each + low for each, low in zip(position, grid.offset, strict=False))
            yield container, index, tuple(position[len(index) :])


class ViewWatch:
    """Another library may write to a container that it has a view of. Only comparing the elements can tell."""

    def __init__(self) -> None:
        self.viewed = {id(each): each for each in map(whole_of, (c for c in _placed_containers() if c._is_viewed))}
        self._seen: dict[int, np.ndarray] = {}

    def remember(self, is_wanted: Callable[[Container], bool]) -> None:
        self._seen |= {key: each.to_numpy() for key, each in self.viewed.items() if is_wanted(each)}

    def changes(self, is_wanted: Callable[[Container], bool]) -> Iterator[tuple[Container, np.ndarray]]:
        """Yield each container that has changed since it was last looked at, and a mask of where."""
        for key, before in self._seen.items():
            if is_wanted(container := self.viewed[key]):
                now = self._seen[key] = container.to_numpy()
                bits = f"u{now.itemsize}"
                if (changed := np.asarray(now.view(bits) != before.view(bits))).any():
                    yield container, changed


class TensorWatch:
    """PyTorch counts the writes to a tensor and its views, but not those through `.data` or NumPy."""

    def __init__(self) -> None:
        self._versions: dict[int, tuple[Any, int]] = {}
        self._contents: dict[int, dict[tuple[Any, ...], tuple[Any, Any]]] = {}  # of each view that was written

    @staticmethod
    def _key(array: Any) -> int | None:
        return array.untyped_storage()._cdata if pytorch.is_tensor(array) else None

    @staticmethod
    def _bits(tensor: Any) -> Any:
        return tensor.detach().view(getattr(pytorch.require(), f"int{8 * tensor.element_size()}"))

    def remember(self, array: Any, is_written: bool) -> None:
        if (key := self._key(array)) is None:
            return
        if is_written and array.requires_grad:
            self._contents.setdefault(key, {})[array.data_ptr(), array.shape, array.stride()] = array, None
        if key in self._contents:
            self._versions[key] = array, array._version
            if is_written:
                self._contents[key] = {at: (t, self._bits(t).clone()) for at, (t, _) in self._contents[key].items()}

    def remember_again(self) -> None:
        for tensor, _ in list(self._versions.values()):
            self.remember(tensor, True)

    def has_changed(self, array: Any) -> bool:
        if (key := self._key(array)) is None or key not in self._versions:
            return False
        is_same = all(self._bits(tensor).equal(bits) for tensor, bits in self._contents[key].values())
        return not is_same or self._versions[key][1] != array._version


def clear_where(derivative: Container, changed: Any) -> None:
    values = derivative.to_numpy()
    values[changed] = 0
    derivative.from_numpy(values)
