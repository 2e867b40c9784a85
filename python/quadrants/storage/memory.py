"""How the host reads and writes a container's elements: in place, or through copies to and from a GPU."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from quadrants.lang import matrix, state
from quadrants.lang.matrix import Matrix, Vector

if TYPE_CHECKING:
    from quadrants import _core
    from quadrants.storage.containers import Container

# One copy of this many bytes takes no longer than a copy of one.
_NEARBY_BYTES = 4096


class HostMemory:
    def __init__(self, storage: _core.Storage) -> None:
        self._array = np.asarray(storage)

    def element(self, index: tuple[int, ...]) -> Any:
        return matrix.from_numpy(self._array[index])

    def set_element(self, index: tuple[int, ...], value: np.ndarray) -> None:
        self._array[index] = value

    def to_numpy(self) -> np.ndarray:
        """Return all elements, as a view where possible."""
        return self._array.view()

    def from_numpy(self, array: np.ndarray) -> None:
        self._array[...] = array

    def fill(self, container: Container, value: np.ndarray) -> None:
        self._array[...] = value

    def copy(self, to: Container, source: Container) -> None:
        to.from_numpy(source._host("copy_from").to_numpy())


class GpuMemory:
    def __init__(self, storage: _core.Storage, dtype: np.dtype, extents: tuple[int, ...], rank: int) -> None:
        self._storage = storage
        self._dtype = dtype
        self._extents = extents
        self._strides = storage.strides
        self._components = np.tensordot(np.array(self._strides[rank:], np.int64), np.indices(extents[rank:]), 1)

    def _offsets(self, index: tuple[int, ...]) -> np.ndarray:
        return np.asarray(self._components + sum(i * stride for i, stride in zip(index, self._strides, strict=False)))

    def read(self, offsets: np.ndarray) -> np.ndarray:
        """Return the scalars at these distances in bytes."""
        first, size = int(offsets.min()), self._dtype.itemsize
        if (span := int(offsets.max()) - first + size) > _NEARBY_BYTES:
            return np.array([self.read(offset) for offset in offsets], self._dtype)
        block = np.empty(span // size, self._dtype)
        self._storage.read(first, block)
        return np.asarray(block[(offsets - first) // size])

    def write(self, offsets: np.ndarray, values: Any) -> None:
        block = np.empty(offsets.shape, self._dtype)
        block[...] = values
        gaps = np.flatnonzero(np.diff(offsets.ravel()) != self._dtype.itemsize) + 1
        for run, scalars in zip(np.split(offsets.ravel(), gaps), np.split(block.ravel(), gaps), strict=True):
            self._storage.write(int(run[0]), scalars)

    def element(self, index: tuple[int, ...]) -> Any:
        return self.view(self._offsets(index))

    def view(self, offsets: np.ndarray) -> Any:
        if offsets.ndim == 0:
            return self.read(offsets).item()
        view: Any = object.__new__(_GpuVector if offsets.ndim == 1 else _GpuMatrix)
        vars(view).update(_memory=self, _offsets=offsets)
        return view

    def set_element(self, index: tuple[int, ...], value: np.ndarray) -> None:
        self.write(self._offsets(index), value)

    def _mirror(self) -> tuple[np.ndarray, np.ndarray]:
        """Return host memory that is laid out as the storage is: as bytes, and as elements."""
        block = np.empty(self._storage.bytes, np.uint8)
        return block, np.ndarray(self._extents, self._dtype, block, strides=self._strides)

    def to_numpy(self) -> np.ndarray:
        block, array = self._mirror()
        self._storage.read(0, block)
        return array

    def from_numpy(self, array: np.ndarray) -> None:
        if array.strides != self._strides:
            block, mirror = self._mirror()
            mirror[...] = array
        else:
            block = array.ravel("K").view(np.uint8)
        self._storage.write(0, block)

    def fill(self, container: Container, value: np.ndarray) -> None:
        if not any(value.tobytes()):
            self._storage.clear()
        else:
            shape = container.element_shape
            _fill_kernel(container.dtype, shape)(container._as_ndarray(), np.broadcast_to(value, shape).tolist())

    def copy(self, to: Container, source: Container) -> None:
        if (to.shape, to.element_shape) == (source.shape, source.element_shape):
            _copy_kernel(to.dtype)(to._as_ndarray(), source._as_ndarray())
        else:
            to.from_numpy(source._host("copy_from").to_numpy())


class _GpuMatrix(Matrix):
    """A live view of an element on a GPU, as a NumPy view is of one on the host."""

    _memory: GpuMemory
    _offsets: np.ndarray

    @property
    def entries(self) -> np.ndarray:  # type: ignore[override]
        return self._memory.read(self._offsets)

    def get_shape(self) -> tuple[int, ...]:
        return self._offsets.shape

    def __getitem__(self, key: Any) -> Any:
        if state.thread.trace is not None:
            return super().__getitem__(key)
        return self._memory.view(np.asarray(self._offsets[matrix.numpy_index(key)]))

    def __setitem__(self, key: Any, value: Any) -> None:
        state.require_host("changing a host vector or matrix")
        self._memory.write(np.asarray(self._offsets[matrix.numpy_index(key)]), value)


class _GpuVector(_GpuMatrix, Vector):
    pass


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
def _copy_kernel(dtype: Any) -> Any:
    import quadrants as qd

    @qd.kernel
    def copy_from(to: qd.types.NDArray, source: qd.types.NDArray) -> None:
        for index in qd.grouped(to):
            to[index] = qd.cast(source[index], dtype)  # type: ignore[index]

    return copy_from
