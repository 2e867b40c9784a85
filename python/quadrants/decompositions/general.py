"""Eigenvalues and eigenvectors of any real 2x2 matrix, in closed form."""

from typing import Any

from quadrants.decompositions.derivatives import attach
from quadrants.decompositions.rows import check, nan_unless_finite, reciprocal, rows_of, scale_of, swap_if
from quadrants.lang import ops
from quadrants.lang.matrix import Matrix, Vector


def eig(A: Any, dt: Any = None) -> tuple[Any, Any]:
    """Return the eigenvalues as rows of (real, imaginary), and unit eigenvectors as the columns of a 4x2 matrix.

    The larger real value comes first, or the one whose imaginary part is positive. A column holds the real and the
    imaginary part of each component in turn. A defective matrix has the same direction in both.
    """
    dt, work = check("eig", (2,), dt, A)
    A = ops.cast(A, work)
    # Scaling a small matrix up saves digits. Scaling a large one down could lose its smallest entries.
    size = ops.min(scale_of([ops.abs(A).max()], work), 1)
    rows = rows_of(A * reciprocal(size))
    (a, b), (c, d) = rows
    half = ops.cast(0.5, work)
    mean, h = a * half + d * half, a * half - d * half

    # The values are mean ± sqrt(h² + bc). Only that product matters, however unequal b and c are in size.
    scale = scale_of([h, ops.sqrt(ops.abs(b)) * ops.sqrt(ops.abs(c))], work)
    inverse = reciprocal(scale)
    small, large = swap_if(ops.abs(b) > ops.abs(c), b, c)
    bc, scaled_h = small * inverse * large * inverse, h * inverse
    discriminant = scaled_h * scaled_h + bc + nan_unless_finite(rows)
    scaled_root = ops.sqrt(ops.abs(discriminant))
    root = scaled_root * scale

    # Each real value is a correction to a diagonal entry, which does not cancel and is exact for a triangular matrix.
    swapped = h < 0
    scaled_z = attach(ops.abs(scaled_h), ops.select(swapped, -scaled_h, scaled_h)) + scaled_root
    z, shift = scaled_z * scale, bc / ops.select(scaled_z == 0, 1, scaled_z) * scale
    upper, lower = swap_if(swapped, a, d)
    real_values = Matrix([[upper + shift, 0], [lower - shift, 0]])
    # In every vector, the second component is real and has the sign of c.
    near_a = _unit([ops.select(swapped, -z, z), c], [1, 0], work)
    near_d = _unit([ops.select(swapped, b, -b), z], [0, 1], work) * ops.select(c < 0, -1, 1)
    first, second = swap_if(swapped, near_a, near_d)
    real_vectors = Matrix([[first[0], second[0]], [0, 0], [first[1], second[1]], [0, 0]])

    x, y, w = _unit([h, root, c], [0, 0, 1], work)
    is_complex = discriminant < 0
    values = ops.select(is_complex, Matrix([[mean, root], [mean, -root]]), real_values)
    vectors = ops.select(is_complex, Matrix([[x, x], [y, -y], [w, w], [0, 0]]), real_vectors)
    return ops.cast(values * size, dt), ops.cast(vectors, dt)


def _unit(components: list[Any], if_zero: list[int], dt: Any) -> Any:
    scaled = Vector(components) * reciprocal(scale_of(components, dt))
    square = scaled.norm_sqr()
    return ops.select(square == 0, Vector(if_zero), scaled * reciprocal(ops.sqrt(square)))
