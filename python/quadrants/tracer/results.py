"""Turns the flat scalars that a kernel returns into the value that its annotation describes."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from quadrants.lang import matrix, structs
from quadrants.lang.checkpoints import StatusType
from quadrants.lang.exception import QuadrantsSyntaxError
from quadrants.tracer.frame import Frame
from quadrants.tracer.inlining import result_annotations
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import DataType, resolve
from quadrants.types.structs import StructType


def _rebuilt(kind: Any, scalars: Iterator[Any]) -> Any:
    if isinstance(kind, tuple):
        return tuple([_rebuilt(part, scalars) for part in kind])
    if isinstance(kind, StructType):
        return structs.of_type(kind, {name: _rebuilt(member, scalars) for name, member in kind.members.items()})
    if isinstance(kind, MatrixType):
        entries = list(itertools.islice(scalars, math.prod(kind.shape)))
        return matrix.from_numpy(np.array(entries, resolve(kind.element).numpy).reshape(kind.shape))
    return kind.status_of(next(scalars)) if isinstance(kind, StatusType) else next(scalars)


def _regroup(kind: Any, flat: list[Any]) -> Any:
    return _rebuilt(kind, iter(flat))


def _type_of(result: Any) -> Any:
    if isinstance(result, structs.Struct):
        return StructType(result._member_types, result._methods)
    return MatrixType(result.get_shape(), result.dtype) if result.get_shape() else result.dtype


def result_type(frame: Frame) -> Any:
    """Return the type of what the kernel returns, a tuple of types, or None."""
    if frame.source.has_checkpoints:
        return StatusType(frame.trace.checkpoint_labels)
    annotation = frame.source.annotations.get("return")
    if annotation is not None and not frame.returns:
        raise QuadrantsSyntaxError(f"{frame.source.heading()}this kernel has a return type, but returns nothing")
    kinds = tuple(_type_of(result) for _, result in frame.returns)
    return kinds if result_annotations(annotation) is not None else kinds[0] if kinds else None


def result_converter(kind: Any) -> Callable[[list[Any]], Any] | None:
    """Return what turns the kernel's flat results into its return value, unless that is one scalar or nothing."""
    return None if kind is None or isinstance(kind, DataType) else functools.partial(_regroup, kind)
