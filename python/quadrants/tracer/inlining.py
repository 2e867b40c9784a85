"""Inlines a func: passes its arguments, traces its body and merges its results."""

from __future__ import annotations

import dataclasses
import functools
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from quadrants.lang import expr, ops
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.lang.function import Function
from quadrants.lang.loops import LoopConfig
from quadrants.lang.structs import Struct
from quadrants.simt.block import SharedArray
from quadrants.storage.buffer_view import is_view_annotation
from quadrants.storage.containers import Container, Ndarray
from quadrants.storage.tensors import Tensor
from quadrants.tracer.arrays import TracedArray, TracedView
from quadrants.tracer.captures import is_plain
from quadrants.tracer.choices import merge, settled
from quadrants.tracer.frame import NUMERIC, Flow, Frame
from quadrants.tracer.parameters import DataclassParameter, with_variable
from quadrants.types.annotations import NDArray, Ref, Template
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import is_scalar_type, resolve
from quadrants.types.structs import StructType

MAX_CALL_DEPTH = 500  # Programs raise Python's own limit far beyond what the stack holds.
MAX_INLINED_CALLS = 200_000


def is_by_reference(function: Function, name: str, value: Any) -> bool:
    """Whether an argument goes to the parameter `name` unread."""
    if isinstance(function.source.annotations.get(name), (Template, Ref)):
        return True
    if isinstance(value, Struct):
        return function.takes_self and name == function.source.names[0]
    return isinstance(value, (DataclassParameter, TracedArray, Ndarray))


def _lacking(annotation: Any, value: Any) -> str | None:
    """Name what a parameter for containers needs, if `value` is something else."""
    if not isinstance(annotation, type):
        if isinstance(annotation, NDArray):
            return None if isinstance(value, (TracedArray, Ndarray)) else "an ndarray"
    elif annotation is NDArray:
        return _lacking(NDArray(), value)
    elif dataclasses.is_dataclass(annotation):
        return f"a {annotation.__name__}" if isinstance(value, (*NUMERIC, TracedArray, Container)) else None
    elif issubclass(annotation, Tensor):
        return None if value is None or isinstance(value, (TracedArray, Container)) else "a field, an ndarray or None"
    return "a BufferView" if is_view_annotation(annotation) and not isinstance(value, TracedView) else None


def _is_ndarray(value: Any) -> bool:
    if isinstance(value, TracedArray):
        return not value.is_field and not isinstance(value, SharedArray)
    return isinstance(value, Ndarray) and value._storage is not None


def parameter(caller: Frame, function: Function, name: str, value: Any) -> Any:
    """Return what the parameter `name` stands for in the body."""
    annotation, owner = function.source.annotations.get(name), function.source.name
    if annotation is None or annotation is Template:
        if _is_ndarray(value) and not function.source.is_library:
            raise QuadrantsTypeError(f"'{name}' of {owner} is given an ndarray; annotate it with qd.types.ndarray()")
    elif is_scalar_type(annotation):
        value = ops.cast(caller.trace.read(value), annotation)
    elif isinstance(annotation, MatrixType):
        value = expr.to_expr(caller.trace.read(value))
        if not annotation.admits(value.get_shape()):
            raise QuadrantsSyntaxError(
                f"'{name}' of {owner} needs a {annotation}, not a value of shape {value.get_shape()}"
            )
    elif isinstance(annotation, StructType):
        if not isinstance(value, Struct):
            raise QuadrantsSyntaxError(f"'{name}' of {owner} needs a {annotation}, not {value!r}")
    elif (wanted := _lacking(annotation, value)) is not None:
        raise QuadrantsTypeError(f"'{name}' of {owner} needs {wanted}, not {type(value).__name__}")
    elif isinstance(annotation, NDArray) and annotation.dtype is not None and isinstance(value, TracedArray):
        scalar = annotation.dtype.element if isinstance(annotation.dtype, MatrixType) else annotation.dtype
        if scalar is not None and resolve(scalar) is not value.dtype:
            raise QuadrantsTypeError(f"'{name}' of {owner} needs an array of {resolve(scalar)}, not of {value.dtype}")
    if isinstance(value, DataclassParameter) and not isinstance(annotation, (Template, Ref)):
        for path in function.assigned_attributes.get(name, ()):
            value = with_variable(value, path, functools.partial(caller.copy_in, ".".join((name, *path))))
        return value
    return value if is_by_reference(function, name, value) else caller.copy_in(name, caller.trace.pass_on(value))


