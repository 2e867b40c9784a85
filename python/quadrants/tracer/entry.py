"""Traces a kernel for one set of arguments: its parameters, its body and its results."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from quadrants import _core
from quadrants._core import Test
from quadrants.lang import matrix, state, structs
from quadrants.lang.exception import (
    QuadrantsRuntimeTypeError,
    QuadrantsSyntaxError,
    QuadrantsTypeError,
)
from quadrants.lang.expr import Expr
from quadrants.storage.containers import Ndarray
from quadrants.tracer import errors, loops  # noqa: F401  Importing `loops` registers every kind of syntax node.
from quadrants.tracer.array_parameters import array_parameter
from quadrants.tracer.calls import result_annotations
from quadrants.tracer.captures import Step
from quadrants.tracer.frame import Frame
from quadrants.tracer.source import Source
from quadrants.tracer.trace import Trace
from quadrants.types.annotations import NDArray, Template
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import is_scalar_type, resolve
from quadrants.types.structs import StructType

MAX_ARGUMENTS = 512


class Specialization:
    """A traced kernel and its launch plan. It keeps alive all that the plan borrows."""

    def __init__(
        self, trace: Trace, runtime: _core.Runtime, convert_results: Callable[[list[Any]], Any] | None
    ) -> None:
        self.steps = trace.captures.steps
        self._borrowed = trace.fixed_storage, convert_results
        kernel = trace.builder.finish(runtime, trace.config.fast_math)
        self.plan = _core.Plan(kernel, self.steps, trace.fixed_storage, convert_results)
        self._watched = trace.captures.weaken()

    def when_outlived(self, drop: Callable[[Specialization, Step], None]) -> None:
        """Call `drop` when an object that this was compiled for dies, since it can then never apply again."""
        callback = functools.partial(_drop_if_alive, weakref.ref(self), drop)
        for position, (step, reference) in enumerate(self._watched):
            if (target := reference()) is None:
                drop(self, step)
            else:
                self._watched[position] = step, weakref.ref(target, functools.partial(callback, step))


def _drop_if_alive(reference: weakref.ref[Specialization], drop: Callable[..., None], step: Step, _: Any) -> None:
    if (specialization := reference()) is not None:
        drop(specialization, step)


def _is_self(source: Source, position: int) -> bool:
    return position == 0 and source.class_name is not None and source.names[0] not in source.function.__annotations__


def check_signature(source: Source) -> None:
    if len(source.names) > MAX_ARGUMENTS:
        raise QuadrantsSyntaxError(f"{source.heading()}a kernel takes at most {MAX_ARGUMENTS} arguments")
    for position, name in enumerate(source.names):
        if name not in source.function.__annotations__ and not _is_self(source, position):
            raise QuadrantsSyntaxError(f"{source.heading()}the kernel parameter '{name}' needs a type annotation")


def _struct_parameter(trace: Trace, step: Step, label: str, annotation: StructType, value: Any) -> Any:
    if not isinstance(value, structs.Struct) or annotation.members.keys() != set(value._member_names):
        raise QuadrantsRuntimeTypeError(f"{label} is of type {annotation}, and cannot hold {value!r}")
    captures = trace.captures
    parent = captures.add(step)
    captures.add(
        captures.derive(parent, _core.Source.ATTRIBUTE, "_member_names", test=Test.EQUAL, expected=value._member_names)
    )
    members = {
        name: _value_parameter(
            trace, captures.derive(parent, _core.Source.ATTRIBUTE, name), f"'{name}' of {label}", kind, value[name]
        )
        for name, kind in annotation.members.items()
    }
    return structs.traced(members.__getitem__, members, annotation.members, annotation.methods)


def _value_parameter(trace: Trace, step: Step, label: str, annotation: Any, value: Any) -> Any:
    if isinstance(annotation, StructType):
        return _struct_parameter(trace, step, label, annotation, value)
    is_matrix = isinstance(annotation, MatrixType)
    dtype, shape = resolve(annotation.element if is_matrix else annotation), annotation.shape if is_matrix else ()
    if not _core.accepts_scalars(value, dtype.code, shape):
        raise QuadrantsRuntimeTypeError(
            f"{label} is of type {annotation if is_matrix else dtype}, and cannot hold {value!r}"
        )
    step.number, tensor = trace.builder.parameter(dtype.code, shape)
    step.test, step.type, step.shape = Test.SCALARS, dtype.code, shape
    trace.captures.add(step)
    return Expr(tensor)


def _parameter(trace: Trace, source: Source, position: int, value: Any) -> Any:
    name = source.names[position]
    step = Step(name, _core.Source.ARGUMENT, position, is_argument=True)
    label = f"the parameter '{name}' of {source.name}"
    annotation = source.annotations.get(name)
    if annotation is Template or annotation is NDArray:
        annotation = annotation()
    if _is_self(source, position):
        if not hasattr(value, "_data_oriented"):
            raise QuadrantsSyntaxError(f"the kernel {source.name} is a method, so its class needs @qd.data_oriented")
        annotation = Template()
    if isinstance(annotation, Template):
        if isinstance(value, (Ndarray, np.ndarray)):
            raise QuadrantsRuntimeTypeError(
                f"{label} is a template; annotate it with qd.types.ndarray() to pass an array"
            )
        trace.captures.guard(step, value)
        return value
    if isinstance(annotation, NDArray):
        return array_parameter(trace, step, label, annotation, value)
    if is_scalar_type(annotation) or isinstance(annotation, (MatrixType, StructType)):
        return _value_parameter(trace, step, label, annotation, value)
    if dataclasses.is_dataclass(annotation):
        raise NotImplementedError(f"{label} is a dataclass, and dataclass parameters are not implemented yet")
    raise QuadrantsTypeError(f"{source.heading()}{label} has the annotation {annotation!r}, which is not a kernel type")


def _rebuilt(kind: Any, scalars: Iterator[Any]) -> Any:
    if isinstance(kind, tuple):
        return tuple([_rebuilt(part, scalars) for part in kind])
    if isinstance(kind, StructType):
        return structs.of_type(kind, {name: _rebuilt(member, scalars) for name, member in kind.members.items()})
    if isinstance(kind, MatrixType):
        entries = list(itertools.islice(scalars, math.prod(kind.shape)))
        return matrix.from_numpy(np.array(entries, resolve(kind.element).numpy).reshape(kind.shape))
    return next(scalars)


def _regroup(kind: Any, flat: list[Any]) -> Any:
    return _rebuilt(kind, iter(flat))


def _type_of(result: Any) -> Any:
    if isinstance(result, structs.Struct):
        return StructType(result._member_types, result._methods)
    return MatrixType(result.get_shape(), result.dtype) if result.get_shape() else result.dtype


def _result_converter(frame: Frame) -> Callable[[list[Any]], Any] | None:
    """Return what turns the kernel's flat results into its return value, unless that is one scalar or nothing."""
    annotation = frame.source.annotations.get("return")
    if annotation is not None and not frame.returns:
        raise QuadrantsSyntaxError(f"{frame.source.heading()}this kernel has a return type, but returns nothing")
    kinds = tuple(_type_of(result) for _, result in frame.returns)
    if result_annotations(annotation) is not None:
        return functools.partial(_regroup, kinds)
    return functools.partial(_regroup, kinds[0]) if kinds and not is_scalar_type(kinds[0]) else None


def trace_kernel(source: Source, arguments: Sequence[Any], program: state.Program) -> Specialization:
    trace = Trace(source.name, program.config)
    frame = Frame(trace, source)
    body = source.tree.body
    for position, value in enumerate(arguments):
        frame.scopes[0][source.names[position]] = _parameter(trace, source, position, value)
    trace.frames.append(frame)
    state.thread.trace = trace
    try:
        frame.block(body)
    except errors.TraceError as error:
        if program.config.print_full_traceback:
            raise error.cause from None
        raise error.to_user_error() from None
    finally:
        state.thread.trace = None
        trace.frames.clear()  # They refer back to the trace, and the cycle would keep captured objects alive.
    if program.config.raise_on_templated_floats:
        for step in trace.captures.steps:
            if isinstance(step.expected, float):
                raise ValueError(f"the float '{step.name}' is compiled into the kernel {source.name}")
    return Specialization(trace, program.runtime, _result_converter(frame))
