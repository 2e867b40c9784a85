"""Small linear systems, by Gaussian elimination with scaled partial pivoting."""

from typing import Any

from quadrants.decompositions.derivatives import attach
from quadrants.decompositions.rows import check, dot, reciprocal, rows_of, scale_of, shape_of, swap_if
from quadrants.lang import ops
from quadrants.lang.exception import QuadrantsCompilationError
from quadrants.lang.function import func
from quadrants.lang.matrix import Vector


def solve(A: Any, b: Any, dt: Any = None) -> Any:
    """Return `x` with `A @ x = b`. A zero pivot fails an assertion, or without assertions gives infinities or NaN.

    The result has type `dt`: by default f64 if `A` or `b` is, and otherwise `default_fp`.
    """
    dt, work = check("solve", (2, 3), dt, A, b)
    n = A.n
    if shape_of(b) not in ((n,), (n, 1)):
        raise QuadrantsCompilationError(f"solve needs a vector of {n} on the right, not a value of shape {shape_of(b)}")
    right = [row[0] for row in b] if b.ndim == 2 else list(b)
    rows = [
        Vector([*row, ops.cast(entry, work)]) * reciprocal(scale_of(row, work))
        for row, entry in zip(rows_of(ops.cast(A, work)), right, strict=True)
    ]
    for k in range(n - 1):
        for i in range(k + 1, n):
            rows[k], rows[i] = swap_if(ops.abs(rows[i][k]) > ops.abs(rows[k][k]), rows[k], rows[i])
        # Multiplying across is exact for small whole numbers and for equal rows, so that the usual singular matrices
        # give a pivot of zero. A quotient, or a fused multiply-add, would leave a rounding error there.
        inverse = reciprocal(scale_of([rows[k][k]], work))
        for i in range(k + 1, n):
            own, pivots = rows[i] * (rows[k][k] * inverse), rows[k] * (rows[i][k] * inverse)
            rows[i] = attach(ops.select(own == pivots, own - own, own - pivots), own - pivots)
    _assert_regular((Vector([rows[k][k] for k in range(n)]) != 0).all())

    x: list[Any] = []
    for k in reversed(range(n)):
        *coefficients, rest = list(rows[k])[k + 1 :]
        x.insert(0, (rest - dot(coefficients, x) if x else rest) / rows[k][k])
    return Vector(x, dt)


@func
def _assert_regular(has_no_zero_pivot: Any) -> None:
    assert has_no_zero_pivot, "qd.solve was given a singular matrix"
