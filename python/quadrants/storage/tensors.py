"""Tensors: one interface over a field or an ndarray."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import Any

from quadrants.lang.suggestions import suggests_keywords
from quadrants.storage.allocation import Grid, integers
from quadrants.storage.containers import Container, Field, Ndarray
from quadrants.storage.declarations import make_field
from quadrants.storage.fields import MatrixField
from quadrants.storage.ndarrays import make_ndarray
from quadrants.types.matrices import MatrixType
from quadrants.types.structs import StructType


class Backend(enum.IntEnum):
    """What `qd.tensor` allocates: a field, whose shape is compiled in, or an ndarray."""

    FIELD = 0
    NDARRAY = 1


def _attribute(name: str) -> Any:
    def get(self: Tensor) -> Any:
        """That of the wrapped container."""
        return getattr(self._impl, name)

    return property(get)


def _method(name: str) -> Any:
    def call(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        """As on the wrapped container."""
        return getattr(self._impl, name)(*args, **kwargs)

    return call


class Tensor:
    """A wrapper for the host. Kernels see the bare container."""

    def __init__(self, impl: Container) -> None:
        if not isinstance(impl, (Field, Ndarray)):
            raise TypeError(f"a tensor wraps a field or an ndarray, not {type(impl).__name__}")
        self._impl = impl

    def _unwrap(self) -> Container:
        return self._impl

    @property
    def _backend(self) -> Backend:
        return Backend.FIELD if isinstance(self._impl, Field) else Backend.NDARRAY

    shape, dtype, layout = map(_attribute, ("shape", "dtype", "layout"))
    has_grad, has_dual, fill, from_numpy = map(_method, ("has_grad", "has_dual", "fill", "from_numpy"))
    from_torch, to_dlpack = map(_method, ("from_torch", "to_dlpack"))
    __iter__, __dlpack__, __dlpack_device__ = map(_method, ("__iter__", "__dlpack__", "__dlpack_device__"))

    @functools.cached_property
    def grad(self) -> Tensor | None:
        """The gradient as a tensor, or None."""
        return None if self._impl.grad is None else wrap(self._impl.grad)

    def __getitem__(self, key: Any) -> Any:
        return self._impl[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._impl[key] = value

    def _exported(self, method: str, **options: Any) -> Any:
        # A matrix field would drop the last axis of a single column, where an ndarray keeps it.
        if isinstance(self._impl, MatrixField):
            options["keep_dims"] = self._impl.ndim == 2
        return getattr(self._impl, method)(**options)

    def to_numpy(self, dtype: Any = None, *, copy: bool | None = True) -> Any:
        """As on the wrapped container, but with the shape that an ndarray would give."""
        return self._exported("to_numpy", copy=copy, **({} if dtype is None else {"dtype": dtype}))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.to_numpy(dtype, copy=copy)

    def to_torch(self, device: Any = None, *, copy: bool | None = True) -> Any:
        """As on the wrapped container, but with the shape that an ndarray would give."""
        return self._exported("to_torch", device=device, copy=copy)

    def copy_from(self, other: Tensor | Container) -> None:
        """Copy from a tensor or a container of the same backend."""
        source = other if isinstance(other, Tensor) else Tensor(other)
        if source._backend is not self._backend:
            raise TypeError(f"copy_from needs the backend {self._backend.name}, not {source._backend.name}")
        self._impl.copy_from(source._impl)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._impl!r})"

    def __reduce__(self) -> Any:
        return wrap, (self._impl,)


class VectorTensor(Tensor):
    """What `qd.tensor` and `qd.wrap` return when the elements are vectors."""

    element_shape = _attribute("element_shape")


class MatrixTensor(Tensor):
    """What `qd.tensor` and `qd.wrap` return when the elements are matrices."""

    element_shape = _attribute("element_shape")


def wrap(impl: Container) -> Tensor:
    """Return a tensor over an existing field or ndarray."""
    rank = len(impl._element.shape) if isinstance(impl, Container) and hasattr(impl, "_element") else 0
    return (Tensor, VectorTensor, MatrixTensor)[rank](impl)


wrap.__module__ = "quadrants"  # Pickles name it, and this is the name that will last.


@suggests_keywords
def tensor(
    dtype: Any,
    shape: Any,
    *,
    backend: Backend | int = Backend.NDARRAY,
    layout: Sequence[int] | None = None,
    needs_grad: bool = False,
) -> Tensor:
    """Allocate a tensor. `layout` lists the axes from the slowest in memory to the fastest."""
    if backend not in list(Backend):
        raise ValueError(f"backend must be qd.Backend.FIELD or qd.Backend.NDARRAY, not {backend!r}")
    if isinstance(dtype, StructType):
        raise ValueError("a tensor cannot hold structs; use a field")
    if layout is not None and isinstance(dtype, MatrixType):
        raise TypeError("only a tensor of scalars takes a layout")
    grid = Grid.of(shape)
    if layout is not None:
        try:
            order = integers(layout, "a layout")
        except TypeError as error:
            raise ValueError(str(error)) from None
        if sorted(order) != list(grid.order):
            raise ValueError(f"layout must be a permutation of the {len(grid.shape)} axes, not {layout!r}")
        grid = grid._replace(order=order)
    make = make_field if backend == Backend.FIELD else make_ndarray
    return wrap(make(dtype, grid, needs_grad=needs_grad))
