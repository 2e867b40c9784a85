"""How the host reads and writes a container's elements: in place, or through copies to and from a GPU."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from quadrants import _core
from quadrants.lang import state
from quadrants.storage import pending
from quadrants.storage.allocation import Element, Grid, allocate
from quadrants.storage.element_views import converted, element_reader, gpu_view

if TYPE_CHECKING:
    from quadrants.storage.containers import Ndarray

# One copy of this many bytes takes no longer than a copy of one.
_NEARBY_BYTES = 4096
# Up to this size, reading what lies between the elements too is quicker than packing them on the GPU.
_SMALL_SPAN_BYTES = 1 << 20
# Below this size, NumPy starts a copy sooner.
_NATIVE_COPY_BYTES = 1 << 14


def _bits(array: np.ndarray) -> np.ndarray:
    """The buffer protocol has no names for some of our types."""
    return array.view(f"u{array.itemsize}")


def _assign(target: np.ndarray, source: np.ndarray) -> None:
    """`target[...] = source`, on several threads, and without NumPy's cost for each short row."""
    if source.dtype != target.dtype:
        with np.errstate(all="ignore"):
            target[...] = source
    elif target.nbytes < _NATIVE_COPY_BYTES or np.may_share_memory(target, source):
        target[...] = source
    else:
        threads = state.require_program().config.cpu_max_num_threads
        _core.copy_array(_bits(target), np.broadcast_to(_bits(source), target.shape), threads)


def _packed_copy(array: np.ndarray) -> np.ndarray:
    _assign(copy := np.empty(array.shape, array.dtype), array)
    return copy


class HostMemory:
    def __init__(self, storage: _core.Storage, element: Element, grid: Grid) -> None:
        self._array = np.asarray(storage).view(element.dtype.numpy)
        self.element = element_reader(self._array, len(element.shape))

    def set_element(self, index: tuple[int, ...], value: np.ndarray) -> None:
        self._array[index] = value

    def elements(self) -> np.ndarray:
        """Return all elements as cheaply as possible: here, as a view."""
        return self._array.view()

    def copy_out(self) -> np.ndarray:
        """Return all elements in a new row-major array."""
        return _packed_copy(self._array)

    def copy_in(self, array: np.ndarray) -> None:
        _assign(self._array, array)

    fill = copy_in


class GpuMemory:
    """Storage that is not solid has others' elements between its own, so whole copies go through a solid one."""

    def __init__(self, storage: _core.Storage, element: Element, grid: Grid) -> None:
        self._storage, self._element, self._grid = storage, element, grid
        self._dtype = element.dtype.numpy
        self._extents = grid.shape + element.shape
        self._strides = storage.strides
        self._is_solid = storage.bytes == math.prod(self._extents) * self._dtype.itemsize

    @functools.cached_property
    def _components(self) -> np.ndarray:
        strides = np.array(self._strides[len(self._grid.shape) :], np.int64)
        return np.tensordot(strides, np.indices(self._element.shape), 1)

    def _offsets(self, index: tuple[int, ...]) -> np.ndarray:
        return np.asarray(self._components + sum(i * stride for i, stride in zip(index, self._strides, strict=False)))

    def read(self, offsets: np.ndarray) -> np.ndarray:
        """Return the scalars at these distances in bytes."""
        first, size = int(offsets.min()), self._dtype.itemsize
        if (span := int(offsets.max()) - first + size) > _NEARBY_BYTES:
            return np.array([self.read(offset) for offset in offsets], self._dtype)
        block = np.empty(span // size, self._dtype)
        self._storage.read(first, _bits(block))
        return np.asarray(block[(offsets - first) // size])

    def write(self, offsets: np.ndarray, values: Any) -> None:
        block = np.empty(offsets.shape, self._dtype)
        block[...] = converted(values, self._element.dtype)
        gaps = np.flatnonzero(np.diff(offsets.ravel()) != self._dtype.itemsize) + 1
        for run, scalars in zip(np.split(offsets.ravel(), gaps), np.split(block.ravel(), gaps), strict=True):
            self._storage.write(int(run[0]), _bits(scalars))

    def element(self, index: tuple[int, ...]) -> Any:
        return self.view(self._offsets(index))

    def view(self, offsets: np.ndarray) -> Any:
        if offsets.ndim == 0:
            return self.read(offsets).item()
        return gpu_view(self, offsets)

    def set_element(self, index: tuple[int, ...], value: np.ndarray) -> None:
        self.write(self._offsets(index), value)

    def _mirror(self) -> tuple[np.ndarray, np.ndarray]:
        """Return host memory that is laid out as the storage is: as bytes, and as elements."""
        block = np.empty(self._storage.bytes, np.uint8)
        return block, np.ndarray(self._extents, self._dtype, block, strides=self._strides)

    def _solid_twin(self) -> GpuMemory:
        grid = Grid.of(self._grid.shape)
        return GpuMemory(allocate(grid, self._element), self._element, grid)

    def _as_ndarray(self) -> Ndarray:
        from quadrants.storage.containers import Ndarray

        return Ndarray._over(self._storage, self._element, self._grid)

    def elements(self) -> np.ndarray:
        if not self._is_solid and self._storage.bytes > _SMALL_SPAN_BYTES:
            (twin := self._solid_twin()).copy_from(self)
            return twin.elements()
        block, array = self._mirror()
        self._storage.read(0, block)
        return array

    def copy_out(self) -> np.ndarray:
        array = self.elements()
        return array if array.flags.c_contiguous else _packed_copy(array)

    def copy_in(self, array: np.ndarray) -> None:
        if not self._is_solid:
            (twin := self._solid_twin()).copy_in(array)
            self.copy_from(twin)
        elif array.strides == self._strides and array.dtype == self._dtype:
            self._storage.write(0, _bits(array.ravel("K")))
        else:
            block, mirror = self._mirror()
            _assign(mirror, array)
            self._storage.write(0, block)

    def fill(self, value: np.ndarray) -> None:
        if self._is_solid and not any(value.tobytes()):
            self._storage.clear()
            return
        dtype, shape = self._element
        with pending.ignored():
            _fill_kernel(dtype, shape)(self._as_ndarray(), np.broadcast_to(value, shape).tolist())

    def copy_from(self, source: GpuMemory) -> None:
        if source._storage is self._storage:
            return
        if self._is_solid and (self._element, self._strides) == (source._element, source._strides):
            self._storage.copy_bytes_from(source._storage)
            return
        with pending.ignored():
            copy_kernel(self._element.dtype)(self._as_ndarray(), source._as_ndarray())


# These take any container as an ndarray, so that one compile serves all shapes.
@functools.cache
def _fill_kernel(dtype: Any, element_shape: tuple[int, ...]) -> Any:
    import quadrants as qd

    element = qd.types.MatrixType(element_shape, dtype) if element_shape else dtype

    @qd.kernel
    def fill(array: qd.types.NDArray, value: element) -> None:  # type: ignore[valid-type]
        array.fill(value)  # type: ignore[attr-defined]

    return fill


@functools.cache
def copy_kernel(dtype: Any) -> Any:
    import quadrants as qd

    @qd.kernel
    def copy_from(to: qd.types.NDArray, source: qd.types.NDArray) -> None:
        for index in qd.grouped(to):
            to[index] = qd.cast(source[index], dtype)  # type: ignore[index]

    return copy_from
