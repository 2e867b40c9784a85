"""What run-time values and host vectors share: Python's operators, and the methods of vectors and matrices."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError

_SWIZZLE_SETS = ("xyzw", "rgba", "stpq")


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *others: self._apply(name, self, *others)


def _reflected(name: str) -> Callable[..., Any]:
    return lambda self, other: self._apply(name, other, self)


@functools.cache
def swizzle(name: str) -> tuple[int, ...]:
    """Return the components that an attribute such as `xz` names, or () if it is no swizzle."""
    for letters in _SWIZZLE_SETS:
        if 1 <= len(name) <= 4 and set(name) <= set(letters):
            return tuple(letters.index(letter) for letter in name)
    return ()


class Operand:
    __slots__ = ()
    # Makes NumPy scalars and arrays defer to our reflected operators.
    __array_priority__ = 1000

    def get_shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Any:
        raise NotImplementedError

    def _apply(self, name: str, *operands: Any) -> Any:
        """Apply an elementwise operator."""
        raise NotImplementedError

    def _reduce(self, name: str) -> Any:
        raise NotImplementedError

    def _gather(self, positions: Sequence[int], shape: tuple[int, ...]) -> Any:
        """Arrange the entries at row-major `positions` as `shape`."""
        raise NotImplementedError

    def _assemble(self, shape: tuple[int, ...], entries: Sequence[Any]) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("sub"), _reflected("sub")
    __mul__, __rmul__ = _forward("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _forward("div"), _reflected("div")
    __floordiv__, __rfloordiv__ = _forward("floor_div"), _reflected("floor_div")
    __mod__, __rmod__ = _forward("mod"), _reflected("mod")
    __pow__, __rpow__ = _forward("pow"), _reflected("pow")
    __lshift__, __rlshift__ = _forward("shl"), _reflected("shl")
    __rshift__, __rrshift__ = _forward("shr"), _reflected("shr")
    __and__, __rand__ = _forward("and"), _reflected("and")
    __or__, __ror__ = _forward("or"), _reflected("or")
    __xor__, __rxor__ = _forward("xor"), _reflected("xor")
    __matmul__, __rmatmul__ = _forward("matmul"), _reflected("matmul")
    __lt__, __le__, __gt__, __ge__ = _forward("lt"), _forward("le"), _forward("gt"), _forward("ge")
    __eq__, __ne__ = _forward("eq"), _forward("ne")
    __neg__, __invert__, __abs__ = _forward("neg"), _forward("not"), _forward("abs")
    __hash__ = object.__hash__

    def __pos__(self) -> Any:
        return self

    def _require(self, method: str, rank: int, sizes: Sequence[int] = ()) -> int:
        """Return the size of a vector, or of a square matrix, which must be one of `sizes` if any are given."""
        shape = self.get_shape()
        if len(shape) != rank or shape[0] != shape[-1] or (sizes and shape[0] not in sizes):
            wanted = "a vector" if rank == 1 else "a square matrix"
            limit = f" of size {sizes[0]} to {sizes[-1]}" if sizes else ""
            raise QuadrantsCompilationError(f"{method} needs {wanted}{limit}, not a value of shape {shape}")
        return shape[0]

    def _like(self, method: str, other: Any) -> Any:
        """Return `other`, which must have this shape."""
        if not isinstance(other, Operand):
            other = self._assemble((len(other),), list(other)) if hasattr(other, "__len__") else other
        shape = other.get_shape() if isinstance(other, Operand) else ()
        if shape != self.get_shape():
            raise QuadrantsCompilationError(f"{method} needs equal shapes, not {self.get_shape()} and {shape}")
        return other

    def _swizzled(self, name: str) -> tuple[int, ...]:
        components, shape = swizzle(name), self.get_shape()
        if not components or not shape or shape[1:] not in ((), (1,)):
            raise AttributeError(f"a value of shape {shape} has no attribute '{name}'")
        if max(components) >= shape[0]:
            raise QuadrantsSyntaxError(f"a vector of {shape[0]} has no component '{name}'")
        return components

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        components = self._swizzled(name)
        return self._gather(components, (len(components),) if len(components) > 1 else ())

    @property
    def n(self) -> int:
        """The number of rows."""
        return len(self)

    @property
    def m(self) -> int:
        """The number of columns, which is 1 for a vector."""
        return (*self.get_shape(), 1, 1)[1]

    @property
    def ndim(self) -> int:
        """1 for a vector, and 2 for a matrix."""
        return len(self.get_shape())

    def __len__(self) -> int:
        if not self.get_shape():
            raise TypeError("a scalar has no length and cannot be unpacked")
        return self.get_shape()[0]

    def __iter__(self) -> Iterator[Any]:
        """Yield a vector's entries, or a matrix's rows."""
        width, row_shape = self.m, self.get_shape()[1:]
        return iter([self._gather(range(i * width, (i + 1) * width), row_shape) for i in range(len(self))])

    def sum(self) -> Any:
        """Over all entries."""
        return self._reduce("add")

    def min(self) -> Any:
        """Over all entries, skipping NaN."""
        return self._reduce("min")

    def max(self) -> Any:
        """Over all entries, skipping NaN."""
        return self._reduce("max")

    def any(self) -> Any:
        """Whether some entry is not zero."""
        return (self != 0)._reduce("or")

    def all(self) -> Any:
        """Whether no entry is zero."""
        return (self != 0)._reduce("and")

    def dot(self, other: Any) -> Any:
        """Of two vectors of one length."""
        self._require("dot", 1)
        return self @ self._like("dot", other)

    def frobenius_inner(self, other: Any) -> Any:
        """Return the sum of the products of matching entries."""
        return (self * self._like("frobenius_inner", other)).sum()

    def cross(self, other: Any) -> Any:
        """Of two vectors of 3, a vector. Of two vectors of 2, a scalar."""
        size = self._require("cross", 1, (2, 3))
        other = self._like("cross", other)
        if size == 2:
            return self[0] * other[1] - self[1] * other[0]
        return self.yzx * other.zxy - self.zxy * other.yzx

    def outer_product(self, other: Any) -> Any:
        """Return the matrix whose entry `[i, j]` is `self[i] * other[j]`."""
        n, m = self._require("outer_product", 1), other._require("outer_product", 1)
        return self._gather(range(n), (n, 1)) @ other._gather(range(m), (1, m))

    def norm_sqr(self) -> Any:
        """Return the sum of the squares of all entries."""
        return (self * self).sum()

    def norm(self, eps: Any = 0) -> Any:
        """Return `sqrt(norm_sqr() + eps)`."""
        return self._apply("sqrt", _plus(self.norm_sqr(), eps))

    def norm_inv(self, eps: Any = 0) -> Any:
        """Return `1 / sqrt(norm_sqr() + eps)`."""
        return self._apply("rsqrt", _plus(self.norm_sqr(), eps))

    def normalized(self, eps: Any = 0) -> Any:
        """Divide by `norm() + eps`."""
        return self * (1 / _plus(self.norm(), eps))

    def transpose(self) -> Any:
        """Of a matrix. A vector has none."""
        if self.ndim != 2:
            raise QuadrantsCompilationError(f"transpose needs a matrix, not a value of shape {self.get_shape()}")
        n, m = self.get_shape()
        return self._gather([i * m + j for j in range(m) for i in range(n)], (m, n))

    def trace(self) -> Any:
        """Return the sum of a square matrix's diagonal."""
        n = self._require("trace", 2)
        return self._gather(range(0, n * n, n + 1), (n,)).sum()

    def determinant(self) -> Any:
        """For sizes up to 4."""
        self._require("determinant", 2, range(1, 5))
        return _determinant([list(row) for row in self])

    def inverse(self) -> Any:
        """For sizes up to 12. A singular matrix is not detected."""
        n = self._require("inverse", 2, range(1, 13))
        rows = [list(row) for row in self / 1]
        inverse = _inverse_by_cofactors(rows) if n <= 4 else _inverse_by_elimination(rows, self._apply)
        return self._assemble((n, n), [entry for row in inverse for entry in row])


