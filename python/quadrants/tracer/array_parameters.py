"""Checks the argument for an ndarray parameter, and declares how each launch passes it."""

from __future__ import annotations

from typing import Any

import numpy as np

from quadrants import _core, interop
from quadrants._core import Source, Test
from quadrants.interop import pytorch
from quadrants.lang.exception import (
    QuadrantsArgumentError,
    QuadrantsRuntimeTypeError,
)
from quadrants.storage.containers import Ndarray
from quadrants.tracer.arrays import TracedArray
from quadrants.tracer.captures import Step
from quadrants.tracer.trace import Trace
from quadrants.types.annotations import NDArray
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import BY_CODE, BY_NUMPY, DataType, resolve


def external_type(label: str, value: Any, library: _core.ArrayLibrary | None) -> tuple[DataType, tuple[int, ...]]:
    """Return the scalar type and the extents of an array that is not ours."""
    if library is not None:
        try:
            code, extents = library.describe(value)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise QuadrantsArgumentError(f"{label} cannot take this {type(value).__name__}: {cause}") from error
        return BY_CODE[code], tuple(extents)
    if not isinstance(value, np.ndarray) or hasattr(value, "_mask"):
        raise QuadrantsRuntimeTypeError(
            f"{label} needs an ndarray, or an array of NumPy, PyTorch or DLPack, not {type(value).__name__}"
        )
    if value.dtype not in BY_NUMPY:
        cause = f"has the unsupported type {value.dtype}" if value.dtype.isnative else "is not in native byte order"
        raise QuadrantsArgumentError(f"{label} {cause}")
    return BY_NUMPY[value.dtype], value.shape


def _array_type(
    label: str, annotation: NDArray, value: Any, library: _core.ArrayLibrary | None
) -> tuple[DataType, int, tuple[int, ...]]:
    """Check an array argument, and return its scalar type, its rank and the shape of its elements."""
    wanted = annotation.dtype
    if isinstance(value, Ndarray):
        dtype, rank, element = value.dtype, len(value.shape), value.element_shape
    else:
        dtype, extents = external_type(label, value, library)
        rank = max(len(extents) - (wanted.ndim if isinstance(wanted, MatrixType) else 0), 0)
        element = extents[rank:]

    if not wanted.admits(element) if isinstance(wanted, MatrixType) else wanted is not None and element:
        raise QuadrantsArgumentError(f"{label} needs elements of type {wanted}, but they have shape {element}")
    scalar = wanted.element if isinstance(wanted, MatrixType) else wanted
    if scalar is not None and resolve(scalar) is not dtype:
        error = QuadrantsRuntimeTypeError if isinstance(value, Ndarray) else QuadrantsArgumentError
        raise error(f"{label} needs an array of {resolve(scalar)}, not of {dtype}")
    if annotation.ndim not in (None, rank) and (wanted is not None or isinstance(value, Ndarray)):
        raise QuadrantsArgumentError(f"{label} needs an array of rank {annotation.ndim}, not {rank}")
    return dtype, rank, element


def _guard_gradient(trace: Trace, parent: int, value: Any) -> bool:
    """Return whether an array has a gradient, and make launches check that."""
    if isinstance(value, Ndarray):
        name, test, expected = "grad", Test.OF_TYPE, type(value.grad)
    elif pytorch.is_tensor(value):
        name, test, expected = "requires_grad", Test.EQUAL, value.requires_grad
    else:
        return False
    trace.captures.add(trace.captures.derive(parent, Source.ATTRIBUTE, name, test=test, expected=expected))
    return expected not in (False, type(None))


def array_parameter(trace: Trace, step: Step, label: str, annotation: NDArray, value: Any) -> Any:
    if isinstance(value, Ndarray) and value._storage is None:
        # One that a reset has freed may be passed. It raises only if the kernel touches it.
        trace.captures.attribute(trace.captures.guard(step, value), "_storage")
        return value
    library = interop.library_of(value)
    dtype, rank, element = _array_type(label, annotation, value, library)
    clamped = annotation.boundary == "clamp"
    if isinstance(value, np.ndarray) and not annotation.needs_grad:
        step.test = Test.NUMPY_ARRAY
        return trace.pass_array(step, dtype, rank, element, clamped)
    # All subclasses of torch.Tensor share one specialisation.
    if not pytorch.is_tensor(value):
        step.test, step.expected = Test.OF_TYPE, type(value)
    parent = trace.captures.add(step)
    if annotation.needs_grad and not _guard_gradient(trace, parent, value):
        raise QuadrantsArgumentError(f"{label} needs an array that has a gradient")
    if library is None:
        return trace.pass_ndarray(parent, value, clamped)

    def borrow(lender: _core.ArrayLibrary, suffix: str) -> TracedArray:
        loan = trace.captures.derive(parent, Source.AGAIN, test=Test.FOREIGN_ARRAY, expected=lender)
        loan.name += suffix
        return trace.pass_array(loan, dtype, rank, element, clamped)

    def find_gradient() -> TracedArray | None:
        return borrow(pytorch.gradients(), ".grad") if _guard_gradient(trace, parent, value) else None

    array = borrow(library, "")
    array.find_gradient = find_gradient  # type: ignore[method-assign]
    return array
