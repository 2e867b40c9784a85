"""Fields, ndarrays and the other containers."""

from quadrants.storage.containers import (
    Field,
    Layout,
    MatrixField,
    MatrixNdarray,
    Ndarray,
    ScalarField,
    ScalarNdarray,
    VectorNdarray,
    field,
    ndarray,
)

# fmt: off
__all__ = [
    "Field", "ScalarField", "MatrixField", "Ndarray", "ScalarNdarray", "VectorNdarray", "MatrixNdarray",
    "Layout", "field", "ndarray",
]
# fmt: on
