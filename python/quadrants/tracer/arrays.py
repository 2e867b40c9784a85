"""Fields and ndarrays as a kernel sees them."""

from __future__ import annotations

from typing import Any

from quadrants.lang import expr, state
from quadrants.lang.exception import QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.types.scalars import DataType


class TracedArray:
    def __init__(self, id: int, dtype: DataType, rank: int, element_shape: tuple[int, ...], is_field: bool) -> None:
        self.id = id
        self.dtype = dtype
        self.rank = rank
        self.element_shape = element_shape
        self.is_field = is_field

    @property
    def shape(self) -> tuple[Expr, ...]:
        return tuple(Expr(state.builder().extent(self.id, axis)) for axis in range(self.rank))

    @property
    def n(self) -> int:
        return self.element_shape[0]

    @property
    def m(self) -> int:
        return (*self.element_shape, 1)[1]

    def __getitem__(self, key: Any) -> Expr:
        indices = []
        for part in key if isinstance(key, (tuple, list)) else (key,):
            if isinstance(part, slice):
                raise QuadrantsTypeError("an array cannot be sliced inside a kernel")
            if isinstance(part, int) and part < 0 and not self.is_field:
                raise QuadrantsSyntaxError("negative indices do not count from the end inside a kernel")
            if part is not None and not (isinstance(part, tuple) and not part):
                indices.append(expr.native(part))
        return Expr(state.builder().element(self.id, indices))

    def __iter__(self) -> Any:
        raise QuadrantsTypeError("an array cannot be unpacked or looped over while compiling")

    def fill(self, value: Any) -> None:
        builder = state.builder()
        indices = builder.begin_for([(0, extent.node) for extent in self.shape], builder.depth == 0)
        expr.store(Expr(builder.element(self.id, indices)), value)
        builder.end()
