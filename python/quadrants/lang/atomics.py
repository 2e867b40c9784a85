"""Atomic updates. Each takes a variable or an array element, and returns its previous value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from quadrants.lang import expr, state
from quadrants.lang.expr import Expr


def _atomic(kind: str) -> Callable[[Any, Any], Expr]:
    name = f"atomic_{kind}"

    def function(target: Any, value: Any) -> Expr:
        builder = state.require_trace(f"qd.{name}").builder
        place = expr.place_of(target, name)
        operand = expr.converted_for(place, value)
        if kind == "sub":
            return Expr(builder.atomic("add", place, (-Expr(builder.cast(operand, place.type))).node))
        return Expr(builder.atomic(kind, place, operand))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = "Update a variable or an element atomically, and return its previous value."
    return function


atomic_add = _atomic("add")
atomic_sub = _atomic("sub")
atomic_mul = _atomic("mul")
atomic_min = _atomic("min")
atomic_max = _atomic("max")
atomic_and = _atomic("and")
atomic_or = _atomic("or")
atomic_xor = _atomic("xor")
atomic_exchange = _atomic("exchange")


def atomic_cas(target: Any, expected: Any, desired: Any) -> Expr:
    """Store `desired` if the integer `target` is `expected`. Return its previous value."""
    builder = state.require_trace("qd.atomic_cas").builder
    return Expr(builder.compare_swap(expr.place_of(target, "atomic_cas"), expr.native(expected), expr.native(desired)))


def volatile_load(element: Any) -> Expr:
    """Read an array element afresh: the read is never merged with another or moved out of a loop."""
    builder = state.require_trace("qd.volatile_load").builder
    return Expr(builder.volatile_load(expr.place_of(element, "volatile_load")))


# The tracer hands these their first argument unread.
TAKE_A_PLACE: frozenset[object] = frozenset(
    (atomic_add, atomic_sub, atomic_mul, atomic_min, atomic_max, atomic_and, atomic_or, atomic_xor)
    + (atomic_exchange, atomic_cas, volatile_load)
)
