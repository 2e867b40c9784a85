"""Vector and matrix types."""

from __future__ import annotations

import dataclasses
import math
import numbers
import operator
from typing import Any

from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.types.scalars import DataType, is_scalar_type, resolve

MAX_ELEMENTS = 16384


def element_count(*sizes: Any) -> int:
    """Return the size of a vector or matrix, before anything of that size is made."""
    if (count := math.prod(map(operator.index, sizes))) > MAX_ELEMENTS:
        raise QuadrantsCompilationError(
            f"a vector or matrix has 1 to {MAX_ELEMENTS} elements, not {count}; use a field"
        )
    return count


@dataclasses.dataclass(frozen=True)
class MatrixType:
    """A vector or matrix type. As an annotation, it may leave its sizes or its element type open with None."""

    shape: tuple[Any, ...]
    element: Any  # unresolved, so that `float` follows the current default
    unpacked: bool = False  # only for a member of a struct, which is then indexed statically

    def __post_init__(self) -> None:
        if self.element is not None and not is_scalar_type(self.element):
            raise QuadrantsTypeError(f"the elements of a vector or matrix must be scalars, not {self.element!r}")
        if all(isinstance(size, numbers.Integral) for size in self.shape):
            element_count(*self.shape)

    @property
    def dtype(self) -> DataType | None:
        """The scalar type under the current defaults, or None if it is open."""
        return None if self.element is None else resolve(self.element)

    @property
    def ndim(self) -> int:
        """1 for a vector, and 2 for a matrix."""
        return len(self.shape)

    @property
    def n(self) -> Any:
        """The number of rows, or a vector's length."""
        return self.shape[0]

    @property
    def m(self) -> Any:
        """The number of columns, which is 1 for a vector."""
        return self.shape[1] if self.ndim == 2 else 1

    def get_shape(self) -> tuple[Any, ...]:
        """`(n,)` for a vector, and `(n, m)` for a matrix."""
        return self.shape

    def admits(self, shape: tuple[int, ...]) -> bool:
        """Whether a value of this shape has the rank, and each size that is not open."""
        return len(shape) == self.ndim and all(own in (None, size) for own, size in zip(self.shape, shape, strict=True))

    def packed(self) -> MatrixType:
        """Return this type without `unpacked`."""
        return MatrixType(self.shape, self.element) if self.unpacked else self

    def _require_packed(self) -> None:
        if self.unpacked:
            raise QuadrantsSyntaxError("an unpacked vector type can only be the type of a struct's member")

    def __repr__(self) -> str:
        return f"{'vector' if self.ndim == 1 else 'matrix'}({', '.join(map(str, self.shape))}, {self.dtype})"

    def __call__(self, *parts: Any) -> Any:
        """Broadcast one scalar, or join scalars, vectors and lists."""
        from quadrants.lang import matrix

        self._require_packed()
        if not parts:
            raise QuadrantsSyntaxError(f"{self} needs at least one value")
        entries = matrix.flatten(parts)
        return matrix.build(self.shape, entries * math.prod(self.shape) if len(entries) == 1 else entries, self.element)

    def field(self, shape: Any = None, *more: Any, **options: Any) -> Any:
        """`qd.field`, with elements of this type."""
        from quadrants.storage import field

        self._require_packed()
        return field(self, shape, *more, **options)

    def ndarray(self, shape: Any, **options: Any) -> Any:
        """`qd.ndarray`, with elements of this type."""
        from quadrants.storage import ndarray

        self._require_packed()
        return ndarray(self, shape, **options)

    def tensor(self, shape: Any, **options: Any) -> Any:
        """`qd.tensor`, with elements of this type."""
        from quadrants.storage import tensor

        self._require_packed()
        return tensor(self, shape, **options)


def vector(n: int | None = None, dtype: Any = None, unpacked: bool = False) -> MatrixType:
    """Make a vector type, to call or to annotate with. An `unpacked` one is a statically indexed member of a struct."""
    return MatrixType((n,), dtype, unpacked)


def matrix(n: int | None = None, m: int | None = None, dtype: Any = None) -> MatrixType:
    """Make the type of matrices with `n` rows and `m` columns. In an annotation, None leaves a part open."""
    return MatrixType((n, m), dtype)


def is_tensor(dtype: Any) -> bool:
    """Whether this is a vector or matrix type. It has nothing to do with `qd.Tensor`."""
    return isinstance(dtype, MatrixType)
