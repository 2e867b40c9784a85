"""Derivatives of the decompositions, from their results. Those of the iterations would be slow and unstable.

Each function gives back the same values, with the derivative of an expression that is linear in the input. Vectors turn
into each other at a rate of one over the gap between their values. Where a gap closes, that part goes to a *twin* of
the results, whose values are moved apart: see core/autodiff/twins.h.
"""

import functools
import itertools
from typing import Any

from quadrants.decompositions.rows import PRECISIONS, Rows, reciprocal, rows_of
from quadrants.lang import expr, ops, state
from quadrants.lang.matrix import Matrix, Vector


def is_wanted() -> bool:
    return state.require_trace().differentiates


def attach(value: Any, like: Any) -> Any:
    """Return `value`, with the derivative of `like`."""
    return expr.apply("attach", (value, like)) if is_wanted() else value


def constant(value: Any) -> Any:
    return attach(value, ops.cast(0, value.dtype))


def _with_twin(value: Any, change: Any, twin_value: Any, twin_change: Any) -> Any:
    return expr.apply("twin", (attach(value, change), attach(twin_value, twin_change)))


def _least_gap(p: Any, q: Any, largest: Any) -> Any:
    """A difference quotient over this has about half the digits, which is the most that it can."""
    precision, dt = PRECISIONS[p.dtype], p.dtype
    floor = largest * ops.cast(8 * precision.roundoff, dt) + ops.cast(precision.smallest_normal**0.4, dt)
    return ops.max(ops.abs(p), ops.abs(q)) * ops.cast(2 * precision.roundoff**0.5, dt) + floor


def _rates(term: Any, gap: Any, least: Any, twin_gap: Any) -> Any:
    """Return `term / gap` and 0, or where the gap has closed, 0 and the same for the twin."""
    # Moving one pair apart may change a narrow gap beside it, and stored vectors bring only their twins' derivatives.
    has_moved = ops.abs(twin_gap - gap) > ops.abs(gap) * ops.cast(16 * PRECISIONS[gap.dtype].roundoff ** 0.5, gap.dtype)
    is_closed, zero = (ops.abs(gap) < least) | has_moved, ops.cast(0, gap.dtype)
    inverse = reciprocal(ops.select(is_closed, twin_gap, gap))
    return Vector([ops.select(is_closed, zero, inverse), ops.select(is_closed, inverse, zero)]) * term


def _turned(vectors: Any, rates: dict[tuple[int, int], Any]) -> Any:
    """Return `vectors` times the antisymmetric matrix that has `rates` above its diagonal."""
    n, rows = vectors.n, rows_of(vectors)

    def entry(row: list[Any], j: int) -> Any:
        terms = [row[i] * rates[i, j] if i < j else -(row[i] * rates[j, i]) for i in range(n) if i != j]
        return sum(terms[1:], terms[0])

    return Matrix([[entry(row, j) for j in range(n)] for row in rows])


def _turned_with_twin(vectors: Any, rates: dict[tuple[int, int], Any], gaps: dict[tuple[int, int], Any]) -> Any:
    """`gaps` are negative where they have closed. The vectors are marked with that, and with their numbers."""
    exact, twin = (_turned(vectors, {pair: both[k] for pair, both in rates.items()}) for k in range(2))
    nearest = [functools.reduce(ops.min, (gap for pair, gap in gaps.items() if k in pair)) for k in range(vectors.n)]
    marks = [attach(ops.cast(gap < 0, gap.dtype), ops.cast(k, gap.dtype)) for k, gap in enumerate(nearest)]
    repeated = Matrix([marks] * vectors.n)
    return expr.apply("twin", (_with_twin(vectors, exact, vectors, twin), repeated))


def of_svd(A: Any, u: Rows, values: list[Any], v: Rows) -> tuple[Rows, list[Any], Rows]:
    U, V, s = constant(Matrix(u, A.dtype)), constant(Matrix(v, A.dtype)), list(constant(Vector(values)))
    P, n, half = U.transpose() @ A @ V, A.n, ops.cast(0.5, A.dtype)
    apart = list(s)
    for i in reversed(range(n - 1)):
        apart[i] = ops.max(s[i], ops.abs(apart[i + 1]) + _least_gap(s[i], s[i + 1], s[0]))
    left, right, gaps = {}, {}, {}
    for i, j in itertools.combinations(range(n), 2):
        least = _least_gap(s[i], s[j], s[0])
        together = _rates((P[i, j] + P[j, i]) * half, s[j] - s[i], least, apart[j] - apart[i])
        against = _rates((P[i, j] - P[j, i]) * half, s[j] + s[i], least, apart[j] + apart[i])
        left[i, j], right[i, j] = together + against, together - against
        gaps[i, j] = ops.abs(ops.abs(s[j]) - ops.abs(s[i])) - least
    diagonal = _with_twin(Vector(s), Vector([P[i, i] for i in range(n)]), Vector(apart), Vector(apart))
    return rows_of(_turned_with_twin(U, left, gaps)), list(diagonal), rows_of(_turned_with_twin(V, right, gaps))


def of_rotation(A: Any, u: Rows, values: list[Any], v: Rows) -> Rows:
    """Return `U @ V.transpose()`. It is smooth where values repeat, and jumps only where two of them cancel."""
    U, V, s = constant(Matrix(u, A.dtype)), constant(Matrix(v, A.dtype)), list(constant(Vector(values)))
    P, rates = U.transpose() @ A @ V, {}
    for i, j in itertools.combinations(range(A.n), 2):
        total = s[i] + s[j]
        is_jump = total <= s[0] * ops.cast(8 * PRECISIONS[A.dtype].roundoff, A.dtype)
        rates[i, j] = (P[i, j] - P[j, i]) * ops.select(is_jump, 0, reciprocal(total))
    return rows_of(attach(U @ V.transpose(), _turned(U, rates) @ V.transpose()))


def of_eigenpairs(A: Any, values: Any, vectors: Any) -> tuple[Any, Any]:
    """For a symmetric `A`, values in ascending order, and vectors as columns."""
    V, s = constant(vectors), list(constant(values))
    P, n, largest = V.transpose() @ A @ V, A.n, ops.max(ops.abs(s[0]), ops.abs(s[-1]))
    apart = list(s)
    for i in range(1, n):
        apart[i] = ops.max(s[i], apart[i - 1] + _least_gap(s[i - 1], s[i], largest))
    rates, gaps = {}, {}
    for i, j in itertools.combinations(range(n), 2):
        least = _least_gap(s[i], s[j], largest)
        rates[i, j], gaps[i, j] = _rates(P[i, j], s[j] - s[i], least, apart[j] - apart[i]), s[j] - s[i] - least
    diagonal = _with_twin(Vector(s), Vector([P[i, i] for i in range(n)]), Vector(apart), Vector(apart))
    return diagonal, _turned_with_twin(V, rates, gaps)


def of_positive_part(A: Any, result: Any, values: list[Any], vectors: Any) -> Any:
    """Each entry, in the basis of the vectors, is scaled by the slope of max(x, 0) between its two values."""
    V, s = constant(vectors), list(constant(Vector(values)))

    def slope(p: Any, q: Any) -> Any:
        between = ops.max(p, q) / (ops.abs(p) + ops.abs(q))
        return ops.select(ops.min(p, q) >= 0, 1, ops.select(ops.max(p, q) <= 0, 0, between))

    return attach(result, V @ (Matrix([[slope(p, q) for q in s] for p in s]) * (V.transpose() @ A @ V)) @ V.transpose())
