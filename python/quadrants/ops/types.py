"""Types, conversions, and arrays of one value."""

from __future__ import annotations

from typing import Any

import numpy as np

from quadrants import _core
from quadrants.fusion import recording
from quadrants.fusion.fused import operation
from quadrants.fusion.placeholder import Placeholder, as_array, copied
from quadrants.lang.exception import QuadrantsTypeError
from quadrants.ops.manipulation import broadcast_to
from quadrants.types.scalars import BY_CODE, BY_NUMPY, DataType, f16, f64, is_real

__all__ = ["asarray", "astype", "full", "full_like", "ones", "ones_like", "zeros", "zeros_like"]

_BY_NAME = {f"torch.{each.numpy_name}": each for each in BY_CODE.values()}


def resolved(dtype: Any) -> DataType:
    """Takes our types, PyTorch's, and whatever NumPy takes."""
    if isinstance(dtype, DataType):
        return dtype
    try:
        if dtype is not None:
            return _BY_NAME.get(str(dtype)) or BY_NUMPY[np.dtype(dtype)]
    except (TypeError, KeyError):
        pass
    raise QuadrantsTypeError(f"{dtype!r} is not a type that qd.ops supports")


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
    owner = recording.current()
    return Placeholder(owner.graph.cast(owner.node_of(x), resolved(dtype).code))


@operation
def asarray(obj: Any, /, *, dtype: Any = None) -> Any:
    if isinstance(obj, (list, tuple)):
        obj = np.array(obj)
    owner = recording.current()
    return (
        as_array(obj) if dtype is None else Placeholder(owner.graph.convert(owner.node_of(obj), resolved(dtype).code))
    )


@operation
def full(shape: Any, fill_value: Any, *, dtype: Any = None) -> Any:
    return copied(broadcast_to(asarray(fill_value, dtype=dtype), shape))


@operation
def zeros(shape: Any, *, dtype: Any = None) -> Any:
    return full(shape, 0, dtype=f64 if dtype is None else dtype)


@operation
def ones(shape: Any, *, dtype: Any = None) -> Any:
    return full(shape, 1, dtype=f64 if dtype is None else dtype)


@operation
def full_like(x: Any, /, fill_value: Any, *, dtype: Any = None) -> Any:
    x = as_array(x)
    return full(x.shape, fill_value, dtype=x.dtype if dtype is None else dtype)


@operation
def zeros_like(x: Any, /, *, dtype: Any = None) -> Any:
    return full_like(x, 0, dtype=dtype)


@operation
def ones_like(x: Any, /, *, dtype: Any = None) -> Any:
    return full_like(x, 1, dtype=dtype)
