"""The record of every outside value that a trace reads. It becomes the plan that each launch replays."""

from __future__ import annotations

import dataclasses
import enum
import types
import weakref
from typing import Any

import numpy as np

from quadrants._core import Source, Test
from quadrants.lang.containers import Container, Ndarray
from quadrants.lang.expr import Expr
from quadrants.lang.matrix import Matrix

_PLAIN = (int, float, complex, np.generic, str, bytes, range, type(None), enum.Enum)
# What is in these is guarded only as far as the trace looks at it.
_OPAQUE = (list, tuple, dict, set, np.ndarray, Matrix, Ndarray, types.MethodType)
# Nobody rebinds the attributes of these.
_STABLE_MODULES = ("quadrants", "numpy", "math", "builtins")
_CONTAINER_ATTRIBUTES = ("shape", "dtype", "n", "m", "ndim", "element_shape", "fill")


@dataclasses.dataclass(slots=True)
class Step:
    """Where a value comes from, and what is done with it. The native plan borrows these objects."""

    name: str
    source: Source
    parent: int = 0
    holder: Any = None
    key: Any = None
    test: Test = Test.NOTHING
    expected: Any = None
    number: int = 0
    type: int = 0
    rank: int = 0
    shape: tuple[int, ...] = ()
    is_argument: bool = False


def _is_plain(value: Any) -> bool:
    return isinstance(value, _PLAIN) or (isinstance(value, tuple) and all(map(_is_plain, value)))


def _compares_by_value(value: Any) -> bool:
    """Whether `value` is hashable by value, as a frozen dataclass is."""
    kind: Any = type(value)
    return kind.__eq__ is not object.__eq__ and kind.__hash__ is not None and not hasattr(kind, "_data_oriented")


class Captures:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._names: set[tuple[int, str]] = set()
        self._values: dict[tuple[Any, ...], Any] = {}  # attributes and items, by parent step
        # The objects are kept, so that their ids stay unique.
        self._step_of: dict[int, tuple[int, Any]] = {}
        self._whole: set[int] = set()

    def add(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def step_of(self, value: Any) -> int | None:
        """Return the step that fetches `value`, or None if the trace itself made it."""
        found = self._step_of.get(id(value))
        return None if found is None else found[0]

    def derive(self, parent: int, source: Source, key: Any = None, **fields: Any) -> Step:
        suffix = {Source.ATTRIBUTE: f".{key}", Source.ITEM: f"[{key!r}]"}.get(source, "")
        base = self.steps[parent]
        # What is in a sequence or a number is part of the argument; an attribute is captured state.
        is_argument = base.is_argument and source is not Source.ATTRIBUTE
        return Step(base.name + suffix, source, parent, key=key, is_argument=is_argument, **fields)

    def guard(self, step: Step, value: Any, transient: bool = False) -> None:
        """Add `step`, testing for `value`. A transient object is new on each read, so only its contents count."""
        earlier = self.step_of(value)
        if _is_plain(value):
            step.test, step.expected = Test.EQUAL, value
            self.add(step)
            return
        if earlier is not None and not transient:
            step.test, step.number = Test.SAME_AS_STEP, earlier
        elif transient or isinstance(value, _OPAQUE):
            step.test, step.expected = Test.OF_TYPE, type(value)
        else:
            step.test, step.expected = Test.EQUAL if _compares_by_value(value) else Test.IDENTICAL, value
        self._step_of.setdefault(id(value), (self.add(step), value))
        if isinstance(value, types.MethodType):
            self.attribute(value, "__func__")
            self.attribute(value, "__self__")

    def _first_read(self, holder: Any, name: str) -> bool:
        is_new = (id(holder), name) not in self._names
        self._names.add((id(holder), name))
        return is_new

    def global_name(self, namespace: dict[str, Any], name: str) -> None:
        if self._first_read(namespace, name):
            step = Step(name, Source.GLOBAL, holder=namespace, key=name, test=Test.ABSENT)
            if name in namespace:
                self.guard(step, namespace[name])
            else:
                self.add(step)

    def cell(self, cell: types.CellType, name: str) -> None:
        if self._first_read(cell, name):
            self.guard(Step(name, Source.CELL, holder=cell), cell.cell_contents)

    def attribute(self, base: Any, name: str) -> Any:
        parent = self.step_of(base)
        if parent is None or _is_stable(base, name):
            return getattr(base, name)
        if (parent, name) not in self._values:
            value = getattr(base, name)
            if isinstance(value, Expr):
                return value  # A property that computes at run time.
            self._values[parent, name] = value
            if isinstance(value, types.BuiltinMethodType) and value.__self__ is base:
                self.whole(base)
            else:
                transient = not _is_plain(value) and not isinstance(value, _OPAQUE) and getattr(base, name) is not value
                self.guard(self.derive(parent, Source.ATTRIBUTE, name), value, transient)
        return self._values[parent, name]

    def item(self, base: Any, key: Any) -> Any:
        value, parent = base[key], self.step_of(base)
        if parent is None or isinstance(value, Expr):
            return value
        if isinstance(base, Matrix) or not _is_plain(key):
            self.whole(base)
        elif (parent, type(key), key) not in self._values:
            self._values[parent, type(key), key] = value
            transient = not _is_plain(value) and not isinstance(value, _OPAQUE) and base[key] is not value
            self.guard(self.derive(parent, Source.ITEM, key), value, transient)
        else:
            return self._values[parent, type(key), key]
        return value

    def whole(self, value: Any) -> None:
        """Guard all of a mutable value, which the trace is about to use as a whole."""
        if not isinstance(value, _OPAQUE) or (parent := self.step_of(value)) is None or parent in self._whole:
            return
        self._whole.add(parent)
        if isinstance(value, Matrix):
            self.whole(self.attribute(value, "entries"))
        elif isinstance(value, (np.ndarray, set)):
            test = Test.EQUAL if isinstance(value, set) else Test.CONTENTS
            self.add(self.derive(parent, Source.AGAIN, test=test, expected=value.copy()))
        elif isinstance(value, (list, tuple, dict)):
            self.add(self.derive(parent, Source.AGAIN, test=Test.LENGTH, number=len(value)))
            for key in value if isinstance(value, dict) else range(len(value)):
                item = self._values.setdefault((parent, type(key), key), value[key])
                self.guard(self.derive(parent, Source.ITEM, key), item)
                self.whole(item)

    def weaken(self) -> list[weakref.ref[Any]]:
        """Stop keeping alive what is known by identity, once the native plan has its address. Return references."""
        references = []
        for step in self.steps:
            if step.test is Test.IDENTICAL and type(step.expected).__weakrefoffset__:
                references.append(weakref.ref(step.expected))
                step.expected = None
        return references


def _is_stable(base: Any, name: str) -> bool:
    if isinstance(base, Container):
        return name in _CONTAINER_ATTRIBUTES
    home = base.__name__ if isinstance(base, types.ModuleType) else base.__module__ if isinstance(base, type) else ""
    return home.partition(".")[0] in _STABLE_MODULES
