"""Annotations for parameters that are not passed by value."""

from __future__ import annotations

import types
import typing
from typing import Any

from quadrants.lang.exception import QuadrantsTypeError
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import is_scalar_type


class Template:
    """Marks a static kernel parameter, or a func parameter that is passed by reference."""


class Ref:
    """Marks a parameter of type `dtype` that a func takes by reference."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype


class NDArray:
    """Marks an array parameter: a Quadrants ndarray or a NumPy array. What is left None is taken from the argument."""

    def __init__(
        self,
        dtype: Any = None,
        ndim: int | None = None,
        element_dim: int | None = None,
        element_shape: tuple[int, ...] | None = None,
        needs_grad: bool | None = None,
        boundary: str = "unsafe",
    ) -> None:
        if boundary not in ("unsafe", "clamp"):
            raise ValueError(f"boundary must be 'unsafe' or 'clamp', not {boundary!r}")
        if element_dim not in (None, 0, 1, 2):
            raise ValueError(f"element_dim must be 0, 1 or 2, not {element_dim!r}")
        if not (dtype is None or is_scalar_type(dtype) or isinstance(dtype, MatrixType)):
            raise QuadrantsTypeError(f"{dtype!r} is not a scalar, vector or matrix type")
        if not isinstance(dtype, MatrixType) and (element_shape or element_dim):
            dtype = MatrixType(tuple(element_shape or [None] * (element_dim or 0)), dtype)
        self.dtype = dtype
        self.ndim = ndim
        self.needs_grad = needs_grad
        self.boundary = boundary

    def __or__(self, other: None) -> OrNone:
        return OrNone(self) if other is None else NotImplemented

    __ror__ = __or__

    def __class_getitem__(cls, arguments: Any) -> NDArray:
        return cls(*arguments) if isinstance(arguments, tuple) else cls(arguments)


class OrNone:
    """`annotation | None`, for an annotation that is no class and so cannot be part of a union."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation


def without_none(annotation: Any) -> Any:
    """Return `T` for `T | None`, and None for any other annotation."""
    if isinstance(annotation, OrNone):
        return annotation.annotation
    if typing.get_origin(annotation) not in (typing.Union, types.UnionType):
        return None
    parts = [part for part in typing.get_args(annotation) if part is not types.NoneType]
    return parts[0] if len(parts) == 1 else None


template = Template
ndarray = NDArray
ref = Ref
