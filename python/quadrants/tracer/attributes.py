"""Attributes: of vectors, structs, containers, dataclass parameters and Python objects."""

from __future__ import annotations

import ast
import enum
from typing import Any

import numpy as np

from quadrants._core import Source, Test
from quadrants.lang import expr
from quadrants.lang.exception import QuadrantsSyntaxError
from quadrants.lang.expr import Expr
from quadrants.lang.function import getter_of
from quadrants.lang.operand import Operand, swizzle
from quadrants.lang.structs import Struct
from quadrants.storage.containers import Ndarray
from quadrants.tracer import structs
from quadrants.tracer.arrays import TracedArray
from quadrants.tracer.frame import Frame, handles
from quadrants.tracer.parameters import DataclassParameter, value_parameter

_METADATA = ("shape", "ndim", "dtype", "size")
_SHAPE_ONLY = ("fill", "n", "m", "ndim", "dtype", "get_shape")


@handles(ast.Attribute)
def _attribute(frame: Frame, node: ast.Attribute) -> Any:
    name = node.attr
    return attribute(frame, frame.visit(node.value), frame.source.mangle(name) if name[0] == "_" else name)


def attribute(frame: Frame, base: Any, name: str) -> Any:
    kind, trace, captures = type(base), frame.trace, frame.trace.captures
    if kind is DataclassParameter:
        return getattr(base, name)
    if kind is Expr:
        # A method sees the value as it is now, and loads it in one piece.
        return getattr(base if swizzle(name) or name in _SHAPE_ONLY else base.read(), name)
    if (id(base), name) in captures.resolved:
        return captures.resolved[id(base), name]
    if isinstance(base, Struct):
        return structs.member(trace, base, name)
    if isinstance(base, Operand) or (isinstance(base, np.ndarray) and name not in _METADATA):
        return getattr(trace.read(base), name)
    if isinstance(base, Ndarray) and hasattr(TracedArray, name):
        return getattr(trace.array(base), name)
    if kind is super:
        return _inherited(frame, base, name)
    if captures.step_to_read(base, name) is None:
        return trace.unwrap(getattr(base, name))
    if isinstance(getattr(kind, name, None), property):
        return _property(frame, base, name)
    if id(base) in captures.passing_numbers or getattr(kind, "_template_primitives", True) is False:
        value = getattr(base, "__dict__", {}).get(name)
        if isinstance(value, (int, float)) and not isinstance(value, enum.Enum):
            return _number_parameter(frame, base, name, value)
        if hasattr(type(value), "_data_oriented"):
            captures.passing_numbers.add(id(value))
    found = trace.unwrap(captures.attribute(base, name))
    if not expr.has_runtime_value(found) and not isinstance(found, TracedArray):
        captures.resolved[id(base), name] = found
    return found


def _property(frame: Frame, base: Any, name: str) -> Any:
    captures = frame.trace.captures
    is_static, value = frame.trial(lambda: captures.attribute(base, name))
    if is_static:
        return frame.trace.unwrap(value)
    # One that computes at run time is traced, so that what it reads is guarded too.
    return frame.inline(getter_of(captures.attribute(captures.attribute(base, "__class__"), name)), (base,), {})


def _inherited(frame: Frame, base: Any, name: str) -> Any:
    """Read through `super()`, which is new each time, so the guard is on the class that has the attribute."""
    captures, instance = frame.trace.captures, base.__self__
    cls = instance if isinstance(instance, type) else captures.attribute(instance, "__class__")
    classes = captures.attribute(cls, "__mro__")
    for position in range(classes.index(base.__thisclass__) + 1, len(classes)):
        if name in vars(classes[position]):
            found = captures.attribute(captures.item(classes, position), name)
            if isinstance(found, property):
                return frame.inline(getter_of(found), (instance,), {})
            break
    return getattr(base, name)


def _number_parameter(frame: Frame, base: Any, name: str, value: float) -> Expr:
    """Pass an attribute at each launch, as `template_primitives=False` asks."""
    trace, captures = frame.trace, frame.trace.captures
    if trace.in_static:
        raise QuadrantsSyntaxError(
            f"'{name}' is passed at each launch, because of template_primitives=False, so qd.static cannot use it"
        )
    if (id(base), name) not in captures.passed_numbers:
        parent = captures.step_of(base)
        assert parent is not None
        step = captures.derive(parent, Source.ATTRIBUTE, name, test=Test.OF_TYPE, expected=type(value))
        again = captures.derive(captures.add(step), Source.AGAIN)
        dtype = float if isinstance(value, float) else int
        captures.passed_numbers[id(base), name] = value_parameter(trace, again, f"'{step.name}'", dtype, value)
    return captures.passed_numbers[id(base), name]
