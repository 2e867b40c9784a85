"""Checks the argument for an ndarray parameter, and declares how each launch passes it."""

from __future__ import annotations

from typing import Any

import numpy as np

from quadrants._core import Test
from quadrants.lang.exception import (
    QuadrantsArgumentError,
    QuadrantsRuntimeTypeError,
)
from quadrants.storage.containers import Ndarray
from quadrants.tracer.captures import Step
from quadrants.tracer.trace import Trace
from quadrants.types.annotations import NDArray
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import BY_NUMPY, DataType, resolve


def _array_type(label: str, annotation: NDArray, value: Any) -> tuple[DataType, int, tuple[int, ...]]:
    """Check an array argument, and return its scalar type, its rank and the shape of its elements."""
    wanted = annotation.dtype
    if isinstance(value, Ndarray):
        dtype, rank, element = value.dtype, len(value.shape), value.element_shape
    elif isinstance(value, np.ndarray) and not hasattr(value, "_mask"):
        if value.dtype not in BY_NUMPY:
            cause = (
                "is not in native byte order" if not value.dtype.isnative else f"has the unsupported type {value.dtype}"
            )
            raise QuadrantsArgumentError(f"{label} {cause}")
        rank = max(value.ndim - (wanted.ndim if isinstance(wanted, MatrixType) else 0), 0)
        dtype, element = BY_NUMPY[value.dtype], value.shape[rank:]
    else:
        raise QuadrantsRuntimeTypeError(f"{label} needs an ndarray or a NumPy array, not {type(value).__name__}")

    if not wanted.admits(element) if isinstance(wanted, MatrixType) else wanted is not None and element:
        raise QuadrantsArgumentError(f"{label} needs elements of type {wanted}, but they have shape {element}")
    scalar = wanted.element if isinstance(wanted, MatrixType) else wanted
    if scalar is not None and resolve(scalar) is not dtype:
        error = QuadrantsRuntimeTypeError if isinstance(value, Ndarray) else QuadrantsArgumentError
        raise error(f"{label} needs an array of {resolve(scalar)}, not of {dtype}")
    if annotation.ndim not in (None, rank) and (wanted is not None or isinstance(value, Ndarray)):
        raise QuadrantsArgumentError(f"{label} needs an array of rank {annotation.ndim}, not {rank}")
    return dtype, rank, element


def array_parameter(trace: Trace, step: Step, label: str, annotation: NDArray, value: Any) -> Any:
    if annotation.needs_grad:
        raise NotImplementedError("gradients are not implemented yet")
    if isinstance(value, Ndarray) and value._storage is None:
        # One that a reset has freed may be passed. It raises only if the kernel touches it.
        trace.captures.attribute(trace.captures.guard(step, value), "_storage")
        return value
    dtype, rank, element = _array_type(label, annotation, value)
    clamped = annotation.boundary == "clamp"
    if isinstance(value, Ndarray):
        step.test, step.expected = Test.OF_TYPE, type(value)
        return trace.pass_ndarray(trace.captures.add(step), value, clamped)
    step.test = Test.NUMPY_ARRAY
    return trace.pass_array(step, dtype, rank, element, clamped)
