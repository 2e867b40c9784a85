"""Keeps traces in the disk cache. One entry lists a kernel's records, and each record names the entry with its IR."""

from __future__ import annotations

import contextlib
import functools
import marshal
import os
import pickle
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from quadrants import _core
from quadrants._version import VERSION
from quadrants.fastcache import calls, records
from quadrants.fastcache.fingerprints import NotPortableError
from quadrants.lang import log, state
from quadrants.lang.observations import TraceObservations
from quadrants.storage import pending
from quadrants.tracer import entry
from quadrants.tracer.entry import Specialization
from quadrants.tracer.source import Source
from quadrants.tracer.trace import Trace
from quadrants.types.annotations import Template
from quadrants.types.structs import StructType

MAX_RECORDS = 16
_NO_PART_OF_A_TRACE = ("random_seed", "log_level", "offline_cache", "num_compile_threads", "cpu_max_num_threads")


@functools.cache
def _software() -> str:
    """The native module has a build id. The package's Python files can change without it."""
    package = os.path.dirname(os.path.dirname(__file__))
    paths = [f"{folder}/{name}" for folder, _, names in os.walk(package) for name in names if name.endswith(".py")]
    stamps = [(status.st_mtime_ns, status.st_size) for status in map(os.stat, sorted(paths))]
    return repr((VERSION, sys.version, np.__version__, stamps))


def _key(source: Source, arguments: Sequence[Any], program: state.Program) -> bytes:
    options = [item for item in vars(program.config).items() if not item[0].startswith(_NO_PART_OF_A_TRACE)]
    gpu = program.gpu and (program.gpu.name, program.gpu.shared_bytes_per_block, program.gpu.clock_kilohertz)
    # These only spread a kernel's records over more entries.
    kinds = [
        value if calls.is_literal(value) and _is_template(source.annotations.get(name)) else type(value).__qualname__
        for name, value in zip(source.names, arguments, strict=True)
    ]
    place = source.file, source.function.__qualname__, source.code.co_firstlineno, source.is_graph, source.names
    return ascii(("records", _software(), options, program.runtime.target, gpu, place, kinds)).encode()


def _is_template(annotation: Any) -> bool:
    return annotation is Template or isinstance(annotation, Template)


def _pickled(result_type: Any) -> bytes:
    """Scalar types, and the enum of a kernel's labels, are found again by name. A struct's funcs could not be."""
    if any(isinstance(each, StructType) for each in (result_type if isinstance(result_type, tuple) else [result_type])):
        raise NotPortableError("it returns a struct")
    return pickle.dumps(result_type)


def _load(
    source: Source, arguments: tuple[Any, ...], program: state.Program, stored: Sequence[Any]
) -> Specialization | None:
    recorded, ir_key, arrays, result_type, warnings = stored
    captures = None
    # Whatever goes wrong, the trace will meet it again, and can say where.
    with contextlib.suppress(Exception):
        result_type = pickle.loads(result_type)
        captures = records.replay(source, arguments, recorded)
    if captures is None or (ir := program.cache.load(ir_key)) is None:
        return None
    kernel = _core.Kernel(program.runtime, ir, program.config.fast_math)
    found = Specialization(kernel, captures, [None] * arrays, result_type)
    if found.plan.mismatch(arguments) >= 0:
        return None
    for warning in warnings:
        log.warn(warning)
    return found


def specialize(
    source: Source, arguments: tuple[Any, ...], program: state.Program, seen: TraceObservations
) -> Specialization:
    """Return what `trace_kernel` would, without tracing if a record in the cache holds."""
    pending.require_none()
    cache, key = program.cache, _key(source, arguments, program)
    seen.cache_key_generated = True
    known = marshal.loads(listed) if (listed := cache.load(key)) else []
    for stored in known:
        if found := _load(source, arguments, program, stored):
            seen.cache_validated = seen.cache_loaded = True
            return found

    trace = Trace(source.name, program.config)
    trace.call_log = call_log = calls.CallLog(trace.captures)
    result_type = entry.run_trace(trace, source, arguments)
    kernel = trace.builder.finish(program.runtime, program.config.fast_math)
    try:
        recorded, stored_type = records.record(source, trace, call_log), _pickled(result_type)
    except Exception as error:
        # Describing a value can run the program's own code, such as the annotations of a func that is never called.
        log.debug(f"fastcache does not keep the trace of {source.name}, because {error}")
    else:
        ir = kernel.to_bytes()
        ir_key = b"trace " + _core.digest(ir).encode()
        stored = recorded, ir_key, len(trace.fixed_storage), stored_type, list(trace.warnings)
        # Two processes that get here at once lose a record between them, which costs a trace.
        others = [each for each in known if each != stored][: MAX_RECORDS - 1]
        seen.cache_stored = cache.store(ir_key, ir) and cache.store(key, marshal.dumps([stored, *others]))
    return Specialization(kernel, trace.captures, trace.fixed_storage, result_type)
