"""Singular value and polar decompositions of 2x2 and 3x3 matrices, inside kernels.

Each SIMD lane holds its own matrix, so nothing here branches on data. The SVD is one-sided Jacobi: plane rotations `V`
make the columns of `A V` orthogonal, and Givens rotations then split those columns into `U S`. Diagonalising `AᵀA`
instead would be a little cheaper, but loses half the digits when two singular values are small.

Float constants are cast to the working type, because a bare one would widen f32 arithmetic under `default_fp=f64`.
"""

import math
from typing import Any, NamedTuple

from quadrants.lang import ops
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsTypeError
from quadrants.lang.function import func
from quadrants.lang.matrix import Matrix
from quadrants.types import f32, f64, i32, i64, is_real, resolve

_Rows = list[list[Any]]


class _Precision(NamedTuple):
    bits: Any  # the integer type of the same width
    roundoff: float
    smallest_normal: float
    sweeps: int  # Jacobi sweeps after which the error of a 3x3 matrix stops falling


_PRECISIONS = {
    f32: _Precision(i32, 2.0**-24, 2.0**-126, 4),
    f64: _Precision(i64, 2.0**-53, 2.0**-1022, 5),
}


def svd(A: Any, dt: Any = None) -> tuple[Any, Any, Any]:
    """Return `U, S, V` with `A = U @ S @ V.transpose()`, where `S` is a diagonal matrix in descending order.

    For 3x3, `U` and `V` are rotations, so the last value has the sign of the determinant. For 2x2, `V` is a rotation,
    the values are non-negative and `U` may reflect. The results have type `dt`: by default f64 if `A` is, and otherwise
    `default_fp`.
    """
    n, dt, work = _check("svd", A, dt)
    a, scale = _normalise(A, n, work)
    u, values, v = _svd2(a, work) if n == 2 else _svd3(a, work)
    s = [[values[i] * scale if i == j else 0 for j in range(n)] for i in range(n)]
    return _matrix(u, dt), _matrix(s, dt), _matrix(v, dt)


def polar_decompose(A: Any, dt: Any = None) -> tuple[Any, Any]:
    """Return `R, S` with `A = R @ S`, where `S` is symmetric and `R` is `U @ V.transpose()` of `svd(A, dt)`.

    So a 3x3 `R` is always a rotation, while a 2x2 `R` reflects when `A` does.
    """
    n, dt, work = _check("polar_decompose", A, dt)
    a, scale = _normalise(A, n, work)
    r = _orthogonal_factor2(a, work) if n == 2 else _orthogonal_factor3(a, work)
    r_columns, a_columns = _transpose(r), _transpose(a)
    # Mirroring one triangle makes S symmetric to the last bit.
    s = [[_dot(r_columns[min(i, j)], a_columns[max(i, j)]) * scale for j in range(n)] for i in range(n)]
    return _matrix(r, dt), _matrix(s, dt)


def _check(name: str, A: Any, dt: Any) -> tuple[int, Any, Any]:
    """Return the size of `A`, the type of the results and the type to compute in."""
    shape = tuple(A.get_shape()) if hasattr(A, "get_shape") else ()
    if shape not in ((2, 2), (3, 3)):
        raise QuadrantsCompilationError(f"{name} needs a 2x2 or 3x3 matrix, not a value of shape {shape}")
    if dt is None:
        dt = f64 if f64 == getattr(A, "dtype", None) else float
    dt = resolve(dt)
    if not is_real(dt):
        raise QuadrantsTypeError(f"{name} needs a floating-point type, not {dt}")
    return shape[0], dt, f64 if dt == f64 else f32


def _normalise(A: Any, n: int, dt: Any) -> tuple[_Rows, Any]:
    """Divide `A` by a power of two near its largest entry, so that fourth powers stay in range. Return both."""
    precision = _PRECISIONS[dt]
    a = [[ops.cast(A[i, j], dt) for j in range(n)] for i in range(n)]
    largest = ops.max(ops.cast(precision.smallest_normal, dt), *[ops.abs(x) for row in a for x in row])
    exponent_bits = ops.bit_cast(ops.cast(math.inf, dt), precision.bits)
    scale = ops.bit_cast(ops.bit_cast(largest, precision.bits) & exponent_bits, dt)
    # The reciprocal of the largest power of two is subnormal, and multiplying by that is slow.
    scale = ops.min(scale, ops.cast(1 / precision.smallest_normal, dt))
    inverse = ops.cast(1, dt) / scale
    return [[x * inverse for x in row] for row in a], scale


def _svd2(a: _Rows, dt: Any) -> tuple[_Rows, list[Any], _Rows]:
    p, q = _transpose(a)
    c, s = _jacobi_rotation(p, q, dt)
    v = [[c, -s], [s, c]]
    p, q = _rotate(p, q, c, s)

    c, s = _direction(p[0], p[1], dt)
    first = c * p[0] + s * p[1]
    second = c * q[1] - s * q[0]
    reflects = second < 0
    u = [[c, ops.select(reflects, s, -s)], [s, ops.select(reflects, -c, c)]]
    # Rounding can put equal values out of order.
    return u, [first, ops.minimum(ops.abs(second), first)], v


