"""Singular value and polar decompositions of 2x2 and 3x3 matrices.

The SVD is one-sided Jacobi: plane rotations `V` make the columns of `A V` orthogonal, and Givens rotations then split
those columns into `U S`. Diagonalising `AᵀA` instead would be a little cheaper, but loses half the digits when two
singular values are small.
"""

from typing import Any

from quadrants.decompositions import derivatives
from quadrants.decompositions.rows import PRECISIONS, Rows, check, dot, normalise, rotate, rows_of, transpose
from quadrants.lang import ops
from quadrants.lang.function import func
from quadrants.lang.matrix import Matrix
from quadrants.types import f32, f64

# Jacobi sweeps after which the error of a 3x3 matrix stops falling.
_SWEEPS = {f32: 4, f64: 5}


def svd(A: Any, dt: Any = None) -> tuple[Any, Any, Any]:
    """Return `U, S, V` with `A = U @ S @ V.transpose()`, where `S` is a diagonal matrix in descending order.

    For 3x3, `U` and `V` are rotations, so the last value has the sign of the determinant. For 2x2, `V` is a rotation,
    the values are non-negative and `U` may reflect. The results have type `dt`: by default f64 if `A` is, and otherwise
    `default_fp`.
    """
    dt, work = check("svd", (2, 3), dt, A)
    a, scale = normalise(A, work)
    n = len(a)
    u, values, v = _svd2(a, work) if n == 2 else _svd3(a, work)
    if derivatives.is_wanted():
        u, values, v = derivatives.of_svd(Matrix(a), u, values, v)
    s = [[values[i] * scale if i == j else 0 for j in range(n)] for i in range(n)]
    return Matrix(u, dt), Matrix(s, dt), Matrix(v, dt)


def polar_decompose(A: Any, dt: Any = None) -> tuple[Any, Any]:
    """Return `R, S` with `A = R @ S`, where `S` is symmetric and `R` is `U @ V.transpose()` of `svd(A, dt)`.

    So a 3x3 `R` is always a rotation, while a 2x2 `R` reflects when `A` does.
    """
    dt, work = check("polar_decompose", (2, 3), dt, A)
    a, scale = normalise(A, work)
    n = len(a)
    r = _orthogonal_factor2(a, work) if n == 2 else _orthogonal_factor3(a, work)
    r_columns, a_columns = transpose(r), transpose(a)
    # Mirroring one triangle makes S symmetric to the last bit.
    s = [[dot(r_columns[min(i, j)], a_columns[max(i, j)]) * scale for j in range(n)] for i in range(n)]
    return Matrix(r, dt), Matrix(s, dt)


def _svd2(a: Rows, dt: Any) -> tuple[Rows, list[Any], Rows]:
    p, q = transpose(a)
    c, s = _jacobi_rotation(p, q, dt)
    v = [[c, -s], [s, c]]
    p, q = rotate(p, q, c, s)

    c, s = _direction(p[0], p[1], dt)
    first = c * p[0] + s * p[1]
    second = c * q[1] - s * q[0]
    reflects = second < 0
    u = [[c, ops.select(reflects, s, -s)], [s, ops.select(reflects, -c, c)]]
    # Rounding can put equal values out of order.
    return u, [first, ops.minimum(ops.abs(second), first)], v


def _svd3(a: Rows, dt: Any) -> tuple[Rows, list[Any], Rows]:
    identity = [[int(i == j) for j in range(3)] for i in range(3)]
    Bt, Vt = _orthogonalise_rows(Matrix(transpose(a), dt), Matrix(identity, dt), _SWEEPS[dt], dt)

    # QR factorisation of B = A V. Its columns are orthogonal and sorted, so the triangular factor is diagonal.
    b = transpose(rows_of(Bt))
    ut: Rows = identity
    for i, j in ((0, 1), (0, 2), (1, 2)):
        c, s = _direction(b[i][i], b[j][i], dt)
        b[i], b[j] = rotate(b[i], b[j], c, s)
        ut[i], ut[j] = rotate(ut[i], ut[j], c, s)

    # Rounding can put equal values out of order.
    first = b[0][0]
    second = ops.minimum(ops.abs(b[1][1]), first)
    third = ops.maximum(ops.minimum(b[2][2], second), -second)
    return transpose(ut), [first, second, third], transpose(rows_of(Vt))


