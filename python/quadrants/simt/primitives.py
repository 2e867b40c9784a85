"""What the compiler provides. All other cooperation is written over these."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from quadrants.lang import expr, state
from quadrants.lang.arch import amdgpu, cuda
from quadrants.lang.expr import Expr
from quadrants.tracer.arrays import TracedArray
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import resolve


def operation(name: str, *operands: Any) -> Any:
    """Emit a block operation, by its name in the op table."""
    result = state.require_trace("qd.simt").builder.block_operation(name, [expr.native(each) for each in operands])
    return result and Expr(result)


def is_on_gpu() -> bool:
    return state.require_trace("qd.simt").config.arch in (cuda, amdgpu)


def subgroup_size() -> int:
    """A kernel for the CPU is traced as for CUDA, since only code that it can reach is refused."""
    return 64 if state.require_trace("qd.simt").config.arch is amdgpu else 32


class SharedArray(TracedArray):
    """An array that a block's threads share. It starts with unspecified contents."""

    def __init__(self, shape: Any, dtype: Any) -> None:
        builder = state.require_trace("qd.simt.block.SharedArray").builder
        has_axes = shape.ndim if isinstance(shape, Expr) else isinstance(shape, Iterable)
        self._shape = tuple(map(operator.index, shape if has_axes else [shape]))
        element = dtype.shape if isinstance(dtype, MatrixType) else ()
        scalar = resolve(dtype.element if isinstance(dtype, MatrixType) else dtype)
        array = builder.declare_shared("SharedArray", scalar.code, self._shape, element)
        super().__init__(array, scalar, len(self._shape), element, False)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._shape


def shared_like(value: Expr, length: int) -> TracedArray:
    element = value.get_shape()
    array = state.builder().declare_shared("SharedArray", value.dtype.code, (length,), element)
    return TracedArray(array, value.dtype, 1, element, False)
