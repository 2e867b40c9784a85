"""A trace's steps in a form that another process can replay."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from quadrants import interop
from quadrants._core import Source, Test
from quadrants.fastcache import calls
from quadrants.fastcache.fingerprints import Fingerprints, NotPortableError, require_inert
from quadrants.interop import pytorch
from quadrants.tracer import source as sources
from quadrants.tracer.captures import Captures, Step
from quadrants.tracer.parameters import member_annotations
from quadrants.tracer.trace import Trace

_MISSING = object()
_SOURCES = {each.value: each for each in Source}
_TESTS = {each.value: each for each in Test}


def _fingerprint(fingerprints: Fingerprints, step: Step, whole: Any, parameter: Any) -> Any:
    """Describe what a step expects. The last two are its value, if that is used whole or is a dataclass parameter."""
    if whole is not _MISSING:
        require_inert(whole)
    if step.test is Test.FOREIGN_ARRAY:
        if "torch" in sys.modules and step.expected is pytorch.gradients():
            raise NotPortableError("it uses a tensor's gradient")
        return None
    if step.test is Test.CONTENTS and isinstance(step.expected, np.ndarray):
        return fingerprints.contents(step.expected)
    found = fingerprints.of(step.expected)
    if parameter is _MISSING:
        return found
    return found, fingerprints.of_annotation(tuple(member_annotations(type(parameter), parameter).values()))


def record(kernel: sources.Source, trace: Trace, log: calls.CallLog) -> tuple[Any, ...]:
    if log.obstacle:
        raise NotPortableError(log.obstacle)
    if any(trace.fixed_storage):
        raise NotPortableError("it uses a field")
    for value in trace.captures.maybe_shown.values():
        if not calls.is_literal(value):
            require_inert(value, is_shown=True)
    fingerprints, wholes, rows = Fingerprints(), trace.captures.wholes(), []
    head = fingerprints.of_source(kernel, False)
    for position, step in enumerate(trace.captures.steps):
        if step.source is Source.CONSTANT or not calls.is_literal(step.key):
            raise NotPortableError(f"it uses {step.name}")
        holder = None if step.holder is None else fingerprints.number_of(step.holder)
        roles = position in wholes, position in trace.dataclass_parameters
        expected = _fingerprint(
            fingerprints, step, wholes.get(position, _MISSING), trace.dataclass_parameters.get(position, _MISSING)
        )
        rest = step.number, step.type, step.rank, tuple(step.shape), step.is_argument, step.is_global
        rows.append(
            (step.name, step.source.value, step.parent, holder, step.key, step.test.value, expected, roles, rest)
        )
    for source in trace.inlined.values():
        if not fingerprints.covers(source):
            raise NotPortableError(f"no name or argument leads to {source.name}")
    return head, rows, log.calls


def _value_if_present(step: Step, values: Sequence[Any], arguments: Sequence[Any]) -> Any:
    absence = KeyError if step.source is Source.GLOBAL else AttributeError
    try:
        return step.fetch(values[step.parent] if step.is_derived else None, arguments)
    except absence:
        return _MISSING


def _expected(test: Test, value: Any) -> Any:
    if test is Test.OF_TYPE:
        return type(value)
    if test is Test.CONTENTS:
        return value.copy() if isinstance(value, np.ndarray) else tuple(value)
    if test is Test.FOREIGN_ARRAY:
        return interop.library_of(value)
    return value if test is Test.EQUAL or test is Test.IDENTICAL else None


def replay(kernel: sources.Source, arguments: Sequence[Any], recorded: Sequence[Any]) -> Captures | None:
    """Return the steps for this process's objects, unless one differs. The plan has yet to test lengths and arrays."""
    head, rows, logged = recorded
    fingerprints, captures, waiting = Fingerprints(), Captures(), list(reversed(logged))
    values: list[Any] = []

    def calls_agree() -> bool:
        while waiting and waiting[-1][0] == len(values):
            if not calls.gives_the_same(waiting.pop(), values):
                return False
        return True

    if fingerprints.of_source(kernel, False) != head:
        return None
    for name, source, parent, holder, key, test, expected, roles, rest in rows:
        if not calls_agree():
            return None
        holder = None if holder is None else fingerprints.objects[holder]
        key = sys.intern(key) if isinstance(key, str) else key
        step = Step(name, _SOURCES[source], parent, holder, key, _TESTS[test], None, *rest)
        values.append(value := _value_if_present(step, values, arguments))
        if (value is _MISSING) != (step.test is Test.ABSENT):
            return None
        step.expected = _expected(step.test, value)
        if _fingerprint(fingerprints, step, *(value if role else _MISSING for role in roles)) != expected:
            return None
        if step.test is Test.FOREIGN_ARRAY and step.expected is None:
            return None
        captures.add(step)
    return captures if calls_agree() else None