@func
def _orthogonalise_rows(Bt: Any, Vt: Any, sweeps: Any, dt: Any) -> Any:
    # A `for` would become a parallel loop when the decomposition is called at the top level of a kernel.
    while sweeps > 0:
        Bt, Vt = _sweep(Bt, Vt, dt)
        sweeps = sweeps - 1
    return Bt, Vt


def _sweep(Bt: Any, Vt: Any, dt: Any) -> tuple[Any, Any]:
    """Make each pair of rows of `Bt` orthogonal in turn, and rotate `Vt` alike. The pairs form a sorting network."""
    b, v = rows_of(Bt), rows_of(Vt)
    for i, j in ((0, 1), (0, 2), (1, 2)):
        c, s = _jacobi_rotation(b[i], b[j], dt)
        b[i], b[j] = rotate(b[i], b[j], c, s)
        v[i], v[j] = rotate(v[i], v[j], c, s)
    return Matrix(b), Matrix(v)


def _jacobi_rotation(p: list[Any], q: list[Any], dt: Any) -> tuple[Any, Any]:
    """Return the cosine and sine of the rotation that makes `p` and `q` orthogonal, with the longer one first."""
    roundoff = PRECISIONS[dt].roundoff
    pp, qq, pq = dot(p, p), dot(q, q), dot(p, q)
    # Rotating a pair that is orthogonal to within rounding only adds error, and drives values into slow subnormals.
    done = ops.abs(pq) <= (pp + qq) * ops.cast(roundoff / 2, dt) + ops.cast(roundoff**2, dt)
    # (x, y) points along twice the angle. Of the two half-angle formulas, take the one that does not cancel.
    x, y = pp - qq, ops.select(done, 0, pq + pq)
    z = ops.select(done, 1, ops.abs(x) + ops.sqrt(x * x + y * y))
    inverse = ops.cast(1, dt) / ops.sqrt(z * z + y * y)
    large, small = z * inverse, y * inverse
    return ops.select(x < 0, small, large), ops.select(x < 0, large, small)


def _orthogonal_factor2(a: Rows, dt: Any) -> Rows:
    # A is a multiple of a rotation plus a multiple of a reflection, and the sign of its determinant picks the larger.
    reflects = a[0][0] * a[1][1] < a[0][1] * a[1][0]
    x = a[0][0] + ops.select(reflects, -a[1][1], a[1][1])
    y = a[1][0] - ops.select(reflects, -a[0][1], a[0][1])
    c, s = _direction(x, y, dt)
    return [[c, ops.select(reflects, s, -s)], [s, ops.select(reflects, -c, c)]]


def _orthogonal_factor3(a: Rows, dt: Any) -> Rows:
    u, values, v = _svd3(a, dt)
    if derivatives.is_wanted():
        return derivatives.of_rotation(Matrix(a), u, values, v)
    return [[dot(u_row, v_row) for v_row in v] for u_row in u]


def _direction(x: Any, y: Any, dt: Any) -> tuple[Any, Any]:
    """Return `(x, y)` scaled to unit length, or `(1, 0)` if it is so short that its square loses digits."""
    precision = PRECISIONS[dt]
    square = x * x + y * y
    negligible = square < ops.cast(precision.smallest_normal / precision.roundoff, dt)
    inverse = ops.cast(1, dt) / ops.sqrt(ops.select(negligible, 1, square))
    return ops.select(negligible, 1, x * inverse), ops.select(negligible, 0, y * inverse)
