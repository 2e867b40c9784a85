"""Quadrants: parallel kernels, written in Python and compiled to native code."""

from typing import Any as _Any

from quadrants import math, simt, types
from quadrants._version import VERSION as __version_str__
from quadrants.decompositions import polar_decompose, svd
from quadrants.lang import state as _state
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
from quadrants.lang.containers import (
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
from quadrants.sampling import randn
from quadrants.simt.block import global_thread_idx
from quadrants.types import (
    Template,
    f32,
    f64,
    float32,
    float64,
    i8,
    i16,
    i32,
    i64,
    int8,
    int16,
    int32,
    int64,
    template,
    u1,
    u8,
    u16,
    u32,
    u64,
    uint1,
    uint8,
    uint16,
    uint32,
    uint64,
)

# fmt: off
__all__ = [
    "__version__", "__version_str__", "init", "reset", "sync", "compile", "math", "simt", "types",
    "Arch", "amdgpu", "arm64", "cpu", "cuda", "gpu", "metal", "python", "vulkan", "x64", "x86_64",
    "CRITICAL", "DEBUG", "ERROR", "INFO", "TRACE", "WARN", "is_logging_effective", "set_logging_level",
    "kernel", "func", "pyfunc", "data_oriented", "Template", "template",
    "f32", "f64", "i8", "i16", "i32", "i64", "u1", "u8", "u16", "u32", "u64",
    "float32", "float64", "int8", "int16", "int32", "int64", "uint1", "uint8", "uint16", "uint32", "uint64",
    "Field", "ScalarField", "MatrixField", "Ndarray", "ScalarNdarray", "VectorNdarray", "MatrixNdarray",
    "Layout", "field", "ndarray", "Matrix", "Vector", "polar_decompose", "svd",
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


def __getattr__(name: str) -> _Any:
    if name == "cfg":
        return _state.program and _state.program.config
    raise _unbuilt.missing_attribute("qd", name)