def result_annotations(annotation: Any) -> Sequence[Any] | None:
    """Return the parts of an annotation for several results, or None if it is for one."""
    if isinstance(annotation, (tuple, list)):
        return annotation
    return typing.get_args(annotation) if typing.get_origin(annotation) is tuple else None


def _cast_result(value: Any, annotation: Any) -> Any:
    if is_scalar_type(annotation) and isinstance(value, NUMERIC):
        return ops.cast(value, resolve(annotation))
    parts = result_annotations(annotation)
    if parts and isinstance(value, (tuple, list)) and len(parts) == len(value):
        return tuple(map(_cast_result, value, parts))
    return value


def bound_arguments(caller: Frame, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[Any]:
    """Return one argument for each parameter."""
    source, captures = function.source, caller.trace.captures
    rest = source.names[len(args) :]
    if len(args) + len(kwargs) == len(source.names) and all(map(kwargs.__contains__, rest)):
        return [*args, *map(kwargs.__getitem__, rest)]
    if not is_plain(source.function.__defaults__):
        # This gives mutable defaults their steps, so that what is read from them is guarded.
        captures.whole(captures.attribute(captures.attribute(function, "__wrapped__"), "__defaults__"))
    return [caller.trace.unwrap(value) for value in source.bind(args, kwargs)]


def inline(caller: Frame, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if function.call_convention is not None:
        return function.call_convention(caller, args, kwargs)
    if function.requires_top_level and caller.builder.depth > 0:
        raise QuadrantsSyntaxError(f"{function.source.name} cannot be called inside a run-time branch or loop")
    arguments = zip(function.source.names, bound_arguments(caller, function, args, kwargs), strict=True)
    return inline_body(caller, function, {name: parameter(caller, function, name, value) for name, value in arguments})


def inline_body(caller: Frame, function: Function, parameters: dict[str, Any]) -> Any:
    """Trace the body of `function` in a new frame, whose outermost scope is `parameters`, and return its result."""
    trace, source = caller.trace, function.source
    trace.frames[0].inlined_calls += 1
    if len(trace.frames) > MAX_CALL_DEPTH:
        raise RecursionError
    if trace.frames[0].inlined_calls > MAX_INLINED_CALLS:
        raise QuadrantsCompilationError(f"a kernel can inline at most {MAX_INLINED_CALLS} calls")
    trace.inlined[id(source.function)] = source
    frame = type(caller)(trace, source, function)
    frame.scopes[0] = parameters
    body, annotation = source.tree.body, source.annotations.get("return")

    in_static, trace.in_static = trace.in_static, False
    next_loop = trace.next_loop
    if source.is_library:
        trace.next_loop = LoopConfig()  # The user's `loop_config` is for a loop of the user's.
    trace.frames.append(frame)
    trace.builder.begin_call()
    flow = frame.block(body)
    trace.builder.end()
    trace.frames.pop()
    trace.in_static = in_static
    if source.is_library:
        trace.next_loop = next_loop
    caller.locate(caller.line)

    if annotation is not None and not frame.returns:
        raise QuadrantsSyntaxError(f"{source.name} has a return type, but returns nothing")
    if flow is not Flow.LEFT and any(value is not None for _, value in frame.returns):
        raise QuadrantsCompilationError(f"{source.name} returns a value on some paths, but not on all")
    results = [(flag, _cast_result(trace.read(value), annotation)) for flag, value in frame.returns]
    result = results.pop()[1] if results else None
    for flag, value in reversed(results):
        result = merge(typing.cast(Expr, flag), value, result)
    return settled(result)


Frame.inline = inline
