"""Quadrants: parallel kernels, written in Python and compiled to native code."""

# Every public name that is imported here is exported. `X as X` tells type checkers so.
# ruff: noqa: F403

import importlib as _importlib
from typing import Any as _Any

from quadrants import _version
from quadrants import graph as graph
from quadrants import lang as _lang
from quadrants import math as math
from quadrants import simt as simt
from quadrants import types as types
from quadrants.decompositions import *
from quadrants.lang import session as _session
from quadrants.lang import state as _state
from quadrants.lang import unbuilt as _unbuilt
from quadrants.lang.arch import *
from quadrants.lang.atomics import atomic_add as atomic_add
from quadrants.lang.atomics import atomic_and as atomic_and
from quadrants.lang.atomics import atomic_cas as atomic_cas
from quadrants.lang.atomics import atomic_exchange as atomic_exchange
from quadrants.lang.atomics import atomic_max as atomic_max
from quadrants.lang.atomics import atomic_min as atomic_min
from quadrants.lang.atomics import atomic_mul as atomic_mul
from quadrants.lang.atomics import atomic_or as atomic_or
from quadrants.lang.atomics import atomic_sub as atomic_sub
from quadrants.lang.atomics import atomic_xor as atomic_xor
from quadrants.lang.atomics import volatile_load as volatile_load
from quadrants.lang.checkpoints import GraphStatus as GraphStatus
from quadrants.lang.checkpoints import checkpoint as checkpoint
from quadrants.lang.clock import clock_counter as clock_counter
from quadrants.lang.clock import clock_freq_hz as clock_freq_hz
from quadrants.lang.dispatch import perf_dispatch as perf_dispatch
from quadrants.lang.exception import *
from quadrants.lang.function import data_oriented as data_oriented
from quadrants.lang.function import func as func
from quadrants.lang.function import pyfunc as pyfunc
from quadrants.lang.kernel import kernel as kernel
from quadrants.lang.listing import compile as compile
from quadrants.lang.log import *
from quadrants.lang.loops import grouped as grouped
from quadrants.lang.loops import loop_config as loop_config
from quadrants.lang.loops import ndrange as ndrange
from quadrants.lang.matrix import Matrix as Matrix
from quadrants.lang.matrix import Vector as Vector
from quadrants.lang.misc import *
from quadrants.lang.ops import *
from quadrants.lang.session import *
from quadrants.lang.streams import *
from quadrants.lang.structs import *
from quadrants.sampling import randn as randn
from quadrants.simt.block import global_thread_idx as global_thread_idx
from quadrants.simt.tiles import outer as outer
from quadrants.storage import *
from quadrants.tracer.gradients import stop_grad as stop_grad
from quadrants.tracer.real_funcs import real_func as real_func
from quadrants.types import Template as Template
from quadrants.types import template as template
from quadrants.types.annotations import ref as ref
from quadrants.types.scalars import *

graph_do_while = graph.do_while

__version__ = _session.VERSION_TRIPLE
__version_str__ = _version.VERSION

_IMPORTED_ON_USE = ("_lib", "ad", "algorithms", "aot", "cache", "interop", "ops", "profiler", "tools")
# Importing a module of this package also binds its name here.
_PRIVATE_MODULES = ("decompositions", "fastcache", "fusion", "lang", "sampling", "storage", "tracer")

_importlib.import_module("quadrants._internal_names")
vars(_lang)["kernel"] = kernel  # the decorator, and not the module that holds it
globals()["__all__"] = [name for name in globals() if not name.startswith("_") and name not in _PRIVATE_MODULES]


def __getattr__(name: str) -> _Any:
    if name == "cfg":
        return _state.program and _state.program.config
    if name == "fuse":
        return _importlib.import_module("quadrants.fusion.fused").fuse
    if name in _IMPORTED_ON_USE:
        return _importlib.import_module(f"{__name__}.{name}")
    raise _unbuilt.missing_attribute("qd", name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_IMPORTED_ON_USE, "cfg", "fuse"})
