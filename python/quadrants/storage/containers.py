"""What all containers share. A kernel is compiled for a field's shape, and takes an ndarray's at launch."""

from __future__ import annotations

import functools
import operator
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from quadrants import _core
from quadrants.lang import host_math, matrix, state
from quadrants.lang.exception import QuadrantsBoundsError, QuadrantsIndexError, QuadrantsRuntimeError
from quadrants.storage import display, pending
from quadrants.storage.allocation import Element, Grid, Layout
from quadrants.storage.element_views import converted, numeric
from quadrants.storage.interop import Exchange
from quadrants.storage.memory import GpuMemory, HostMemory
from quadrants.types.scalars import BY_NUMPY, DataType, f32, f64

if TYPE_CHECKING:
    from quadrants.storage.snode import SNode

# Why a container may have no storage.
UNPLACED = "is not placed: give it a shape, or pass it to an SNode's place()"
NO_GRADIENT = "has no storage: use needs_grad=True or needs_dual=True, lazy_grad() or lazy_dual(), or place() it"
FREED = "was freed by qd.reset() or qd.init()"
DESTROYED = "was freed when its SNode tree was destroyed"


class MissingStorageError(QuadrantsRuntimeError, AttributeError):
    """An attribute that exists only once there is storage for it."""


class Container(_core.Elements, Exchange):
    """An array of scalars, vectors or matrices on the device. It starts zeroed."""

    shape: tuple[int, ...]
    layout: tuple[int, ...] | None = None  # the axes from the slowest in memory, unless that is their own order
    grad: Any = None
    dual: Any = None
    _grid: Grid | None = None
    _absence = UNPLACED
    _is_viewed = False  # another library has been given a view

    def __init__(self, element: Element) -> None:
        self.dtype: DataType = element.dtype
        self.element_shape = element.shape
        self._element = element
        self._storage: _core.Storage | None = None
        self._memory: HostMemory | GpuMemory | None = None
        state.require_program().resources.add(self)

    def _bind(self, storage: _core.Storage, grid: Grid) -> None:
        """Take this storage, for good."""
        self._storage, self._grid, self.shape, self.layout = storage, grid, grid.shape, grid.layout
        self._memory = (HostMemory if storage.on_host else GpuMemory)(storage, self._element, grid)
        self._announce()

    def _announce(self) -> None:
        self._come_into_use()

    def _come_into_use(self) -> None:
        if self._storage is not None and self._memory is not None:
            self._attach(self._storage, self._placed_grid().offset, self._memory.element, state.thread)

    def _release(self, why: str = FREED) -> None:
        self._detach()
        self._storage = self._memory = None
        self._absence = why

    def _label(self) -> str:
        return "this array"

    def _live_storage(self) -> _core.Storage:
        if self._storage is None:
            raise QuadrantsRuntimeError(f"{self._label()} {self._absence}")
        return self._storage

    def _strided_storage(self) -> _core.Storage:
        """Return the storage, whose extents are `shape + element_shape`."""
        return self._live_storage()

    def _placed_grid(self) -> Grid:
        if self._grid is None:
            raise MissingStorageError(f"{self._label()} {self._absence}")
        return self._grid

    def _as_ndarray(self) -> Ndarray:
        """Return an ndarray over the same elements, for one launch."""
        return Ndarray._over(self._live_storage(), self._element, self._placed_grid())

    def _host(self, action: str) -> HostMemory | GpuMemory:
        state.require_host(action)
        pending.materialize()
        if (memory := self._memory) is None:
            raise QuadrantsRuntimeError(f"{self._label()} {self._absence}")
        return memory

    def _checked(self, key: Any) -> tuple[int, ...]:
        """Return the zero-based indices that `key` stands for."""
        grid = self._placed_grid()
        parts = matrix.flatten(() if key is None else (key,))
        if slice in map(type, parts):
            raise TypeError("only an ndarray of rank 1 can be sliced, by one slice; otherwise slice to_numpy()")
        if len(parts) != len(grid.shape):
            raise QuadrantsIndexError(f"an array of shape {grid.shape} takes {len(grid.shape)} indices, not {key!r}")
        indices = tuple(map(operator.sub, map(operator.index, parts), grid.offset))
        for axis, (index, extent, low) in enumerate(zip(indices, grid.shape, grid.offset, strict=True)):
            if not 0 <= index < extent:
                offset = f"offset is {low} and whose " if low else ""
                raise QuadrantsBoundsError(
                    f"index {index + low} is out of bounds for axis {axis}, whose {offset}extent is {extent}"
                )
        return indices

    def _get(self, key: Any) -> Any:
        """`self[key]`, where the native base class has found no plain element."""
        if (trace := state.thread.trace) is not None:
            return trace.array(self)[key]
        return self._host("indexing").element(self._checked(key))

    def _set(self, key: Any, value: Any) -> None:
        memory, index, element = self._host("assignment from plain Python"), self._checked(key), self._converted(value)
        self._before_write(key)
        memory.set_element(index, element)

    def _before_write(self, key: Any = ...) -> None:
        if (differentiator := state.thread.differentiator) is not None:
            differentiator.before_host_write(self, key)

    def _before_view(self) -> None:
        self._is_viewed = True
        if (differentiator := state.thread.differentiator) is not None:
            differentiator.before_view(self)

    def __iter__(self) -> Any:
        raise TypeError("only a kernel's `for` can loop over a field or ndarray; on the host, use to_numpy()")

    def _converted(self, value: Any) -> np.ndarray:
        """Return `value` as one element, or as one scalar for all its components."""
        element, shape = converted(value, self.dtype), self.element_shape
        if shape[1:] == (1,) and element.shape == shape[:1]:
            return element.reshape(shape)
        if element.shape not in ((), shape):
            raise ValueError(f"cannot store a value of shape {element.shape} in elements of shape {shape}")
        return element

    def has_grad(self) -> bool:
        """Whether `grad` has storage."""
        return self.grad is not None and self.grad._storage is not None

    def has_dual(self) -> bool:
        """Whether `dual` has storage."""
        return self.dual is not None and self.dual._storage is not None

    def fill(self, value: Any) -> None:
        """Set every element, on the host or inside a kernel."""
        if (trace := state.thread.trace) is not None:
            trace.array(self).fill(value)
        else:
            memory, element = self._host("fill"), self._converted(value)
            self._before_write()
            memory.fill(element)

    def to_numpy(self, dtype: Any = None, *, copy: bool | None = True) -> np.ndarray:
        """Return the elements. `copy=False` gives a view of the storage, and `copy=None` does so if it can."""
        memory = self._host("to_numpy")
        dtype = self.dtype.numpy if dtype is None else dtype.numpy if isinstance(dtype, DataType) else np.dtype(dtype)
        converts = dtype != self.dtype.numpy
        if copy is not None and not copy and (converts or isinstance(memory, GpuMemory)):
            cause = f"converting {self.dtype} to {dtype}" if converts else "this array is on a GPU, so to_numpy"
            raise ValueError(f"{cause} needs a copy")
        if converts:
            elements, ours = memory.elements(), BY_NUMPY.get(dtype)
            return np.asarray(elements if ours is None else host_math.cast(elements, ours), dtype, order="C")
        if copy or not isinstance(memory, HostMemory):
            return memory.copy_out()
        self._before_view()
        return memory.elements()

    def _accepted(self, array: Any) -> np.ndarray:
        """Return `array` in this container's shape, with a type that NumPy converts as kernels do."""
        self._host("from_numpy")
        array, shape = numeric(array), self.shape + self.element_shape
        is_column = self.element_shape[1:] == (1,) and array.shape == shape[:-1]
        has_kept_dims = len(self.element_shape) == 1 and array.shape == (*shape, 1)
        if array.shape != shape and not is_column and not has_kept_dims:
            raise ValueError(f"expected an array of shape {shape}, not {array.shape}")
        wraps = array.dtype.kind in "biu" and self.dtype.numpy.kind in "iu"
        is_plain = array.dtype == self.dtype.numpy or self.dtype in (f32, f64) or wraps
        return (array if is_plain else host_math.cast(array, self.dtype)).reshape(shape)

    def from_numpy(self, array: Any) -> None:
        """Copy in an array of shape `shape + element_shape`, and convert as a kernel does."""
        memory, array = self._host("from_numpy"), self._accepted(array)
        self._before_write()
        memory.copy_in(array)

    def copy_from(self, other: Any) -> None:
        """Copy by position, whatever the two layouts and offsets are, and convert as a kernel does."""
        other = getattr(other, "_impl", other)
        if not isinstance(other, Container):
            raise TypeError(f"copy_from needs a field or an ndarray, not {type(other).__name__}")
        target, source = self._host("copy_from"), other._host("copy_from")
        is_alike = (self.shape, self.element_shape) == (other.shape, other.element_shape)
        if is_alike and state.thread.differentiator is not None:
            return state.thread.differentiator.copy(self, other)
        self._before_write()
        if is_alike and isinstance(target, GpuMemory) and isinstance(source, GpuMemory):
            target.copy_from(source)
        else:
            target.copy_in(self._accepted(source.elements()))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        self._host("converting to a NumPy array")
        return self.to_numpy(dtype=dtype, copy=copy)

    def _summary(self) -> str:
        return display.summary(self)

    def __repr__(self) -> str:
        return f"<{self._summary()}{display.preview(self)}>"

    def __str__(self) -> str:
        return repr(self) if self._memory is None or state.thread.trace else str(self._memory.elements())

    def __reduce__(self) -> Any:
        from quadrants.storage import pickling

        return pickling.restore, (pickling.record_of(self),)

    def __deepcopy__(self, memo: Any = None) -> Any:
        from quadrants.storage import pickling

        return pickling.duplicate(self)

    __copy__ = __deepcopy__


