"""The kernels that reverse one trace, launched on values that have been fetched beforehand."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from quadrants import _core
from quadrants._core import Factor, Source, Test
from quadrants.ad.snapshots import Box, Snapshot, can_save, extents_of, identity_of
from quadrants.ad.tracing import DerivativeTrace
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.storage.allocation import MAX_EXTENT, Element, Grid, allocate
from quadrants.storage.fields import whole_of
from quadrants.tracer.captures import PASSING, Captures, Step
from quadrants.tracer.entry import Specialization
from quadrants.types.scalars import DataType, i64, u8, u64

# Pairs of arrays' numbers: one that is passed the same array as an earlier one, and that one.
Repeats = tuple[tuple[int, int], ...]


def array_step(name: str, element: Element, rank: int = 1, test: Test = Test.OWN_ARRAY) -> Step:
    """For a parameter that differentiation adds."""
    rank += len(element.shape)
    return Step(name, Source.ARGUMENT, test=test, type=element.dtype.code, rank=rank, shape=element.shape)


def scratch(dtype: DataType, count: int) -> _core.Storage:
    if count > MAX_EXTENT:
        raise QuadrantsRuntimeError(f"reversing one launch would keep track of over {MAX_EXTENT} overwritten values")
    return allocate(Grid.of(max(count, 1)), Element(dtype))


def _frozen(value: Any) -> Any:
    if isinstance(value, (int, float)):
        return value
    convert = getattr(value, "to_list", None) or getattr(value, "tolist", None)
    return convert() if convert else copy.deepcopy(value)


class _Unguarded(_core.Launcher):
    """Takes exactly what the code is passed."""

    def __init__(self, kernel: _core.Kernel, steps: list[Step], fields: Sequence[Any], returned: Any) -> None:
        super().__init__(("",) * len(steps), ())
        captures = Captures()
        captures.steps = [dataclasses.replace(s, source=Source.ARGUMENT, parent=i) for i, s in enumerate(steps)]
        self._install([Specialization(kernel, captures, fields, returned)])

    def _specialize(self, arguments: tuple[Any, ...]) -> Specialization:
        raise QuadrantsRuntimeError("an array has changed its type, rank or gradient since a kernel was recorded")


class Parameters:
    """What a traced kernel is passed. Arrays go by their numbers in the IR."""

    def __init__(self, trace: DerivativeTrace, options: _core.DerivativeOptions, heading: str) -> None:
        self.heading, self._steps = heading, list(trace.captures.steps)
        self._options, self._gradients = options, options.derivatives
        self._passing = [number for number, step in enumerate(self._steps) if step.test in PASSING]
        self.steps, self.fixed_storage = [self._steps[number] for number in self._passing], list(trace.fixed_storage)
        wanted = set(self._passing)
        for number in reversed(range(len(self._steps))):
            if number in wanted and self._steps[number].is_derived:
                wanted.add(self._steps[number].parent)
        self._wanted = sorted(wanted)
        # A field would outlive its owner if it were held here. An ndarray's step fetches its storage.
        self._fields = {number: whole_of(field)._as_ndarray() for number, field in trace.fields.items()}
        self._arrays = {
            number: self._steps[step].parent if self._steps[step].test is Test.OWN_ARRAY else step
            for number, step in trace.steps_of_arrays.items()
        }
        self.elements = {number: field._element for number, field in self._fields.items()}
        self.ranks = {number: len(field.shape) for number, field in self._fields.items()}
        for number, array in trace.parameters.items():
            self.elements[number], self.ranks[number] = Element(array.dtype, array.element_shape), array.rank

    def fetch(self, arguments: Sequence[Any]) -> tuple[list[Any], dict[int, Any]]:
        """Return what is passed, and the arrays."""
        found: dict[int, Any] = {}
        for number in self._wanted:
            step = self._steps[number]
            found[number] = step.fetch(found.get(step.parent), arguments)
        passed = [_frozen(found[n]) if self._steps[n].test is Test.SCALARS else found[n] for n in self._passing]
        return passed, self._fields | {number: found[step] for number, step in self._arrays.items()}

    def repeats_among(self, arrays: dict[int, Any]) -> Repeats:
        identities = {number: identity_of(array) for number, array in arrays.items()}
        if len(set(identities.values())) == len(identities):
            return ()
        firsts: dict[Any, int] = {}
        repeats = []
        for number, identity in sorted(identities.items()):
            gradient = identities.get(self._gradients.get(number, -1))
            first = firsts.setdefault((identity, gradient, self.elements[number], self.ranks[number]), number)
            if first != number:
                repeats.append((number, first))
        return tuple(repeats)

    def options_for(self, repeats: Repeats) -> _core.DerivativeOptions:
        self._options.repeats = dict(repeats)
        return self._options

    def companion_element(self, number: int, factor: Factor) -> Element:
        return self.elements[number] if factor == Factor.VALUES else self.elements[number]._replace(dtype=u8)


class Access(NamedTuple):
    array: Any
    use: _core.ArrayUse
    reads: Box  # that are needed
    writes: Box
    doubt: _core.Doubt | None


class Derivation:
    """Each kernel takes what `Parameters` passes, and then the storage of the companions."""

    def __init__(self, derived: _core.Derived, parameters: Parameters, returned: Any = None) -> None:
        self.companions, self.checksums, self._bounds = derived.companions, derived.checksums, derived.bounds
        self._heading, self._uses = parameters.heading, derived.uses
        self._doubts = {doubt.array: doubt for doubt in derived.doubts}
        self._ranks = parameters.ranks | {own: parameters.ranks[of] for (of, _), own in self.companions.items()}
        self._log_words = 0  # as many as the last launch needed
        shared = [array_step("twins", parameters.companion_element(*c), self._ranks[c[0]]) for c in self.companions]

        def launcher(kernel: _core.Kernel | None, *own: Step, returned: Any = None) -> Any:
            first, added = len(parameters.fixed_storage), [*shared, *own]
            steps = [*parameters.steps, *(dataclasses.replace(s, number=first + i) for i, s in enumerate(added))]
            return kernel and _Unguarded(kernel, steps, [*parameters.fixed_storage, *[None] * len(added)], returned)

        numbers, log = array_step("numbers", Element(i64), test=Test.NUMPY_ARRAY), array_step("log", Element(u64))
        self.forward = launcher(derived.forward, returned=returned)
        self._footprints = launcher(derived.footprints, numbers)
        self._rehearsal = launcher(derived.rehearsal, log, numbers, array_step("marks", Element(u8)))
        self._reverse = launcher(derived.reverse, *[log] * bool(self._doubts))

    def accesses(self, passed: Sequence[Any], arrays: dict[int, Any]) -> list[Access]:
        """Say what a launch would touch, if it were made now."""
        bounds: list[int] = []
        if self._footprints:
            self._footprints(*passed, found := np.zeros(self._bounds, np.int64))
            bounds = found.tolist()

        def box(number: int, at: int | None) -> Box:
            places = () if at is None else range(at, at + 2 * self._ranks[number], 2)
            return tuple((bounds[place], bounds[place + 1] + 1) for place in places)

        accesses = [
            Access(arrays[number], use, box(number, use.reads_at), box(number, use.writes_at), self._doubts.get(number))
            for number, use in self._uses.items()
            if number in arrays
        ]
        self._refuse_what_cannot_be_reversed(accesses)
        return accesses

    def _refuse_what_cannot_be_reversed(self, accesses: list[Access]) -> None:
        if any(each.doubt and not can_save(each.array) for each in accesses):
            raise QuadrantsRuntimeError(
                f"{self._heading}an array that is overwritten must be saved, so it must be a field, an ndarray, or"
                " NumPy's or PyTorch's"
            )
        if len({identity_of(each.array) for each in accesses}) == len(accesses):
            return
        for one, other in itertools.combinations(accesses, 2):
            if identity_of(one.array) == identity_of(other.array) and (one.use.written or other.use.written):
                raise QuadrantsRuntimeError(
                    f"{self._heading}an array that is written is passed twice, to parameters that differ in their"
                    " elements or gradients, so the kernel cannot be reversed; annotate them alike"
                )

    def reverse(self, passed: Sequence[Any], accesses: list[Access]) -> None:
        if self._rehearsal:
            self._reverse(*passed, self._rehearse(passed, [each for each in accesses if each.doubt]))
        elif self._reverse:
            self._reverse(*passed)

    def _rehearse(self, passed: Sequence[Any], doubts: list[Access]) -> _core.Storage:
        """Return the log, once it is long enough and no more arrays turn out to be overwritten."""
        replayed = [int(doubt.is_replayed) for doubt in self._doubts.values()]
        marks = sum(math.prod(extents_of(each.array)) for each in doubts if each.doubt and not each.doubt.is_replayed)
        while True:
            log, state = scratch(u64, self._log_words), np.array([0, 0, *replayed], np.int64)
            saved = [Snapshot(each.array, each.writes) for each in itertools.compress(doubts, replayed)]
            try:
                self._rehearsal(*passed, log, state, scratch(u8, marks))
            finally:
                for snapshot in saved:
                    snapshot.restore()
            words, is_void, *replayed = state.tolist()
            is_complete, self._log_words = words <= self._log_words and not is_void, words
            if is_complete:
                return log


class Rehearsed(Specialization):
    """A reverse that may be more than one launch. Its plan tells whether it applies, and serves `explain`."""

    def __init__(
        self,
        trace: DerivativeTrace,
        parameters: Parameters,
        derived: _core.Derived,
        derive: Callable[[_core.DerivativeOptions], _core.Derived],
    ) -> None:
        self._parameters = parameters
        self._derivation = functools.cache(
            lambda repeats: Derivation(derive(parameters.options_for(repeats)) if repeats else derived, parameters)
        )
        fields = list(trace.fixed_storage)
        if derived.rehearsal:
            log = Step("log", Source.CONSTANT, holder=scratch(u64, 0))
            log.test, log.type, log.rank, log.number = Test.OWN_ARRAY, u64.code, 1, len(fields)
            trace.captures.add(log)
            fields.append(None)
        super().__init__(derived.reverse, trace.captures, fields, None)

    def run(self, arguments: Sequence[Any]) -> None:
        passed, arrays = self._parameters.fetch(arguments)
        outer, state.thread.differentiator = state.thread.differentiator, None
        try:
            derivation = self._derivation(self._parameters.repeats_among(arrays))
            derivation.reverse(passed, derivation.accesses(passed, arrays))
        finally:
            state.thread.differentiator = outer
