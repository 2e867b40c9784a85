"""Quadrants: parallel kernels, written in Python and compiled to native code."""

# ruff: noqa: F403

from typing import Any as _Any

from quadrants import math, simt, types
from quadrants import storage as _storage
from quadrants._version import VERSION as __version_str__
from quadrants.decompositions import polar_decompose, svd
from quadrants.lang import state as _state
from quadrants.lang import structs as _structs
from quadrants.lang import unbuilt as _unbuilt
from quadrants.lang.arch import Arch, amdgpu, arm64, cpu, cuda, gpu, metal, python, vulkan, x64, x86_64
from quadrants.lang.atomics import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_mul,
    atomic_or,
    atomic_sub,
    atomic_xor,
    volatile_load,
)
from quadrants.lang.exception import (
    QuadrantsAssertionError,
    QuadrantsCompilationError,
    QuadrantsDeviceError,
    QuadrantsNameError,
    QuadrantsRuntimeError,
    QuadrantsRuntimeTypeError,
    QuadrantsSyntaxError,
    QuadrantsTypeError,
)
from quadrants.lang.function import data_oriented, func, pyfunc
from quadrants.lang.kernel import kernel
from quadrants.lang.listing import compile
from quadrants.lang.log import CRITICAL, DEBUG, ERROR, INFO, TRACE, WARN, is_logging_effective, set_logging_level
from quadrants.lang.loops import grouped, loop_config, ndrange
from quadrants.lang.matrix import Matrix, Vector
from quadrants.lang.ops import (
    abs,
    acos,
    asin,
    assume_in_range,
    atan2,
    bit_cast,
    bit_shr,
    block_local,
    cache_read_only,
    cast,
    ceil,
    cos,
    exp,
    floor,
    frexp,
    log,
    max,
    maximum,
    mesh_local,
    min,
    minimum,
    one,
    pow,
    random,
    raw_div,
    raw_mod,
    round,
    rsqrt,
    select,
    sin,
    sqrt,
    static,
    static_assert,
    static_print,
    tan,
    tanh,
    zero,
)
from quadrants.lang.session import VERSION_TRIPLE as __version__
from quadrants.lang.session import init, reset, sync
from quadrants.lang.structs import *
from quadrants.sampling import randn
from quadrants.simt.block import global_thread_idx
from quadrants.storage import *
from quadrants.types import Template, template
from quadrants.types import scalars as _scalars
from quadrants.types.scalars import *

# fmt: off
__all__ = [
    "__version__", "__version_str__", "init", "reset", "sync", "compile", "math", "simt", "types",
    "Arch", "amdgpu", "arm64", "cpu", "cuda", "gpu", "metal", "python", "vulkan", "x64", "x86_64",
    "CRITICAL", "DEBUG", "ERROR", "INFO", "TRACE", "WARN", "is_logging_effective", "set_logging_level",
    "kernel", "func", "pyfunc", "data_oriented", "Template", "template",
    "Matrix", "Vector", "polar_decompose", "svd",
    "grouped", "loop_config", "ndrange", "static", "static_assert", "static_print", "assume_in_range",
    "block_local", "cache_read_only", "mesh_local", "global_thread_idx",
    "abs", "acos", "asin", "atan2", "bit_cast", "bit_shr", "cast", "ceil", "cos", "exp", "floor", "frexp", "log",
    "max", "maximum", "min", "minimum", "one", "pow", "raw_div", "raw_mod", "round", "rsqrt", "select", "sin", "sqrt",
    "tan", "tanh", "zero", "random", "randn",
    "atomic_add", "atomic_and", "atomic_cas", "atomic_exchange", "atomic_max", "atomic_min", "atomic_mul", "atomic_or",
    "atomic_sub", "atomic_xor", "volatile_load",
    "QuadrantsAssertionError", "QuadrantsCompilationError", "QuadrantsNameError", "QuadrantsRuntimeError",
    "QuadrantsRuntimeTypeError", "QuadrantsSyntaxError", "QuadrantsTypeError", "QuadrantsDeviceError",
]
# fmt: on
__all__ += _storage.__all__ + _scalars.__all__ + _structs.__all__


def __getattr__(name: str) -> _Any:
    if name == "cfg":
        return _state.program and _state.program.config
    raise _unbuilt.missing_attribute("qd", name)
