"""Square matrices in registers, with one row in each lane. A tile is a struct whose member `r` is that row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar, NoReturn

from quadrants.lang import control, expr, ops, state, structs
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr, RunTimeValue
from quadrants.lang.function import func
from quadrants.lang.structs import Struct
from quadrants.simt.lanes import Lanes
from quadrants.simt.primitives import is_on_gpu, subgroup_size
from quadrants.tracer.arrays import TracedArray, TracedStructField
from quadrants.types.annotations import Template
from quadrants.types.scalars import DataType, i32, i64, is_integral, is_real, resolve

_Template: Any = Template()


def _require_gpu() -> None:
    if not is_on_gpu():
        raise QuadrantsSyntaxError("tiles need a GPU, and this kernel is compiled for the CPU")


def _identity_row(size: int, dtype: DataType) -> Expr:
    lane = Lanes(size).lane
    return expr.assemble((size,), [(lane == column).cast(dtype) for column in range(size)], dtype)


def _eliminated(lanes: Lanes, entry: Expr, solved: list[Expr], factor: list[Expr]) -> Expr:
    """Take from `entry` the dot product of `solved` with the row of `factor` that comes after them."""
    for own, other in zip(solved, factor, strict=False):
        entry = entry - own * lanes.read(other, len(solved))
    return entry


def _real_entries(row: Expr) -> list[Expr]:
    if not is_real(row.dtype):
        raise QuadrantsTypeError(f"this needs a tile of floats, not of {row.dtype}")
    return list(row)


def _factored(row: Expr, eps: Any) -> Expr:
    lanes = Lanes(row.n)
    factor: list[Expr] = []
    for column, entry in enumerate(_real_entries(row)):
        rest = _eliminated(lanes, entry, factor, factor)
        pivot = lanes.read(ops.sqrt(ops.max(rest, ops.cast(eps, row.dtype))), column)
        factor.append(ops.select(lanes.lane > column, rest / pivot, ops.select(lanes.lane == column, pivot, entry)))
    return expr.assemble((row.n,), factor)


def _solved(row: Expr, right: Any, lower: Any) -> Expr:
    if not lower:
        raise TypeError("solve_triangular_ takes only a lower triangle")
    if not is_tile(right) or right.r.n != row.n:
        raise QuadrantsTypeError(f"solve_triangular_ needs a tile of size {row.n}")
    lanes, factor = Lanes(row.n), _real_entries(row)
    solved: list[Expr] = []
    for column, entry in enumerate(_real_entries(right.r)):
        solved.append(_eliminated(lanes, entry, solved, factor) / lanes.read(factor[column], column))
    return expr.assemble((row.n,), solved)


@func
def eye_(self: Any) -> None:
    self.r = _identity_row(self.r.n, self.r.dtype)


@func
def cholesky_(self: Any, eps: Any) -> None:
    """Replace the lower triangle by its factor. A pivot is at least its lane's `eps` before its root is taken."""
    self.r = _factored(self.r, eps)


@func
def solve_triangular_(self: Any, B: _Template, lower: _Template = True) -> None:
    """Replace `B` by `B @ inv(L).T`, where `L` is this tile's lower triangle."""
    B.r = _solved(self.r, B, lower)


_METHODS = {"eye_": eye_, "cholesky_": cholesky_, "solve_triangular_": solve_triangular_}


def is_tile(value: Any) -> bool:
    return isinstance(value, Struct) and value._methods is _METHODS


class _TileType:
    SIZE: ClassVar[int]

    @classmethod
    def _of_row(cls, row: Expr) -> Any:
        _require_gpu()
        threads = state.require_trace().block_dim
        # Slices count lanes from the start of the subgroup, so a second tile in it would load and store nothing.
        if threads < cls.SIZE or cls.SIZE < min(threads, subgroup_size()):
            raise QuadrantsCompilationError(f"a {cls.__name__} needs block_dim={cls.SIZE}, not {threads}")
        return structs.traced({"r": row}.__getitem__, ["r"], {}, _METHODS)

    @classmethod
    def zeros(cls, dtype: Any = None) -> Any:
        return cls._of_row(expr.assemble((cls.SIZE,), [0] * cls.SIZE, float if dtype is None else dtype))

    @classmethod
    def eye(cls, dtype: Any = None) -> Any:
        return cls._of_row(_identity_row(cls.SIZE, resolve(float if dtype is None else dtype)))


class Tile16x16(_TileType):
    SIZE = 16


class Tile32x32(_TileType):
    SIZE = 32


