"""Launches that can be reversed later, whatever has happened to their arguments and captured variables by then."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from quadrants import _core
from quadrants._core import Factor, Source, Test
from quadrants.ad.derivations import Derivation, Parameters, Repeats, array_step
from quadrants.ad.kernels import DerivedKernel
from quadrants.ad.tracing import DerivativeTrace
from quadrants.lang import state
from quadrants.storage.allocation import Element
from quadrants.tracer.captures import Step
from quadrants.tracer.entry import Specialization
from quadrants.types.scalars import i32, u32

# The arrays that have companions, or None where a tape cannot keep any.
Companions = frozenset[tuple[int, Factor]] | None


class Recorded(Specialization):
    """Its plan only tells whether it applies. After what is passed, its kernels take the sums and an offset."""

    def __init__(self, trace: DerivativeTrace, returned: Any, heading: str, strict: bool) -> None:
        self.parameters, self._strict = Parameters(trace, trace.options("grad"), heading), strict
        sums = array_step("checksums", Element(u32))
        sums.number = len(trace.fixed_storage)
        self._sums = trace.builder.array_parameter(sums.name, u32.code, 1, (), False)
        self._slot, _ = trace.builder.parameter(i32.code, ())
        offset = Step("offset", Source.ARGUMENT, test=Test.SCALARS, number=self._slot, type=i32.code)
        self.parameters.steps += [sums, offset]
        self.parameters.fixed_storage.append(None)
        self._derivations: dict[tuple[Companions, Repeats], Derivation] = {}
        traced = trace.builder.finish(state.require_program().runtime, False)
        super().__init__(traced, trace.captures, self.parameters.fixed_storage, returned)

    def derivation(self, companions: Companions, repeats: Repeats) -> Derivation:
        if (key := (companions, repeats)) not in self._derivations:
            program, listed = state.require_program(), None if companions is None else list(companions)
            options = self.parameters.options_for(repeats)
            arguments = options, program.config.fast_math, self._sums, self._slot, self._strict, listed
            derived = _core.recording_of(self.kernel, program.runtime, *arguments)
            made = self._derivations[key] = Derivation(derived, self.parameters, self.result_type)
            # Those that it fills make no difference to the next launch.
            self._derivations.setdefault((frozenset(made.companions) or companions, repeats), made)
        return self._derivations[key]


class RecordingKernel(DerivedKernel):
    _strict: ClassVar[bool] = False

    def _trace(self, arguments: Sequence[Any], program: state.Program) -> Specialization:
        return Recorded(*self._run_trace(arguments, program), self._source.heading(), self._strict)


class ValidatingKernel(RecordingKernel):
    _strict = True
