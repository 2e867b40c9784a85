"""Structs as a kernel sees them: their members, and the elements of struct fields."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from quadrants.lang import structs
from quadrants.lang.exception import QuadrantsSyntaxError
from quadrants.lang.expr import Expr, RunTimeValue
from quadrants.lang.function import getter_of
from quadrants.lang.structs import Struct, TracedStruct
from quadrants.storage.struct_fields import StructField
from quadrants.tracer.trace import Trace


class UnpackedVector(RunTimeValue):
    """A member of an `unpacked=True` vector type. Every vector is unpacked here, so this only keeps to its rules."""

    def __init__(self, vector: Expr) -> None:
        self._vector = vector

    def __getitem__(self, key: Any) -> Expr:
        if not isinstance(key, (int, np.integer)):
            self.read()
        if not 0 <= key < len(self._vector):
            raise QuadrantsSyntaxError(f"an unpacked vector of {len(self._vector)} has no component {key}")
        return self._vector[key]

    def read(self, *_: Any) -> NoReturn:
        raise QuadrantsSyntaxError("an unpacked vector can only be used one component at a time, with a static index")

    __getattr__ = read


def element(trace: Trace, field: StructField, key: Any) -> TracedStruct:
    """Return `field[key]`. A member's array becomes a parameter of the kernel only if that member is touched."""

    def place(name: str) -> Any:
        return trace.array(field._members[name])[key]

    return structs.traced(place, field._members, field._member_types, field._methods)


def member(trace: Trace, struct: Struct, name: str) -> Any:
    """Return a member or a method. Either hides what `Struct` itself has under that name."""
    captures, is_traced = trace.captures, isinstance(struct, TracedStruct)
    if name in struct._member_names:
        if not is_traced:
            return captures.attribute(struct, name)
        value = struct._get_member(name)
        return UnpackedVector(value) if getattr(struct._member_types.get(name), "unpacked", False) else value
    if name in struct._methods:
        method = captures.item(captures.attribute(struct, "_methods"), name)
        if isinstance(method, property):
            return trace.inline(getter_of(method), (struct,), {})
        return structs.bound_method(struct, method)
    return getattr(trace.read(struct), name)