class Outer(RunTimeValue):
    """The product of a column and a row, of which each lane holds one entry."""

    def __init__(self, column: Expr, row: Expr) -> None:
        self.column, self.row = column, row

    def read(self) -> Outer:
        return self

    def _refuse(self, *_: Any) -> NoReturn:
        raise QuadrantsTypeError("qd.outer has one use: `tile -= qd.outer(u, v)`")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _refuse

    def __repr__(self) -> str:
        return "qd.outer(...), which can only be subtracted from a tile"


def outer(a: Any, b: Any) -> Outer:
    """For `tile -= qd.outer(a, b)`, where each lane holds one entry of `a` and of `b`."""
    state.require_trace("qd.outer")
    column, row = expr.to_expr(a), expr.to_expr(b)
    if column.get_shape() or row.get_shape():
        raise QuadrantsTypeError("qd.outer takes one scalar from each lane; for vectors, use a.outer_product(b)")
    return Outer(column, row)


def subtract(tile: Any, product: Any, subtracts: bool) -> None:
    if not (subtracts and isinstance(product, Outer)):
        raise QuadrantsTypeError("a tile's only arithmetic is `tile -= qd.outer(u, v)`")
    lanes = Lanes(tile.r.n)
    entries = [entry - product.column * lanes.read(product.row, j) for j, entry in enumerate(tile.r.read())]
    expr.store(tile.r, expr.assemble((len(entries),), entries))


def _clipped(part: slice, end: Any) -> tuple[Expr, Expr]:
    """Return the start of a slice, and how many of its indices are before `end`."""
    if part.start is None or part.stop is None or part.step is not None:
        raise QuadrantsSyntaxError("a slice for a tile needs a start and a stop, and has no step")
    start, stop = expr.to_expr(part.start), expr.to_expr(part.stop)
    if any(bound.get_shape() or not is_integral(bound.dtype) for bound in (start, stop)):
        raise QuadrantsTypeError("the bounds of a slice must be integers")
    if start.dtype is i32 and stop.dtype is i32:
        return start, ops.max(ops.min(stop, end), start) - start
    return start, ops.min(stop.cast(i64), end) - start.cast(i64)


class Window(RunTimeValue):
    """`a[..., r0:r1, c0:c1]`, which a tile is loaded from or stored to."""

    def __init__(self, array: TracedArray, key: tuple[Any, ...]) -> None:
        (_, row_end), (_, column_end) = array.indices().bounds[-2:]
        first, rows = _clipped(key[-2], row_end)
        self._array, self._lane = array, Lanes().lane
        self._leading = (*key[:-2], first + self._lane)
        self._has_row, self._columns, self._column_end = self._lane < rows, key[-1], column_end

    def read(self) -> Window:
        return self

    def __repr__(self) -> str:
        return "a slice of rows and columns, which can only be assigned to `tile[:]` or from a tile"

    def column(self) -> Expr:
        entry = control.variable(ops.cast(0, self._array.dtype))
        with control.when(self._has_row):
            expr.store(entry, self._array[(*self._leading, self._columns)])
        return entry.read()

    def pair_with(self, row: Expr) -> Iterator[tuple[Expr, Expr]]:
        """Yield each entry of `row` and its element, under a branch on whether there is one."""
        first, columns = _clipped(self._columns, self._column_end)
        with control.when(self._has_row & (self._lane < row.n) & (columns > 0)):
            yield row[0], self._array[(*self._leading, first)]
            # The ends are clipped, so the first element's check holds for the rest.
            with control.bounds_checks(False):
                for column in range(1, row.n):
                    with control.when(column < columns):
                        yield row[column], self._array[(*self._leading, first + column)]


def sliced(array: TracedArray, key: tuple[Any, ...]) -> Window | Expr:
    """Return `array[key]`, where the key has a slice among several indices."""
    if len(key) < 2 or not isinstance(key[-2], slice) or any(isinstance(index, slice) for index in key[:-2]):
        raise QuadrantsTypeError(
            "an array is sliced as a[i:j], or for a tile as a[..., r0:r1, c0:c1] or a[..., r0:r1, c]"
        )
    _require_gpu()
    if array.rank != len(key) or array.element_shape or isinstance(array, TracedStructField):
        raise QuadrantsTypeError(f"this slice for a tile needs an array of scalars of rank {len(key)}")
    window = Window(array, key)
    return window if isinstance(key[-1], slice) else window.column()


def transfer(target: Any, value: Any) -> None:
    """Assign a window to a tile, or a tile to a window. Entries outside the window stay as they are."""
    if is_tile(target):
        for entry, element in value.pair_with(target.r):
            expr.store(entry, element)
    elif is_tile(value):
        for entry, element in target.pair_with(value.r):
            expr.store(element, entry)
    else:
        raise QuadrantsTypeError("a slice of rows and columns can only be assigned to `tile[:]` or from a tile")
