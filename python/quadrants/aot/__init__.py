"""Kernels that are compiled ahead of time, for Python and C++ programs to load."""

from quadrants.aot.exporting import export
from quadrants.aot.loading import LoadedKernel, Module, load
from quadrants.lang.exception import QuadrantsModuleError as ModuleError

__all__ = ["LoadedKernel", "Module", "ModuleError", "export", "load"]
