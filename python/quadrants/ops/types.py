"""Types, conversions, and arrays of one value."""

from __future__ import annotations

from typing import Any

import numpy as np

from quadrants import _core
from quadrants.fusion import recording
from quadrants.fusion.element_types import resolved
from quadrants.fusion.fused import operation
from quadrants.fusion.placeholder import Placeholder, as_array, copied
from quadrants.ops.manipulation import broadcast_to
from quadrants.types.scalars import BY_CODE, DataType, f16, f64, is_real

__all__ = ["asarray", "astype", "full", "full_like", "ones", "ones_like", "zeros", "zeros_like"]


def promoted(name: str, *operands: Any) -> list[Any]:
    """Return the operands in their common type."""
    owner = recording.current()
    nodes = [owner.node_of(each) for each in operands]
    code = owner.graph.common_type(name, nodes)
    return [Placeholder(owner.graph.convert(node, code)) for node in nodes]


def float_type(dtype: DataType) -> DataType:
    return dtype if is_real(dtype) else BY_CODE[_core.promoted_type(dtype.code, f16.code)]


@operation
def astype(x: Any, dtype: Any, /, *, copy: bool = True) -> Any:
    """Convert as a kernel's cast does: a float saturates on its way to an integer, and NaN gives 0."""
    if not copy and type(x) is Placeholder and x._type is resolved(dtype):
        return x
    owner = recording.current()
    return Placeholder(owner.graph.cast(owner.node_of(x), resolved(dtype).code))


@operation
def asarray(obj: Any, /, *, dtype: Any = None) -> Any:
    """Make an array of a number, a nested list or another array."""
    if isinstance(obj, (list, tuple)):
        obj = np.array(obj)
    owner = recording.current()
    return (
        as_array(obj) if dtype is None else Placeholder(owner.graph.convert(owner.node_of(obj), resolved(dtype).code))
    )


@operation
def full(shape: Any, fill_value: Any, *, dtype: Any = None) -> Any:
    """Without `dtype`, the type follows from `fill_value`."""
    return copied(broadcast_to(asarray(fill_value, dtype=dtype), shape))


@operation
def zeros(shape: Any, *, dtype: Any = None) -> Any:
    """The default type is f64, as in NumPy."""
    return full(shape, 0, dtype=f64 if dtype is None else dtype)


@operation
def ones(shape: Any, *, dtype: Any = None) -> Any:
    """The default type is f64, as in NumPy."""
    return full(shape, 1, dtype=f64 if dtype is None else dtype)


@operation
def full_like(x: Any, /, fill_value: Any, *, dtype: Any = None) -> Any:
    """With the shape of `x`, and by default its type."""
    x = as_array(x)
    return full(x.shape, fill_value, dtype=x._type if dtype is None else dtype)


@operation
def zeros_like(x: Any, /, *, dtype: Any = None) -> Any:
    """With the shape of `x`, and by default its type."""
    return full_like(x, 0, dtype=dtype)


@operation
def ones_like(x: Any, /, *, dtype: Any = None) -> Any:
    """With the shape of `x`, and by default its type."""
    return full_like(x, 1, dtype=dtype)
