"""Fields, ndarrays and the other containers."""

from quadrants.storage import snode
from quadrants.storage.allocation import Layout
from quadrants.storage.buffer_view import BufferView
from quadrants.storage.containers import Field, Ndarray
from quadrants.storage.declarations import field
from quadrants.storage.declarations import struct_field as struct_field
from quadrants.storage.fields import MatrixField, ScalarField
from quadrants.storage.ndarrays import MatrixNdarray, ScalarNdarray, VectorNdarray, ndarray
from quadrants.storage.snode import *  # noqa: F403
from quadrants.storage.struct_fields import StructField
from quadrants.storage.tensors import Backend, MatrixTensor, Tensor, VectorTensor, tensor, wrap

# fmt: off
__all__ = [
    "Field", "ScalarField", "MatrixField", "StructField", "Ndarray", "ScalarNdarray", "VectorNdarray", "MatrixNdarray",
    "Layout", "field", "ndarray", "BufferView", "Backend", "Tensor", "VectorTensor", "MatrixTensor", "tensor", "wrap",
]
# fmt: on
__all__ += snode.__all__
