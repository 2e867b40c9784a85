"""Traces a kernel for one set of arguments: its parameters, its body and its results."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from quadrants import _core
from quadrants.lang import state
from quadrants.tracer import calls, errors, loops  # noqa: F401  Importing these registers every kind of syntax node.
from quadrants.tracer.captures import Captures, Step
from quadrants.tracer.frame import Frame
from quadrants.tracer.parameters import kernel_parameter
from quadrants.tracer.results import result_converter, result_type
from quadrants.tracer.source import Source
from quadrants.tracer.stages import trace_body
from quadrants.tracer.trace import Trace


class Specialization:
    """A traced kernel and its launch plan. It keeps alive all that the plan borrows."""

    def __init__(
        self, kernel: Any, captures: Captures, fields: Sequence[_core.Storage | None], result_type: Any
    ) -> None:
        self.kernel, self.steps, self.fields, self.result_type = kernel, captures.steps, fields, result_type
        self._convert_results = result_converter(result_type)
        self.plan = _core.Plan(kernel, self.steps, fields, self._convert_results)
        self._watched = captures.weaken()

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


def trace_kernel(source: Source, arguments: Sequence[Any], program: state.Program) -> Specialization:
    trace = Trace(source.name, program.config)
    returned = run_trace(trace, source, arguments)
    kernel = trace.builder.finish(program.runtime, program.config.fast_math)
    return Specialization(kernel, trace.captures, trace.fixed_storage, returned)


def run_trace(trace: Trace, source: Source, arguments: Sequence[Any], kind: type[Frame] = Frame) -> Any:
    """Return the type of the kernel's result."""
    frame = kind(trace, source)
    body = source.tree.body
    for position, value in enumerate(arguments):
        frame.scopes[0][source.names[position]] = kernel_parameter(trace, source, position, value)
    trace.frames.append(frame)
    state.thread.trace = trace
    try:
        trace_body(frame, body) if trace.runs_now else _core.as_trace(source.name, lambda: trace_body(frame, body))
    except errors.TraceError as error:
        if trace.config.print_full_traceback:
            raise error.cause from None
        raise error.to_user_error() from None
    finally:
        state.thread.trace = None
        trace.frames.clear()  # They refer back to the trace, and the cycle would keep captured objects alive.
    if trace.config.raise_on_templated_floats:
        for step in trace.captures.steps:
            if isinstance(step.expected, float):
                raise ValueError(f"the float '{step.name}' is compiled into the kernel {source.name}")
    return result_type(frame)
