"""One launch: its arguments, its results and its errors."""

from __future__ import annotations

import bdb
import contextlib
import functools
import traceback
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from quadrants import _core
from quadrants._core import Test
from quadrants.lang import matrix, state, structs
from quadrants.lang.exception import QuadrantsAssertionError
from quadrants.lang.expr import Expr
from quadrants.stepping.frames import SteppedFrame
from quadrants.stepping.twins import is_twin
from quadrants.storage.containers import Field
from quadrants.tracer.arrays import TracedArray, TracedView
from quadrants.tracer.captures import Captures, Step
from quadrants.tracer.entry import run_trace
from quadrants.tracer.errors import TraceError
from quadrants.tracer.parameters import DataclassParameter
from quadrants.tracer.results import result_converter
from quadrants.tracer.source import Source
from quadrants.tracer.trace import Trace
from quadrants.types.scalars import DataType


class _Captures(Captures):
    def _again(self, value: Any, test: Test, **fields: Any) -> None:
        """Nothing will be launched again, and a loop would add these without end."""


class SteppedBuilder(_core.Builder):
    """It also follows where a compiled kernel would be, since each parallel loop has random numbers of its own."""

    nesting = 0  # run-time branches and loops around the current statement
    parallel_loops = 0

    def begin_for(self, axes: Any, parallel: bool, /) -> list[_core.Tensor]:
        self.parallel_loops += parallel and self.nesting == 0
        return super().begin_for(axes, parallel)


class SteppedTrace(Trace):
    """Its builder computes as it goes, on the arguments themselves."""

    runs_now = True
    builder: SteppedBuilder

    def __init__(self, name: str, program: state.Program, arguments: Sequence[Any]) -> None:
        super().__init__(name, program.config)
        config = program.config
        self.builder = SteppedBuilder(name, config.default_fp.code, config.default_ip.code, True)
        self.builder.evaluate(program.runtime)
        self.captures = _Captures()
        self.results: list[Any] = []
        self._arguments = arguments
        self._memory: dict[int, Any] = {}

    def begin_statement(self, nesting: int) -> None:
        self.builder.nesting = nesting
        if nesting == 0:
            self.builder.choose_random_stream(0, 0, 0)
        self.unrolled = self.frames[0].inlined_calls = 0
        self.builder.tidy()

    def _fetch(self, step: Step) -> Any:
        return step.fetch(self._fetch(self.captures.steps[step.parent]) if step.is_derived else None, self._arguments)

    def _bind(self, array: TracedArray, memory: Any, library: _core.ArrayLibrary | None = None) -> TracedArray:
        self._memory[array.id] = memory
        self.builder.bind(array.id, memory, library)
        return array

    def pass_scalar(self, step: Step, dtype: DataType, shape: tuple[int, ...] = ()) -> Expr:
        return Expr(self.builder.input(dtype.code, shape, self._fetch(step)))

    def pass_array(self, step: Step, dtype: DataType, *more: Any, **options: Any) -> TracedArray:
        value = self._fetch(step)
        if step.test is Test.OWN_ARRAY:
            value = np.asarray(value).view(dtype.numpy)
        library = step.expected if step.test is Test.FOREIGN_ARRAY else None
        return self._bind(super().pass_array(step, dtype, *more, **options), value, library)

    def _pass_field(self, field: Field) -> TracedArray:
        array = super()._pass_field(field)
        if array.id in self._memory:
            return array
        return self._bind(array, np.asarray(self.fixed_storage[-1]).view(field.dtype.numpy))

    def plain(self, value: Any) -> Any:
        """Return what a debugger shows: the scalars and arrays of NumPy, and the vectors and structs of the host."""
        if isinstance(value, Expr):
            with contextlib.suppress(QuadrantsAssertionError):  # A reference may be out of bounds, and unused.
                array = np.asarray(value)
                return matrix.from_numpy(array) if array.ndim else array[()]
            return None
        if isinstance(value, structs.TracedStruct):
            members = {name: self.plain(member) for name, member in structs.members_of(value).items()}
            return structs.Struct.view(members.__getitem__, members.__setitem__, members, {})
        if isinstance(value, TracedView):
            return self._memory[value.id][int(value.offset) :][: int(value.size)]
        if isinstance(value, TracedArray):
            return self._memory.get(value.id, value)
        if isinstance(value, DataclassParameter):
            return value._qd_origin.instance
        return type(value)(map(self.plain, value)) if type(value) in (list, tuple) else value


def _through_twins(whole: types.TracebackType | None) -> types.TracebackType | None:
    """Keep the user's frames, so that a post-mortem starts at the line that failed."""
    kept = None
    for frame, line in reversed(list(traceback.walk_tb(whole))):
        if is_twin(frame.f_code):
            kept = types.TracebackType(kept, frame, frame.f_lasti, line)
    return kept


def launch(source: Source, arguments: Sequence[Any], program: state.Program) -> Any:
    trace = SteppedTrace(source.name, program, arguments)
    run = functools.partial(_core.untraced, run_trace, trace, source, arguments, SteppedFrame)
    try:
        kind = _core.as_launch(source.name, run)
    except Exception as error:
        if not isinstance(traced := error.__context__, TraceError):
            raise
        if isinstance(traced.cause, bdb.BdbQuit):
            raise traced.cause from None
        raise error.with_traceback(_through_twins(traced.__traceback__)) from None
    scalars = [number for leaf in structs.leaves_of(trace.results) for number in leaf.node.values() or ()]
    convert = result_converter(kind)
    return convert(scalars) if convert else scalars[0] if scalars else None
