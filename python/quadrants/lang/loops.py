"""What loops iterate over, and their configuration."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from quadrants.lang import matrix, state
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.lang.operand import Operand
from quadrants.lang.suggestions import suggests_keywords
from quadrants.types.scalars import is_integral


def _is_integer(value: Any) -> bool:
    if isinstance(value, Expr):
        return not value.get_shape() and is_integral(value.dtype)
    return isinstance(value, (int, np.integer))


class ndrange:
    """A box of indices. Each dimension is `n` or `(begin, end)`; `axes` lists them from the slowest to the fastest."""

    def __init__(self, *dims: Any, axes: Sequence[int] | None = None) -> None:
        self.bounds: list[tuple[Any, ...]] = []
        for dim in dims:
            is_pair = isinstance(dim, (tuple, list)) or (isinstance(dim, Operand) and dim.ndim > 0)
            bounds = tuple(dim) if is_pair else (0, dim)
            if len(bounds) != 2:
                raise QuadrantsSyntaxError("each dimension of an ndrange is an extent or a pair (begin, end)")
            if not all(map(_is_integer, bounds)):
                raise QuadrantsTypeError("the bounds of an ndrange must be integers")
            self.bounds.append(bounds)
        self.axes = list(range(len(dims)) if axes is None else axes)
        if not all(isinstance(axis, (int, np.integer)) for axis in self.axes):
            raise QuadrantsTypeError("the axes of an ndrange must be static integers")
        if sorted(self.axes) != list(range(len(dims))):
            raise QuadrantsSyntaxError(f"axes must be a permutation of the {len(dims)} dimensions, not {axes}")

    def in_declared_order(self, indices: Sequence[Any]) -> tuple[Any, ...]:
        """Rearrange indices that are listed from the slowest axis to the fastest."""
        return tuple(indices[self.axes.index(dim)] for dim in range(len(indices)))

    def __length_hint__(self) -> int:
        return math.prod(len(range(*bounds)) for bounds in self.bounds)

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        return map(self.in_declared_order, itertools.product(*(range(*self.bounds[axis]) for axis in self.axes)))

    def grouped(self) -> grouped:
        """The same loop, with its indices in one vector."""
        return grouped(self)


class grouped:
    """Makes a loop over an ndrange or a container give its indices as one vector."""

    def __init__(self, indices: Any) -> None:
        self.indices = indices

    def __length_hint__(self) -> int:
        return self.indices.__length_hint__()

    def __iter__(self) -> Iterator[Any]:
        return (matrix.from_numpy(np.array(index, np.int64)) for index in self.indices)


class LoopConfig(NamedTuple):
    is_serial: bool = False
    block_dim: int | None = None


@suggests_keywords
def loop_config(
    *,
    block_dim: int | None = None,
    serialize: bool = False,
    parallelize: int | None = None,
    block_dim_adaptive: bool = True,
    bit_vectorize: bool = False,
    name: str | None = None,
) -> None:
    """Configure the next run-time `for`. On the CPU, only making it serial has an effect."""
    trace = state.require_trace("qd.loop_config")
    earlier = trace.next_loop
    if block_dim is not None and (block_dim := operator.index(block_dim)) & (block_dim - 1) and block_dim % 32:
        raise QuadrantsCompilationError(f"block_dim must be a power of two or a multiple of 32, not {block_dim}")
    trace.next_loop = LoopConfig(
        earlier.is_serial or bool(serialize or parallelize == 1),
        earlier.block_dim if block_dim is None else block_dim,
    )
