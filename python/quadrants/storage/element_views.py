"""The vectors and matrices that the host gets from a container. They read and write its memory."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from quadrants.lang import host_math, matrix, state
from quadrants.lang.matrix import Matrix, Vector
from quadrants.types.scalars import BY_NUMPY, DataType

if TYPE_CHECKING:
    from quadrants.storage.memory import GpuMemory

_COMPONENTS = {"x": 0, "y": 1, "z": 2, "w": 3}
_F32_MAX = float(np.finfo(np.float32).max)


def numeric(value: Any) -> np.ndarray:
    """NumPy would turn None into NaN, parse text, and drop imaginary parts and masks."""
    if isinstance(value, np.ndarray) and hasattr(value, "_mask"):
        raise TypeError("a masked array cannot be stored; use its filled()")
    array = host_math.as_array(value)
    kind = array.dtype.kind
    if kind in "cmMSUT" or (kind == "O" and not all(isinstance(item, numbers.Real) for item in array.flat)):
        found = repr(value) if array.ndim == 0 else f"an array of {array.dtype}"
        raise TypeError(f"only real numbers can be stored, not {found}")
    return array


def converted(value: Any, dtype: DataType) -> np.ndarray:
    array = numeric(value)
    matrix.warn_if_truncated(array, dtype.numpy)
    return host_math.cast(array, dtype)


def _is_pair_of_ints(key: Any) -> bool:
    return type(key) is tuple and len(key) == 2 and type(key[0]) is int and type(key[1]) is int


class _HostMatrix(Matrix):
    """Its entries are a NumPy view. Programs use these in loops, so single components take a short path."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        return self.entries.item(key) if _is_pair_of_ints(key) else super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if state.thread.trace is not None:
            state.require_host("changing a host vector or matrix")
        entries, kind = self.entries, type(value)
        # NumPy stores these as a kernel would.
        code = entries.dtype.char
        is_plain = (kind is float and code in "fd") or (kind is int and code in "fdil" and abs(value) < 2**31)
        if not (is_plain and -_F32_MAX < value < _F32_MAX):
            value = converted(value, BY_NUMPY[entries.dtype])
        if (differentiator := state.thread.differentiator) is not None:
            differentiator.before_component_write(entries, matrix.numpy_index(key))
        entries[key if type(key) is int else matrix.numpy_index(key)] = value


def _component(name: str) -> property:
    position = _COMPONENTS[name]

    def read(self: Vector) -> Any:
        return self.entries.item(position) if position < len(self.entries) else self.__getattr__(name)

    return property(read)


class _HostVector(_HostMatrix, Vector):
    __slots__ = ()
    x, y, z, w = map(_component, _COMPONENTS)

    def __getitem__(self, key: Any) -> Any:
        return self.entries.item(key) if type(key) is int else Vector.__getitem__(self, key)

    def __setattr__(self, name: str, value: Any) -> None:
        if (position := _COMPONENTS.get(name)) is not None and position < len(self.entries):
            self[position] = value
        else:
            super().__setattr__(name, value)


def element_reader(array: np.ndarray, element_rank: int) -> Callable[[tuple[int, ...]], Any]:
    """Return what gives the element of `array` at zero-based indices."""
    if element_rank == 0:
        return array.item
    kind, new, set_entries = (
        (_HostVector, _HostMatrix)[element_rank - 1],
        object.__new__,
        vars(Matrix)["entries"].__set__,
    )

    def view(index: tuple[int, ...]) -> Matrix:
        made = new(kind)
        set_entries(made, array[index])
        return made

    return view


class _GpuMatrix(Matrix):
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
        if (differentiator := state.thread.differentiator) is not None:
            differentiator.before_component_write(self, matrix.numpy_index(key))
        self._memory.write(np.asarray(self._offsets[matrix.numpy_index(key)]), value)


class _GpuVector(_GpuMatrix, Vector):
    pass


def gpu_view(memory: GpuMemory, offsets: np.ndarray) -> Matrix:
    """Make the vector or matrix whose entries lie at these distances in bytes."""
    view: Matrix = object.__new__(_GpuVector if offsets.ndim == 1 else _GpuMatrix)
    vars(view).update(_memory=memory, _offsets=offsets)
    return view
