"""Fields, ndarrays and the other containers."""

from quadrants.storage.allocation import Layout
from quadrants.storage.buffer_view import BufferView
from quadrants.storage.containers import Field, Ndarray
from quadrants.storage.declarations import field
from quadrants.storage.declarations import struct_field as struct_field
from quadrants.storage.fields import MatrixField, ScalarField
from quadrants.storage.ndarrays import MatrixNdarray, ScalarNdarray, VectorNdarray, ndarray

# fmt: off
from quadrants.storage.snode import (
    FieldsBuilder,
    SNode,
    activate,
    append,
    axes,
    deactivate,
    deactivate_all_snodes,
    get_addr,
    i,
    ij,
    ijk,
    ijkl,
    ijl,
    ik,
    ikl,
    il,
    is_active,
    j,
    jk,
    jkl,
    jl,
    k,
    kl,
    l,
    length,
    no_activate,
    rescale_index,
    root,
)  # isort: skip

# fmt: on
from quadrants.storage.struct_fields import StructField
from quadrants.storage.tensors import Backend, MatrixTensor, Tensor, VectorTensor, tensor, wrap

# fmt: off
__all__ = [
    "Field", "ScalarField", "MatrixField", "StructField", "Ndarray", "ScalarNdarray", "VectorNdarray", "MatrixNdarray",
    "Layout", "field", "ndarray", "BufferView", "Backend", "Tensor", "VectorTensor", "MatrixTensor", "tensor", "wrap",
    "SNode", "FieldsBuilder", "root", "axes", "rescale_index", "get_addr",
    "i", "j", "k", "l", "ij", "ik", "il", "jk", "jl", "kl", "ijk", "ijl", "ikl", "jkl", "ijkl",
    "is_active", "activate", "deactivate", "deactivate_all_snodes", "no_activate", "append", "length",
]
# fmt: on
