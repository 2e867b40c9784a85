"""Windows on ndarrays of rank 1. Their offset and size reach a kernel at launch."""

from __future__ import annotations

import operator
import types
import typing
from typing import TYPE_CHECKING, Any

import numpy as np

from quadrants._core import Source, Test
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeTypeError
from quadrants.storage.containers import Ndarray
from quadrants.storage.tensors import Tensor
from quadrants.tracer.arrays import TracedArray, TracedView
from quadrants.types.annotations import NDArray
from quadrants.types.scalars import i32

if TYPE_CHECKING:
    from quadrants.tracer.captures import Step
    from quadrants.tracer.trace import Trace


class BufferView:
    """A window on an ndarray of rank 1, also written `a[lo:hi]`. A kernel's indices count from its start."""

    arr: Any
    offset: int
    size: int

    __class_getitem__ = classmethod(types.GenericAlias)  # type: ignore[var-annotated]

    def __new__(cls, arr: Any, offset: Any, size: Any) -> Any:
        if isinstance(arr, TracedArray):
            return arr.subview(offset, size)
        state.require_host("a BufferView of anything but an ndarray")
        arr = _viewable(arr)
        return cls._within(arr, 0, arr.shape[0], offset, size)

    @classmethod
    def of_all(cls, arr: Any) -> BufferView:
        """Return a window on the whole of an ndarray."""
        return cls(arr, 0, _viewable(arr).shape[0])

    @classmethod
    def _within(cls, arr: Any, start: int, extent: int, offset: Any, size: Any) -> BufferView:
        offset, size = operator.index(offset), operator.index(size)
        if offset < 0 or size < 0 or offset + size > extent:
            raise ValueError(f"a view with offset {offset} and size {size} is out of range for {extent} elements")
        view = object.__new__(cls)
        view.arr, view.offset, view.size = arr, start + offset, size
        return view

    @property
    def shape(self) -> tuple[int]:
        """The window's size, as a tuple of one."""
        return (self.size,)

    def get_ndarray(self) -> Any:
        """Return the whole array behind the window."""
        return self.arr

    def subview(self, offset: int, size: int) -> BufferView:
        """Return a window on this one."""
        return self._within(self.arr, self.offset, self.size, offset, size)

    def __getitem__(self, key: slice) -> BufferView:
        if not isinstance(key, slice):
            raise TypeError("on the host, a BufferView can only be sliced; its elements are for kernels")
        start, stop, step = key.indices(self.size)
        if step != 1:
            raise ValueError(f"a slice for a BufferView needs step 1, not {step}")
        return self.subview(start, max(stop - start, 0))

    def __repr__(self) -> str:
        whole = self.arr._summary() if isinstance(self.arr, Ndarray) else f"a NumPy array of {self.arr.dtype}"
        return f"<BufferView of <{whole}>, offset {self.offset}, size {self.size}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.arr.__array__(dtype, copy=copy)[self.offset : self.offset + self.size]

    def __reduce__(self) -> Any:
        return BufferView, (self.arr, self.offset, self.size)


BufferView.__module__ = "quadrants"  # Pickles name it, and this is the name that will last.


def _viewable(arr: Any) -> Any:
    arr = arr._impl if isinstance(arr, Tensor) else arr
    if isinstance(arr, Ndarray):
        arr._live_storage()
        if arr.grad is not None:
            raise TypeError("a BufferView cannot be made of an ndarray with gradients")
    elif not isinstance(arr, np.ndarray):
        raise TypeError(f"a BufferView needs an ndarray, not {type(arr).__name__}")
    if len(arr.shape) != 1:
        raise TypeError(f"a BufferView needs an ndarray of rank 1, not one of shape {arr.shape}")
    return arr


def is_view_annotation(annotation: Any) -> bool:
    return annotation is BufferView or typing.get_origin(annotation) is BufferView


def pass_view(trace: Trace, parent: int, label: str, view: BufferView, dtype: Any = None) -> Any:
    """Declare the parameters that each launch takes from the view at step `parent`."""
    from quadrants.tracer.array_parameters import array_parameter

    captures = trace.captures

    def step_for(name: str) -> Step:
        step = captures.derive(parent, Source.ATTRIBUTE, name)
        step.name, step.is_argument = captures.steps[parent].name, True
        return step

    array = array_parameter(trace, step_for("arr"), label, NDArray(dtype, 1), view.arr)
    if not isinstance(array, TracedArray):
        return array  # A reset has freed it, so it raises if it is touched.
    return TracedView(array, trace.pass_scalar(step_for("offset"), i32), trace.pass_scalar(step_for("size"), i32))


def view_parameter(trace: Trace, step: Step, label: str, annotation: Any, value: Any) -> Any:
    if not isinstance(value, BufferView):
        raise QuadrantsRuntimeTypeError(f"{label} needs a BufferView, such as `a[2:5]`, not {type(value).__name__}")
    step.test, step.expected = Test.OF_TYPE, type(value)
    return pass_view(trace, trace.captures.add(step), label, value, *typing.get_args(annotation)[:1])
