"""`qd.Vector` and `qd.Matrix`: constructors inside a kernel, and NumPy-backed values on the host."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from quadrants.lang import expr, host_math, log, state
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.lang.operand import Operand
from quadrants.types.matrices import MatrixType, element_count
from quadrants.types.scalars import holds_floats, resolve


class Matrix(Operand):
    """A matrix, from a list of rows. The entries promote to one type, unless `dt` is given."""

    __slots__ = ("entries",)
    entries: np.ndarray

    def __new__(cls, arr: Any, dt: Any = None) -> Any:
        if not isinstance(arr, Iterable):
            raise QuadrantsTypeError(f"{cls.__name__} needs a list of entries or rows, not {type(arr).__name__}")
        return build(*expr.shape_and_entries(list(arr)), dt)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_numpy, (self.entries.copy(),)

    def get_shape(self) -> tuple[int, ...]:
        """`(n,)` for a vector, and `(n, m)` for a matrix."""
        return self.entries.shape

    def to_numpy(self) -> np.ndarray:
        """Return a copy of a host value's entries."""
        return self.entries.copy()

    def to_list(self) -> list[Any]:
        """Return a host value's entries as Python numbers, with a list for each row of a matrix."""
        return self.entries.tolist()

    tolist = to_list

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.entries, dtype) if copy is False else np.array(self.entries, dtype)

    def __repr__(self) -> str:
        return str(self.entries)

    def __bool__(self) -> bool:
        return bool(self.entries)

    def cast(self, dtype: Any) -> Any:
        """Return a copy with each entry converted, as by `qd.cast`."""
        return build(self.get_shape(), self.entries.ravel().tolist(), dtype)

    def fill(self, value: Any) -> None:
        """Set every entry, in place."""
        self[...] = value

    def __getitem__(self, key: Any) -> Any:
        return expr.to_expr(self)[key] if expr.has_runtime_value(key) else from_numpy(self.entries[numpy_index(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        state.require_host("changing a host vector or matrix")
        # A vector that was written with whole numbers must not truncate what is stored in it later.
        if self.entries.base is None and self.entries.dtype == np.int64 and holds_floats(np.asarray(value).dtype):
            self.entries = self.entries.astype(np.float64)
        warn_if_truncated(np.asarray(value), self.entries.dtype)
        if self.entries.base is not None and (differentiator := state.thread.differentiator) is not None:
            differentiator.before_component_write(self.entries, numpy_index(key))
        self.entries[numpy_index(key)] = value

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "entries":
            object.__setattr__(self, name, value)
        else:
            self[np.array(self._swizzled(name))] = value

    def _apply(self, name: str, *operands: Any) -> Any:
        return apply(name, *operands)

    def _reduce(self, name: str) -> Any:
        return from_numpy(functools.reduce(host_math.OPERATIONS[name], self.entries.ravel().tolist()))

    def _gather(self, positions: Sequence[int], shape: tuple[int, ...]) -> Any:
        return from_numpy(self.entries.ravel()[np.reshape(np.array(positions, np.intp), shape)])

    def _assemble(self, shape: tuple[int, ...], entries: Sequence[Any]) -> Any:
        if expr.has_runtime_value(entries):
            return build(shape, entries)
        return from_numpy(np.reshape(entries, shape).copy())

    @staticmethod
    def zero(dt: Any, n: int, m: int | None = None) -> Any:
        """Only inside a kernel, like `one`, `unit` and `identity`. Without `m`, a vector."""
        state.require_trace("zero")
        return _filled(0, dt, n, m)

    @staticmethod
    def one(dt: Any, n: int, m: int | None = None) -> Any:
        """Only inside a kernel. Every entry is 1. Without `m`, a vector."""
        state.require_trace("one")
        return _filled(1, dt, n, m)

    @staticmethod
    def unit(n: int, i: Any, dt: Any = None) -> Any:
        """Return the vector of `n` whose entry `i` is 1."""
        state.require_trace("unit")
        if not isinstance(i, Expr) and not 0 <= i < n:
            raise QuadrantsCompilationError(f"a vector of {n} has no axis {i}")
        return build((n,), [i == k for k in range(element_count(n))], int if dt is None else dt)

    @staticmethod
    def identity(dt: Any, n: int) -> Any:
        """Only inside a kernel. It has `n` rows and columns of type `dt`."""
        state.require_trace("identity")
        return build((n, n), [int(k % (n + 1) == 0) for k in range(element_count(n, n))], dt)

    @staticmethod
    def diag(dim: int, val: Any) -> Any:
        """Return the square matrix with `val` all along its diagonal."""
        zero = expr.assemble((), [0], val.dtype) if isinstance(val, Expr) else 0
        return build((dim, dim), [zero if k % (dim + 1) else val for k in range(element_count(dim, dim))])

    @staticmethod
    def rows(rows: Iterable[Any]) -> Any:
        """Stack vectors of one length as the rows of a matrix."""
        return Matrix([list(row) for row in rows])

    @staticmethod
    def cols(cols: Iterable[Any]) -> Any:
        """Set vectors of one length side by side, as the columns of a matrix."""
        return Matrix.rows(cols).transpose()

    @staticmethod
    def field(n: int, m: int, dtype: Any, shape: Any = None, *more: Any, **options: Any) -> Any:
        """`qd.field`, with `n` by `m` matrices as elements."""
        return MatrixType((n, m), dtype).field(shape, *more, **options)

    @staticmethod
    def ndarray(n: int, m: int, dtype: Any, shape: Any, needs_grad: bool = False) -> Any:
        """`qd.ndarray`, with `n` by `m` matrices as elements."""
        return MatrixType((n, m), dtype).ndarray(shape, needs_grad=needs_grad)

    @staticmethod
    def tensor(n: int, m: int, dtype: Any, shape: Any, **options: Any) -> Any:
        """`qd.tensor`, with `n` by `m` matrices as elements."""
        return MatrixType((n, m), dtype).tensor(shape, **options)


class Vector(Matrix):
    """A vector, from a list. The entries promote to one type, unless `dt` is given."""

    __slots__ = ()

    @staticmethod
    def field(n: int, dtype: Any, shape: Any = None, *more: Any, **options: Any) -> Any:  # type: ignore[override]
        """`qd.field`, with vectors of `n` as elements."""
        return MatrixType((n,), dtype).field(shape, *more, **options)

    @staticmethod
    def ndarray(n: int, dtype: Any, shape: Any, needs_grad: bool = False) -> Any:  # type: ignore[override]
        """`qd.ndarray`, with vectors of `n` as elements."""
        return MatrixType((n,), dtype).ndarray(shape, needs_grad=needs_grad)

    @staticmethod
    def tensor(n: int, dtype: Any, shape: Any, **options: Any) -> Any:  # type: ignore[override]
        """`qd.tensor`, with vectors of `n` as elements."""
        return MatrixType((n,), dtype).tensor(shape, **options)


def warn_if_truncated(values: np.ndarray, target: np.dtype) -> None:
    """Warn, as a kernel does, of a store that drops a fraction. Each line of the program warns once."""
    if target.kind not in "iu" or not holds_floats(values.dtype) or np.array_equal(values, np.trunc(values)):
        return
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("quadrants."):
        frame = frame.f_back
    _warn_of_truncation(frame.f_code.co_filename, frame.f_lineno, str(target))


@functools.lru_cache(maxsize=1024)
def _warn_of_truncation(file: str, line: int, target: str) -> None:
    log.warn(f"File {file!a}, line {line}:\n    a float is truncated, because it is stored in an array of {target}")


def numpy_index(key: Any) -> Any:
    return tuple(key) if isinstance(key, (list, Matrix)) else key


def _filled(value: int, dt: Any, n: int, m: int | None) -> Any:
    shape = tuple(map(operator.index, (n,) if m is None else (n, m)))
    return build(shape, [value] * element_count(*shape), dt)


def from_numpy(array: Any) -> Any:
    """Wrap `array` without a copy, or return the Python number if it has no axes."""
    if not isinstance(array, np.ndarray) or array.ndim == 0:
        return array.item() if isinstance(array, (np.ndarray, np.generic)) else array
    matrix: Matrix = object.__new__(Vector if array.ndim == 1 else Matrix)
    matrix.entries = array
    return matrix


def flatten(parts: Iterable[Any]) -> list[Any]:
    entries = []
    for part in parts:
        nested = isinstance(part, (list, tuple)) or (isinstance(part, (Operand, np.ndarray)) and part.ndim > 0)
        entries += flatten(part) if nested else [part]
    return entries


def build(shape: tuple[int, ...], entries: Sequence[Any], dtype: Any = None) -> Any:
    """Make a vector or matrix: a run-time one inside a kernel, and otherwise a host one."""
    if state.thread.trace is not None:
        return expr.assemble(shape, entries, dtype)
    array = host_math.as_array(entries)
    if not (array.dtype.kind in "biu" or holds_floats(array.dtype)) or array.size != math.prod(shape):
        raise QuadrantsTypeError(f"a value of shape {shape} needs {math.prod(shape)} numbers, not {entries!r}")
    if dtype is not None:
        # `float` is not rounded here: the default may change before a kernel reads the value.
        array = array.astype(np.float64) if dtype is float else host_math.cast(array, resolve(dtype))
    return from_numpy(array.reshape(shape).copy())


def apply(name: str, *operands: Any) -> Any:
    """Apply an operator: at run time if an operand is known only then, and otherwise now."""
    if expr.has_runtime_value(operands):
        return expr.apply(name, operands)
    values = [host_math.widened(np.asarray(x)) if isinstance(x, (Matrix, list, tuple)) else x for x in operands]
    if name in ("floor_div", "mod", "quot", "rem") and all(np.asarray(x).dtype.kind in "biu" for x in values):
        if not np.all(values[1]):
            raise ZeroDivisionError("integer division or modulo by zero")
    shapes = {x.shape for x in values if isinstance(x, np.ndarray) and x.ndim}
    if len(shapes) > 1 and name != "matmul":
        raise QuadrantsTypeError(f"'{name}' cannot combine values of shapes {' and '.join(map(str, shapes))}")
    with np.errstate(all="ignore"):
        return from_numpy(host_math.OPERATIONS[name](*values))
