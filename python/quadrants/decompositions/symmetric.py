"""Eigenvalues and eigenvectors of symmetric matrices, by Jacobi's method.

It needs no pivots, shifts or deflation, so lanes do the same work, and repeated eigenvalues are no special case.
A sweep is played like a round-robin tournament: each round rotates the same disjoint pairs of seats and then moves the
indices on by one seat. The code is therefore one round long, and that round's roots and divisions overlap.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from quadrants.decompositions import derivatives
from quadrants.decompositions.rows import (
    PRECISIONS,
    Rows,
    check,
    nan_unless_finite,
    normalise,
    reciprocal,
    rotate,
    swap_if,
    transpose,
)
from quadrants.lang import ops
from quadrants.lang.function import func
from quadrants.lang.matrix import Matrix, Vector

_MAX_SIZE = 12
# Convergence is quadratic, and takes about 3 to 10 sweeps. This only guarantees an end.
_MAX_SWEEPS = 40


def sym_eig(A: Any, dt: Any = None) -> tuple[Any, Any]:
    """Return the eigenvalues of a symmetric matrix in ascending order, and orthonormal eigenvectors as columns.

    A matrix that is not symmetric stands for its symmetric part. The results have type `dt`: by default f64 if `A` is,
    and otherwise `default_fp`.
    """
    dt, work = check("sym_eig", range(2, _MAX_SIZE + 1), dt, A)
    a, scale = _symmetric_part(A, work)
    values, vectors = _eigenpairs(a)
    for i, j in _sorting_network(len(a)):
        misplaced = values[j] < values[i]
        values[i], values[j] = swap_if(misplaced, values[i], values[j])
        vectors[i], vectors[j] = swap_if(misplaced, vectors[i], vectors[j])
    found = Vector(values), Matrix(vectors).transpose()
    if derivatives.is_wanted():
        found = derivatives.of_eigenpairs(Matrix(a), *found)
    return ops.cast(found[0] * scale, dt), ops.cast(found[1], dt)


def make_spd(A: Any, dt: Any = None) -> Any:
    """Return the nearest positive semi-definite matrix: the symmetric part of `A`, with negative eigenvalues zeroed."""
    dt, work = check("make_spd", range(1, _MAX_SIZE + 1), dt, A)
    a, scale = _symmetric_part(A, work)
    values, vectors = _eigenpairs(a)
    kept = Matrix([ops.max(value, ops.cast(0, work)) * vector for value, vector in zip(values, vectors, strict=True)])
    rebuilt = Matrix(_unpack(_pack(Matrix(vectors).transpose() @ kept), len(a)))
    nearest = ops.select(ops.min(*values) < 0, rebuilt, Matrix(a))
    if derivatives.is_wanted():
        nearest = derivatives.of_positive_part(Matrix(a), nearest, values, Matrix(vectors).transpose())
    return ops.cast(nearest * scale, dt)


def _symmetric_part(A: Any, dt: Any) -> tuple[Rows, Any]:
    rows, scale = normalise(A, dt)
    M = Matrix(rows)
    a = _unpack(_pack((M + M.transpose()) * ops.cast(0.5, dt)), len(rows))
    return a, derivatives.constant(scale + nan_unless_finite([list(_pack(a))]))


def _pack(a: Any) -> Any:
    """Return the upper triangle as a vector."""
    return Vector([x for i, row in enumerate(a) for x in list(row)[i:]])


def _unpack(upper: Any, n: int) -> Rows:
    entries = dict(zip(itertools.combinations_with_replacement(range(n), 2), upper, strict=True))
    return [[entries[min(i, j), max(i, j)] for j in range(n)] for i in range(n)]


def _eigenpairs(a: Rows) -> tuple[list[Any], list[Any]]:
    """Return the eigenvalues, in no order, and a vector for each."""
    n = len(a)
    upper, Vt = _pack(a), Matrix.identity(a[0][0].dtype, n)
    if n > 1:
        upper, Vt = _round(upper, Vt) if n == 2 else _diagonalise(upper, Vt)
    return [row[i] for i, row in enumerate(_unpack(upper, n))], list(Vt)


@func
def _diagonalise(upper: Any, Vt: Any) -> Any:
    # A `for` would become a parallel loop when the decomposition is called at the top level of a kernel.
    sweeps = 0
    while True:
        for _ in range(_moving_seats(Vt.n)):
            upper, Vt = _round(upper, Vt)
        sweeps = sweeps + 1
        if _is_diagonal(upper, Vt.n) | (sweeps == _MAX_SWEEPS):
            break
    return upper, Vt


def _moving_seats(n: int) -> int:
    """This is odd. The first of them sits a round out, or meets the last seat if that is one that stays."""
    return n if n % 2 else n - 1


def _round(upper: Any, Vt: Any) -> tuple[Any, Any]:
    n, moving = Vt.n, _moving_seats(Vt.n)
    a, v = _unpack(upper, n), list(Vt)
    pairs = [(i, moving - i) for i in range(n % 2, (moving + 1) // 2)]
    rotations = [(p, q, *_rotation(a[p][p], a[q][q], a[p][q])) for p, q in pairs]

    # What the diagonal blocks and the lower triangle get here is never read, and so is not compiled.
    b = [list(row) for row in a]
    for _ in range(2):
        for p, q, c, s, _ in rotations:
            b[p], b[q] = rotate(b[p], b[q], c, s)
        b = transpose(b)
    seats = [*range(1, moving), 0, *range(moving, n)]
    for p, q, c, s, shift in rotations:
        b[p][p], b[q][q] = a[p][p] + shift, a[q][q] - shift
        b[p][q] = b[q][p] = ops.cast(0, Vt.dtype)
        v[p], v[q] = c * v[p] + s * v[q], c * v[q] - s * v[p]
    # Each block comes whole from one side of the diagonal, so that its entries share the work of the first pass.
    group = {seat: p for p, q in pairs for seat in (p, q)}
    rotated = [[b[i][j] if group.get(i, 0) <= group.get(j, 0) else b[j][i] for j in seats] for i in seats]
    return _pack(rotated), Matrix([v[i] for i in seats])


def _rotation(pp: Any, qq: Any, pq: Any) -> tuple[Any, Any, Any]:
    """Return the cosine and sine of the least rotation that clears `pq`, and how much of `qq` it moves to `pp`."""
    skip = ~_matters(pp, qq, pq)
    x, y = pp - qq, ops.select(skip, 0, pq + pq)
    z = ops.select(skip, 1, ops.abs(x) + ops.sqrt(x * x + y * y))
    tangent = ops.select(x < 0, -y, y) / z
    cosine = reciprocal(ops.sqrt(tangent * tangent + 1))
    return cosine, tangent * cosine, tangent * pq


def _matters(pp: Any, qq: Any, pq: Any) -> Any:
    """Measuring against the diagonal keeps the digits of a graded matrix's small eigenvalues. NaN never matters."""
    roundoff = PRECISIONS[pq.dtype].roundoff
    return pq * pq > ops.abs(pp * qq) * ops.cast(roundoff**2, pq.dtype) + ops.cast(roundoff**4, pq.dtype)


def _is_diagonal(upper: Any, n: int) -> Any:
    a = _unpack(upper, n)
    columns = zip(*[(a[p][p], a[q][q], a[p][q]) for p, q in itertools.combinations(range(n), 2)], strict=True)
    return ~_matters(*map(Vector, columns)).any()


def _sorting_network(n: int) -> Iterator[tuple[int, int]]:
    """Yield the comparisons of Batcher's odd-even merge sort."""
    for level in range((n - 1).bit_length()):
        merged = 2 << level
        for gap in (1 << power for power in range(level, -1, -1)):
            for start in range(gap % (1 << level), n - gap, 2 * gap):
                yield from (
                    (i, i + gap) for i in range(start, min(start + gap, n - gap)) if i // merged == (i + gap) // merged
                )
