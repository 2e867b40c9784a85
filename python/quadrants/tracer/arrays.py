"""Fields, ndarrays and views as a kernel sees them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from quadrants._core import Source, Test
from quadrants.lang import expr, state
from quadrants.lang.exception import QuadrantsRuntimeError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.lang.loops import ndrange
from quadrants.types.scalars import DataType, i32, i64, is_integral, u1

if TYPE_CHECKING:
    from quadrants.storage.containers import Container, Field
    from quadrants.storage.struct_fields import StructField


class _ElementShape(tuple[int, ...]):
    """In a kernel, upstream has a method of this name."""

    def __call__(self) -> tuple[int, ...]:
        return tuple(self)


class TracedArray:
    def __init__(self, id: int, dtype: DataType, rank: int, element_shape: tuple[int, ...], is_field: bool) -> None:
        self.id = id
        self.dtype = dtype
        self.rank = rank
        self._element_shape = _ElementShape(element_shape)
        self.is_field = is_field

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(Expr(state.builder().extent(self.id, axis)) for axis in range(self.rank))

    @property
    def element_shape(self) -> tuple[int, ...]:
        return self._element_shape

    @property
    def n(self) -> int:
        return self.element_shape[0]

    @property
    def m(self) -> int:
        return (*self.element_shape, 1)[1]

    def indices(self) -> ndrange:
        """Return what a loop over this array runs through, in the order of memory where that is known."""
        return ndrange(*self.shape)

    def find_gradient(self) -> TracedArray | None:
        return None

    @functools.cached_property
    def _gradient(self) -> TracedArray | None:
        return self.find_gradient()

    def has_grad(self) -> bool:
        return self._gradient is not None

    @property
    def grad(self) -> TracedArray:
        if self._gradient is None:
            raise QuadrantsRuntimeError("this array has no gradient; make it with needs_grad=True")
        return self._gradient

    def _place(self, indices: Sequence[Any]) -> Any:
        return state.builder().element(self.id, indices)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self._sliced(key)
        indices = []
        for part in key if isinstance(key, (tuple, list)) else (key,):
            if isinstance(part, slice):
                from quadrants.simt import tiles

                return tiles.sliced(self, tuple(key))
            if isinstance(part, int) and part < 0 and not self.is_field:
                raise QuadrantsSyntaxError("negative indices do not count from the end inside a kernel")
            if part is not None and not (isinstance(part, tuple) and not part):
                indices.append(expr.native(part))
        return Expr(self._place(indices))

    def _window(self, offset: Expr, size: Expr) -> TracedView:
        return TracedView(self, offset, size)

    def _length(self) -> Expr:
        if self.is_field or self.rank != 1:
            raise QuadrantsTypeError("only an ndarray of rank 1 can be sliced or viewed")
        return expr.to_expr(self.shape[0]).cast(i64)

    def _sliced(self, key: slice) -> TracedView:
        length = self._length()
        if isinstance(key.step, Expr) or key.step not in (None, 1):
            raise QuadrantsSyntaxError("a slice of an ndarray needs step 1")

        def clamped(bound: Any) -> Expr:
            index = _wide(bound)
            counted = expr.apply("select", (index < 0, index + length, index))
            return expr.apply("min", (expr.apply("max", (counted, 0)), length))

        start = _wide(0) if key.start is None else clamped(key.start)
        stop = length if key.stop is None else clamped(key.stop)
        return self._window(start.cast(i32), expr.apply("max", (stop - start, 0)).cast(i32))

    def subview(self, offset: Any, size: Any) -> TracedView:
        trace, length, offset, size = state.require_trace(), self._length(), _wide(offset), _wide(size)
        if trace.config.check_out_of_bound:
            trace.builder.begin_if(((offset < 0) | (size < 0) | (size > length - offset)).node)
            words = "a view with offset ", " and size ", " is out of range for "
            values = [(value.node, "") for value in (offset, size, length)]
            trace.builder.fail([*(piece for pair in zip(words, values, strict=True) for piece in pair), " elements"])
            trace.builder.end()
        return self._window(offset.cast(i32), size.cast(i32))

    def __iter__(self) -> Any:
        raise QuadrantsTypeError("an array cannot be unpacked or looped over while compiling")

    @contextlib.contextmanager
    def _each_index(self) -> Iterator[tuple[Any, ...]]:
        builder, box = state.builder(), self.indices()
        bounds = [[expr.native(bound) for bound in box.bounds[axis]] for axis in box.axes]
        yield box.in_declared_order(builder.begin_for(bounds, builder.depth == 0))
        builder.end()

    def fill(self, value: Any) -> None:
        with self._each_index() as indices:
            expr.store(Expr(self._place(indices)), value)


def _wide(bound: Any) -> Expr:
    value = expr.to_expr(bound)
    if value.get_shape() or not is_integral(value.dtype):
        raise QuadrantsTypeError("the bounds of a view must be integers")
    return value.read().cast(i64)


class TracedNdarray(TracedArray):
    """One of our ndarrays. A kernel is compiled for its layout and its gradient only if it looks at them."""

    def __init__(self, array: TracedArray, ndarray: Container, step: int, clamped: bool) -> None:
        super().__init__(array.id, array.dtype, array.rank, array.element_shape, False)
        self._ndarray, self._step, self._clamped = ndarray, step, clamped

    def _guard(self, name: str, test: Test, expected: Any) -> int:
        captures = state.require_trace().captures
        step = captures.derive(self._step, Source.ATTRIBUTE, name, test=test, expected=expected)
        step.is_argument = True
        return captures.add(step)

    @functools.cached_property
    def layout(self) -> tuple[int, ...] | None:
        if self.rank > 1:
            self._guard("layout", Test.EQUAL, self._ndarray.layout)
        return self._ndarray.layout

    def indices(self) -> ndrange:
        return ndrange(*self.shape, axes=self.layout)

    def find_gradient(self) -> TracedArray | None:
        return self.find_derivative("grad")

    def find_derivative(self, kind: str) -> TracedArray | None:
        derivative = getattr(self._ndarray, kind)
        step = self._guard(kind, Test.OF_TYPE, type(derivative))
        return None if derivative is None else state.require_trace().pass_ndarray(step, derivative, self._clamped)


class TracedField(TracedArray):
    """A field, or with a `position` that component of the matrix field `id`."""

    def __init__(self, id: int, field: Field, position: int | None = None) -> None:
        self._grid, self._position = field._placed_grid(), position
        super().__init__(id, field.dtype, len(self._grid.shape), field.element_shape, True)

    def indices(self) -> ndrange:
        return ndrange(*self._grid.bounds, axes=self._grid.order)

    def _place(self, indices: Sequence[Any]) -> Any:
        place = state.builder().element(self.id, indices, self._grid.offset)
        return place if self._position is None else place.gather([self._position], ())


class TracedStructField(TracedArray):
    """It is no array itself. Each member becomes one when it is touched."""

    def __init__(self, field: StructField) -> None:
        self._field = field
        super().__init__(-1, u1, len(field._placed_grid().shape), (), True)

    def indices(self) -> ndrange:
        return state.require_trace().array(self._field._leaves()[0]).indices()

    def __getitem__(self, key: Any) -> Any:
        return self._field._get(key)

    def fill(self, value: Any) -> None:
        trace = state.require_trace()
        stores = list(self._field._paired(value))
        if any(leaf._placed_grid().bounds != self._field._placed_grid().bounds for leaf, _ in stores):
            for leaf, part in stores:
                trace.array(leaf).fill(part)
            return
        with self._each_index() as indices:
            for leaf, part in stores:
                expr.store(Expr(trace.array(leaf)._place(indices)), part)


class TracedView(TracedArray):
    """A window on an array of rank 1. Indices count from its start, and are checked against its size."""

    def __init__(self, array: TracedArray, offset: Expr, size: Expr) -> None:
        super().__init__(array.id, array.dtype, 1, array.element_shape, False)
        self.arr, self.offset, self.size = array, offset, size

    @property
    def shape(self) -> tuple[Any, ...]:
        return (self.size,)

    def get_ndarray(self) -> TracedArray:
        return self.arr

    def _window(self, offset: Expr, size: Expr) -> TracedView:
        return TracedView(self.arr, self.offset + offset, size)

    def _place(self, indices: Sequence[Any]) -> Any:
        return state.builder().window_element(self.id, indices, self.offset.node, self.size.node)
