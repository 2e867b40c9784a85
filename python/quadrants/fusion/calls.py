"""Takes one call of a fused function apart, records it, and says how to put its results together."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from quadrants import _core
from quadrants.fusion import arrays, symbols
from quadrants.fusion.arrays import Form, Part
from quadrants.fusion.captures import Guard, is_plain_value
from quadrants.fusion.placeholder import Placeholder, as_array
from quadrants.fusion.recording import Recorded, Recording
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsTypeError
from quadrants.types.scalars import BY_CODE, BY_NUMPY, is_real

Assembler = Callable[[Sequence[Any]], Any]


def _is_sequence(value: Any) -> bool:
    return type(value) in (tuple, list) or (isinstance(value, tuple) and hasattr(value, "_make"))


def _sequence_maker(kind: type) -> Callable[[Any], Any]:
    return getattr(kind, "_make", kind)


def _parameter_names(function: Callable[..., Any]) -> Iterator[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return
    yield from (f"'{each.name}'" for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)


class Call:
    def __init__(self, program: state.Program, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.recording = Recording(program)
        self.outputs: list[int] = []
        self.objects: list[Any] = []  # arguments that reach the function as they are
        self._args, self._kwargs = args, kwargs
        self._parts: list[Part] = []
        self._assemble: Assembler | None = None

    def record(self, function: Callable[..., Any], before: Callable[[], None] = lambda: None) -> None:
        """`before` is called once `objects` is known."""
        with self.recording.current():
            names = _parameter_names(function)
            args = [self._stand_in(next(names, f"argument {i + 1}"), each) for i, each in enumerate(self._args)]
            kwargs = {name: self._stand_in(f"'{name}'", each) for name, each in self._kwargs.items()}
            before()
            result = function(*args, **kwargs)
            assemble = self._assembler(result)
            self._assemble = None if type(result) is Placeholder else assemble

    def _stand_in(self, name: str, value: Any) -> Any:
        owner = self.recording
        if isinstance(value, Recorded):
            value._graph()
        if symbols.can_stand_for(value):
            part, host_value = owner.add_number(value)
            self._parts.append(part)
            return symbols.Symbol(owner, host_value, type(value))
        if isinstance(value, np.generic) and value.dtype in BY_NUMPY and is_real(BY_NUMPY[value.dtype]):
            part, host_value = owner.add_number(value)
            self._parts.append(part)
            return Placeholder(owner.graph.scalar(host_value, False))
        if _is_sequence(value):
            self._parts.append(Part(Form.SEQUENCE, type(value), length=len(value)))
            return _sequence_maker(type(value))([self._stand_in(f"{name}[{i}]", each) for i, each in enumerate(value)])
        if type(value) is dict:
            self._parts.append(Part(Form.MAPPING, tuple(value), length=len(value)))
            return {key: self._stand_in(f"{name}[{key!r}]", each) for key, each in value.items()}
        if arrays.is_array(value):
            node = owner.add_array(name, value)
            self._parts.append(owner.inputs[-1].part)
            return Placeholder(node, is_shared=True)
        if is_plain_value(value):
            self._parts.append(Part(Form.SAME, value))
        else:
            self._parts.append(Part(Form.IDENTICAL, id(value)))
            self.objects.append(value)
        return value

    def _assembler(self, result: Any) -> Assembler:
        if type(result) is Placeholder or arrays.is_array(result):
            position = len(self.outputs)
            self.outputs.append(as_array(result)._node())
            return lambda outputs: outputs[position]
        if _is_sequence(result):
            make, items = _sequence_maker(type(result)), [self._assembler(each) for each in result]
            return lambda outputs: make([each(outputs) for each in items])
        if type(result) is dict:
            members = {key: self._assembler(each) for key, each in result.items()}
            return lambda outputs: {key: each(outputs) for key, each in members.items()}
        if not isinstance(result, (type(None), int, float, str, np.generic)):
            raise QuadrantsTypeError(
                f"a fused function returns arrays, also in tuples, lists and dicts, but not {type(result).__name__}"
            )
        fixed = symbols.plain(result)
        return lambda outputs: fixed

    def assembled(self, outputs: Sequence[Any]) -> Any:
        return outputs[0] if self._assemble is None else self._assemble(outputs)

    def flattened(self, outputs: Sequence[int], recording: Recording | None = None) -> Call:
        """Return a call that takes only the arrays and numbers, and gives a tuple."""
        recording = recording or self.recording.continued()
        flat = Call(recording.program, [value for _, value in recording.passed], {})
        flat.recording, flat.outputs, flat._assemble = recording, list(outputs), tuple
        flat._parts = [part for part, _ in recording.passed]
        return flat

    def reversed(self, seeds: Sequence[Any], needs: Sequence[bool]) -> Call:
        """Return a call that gives the gradient of each input that needs one. A seed of None is zero."""
        recording = self.recording.continued()
        given = [(output, seed) for output, seed in zip(self.outputs, seeds, strict=True) if seed is not None]
        seed_nodes = [recording.add_array("a gradient", seed) for _, seed in given]
        wanted = list(itertools.compress(self.recording.input_nodes, needs))
        gradients = recording.graph.gradients([output for output, _ in given], seed_nodes, wanted)
        return self.flattened(gradients, recording)

    def plan(self, fused: _core.Fused, guards: list[Guard]) -> _core.FusedPlan:
        graph, captured = self.recording.graph, self.recording.captured
        made = [
            arrays.output_like(self.recording.inputs, BY_CODE[graph.type_of(node)], len(graph.shape_of(node)))
            for node in self.outputs
        ]
        parts = [*self._parts, *(each.part for each in captured), *(part for _, part in made)]
        count, keywords = len(self._args) + len(self._kwargs), tuple(self._kwargs) or None
        values, allocators = tuple(each.value for each in captured), tuple(each for each, _ in made)
        borrowed = (parts, count, keywords, values, guards, allocators, self._assemble)
        plan = _core.FusedPlan(fused, *borrowed)
        vars(plan)["borrowed"] = borrowed
        return plan

    def values(self) -> tuple[tuple[Any, ...], tuple[str, ...] | None]:
        """Return what `FusedPlan.call` takes."""
        return (*self._args, *self._kwargs.values()), tuple(self._kwargs) or None
