"""Operations that rearrange elements."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from quadrants.fusion import recording
from quadrants.fusion.fused import operation
from quadrants.fusion.placeholder import Placeholder, as_array
from quadrants.fusion.symbols import host_integer
from quadrants.lang.exception import QuadrantsArgumentError, QuadrantsIndexError, QuadrantsTypeError

__all__ = [
    "broadcast_to",
    "copy",
    "expand_dims",
    "flip",
    "matrix_transpose",
    "pad",
    "permute_dims",
    "reshape",
    "squeeze",
]


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and type(value) is not Placeholder else [value]


def _shape(shape: Any) -> list[int]:
    return [host_integer(extent, "an extent") for extent in _several(shape)]


def axes_of(x: Placeholder, axis: Any) -> list[int]:
    """Return `axis` as a list that counts from the front. None stands for all."""
    try:
        axes = range(x.ndim) if axis is None else [operator.index(each) for each in _several(axis)]
        return x._graph().checked_axes(x._node(), list(axes))
    except TypeError:
        raise QuadrantsTypeError(f"an axis must be an integer, or a tuple of them, not {axis!r}") from None


@operation
def copy(x: Any, /) -> Any:
    """Return the same elements as an array of their own."""
    return Placeholder(recording.current().graph.copy(as_array(x)._node()))


@operation
def broadcast_to(x: Any, /, shape: Any) -> Any:
    """Repeat along new leading axes, and along those of extent 1."""
    x = as_array(x)
    return x._view(x._graph().broadcast_to(x._node(), _shape(shape)))


@operation
def reshape(x: Any, /, shape: Any, *, copy: bool | None = None) -> Any:
    """In row-major order. One extent may be -1."""
    x = as_array(x)
    return x._view(x._graph().reshape(x._node(), _shape(shape)))


@operation
def permute_dims(x: Any, /, axes: Any) -> Any:
    """Axis `i` of the result is axis `axes[i]` of `x`."""
    x = as_array(x)
    return x._view(x._graph().permute_dims(x._node(), axes_of(x, axes)))


@operation
def matrix_transpose(x: Any, /) -> Any:
    """Swap the last two axes."""
    x = as_array(x)
    return permute_dims(x, (*range(x.ndim - 2), -1, -2))


@operation
def expand_dims(x: Any, /, axis: int = 0) -> Any:
    """Insert an axis of extent 1."""
    x, axis = as_array(x), operator.index(axis)
    if not -x.ndim - 1 <= axis <= x.ndim:
        raise QuadrantsIndexError(f"{x._graph().describe(x._node())} cannot get a new axis at {axis}")
    return x._view(x._graph().expand_dims(x._node(), axis % (x.ndim + 1)))


@operation
def squeeze(x: Any, /, axis: Any = None) -> Any:
    """Drop these axes of extent 1, or by default all such axes."""
    x = as_array(x)
    axes = [i for i, extent in enumerate(x.shape) if extent == 1] if axis is None else axes_of(x, axis)
    return x._view(x._graph().drop_axes(x._node(), axes))


@operation
def flip(x: Any, /, axis: Any = None) -> Any:
    """Reverse the order along these axes, or by default along all."""
    x = as_array(x)
    axes = axes_of(x, axis)
    return x[tuple(slice(None, None, -1 if each in axes else 1) for each in range(x.ndim))]


@operation
def pad(x: Any, /, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    """As `np.pad`, with one value. `pad_width` is a width, a (before, after) pair, or a pair for each axis."""
    x = as_array(x)
    if mode != "constant":
        raise QuadrantsArgumentError(f"pad has only the mode 'constant', not {mode!r}")
    rows = [_several(each) for each in _several(pad_width.tolist() if isinstance(pad_width, np.ndarray) else pad_width)]
    if not any(isinstance(each, Iterable) for each in _several(pad_width)):
        rows = [[width for row in rows for width in row]]
    if len(rows) not in (1, x.ndim) or any(len(row) not in (1, 2) for row in rows):
        raise QuadrantsArgumentError(f"the widths {pad_width} do not suit {x._graph().describe(x._node())}")
    rows *= x.ndim if len(rows) == 1 else 1
    before, after = ([host_integer(row[end], "a width") for row in rows] for end in (0, -1))
    return Placeholder(x._graph().pad(x._node(), before, after, recording.current().node_of(constant_values)))