def _plus(value: Any, eps: Any) -> Any:
    return value if isinstance(eps, (int, np.integer)) and eps == 0 else value + eps


def _cofactor(rows: list[list[Any]], i: int, j: int) -> Any:
    minor = _determinant([row[:j] + row[j + 1 :] for row in rows[:i] + rows[i + 1 :]])
    return -minor if (i + j) % 2 else minor


def _determinant(rows: list[list[Any]]) -> Any:
    if len(rows) <= 1:
        return rows[0][0] if rows else 1
    if len(rows) == 2:
        return rows[0][0] * rows[1][1] - rows[0][1] * rows[1][0]
    return functools.reduce(operator.add, (entry * _cofactor(rows, 0, j) for j, entry in enumerate(rows[0])))


def _inverse_by_cofactors(rows: list[list[Any]]) -> list[list[Any]]:
    scale = 1 / _determinant(rows)
    return [[_cofactor(rows, j, i) * scale for j in range(len(rows))] for i in range(len(rows))]


def _inverse_by_elimination(rows: list[list[Any]], apply: Callable[..., Any]) -> list[list[Any]]:
    """Gauss-Jordan with partial pivoting, by selects, so that each lane can pivot differently."""
    n = len(rows)
    rows = [row + [int(i == j) for j in range(n)] for i, row in enumerate(rows)]
    for k in range(n):
        for i in range(k + 1, n):
            swap = abs(rows[i][k]) > abs(rows[k][k])
            for j in range(k, 2 * n):
                a, b = rows[k][j], rows[i][j]
                rows[k][j], rows[i][j] = apply("select", swap, b, a), apply("select", swap, a, b)
        scale = 1 / rows[k][k]
        rows[k][k:] = [entry * scale for entry in rows[k][k:]]
        for i in range(n):
            if i != k:
                factor = rows[i][k]
                rows[i][k:] = [entry - factor * pivot for entry, pivot in zip(rows[i][k:], rows[k][k:], strict=True)]
    return [row[n:] for row in rows]
