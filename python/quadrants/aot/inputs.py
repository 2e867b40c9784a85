"""Sorts what a traced kernel is passed into parameters, fields and constants, since a module can read nothing else."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from quadrants import _core
from quadrants._core import Source, Test
from quadrants.lang.exception import QuadrantsCompilationError
from quadrants.lang.structs import Struct
from quadrants.storage.buffer_view import BufferView
from quadrants.tracer import source
from quadrants.tracer.captures import PASSING, Step
from quadrants.types.annotations import Template, without_none
from quadrants.types.scalars import BY_CODE

# They lead from a container to its memory, and are no part of its name.
_INNER_ATTRIBUTES = ("_impl", "_storage")


class Parameter(NamedTuple):
    order: tuple[int, ...]  # the argument's position, and then each member's
    name: str
    type: int
    shape: tuple[int, ...]
    is_array: bool
    rank: int


class Captured(NamedTuple):
    name: str
    storage: _core.Storage


def _route(steps: Sequence[Step], last: Step) -> list[Step]:
    return [*_route(steps, steps[last.parent]), last] if last.is_derived else [last]


def _chain(steps: Sequence[Step], last: Step, arguments: Sequence[Any]) -> list[tuple[Step, Any]]:
    """Return the steps that lead to `last`, and what each fetches."""
    value = None
    return [(step, value := step.fetch(value, arguments)) for step in _route(steps, last)]


def _position_in(whole: Any, member: str) -> int:
    names: Sequence[str] = ()
    if isinstance(whole, Struct):
        names = whole._member_names
    elif isinstance(whole, BufferView):
        names = ("arr", "offset", "size")
    elif dataclasses.is_dataclass(whole):
        names = [field.name for field in dataclasses.fields(whole)]
    return names.index(member) if member in names else len(names)


def _is_template(kernel: source.Source, position: int) -> bool:
    annotation = kernel.annotations.get(kernel.names[position], Template)
    annotation = without_none(annotation) or annotation
    return annotation is Template or isinstance(annotation, Template)


def _as_parameter(kernel: source.Source, chain: list[tuple[Step, Any]]) -> Parameter | None:
    """A value is a parameter if it is part of an argument, and nothing on the way to it is compiled in."""
    root, last = chain[0][0], chain[-1][0]
    if root.source is not Source.ARGUMENT or _is_template(kernel, root.parent):
        return None
    if any(step.source is Source.ITEM or step.test not in (Test.NOTHING, Test.OF_TYPE, *PASSING) for step, _ in chain):
        return None
    order, path = [root.parent], [kernel.names[root.parent]]
    for (before, whole), (step, _) in itertools.pairwise(chain):
        # A library lends a tensor's gradient from the tensor itself.
        is_lent_gradient = step.test is Test.FOREIGN_ARRAY and step.name == f"{before.name}.grad"
        if is_lent_gradient or (step.source is Source.ATTRIBUTE and step.key not in _INNER_ATTRIBUTES):
            path.append(step.key or "grad")
            order.append(_position_in(whole, path[-1]))
    is_array = last.test is not Test.SCALARS
    shape = tuple(last.shape)
    return Parameter(tuple(order), ".".join(path), last.type, shape, is_array, is_array * (last.rank - len(shape)))


def _member_reached(steps: Sequence[Step], last: Step, arguments: Sequence[Any]) -> str | None:
    """Return the name, such as `state.x`, of the member of a dataclass argument that `last` leads to or into."""
    route = _route(steps, last)
    if route[0].source is not Source.ARGUMENT:
        return None
    path, whole = [route[0].name], arguments[route[0].parent]
    for before, step in itertools.pairwise(route):
        if before.test is not Test.OF_TYPE or not dataclasses.is_dataclass(whole):
            break
        if step.key not in {*getattr(whole, "__dict__", ()), *(field.name for field in dataclasses.fields(whole))}:
            return None  # It belongs to the class.
        path.append(step.key)
        whole = getattr(whole, step.key, None)
    return ".".join(path) if len(path) > 1 else None


def refuse_half_passed(
    kernel: source.Source, steps: Sequence[Step], arguments: Sequence[Any], parameters: Sequence[Parameter]
) -> None:
    """A loaded kernel would take such a dataclass whole, and ignore the member that is compiled in."""
    names = [parameter.name.split(".") for parameter in parameters]
    passed = {".".join(name[:length]) for name in names for length in range(1, len(name) + 1)}
    for step in steps:
        if step.test in (Test.NOTHING, Test.OF_TYPE):
            continue
        member = _member_reached(steps, step, arguments)
        if member and member not in passed and (whole := member.partition(".")[0]) in passed:
            raise QuadrantsCompilationError(
                f"{kernel.heading()}a module would compile '{member}' in, but take the rest of '{whole}' at each call;"
                " make that member a scalar or an ndarray, or pass it as an argument of its own"
            )


def inputs_of(
    kernel: source.Source, steps: Sequence[Step], arguments: Sequence[Any]
) -> Iterator[tuple[Parameter | Captured | int, int]]:
    """Yield each parameter, captured ndarray or constant's word, and its place among the arrays or slots."""
    for step in steps:
        if step.test not in PASSING:
            continue
        chain = _chain(steps, step, arguments)
        value = chain[-1][1]
        if parameter := _as_parameter(kernel, chain):
            yield parameter, step.number
        elif step.test is Test.OWN_ARRAY:
            name = ".".join(part for part in step.name.split(".") if part not in _INNER_ATTRIBUTES)
            yield Captured(name, value), step.number
        elif step.test is not Test.SCALARS:
            raise QuadrantsCompilationError(
                f"{kernel.heading()}a module cannot hold '{step.name}', which is another library's array; pass it as"
                " an argument, or copy it to a field"
            )
        elif step.source is Source.CONSTANT:
            raise QuadrantsCompilationError(f"{kernel.heading()}a kernel that uses qd.get_addr cannot be exported")
        else:
            for offset, scalar in enumerate(np.array(value, BY_CODE[step.type].numpy).reshape(-1)):
                yield int.from_bytes(scalar.tobytes(), "little"), step.number + offset
