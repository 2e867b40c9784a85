"""Gradient kernels beside upstream's."""