def _svd3(a: _Rows, dt: Any) -> tuple[_Rows, list[Any], _Rows]:
    identity = [[int(i == j) for j in range(3)] for i in range(3)]
    Bt, Vt = _orthogonalise_rows(_matrix(_transpose(a), dt), _matrix(identity, dt), _PRECISIONS[dt].sweeps, dt)

    # QR factorisation of B = A V. Its columns are orthogonal and sorted, so the triangular factor is diagonal.
    b = _transpose(_rows(Bt))
    ut: _Rows = identity
    for i, j in ((0, 1), (0, 2), (1, 2)):
        c, s = _direction(b[i][i], b[j][i], dt)
        b[i], b[j] = _rotate(b[i], b[j], c, s)
        ut[i], ut[j] = _rotate(ut[i], ut[j], c, s)

    # Rounding can put equal values out of order.
    first = b[0][0]
    second = ops.minimum(ops.abs(b[1][1]), first)
    third = ops.maximum(ops.minimum(b[2][2], second), -second)
    return _transpose(ut), [first, second, third], _transpose(_rows(Vt))


@func
def _orthogonalise_rows(Bt: Any, Vt: Any, sweeps: Any, dt: Any) -> Any:
    # A `for` would become a parallel loop when the decomposition is called at the top level of a kernel.
    while sweeps > 0:
        Bt, Vt = _sweep(Bt, Vt, dt)
        sweeps = sweeps - 1
    return Bt, Vt


def _sweep(Bt: Any, Vt: Any, dt: Any) -> tuple[Any, Any]:
    """Make each pair of rows of `Bt` orthogonal in turn, and rotate `Vt` alike. The pairs form a sorting network."""
    b, v = _rows(Bt), _rows(Vt)
    for i, j in ((0, 1), (0, 2), (1, 2)):
        c, s = _jacobi_rotation(b[i], b[j], dt)
        b[i], b[j] = _rotate(b[i], b[j], c, s)
        v[i], v[j] = _rotate(v[i], v[j], c, s)
    return Matrix(b), Matrix(v)


def _jacobi_rotation(p: list[Any], q: list[Any], dt: Any) -> tuple[Any, Any]:
    """Return the cosine and sine of the rotation that makes `p` and `q` orthogonal, with the longer one first."""
    roundoff = _PRECISIONS[dt].roundoff
    pp, qq, pq = _dot(p, p), _dot(q, q), _dot(p, q)
    # Rotating a pair that is orthogonal to within rounding only adds error, and drives values into slow subnormals.
    done = ops.abs(pq) <= (pp + qq) * ops.cast(roundoff / 2, dt) + ops.cast(roundoff**2, dt)
    # (x, y) points along twice the angle. Of the two half-angle formulas, take the one that does not cancel.
    x, y = pp - qq, ops.select(done, 0, pq + pq)
    z = ops.select(done, 1, ops.abs(x) + ops.sqrt(x * x + y * y))
    inverse = ops.cast(1, dt) / ops.sqrt(z * z + y * y)
    large, small = z * inverse, y * inverse
    return ops.select(x < 0, small, large), ops.select(x < 0, large, small)


def _orthogonal_factor2(a: _Rows, dt: Any) -> _Rows:
    # A is a multiple of a rotation plus a multiple of a reflection, and the sign of its determinant picks the larger.
    reflects = a[0][0] * a[1][1] < a[0][1] * a[1][0]
    x = a[0][0] + ops.select(reflects, -a[1][1], a[1][1])
    y = a[1][0] - ops.select(reflects, -a[0][1], a[0][1])
    c, s = _direction(x, y, dt)
    return [[c, ops.select(reflects, s, -s)], [s, ops.select(reflects, -c, c)]]


def _orthogonal_factor3(a: _Rows, dt: Any) -> _Rows:
    u, _, v = _svd3(a, dt)
    return [[_dot(u_row, v_row) for v_row in v] for u_row in u]


def _direction(x: Any, y: Any, dt: Any) -> tuple[Any, Any]:
    """Return `(x, y)` scaled to unit length, or `(1, 0)` if it is so short that its square loses digits."""
    precision = _PRECISIONS[dt]
    square = x * x + y * y
    negligible = square < ops.cast(precision.smallest_normal / precision.roundoff, dt)
    inverse = ops.cast(1, dt) / ops.sqrt(ops.select(negligible, 1, square))
    return ops.select(negligible, 1, x * inverse), ops.select(negligible, 0, y * inverse)


def _rotate(p: list[Any], q: list[Any], c: Any, s: Any) -> tuple[list[Any], list[Any]]:
    pairs = list(zip(p, q, strict=True))
    return [c * x + s * y for x, y in pairs], [c * y - s * x for x, y in pairs]


def _dot(p: list[Any], q: list[Any]) -> Any:
    total = p[0] * q[0]
    for x, y in zip(p[1:], q[1:], strict=True):
        total = total + x * y
    return total


def _transpose(rows: _Rows) -> _Rows:
    return [list(column) for column in zip(*rows, strict=True)]


def _rows(M: Any) -> _Rows:
    return [[M[i, j] for j in range(3)] for i in range(3)]


def _matrix(rows: _Rows, dt: Any) -> Any:
    return Matrix([[ops.cast(x, dt) for x in row] for row in rows])
