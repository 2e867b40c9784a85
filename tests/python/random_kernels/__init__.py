"""Seeded random kernels, each with a twin that runs as ordinary Python on NumPy scalars.

Both operands of every operator have the same type, so NumPy 2 computes exactly what the language specifies and the two
texts differ in a few lines only. Kernels are race-free by construction: within one parallel loop an array is only read,
or each of its elements belongs to one iteration, or it is only updated by one commutative and exact operation. Roles
change from loop to loop, which tests the ordering and fusion of tasks.

In tests/python, `python -m random_kernels SEED` prints a kernel.
"""

from .program import Program

__all__ = ["Program"]
