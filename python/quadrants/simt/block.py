"""A block of threads. Iteration `i` of a loop from zero runs as thread `i % block_dim` of its block."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from quadrants.lang import state, unbuilt
from quadrants.lang.expr import Expr
from quadrants.tracer.arrays import TracedArray
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import resolve


class SharedArray(TracedArray):
    """An array that a block's threads share. It starts with unspecified contents."""

    def __init__(self, shape: Any, dtype: Any) -> None:
        builder = state.require_trace("qd.simt.block.SharedArray").builder
        self._shape = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        element = dtype.shape if isinstance(dtype, MatrixType) else ()
        scalar = resolve(dtype.element if isinstance(dtype, MatrixType) else dtype)
        array = builder.declare_shared("SharedArray", scalar.code, self._shape, element)
        super().__init__(array, scalar, len(self._shape), element, False)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._shape


def _operation(function: str, name: str) -> Any:
    return state.require_trace(f"qd.simt.block.{function}").builder.block_operation(name)


def sync() -> None:
    """Wait until all threads of the block are here. Each then sees what the others wrote before."""
    _operation("sync", "barrier")


def mem_fence() -> None:
    """Make this thread's earlier writes visible to its block before its later ones."""
    _operation("mem_fence", "block_fence")


def thread_idx() -> Expr:
    return Expr(_operation("thread_idx", "thread_index"))


def global_thread_idx() -> Expr:
    """Return the iteration's position in its loop, counted from zero with the last axis fastest."""
    return Expr(_operation("global_thread_idx", "global_thread_index"))


def __getattr__(name: str) -> object:
    raise unbuilt.missing_attribute("qd.simt.block", name)
