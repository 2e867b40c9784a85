"""Fields and ndarrays. A kernel is compiled for a field's shape, and takes an ndarray's at launch."""

from __future__ import annotations

import enum
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from quadrants import _core
from quadrants.lang import host_math, matrix, state, unbuilt
from quadrants.lang.exception import (
    QuadrantsBoundsError,
    QuadrantsIndexError,
    QuadrantsRuntimeError,
    QuadrantsSyntaxError,
)
from quadrants.storage.interop import Exchange
from quadrants.storage.memory import GpuMemory, HostMemory
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import DataType, resolve

MAX_RANK = 12
MAX_EXTENT = 2**31 - 1


class Layout(enum.Enum):
    """Whether a field keeps each element together, or each component."""

    AOS = 1
    SOA = 2


class Container(Exchange):
    """An array of scalars, vectors or matrices on the device. It starts zeroed."""

    def __init__(self, dtype: Any, shape: Any, order: str | None = None, layout: Layout = Layout.AOS) -> None:
        state.require_host("creating a field or ndarray")
        program = state.require_program()
        self.element_shape: tuple[int, ...] = dtype.shape if isinstance(dtype, MatrixType) else ()
        self.dtype: DataType = resolve(dtype.element if isinstance(dtype, MatrixType) else dtype)
        self.shape = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        extents = self.shape + self.element_shape
        if len(self.shape) > MAX_RANK:
            raise QuadrantsRuntimeError(f"an array has at most {MAX_RANK} axes, not {len(self.shape)}")
        if not all(0 < extent <= MAX_EXTENT for extent in extents):
            raise QuadrantsRuntimeError(f"each extent must be from 1 to {MAX_EXTENT}, but they are {extents}")
        outer, inner = _axis_order(order, len(self.shape)), list(range(len(self.shape), len(extents)))
        axes = inner + outer if layout is Layout.SOA else outer + inner
        storage = _core.Storage(program.runtime, self.dtype.code, extents, len(inner), axes)
        self._storage: _core.Storage | None = storage
        self._memory: HostMemory | GpuMemory | None = (
            HostMemory(storage) if storage.on_host else GpuMemory(storage, self.dtype.numpy, extents, len(self.shape))
        )
        program.resources.add(self)

    def _release(self) -> None:
        self._storage = self._memory = None

    def _live_storage(self) -> _core.Storage:
        if self._storage is None:
            raise QuadrantsRuntimeError("this array was freed by qd.reset() or qd.init()")
        return self._storage

    def _as_ndarray(self) -> Ndarray:
        """Return an ndarray over the same storage, for one launch."""
        view = object.__new__(Ndarray)
        vars(view).update(vars(self))
        return view

    def _host(self, action: str) -> HostMemory | GpuMemory:
        state.require_host(action)
        self._live_storage()
        assert self._memory is not None
        return self._memory

    def _checked(self, key: Any) -> tuple[int, ...]:
        parts = key if type(key) is tuple else () if key is None else (key,)
        if len(parts) != len(self.shape) or not all(type(part) is int for part in parts):
            parts = tuple(map(operator.index, matrix.flatten(parts)))
        if len(parts) != len(self.shape):
            raise QuadrantsIndexError(f"an array of shape {self.shape} takes {len(self.shape)} indices, not {key!r}")
        for axis, index in enumerate(parts):
            if not 0 <= index < self.shape[axis]:
                raise QuadrantsBoundsError(
                    f"index {index} is out of bounds for axis {axis}, whose extent is {self.shape[axis]}"
                )
        return parts

    def __getitem__(self, key: Any) -> Any:
        if (trace := state.thread.trace) is not None:
            return trace.array(self)[key]
        return self._host("indexing").element(self._checked(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._host("assignment from plain Python").set_element(self._checked(key), self._element(value))

    def __iter__(self) -> Any:
        raise TypeError("only a kernel's `for` can loop over a field or ndarray; on the host, use to_numpy()")

    def _element(self, value: Any) -> np.ndarray:
        self._live_storage()
        element = host_math.cast(value, self.dtype)
        if element.shape not in ((), self.element_shape):
            raise ValueError(f"cannot store a value of shape {element.shape} in elements of shape {self.element_shape}")
        return element

    def fill(self, value: Any) -> None:
        if (trace := state.thread.trace) is not None:
            trace.array(self).fill(value)
        else:
            self._host("fill").fill(self, self._element(value))

    def to_numpy(self, dtype: Any = None, *, copy: bool | None = True) -> np.ndarray:
        """Return the elements. `copy=False` gives a view of the storage, and `copy=None` does so if it can."""
        memory = self._host("to_numpy")
        dtype = dtype.numpy if isinstance(dtype, DataType) else dtype
        if isinstance(memory, GpuMemory):
            if copy is False:
                raise ValueError("this array is on a GPU, so to_numpy needs a copy")
            return np.asarray(memory.to_numpy(), dtype, order="C")
        if copy or (dtype is not None and dtype != self.dtype.numpy):
            if copy is False:
                raise ValueError(f"converting {self.dtype} to {dtype} needs a copy")
            return np.array(memory.to_numpy(), dtype, order="C")
        return memory.to_numpy()

    def from_numpy(self, array: Any) -> None:
        memory, array, shape = self._host("from_numpy"), np.asarray(array), self.shape + self.element_shape
        is_column = self.element_shape[1:] == (1,) and array.shape == shape[:-1]
        if array.shape != shape and not is_column:
            raise ValueError(f"expected an array of shape {shape}, not {array.shape}")
        memory.from_numpy(
            (array if array.dtype == self.dtype.numpy else host_math.cast(array, self.dtype)).reshape(shape)
        )

    def copy_from(self, other: Container) -> None:
        other._host("copy_from")
        self._host("copy_from").copy(self, other)

    def __getattr__(self, name: str) -> object:
        raise unbuilt.missing_attribute("container", name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.dtype}{list(self.element_shape) or ''}, shape {self.shape}>"

    def __str__(self) -> str:
        return repr(self) if self._memory is None or state.thread.trace else str(self._memory.to_numpy())

    def __reduce__(self) -> Any:
        raise NotImplementedError("fields and ndarrays cannot be pickled or copied yet; use to_numpy()")


class _OfMatrices:
    element_shape: tuple[int, ...]

    @property
    def n(self) -> int:
        return self.element_shape[0]

    @property
    def m(self) -> int:
        return (*self.element_shape, 1)[1]

    @property
    def ndim(self) -> int:
        return len(self.element_shape)


class Field(Container):
    name = ""


class ScalarField(Field):
    pass


class MatrixField(Field, _OfMatrices):
    def to_numpy(self, keep_dims: bool = False, dtype: Any = None, *, copy: bool | None = True) -> np.ndarray:  # type: ignore[override]
        array = super().to_numpy(dtype, copy=copy)
        return array.reshape(self.shape + ((self.n, self.m) if keep_dims or self.m > 1 else (self.n,)))


class Ndarray(Container):
    def _release(self) -> None:
        super()._release()
        vars(self).update(shape=None, dtype=None)


class ScalarNdarray(Ndarray):
    pass


class VectorNdarray(Ndarray, _OfMatrices):
    pass


class MatrixNdarray(Ndarray, _OfMatrices):
    pass


def _axis_order(order: str | None, rank: int) -> list[int]:
    axes = list(range(rank)) if order is None else [ord(letter) - ord("i") for letter in order]
    if sorted(axes) != list(range(rank)):
        raise QuadrantsSyntaxError(f"order must name each of the {rank} axes once, from i on, but is {order!r}")
    return axes


def _refuse_gradients(wanted: bool) -> None:
    if wanted:
        raise NotImplementedError("gradients are not implemented yet")


def field(
    dtype: Any,
    shape: Any = None,
    order: str | None = None,
    name: str = "",
    offset: Any = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
) -> Field:
    """Allocate a field. `order` lists its axes, such as "ji", from the outermost in memory to the innermost."""
    _refuse_gradients(needs_grad or needs_dual)
    if shape is None or np.any(offset):
        raise NotImplementedError(
            "fields need a shape and start at index 0: SNodes and offsets are not implemented yet"
        )
    made = (MatrixField if isinstance(dtype, MatrixType) else ScalarField)(dtype, shape, order, layout)
    made.name = name
    return made


def ndarray(dtype: Any, shape: Any, needs_grad: bool = False) -> Ndarray:
    """Allocate an ndarray, in row-major order."""
    _refuse_gradients(needs_grad)
    kind = (ScalarNdarray, VectorNdarray, MatrixNdarray)[dtype.ndim if isinstance(dtype, MatrixType) else 0]
    return kind(dtype, shape)
