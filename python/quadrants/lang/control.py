"""Run-time control flow for the libraries that are plain Python functions, which run while a kernel is traced."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from quadrants.lang import expr, state
from quadrants.lang.expr import Expr


def variable(initial: Any) -> Expr:
    return Expr(state.builder().declare("", expr.native(initial)))


@contextlib.contextmanager
def when(condition: Any) -> Iterator[None]:
    state.builder().begin_if(expr.native(condition))
    yield
    state.builder().end()


def otherwise() -> None:
    """Make the rest of a `when` block its other arm."""
    state.builder().begin_else()


@contextlib.contextmanager
def serial_for(begin: Any, end: Any) -> Iterator[Expr]:
    yield Expr(state.builder().begin_for([[expr.native(begin), expr.native(end)]], False)[0])
    state.builder().end()


@contextlib.contextmanager
def parallel_for(count: Any, block_dim: int | None = None) -> Iterator[Expr]:
    trace = state.require_trace()
    index = Expr(trace.builder.begin_for([[0, expr.native(count)]], True)[0])
    trace.block_dim = block_dim or trace.config.default_gpu_block_dim
    if block_dim is not None:
        trace.builder.set_block_dim(block_dim)
    yield index
    trace.builder.end()


@contextlib.contextmanager
def one_step() -> Iterator[None]:
    """A resumed launch skips all of these top-level statements or none, as it does a parallel context."""
    trace = state.require_trace()
    if not trace.frames[0].source.has_checkpoints or trace.open_overlaps:
        yield
        return
    trace.builder.begin_fork()
    trace.builder.begin_section()
    yield
    trace.builder.end_stage()
    trace.builder.end_stage()


@contextlib.contextmanager
def forever() -> Iterator[None]:
    state.builder().begin_loop()
    yield
    state.builder().end()


def break_if(condition: Any) -> None:
    with when(condition):
        state.builder().break_loop()


def fail_if(condition: Any, *message: str | Expr) -> None:
    """Unlike an assertion, no option turns this off."""
    with when(condition):
        state.builder().fail([piece if isinstance(piece, str) else (piece.read().node, "") for piece in message])


@contextlib.contextmanager
def bounds_checks(enabled: bool) -> Iterator[None]:
    """Leave out the checks of indices that are known to be in range, or go back to what the options ask for."""
    trace = state.require_trace()
    outer = trace.builder.check_bounds(enabled and trace.config.check_out_of_bound)
    try:
        yield
    finally:
        trace.builder.check_bounds(outer)