class OfMatrices:
    element_shape: tuple[int, ...]

    @property
    def n(self) -> int:
        """The rows of an element, or the length of a vector."""
        return self.element_shape[0]

    @property
    def m(self) -> int:
        """The columns of an element, which is 1 for a vector."""
        return (*self.element_shape, 1)[1]

    @property
    def ndim(self) -> int:
        """The rank of an element, and not of the container: 1 or 2."""
        return len(self.element_shape)


class Field(Container):
    """A container that kernels know by identity. It can be declared first and placed later."""

    name = ""
    _name = ""  # a struct's member may hide `name`
    _owner: tuple[weakref.ref[Field], str] | None = None  # what this is a part of, and the suffix that selects it
    _node: SNode | None = None  # where it was placed, unless it was given a shape
    _arrangement = Layout.AOS

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        """The extents, without those of an element. It raises until the field is placed."""
        return self._placed_grid().shape

    @functools.cached_property
    def snode(self) -> SNode:
        """The node that stands for this field in its tree."""
        from quadrants.storage import snode

        return snode.leaf_of(self._leaves()[0])

    def _announce(self) -> None:
        state.require_program().new_fields.add(self)

    def parent(self, n: int = 1) -> SNode | None:
        """Return the node `n` levels above `snode`."""
        return self._leaves()[0].snode.parent(n)

    def _leaves(self) -> list[Field]:
        """Return the fields of scalars, vectors and matrices that this consists of."""
        return [self]

    def _adopt(self, part: Field | None, suffix: str) -> None:
        if part is not None:
            part._owner = weakref.ref(self), suffix

    def _path(self) -> str:
        """Name this field as the user did, or return an empty string."""
        owner = self._owner and self._owner[0]()
        return self._name if not owner or not self._owner else (owner._path() or "field") + self._owner[1]

    def _label(self) -> str:
        return f"the field '{path}'" if (path := self._path()) else f"the field <{self._summary()}>"

    def _unfinished(self) -> str | None:
        is_waiting = self._storage is None and self._absence in (UNPLACED, NO_GRADIENT)
        return f"{self._label()} {UNPLACED}" if is_waiting else None


class Ndarray(Container):
    """A container whose extents reach a kernel at launch, so that one compile serves all sizes."""

    @staticmethod
    def _over(storage: _core.Storage, element: Element, grid: Grid) -> Ndarray:
        """Make one that only kernels can use."""
        view = Ndarray.__new__(Ndarray)
        view._storage, view._element, view._grid, view._memory = storage, element, grid, None
        view.dtype, view.element_shape, view.shape, view.layout = element.dtype, element.shape, grid.shape, grid.layout
        return view

    @property
    def element_type(self) -> Any:
        """The scalar, vector or matrix type of one element."""
        return self._element.type

    def _get(self, key: Any) -> Any:
        if isinstance(key, slice) and state.thread.trace is None:
            from quadrants.storage.buffer_view import BufferView

            return BufferView.of_all(self)[key]
        return super()._get(key)

    def _release(self, why: str = FREED) -> None:
        super()._release(why)
        vars(self).update(shape=None, dtype=None)
