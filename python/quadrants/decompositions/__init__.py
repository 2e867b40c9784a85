"""Decompositions of small matrices, inside kernels.

Each SIMD lane holds its own matrix, so choices that depend on data are selects. Input is scaled by a power of two
first, which is exact, so that nothing overflows on the way. Float constants are cast to the working type, because a
bare one would widen f32 arithmetic under `default_fp=f64`.
"""

from quadrants.decompositions.elimination import solve
from quadrants.decompositions.general import eig
from quadrants.decompositions.singular import polar_decompose, svd
from quadrants.decompositions.symmetric import make_spd, sym_eig

__all__ = ["eig", "make_spd", "polar_decompose", "solve", "svd", "sym_eig"]
