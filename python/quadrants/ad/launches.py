"""Launches that can be reversed later, whatever has happened to their arguments and captured variables by then."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from quadrants import _core
from quadrants._core import Source, Test
from quadrants.ad.kernels import DerivedKernel
from quadrants.ad.tracing import DerivativeTrace
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.storage.containers import Ndarray
from quadrants.storage.fields import whole_of
from quadrants.tracer.captures import PASSING, Captures, Step
from quadrants.tracer.entry import Specialization
from quadrants.types.scalars import i32, u32


class _Unguarded(_core.Launcher):
    """Takes exactly what the code is passed."""

    def __init__(self, kernel: _core.Kernel, steps: list[Step], fields: Sequence[Any], returned: Any) -> None:
        super().__init__(("",) * len(steps), ())
        captures = Captures()
        captures.steps = [dataclasses.replace(s, source=Source.ARGUMENT, parent=i) for i, s in enumerate(steps)]
        self._install([Specialization(kernel, captures, fields, returned)])

    def _specialize(self, arguments: tuple[Any, ...]) -> Specialization:
        raise QuadrantsRuntimeError("an array has changed its type, rank or gradient since a kernel was recorded")


def _frozen(value: Any) -> Any:
    if isinstance(value, (int, float)):
        return value
    convert = getattr(value, "to_list", None) or getattr(value, "tolist", None)
    return convert() if convert else copy.deepcopy(value)


class Recorded(Specialization):
    """Its plan only tells whether it applies. `forward` and `reverse` take `passed`, the sums and an offset."""

    def __init__(self, trace: DerivativeTrace, returned: Any, program: state.Program, strict: bool) -> None:
        options, steps = trace.options("grad"), trace.captures.steps
        self._passing = [number for number, step in enumerate(steps) if step.test in PASSING]
        sums = Step(
            "checksums", Source.ARGUMENT, test=Test.OWN_ARRAY, number=len(trace.fixed_storage), type=u32.code, rank=1
        )
        trace.fixed_storage.append(None)
        array, (slot, _) = (
            trace.builder.array_parameter(sums.name, u32.code, 1, (), False),
            trace.builder.parameter(i32.code, ()),
        )
        offset = Step("offset", Source.ARGUMENT, test=Test.SCALARS, number=slot, type=i32.code)
        forward, reverse, self.checksums, uses = _core.recording_of(
            trace.builder.finish(program.runtime, False),
            program.runtime,
            options,
            program.config.fast_math,
            array,
            slot,
            strict,
        )
        super().__init__(forward, trace.captures, trace.fixed_storage, returned)
        passed = [*(steps[number] for number in self._passing), sums, offset]
        self.forward = _Unguarded(forward, passed, trace.fixed_storage, returned)
        self.reverse = _Unguarded(reverse, passed, trace.fixed_storage, None) if reverse else None

        wanted = set(self._passing)
        for number in reversed(range(len(steps))):
            if number in wanted and steps[number].is_derived:
                wanted.add(steps[number].parent)
        self._wanted = sorted(wanted)
        # A field would outlive its owner if it were held here. An ndarray's step fetches its storage.
        self._fields = [(whole_of(trace.fields[n])._as_ndarray(), use) for n, use in uses.items() if n in trace.fields]
        passing = [(trace.steps_of_arrays[n], use) for n, use in uses.items() if n in trace.steps_of_arrays]
        self._arrays = [(steps[n].parent if steps[n].test is Test.OWN_ARRAY else n, use) for n, use in passing]

    def fetch(self, arguments: Sequence[Any]) -> dict[int, Any]:
        found: dict[int, Any] = {}
        for number in self._wanted:
            step = self.steps[number]
            found[number] = step.fetch(found.get(step.parent), arguments)
        return found

    def passed(self, found: dict[int, Any]) -> list[Any]:
        return [_frozen(found[n]) if self.steps[n].test is Test.SCALARS else found[n] for n in self._passing]

    def arrays(self, found: dict[int, Any]) -> Iterator[tuple[Any, _core.ArrayUse]]:
        yield from self._fields
        for number, use in self._arrays:
            yield found[number], use


def identity_of(array: Any) -> int:
    return id(array._storage if isinstance(array, Ndarray) else array)


class RecordingKernel(DerivedKernel):
    _strict: ClassVar[bool] = False

    def _trace(self, arguments: Sequence[Any], program: state.Program) -> Specialization:
        return Recorded(*self._run_trace(arguments, program), program, self._strict)


class ValidatingKernel(RecordingKernel):
    _strict = True
