"""Strings with run-time values in them, for `print` and `assert`."""

from __future__ import annotations

import ast
import re
import string
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from quadrants.lang import expr, state, structs
from quadrants.lang.exception import QuadrantsSyntaxError
from quadrants.lang.operand import Operand
from quadrants.tracer.frame import Frame, handles
from quadrants.types.scalars import is_real_number

_PERCENT = re.compile(r"%(?P<flags>[-+ #0]*)(?P<size>\d*(?:\.\d+)?)[hlL]*(?P<kind>.?)")


class Text:
    """Each piece is a string, or a native operand with its format."""

    def __init__(self, pieces: Iterable[Any]) -> None:
        self.pieces = list(pieces)

    def __add__(self, other: Any) -> Text:
        return Text(self.pieces + pieces_of(other))

    def __radd__(self, other: Any) -> Text:
        return Text(pieces_of(other) + self.pieces)


def _guarded(value: Any) -> Any:
    """Return a static value that Python is about to show."""
    state.require_trace().captures.fields(value)
    return value


class _Followed:
    """Follows a field such as `{0.mass}` through guarded reads. Calling it gives the value that it has reached."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return object.__getattribute__(self, "value")

    def __getattribute__(self, name: str) -> _Followed:
        return _Followed(state.require_trace().captures.attribute(self(), name))

    def __getitem__(self, key: Any) -> _Followed:
        return _Followed(state.require_trace().captures.item(self(), key))


def pieces_of(value: Any, spec: str = "") -> list[Any]:
    """Show `value` as `print` does inside a kernel."""
    if isinstance(value, Text):
        return value.pieces
    if isinstance(value, (Operand, bool, np.bool_)) or is_real_number(value):
        # C's integer conversions and length modifiers mean nothing more than `d`, since the type is known.
        return [(expr.native(value), re.sub(r"[hlL]*[iud]$", "d", spec))]
    if isinstance(value, structs.Struct):
        return pieces_of(structs.members_of(structs.at_run_time(value)), spec)
    if isinstance(value, dict):
        items = [part for key in value for part in [", ", f"{_guarded(key)!r}: ", *pieces_of(value[key], spec)]][1:]
        return ["{", *items, "}"]
    if isinstance(value, (list, tuple)):
        items = [piece for item in value for piece in [", ", *pieces_of(item, spec)]][1:]
        return ["[", *items, "]"]
    return [format(_guarded(value), spec)]


def _hole(value: Any, spec: str) -> list[Any]:
    """Show `value` inside a format string, where Python formats what is static."""
    is_ours = isinstance(value, (Text, Operand, structs.Struct)) or expr.has_runtime_value(value)
    return pieces_of(value, spec) if is_ours else [format(_guarded(value), spec)]


def _joined(pieces: list[Any]) -> str | Text:
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else Text(pieces)


def percent(template: str, values: Any) -> str | Text:
    """`template % values`."""
    if not expr.has_runtime_value(values):
        return template % _guarded(values)
    remaining = list(values) if isinstance(values, tuple) else [values]
    pieces, end = [], 0
    for match in _PERCENT.finditer(template):
        pieces.append(template[end : match.start()])
        end = match.end()
        if match["kind"] == "%":
            pieces.append("%")
        elif not remaining:
            raise QuadrantsSyntaxError("the format string has more conversions than there are values")
        elif not expr.has_runtime_value(value := remaining.pop(0)):
            pieces.append(match[0] % (_guarded(value),))
        else:
            flags = "".join(new for old, new in zip("-+ #0", "<+ #0", strict=True) if old in match["flags"])
            pieces += pieces_of(value, flags + match["size"] + match["kind"].strip("sr"))
    if remaining:
        raise QuadrantsSyntaxError("the format string has fewer conversions than there are values")
    return Text([*pieces, template[end:]])


def str_format(template: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | Text:
    """`template.format(*args, **kwargs)`."""
    formatter, pieces, automatic = string.Formatter(), [], iter(range(len(args) + 1))
    roots = list(map(_Followed, args)), {name: _Followed(value) for name, value in kwargs.items()}
    for literal, name, spec, conversion in formatter.parse(template):
        pieces.append(literal)
        if name is not None:
            value = formatter.get_field(name or str(next(automatic)), *roots)[0]()
            pieces += _hole(_converted(value, conversion), spec or "")
    return _joined(pieces)


def _converted(value: Any, conversion: str | None) -> Any:
    return value if expr.has_runtime_value(value) else string.Formatter().convert_field(_guarded(value), conversion)


@handles(ast.JoinedStr)
def _joined_string(frame: Frame, node: ast.JoinedStr) -> str | Text:
    return _joined([piece for part in node.values for piece in pieces_of(frame.value(part))])


@handles(ast.FormattedValue)
def _formatted_value(frame: Frame, node: ast.FormattedValue) -> Text:
    value = _converted(frame.value(node.value), chr(node.conversion) if node.conversion >= 0 else None)
    spec = frame.value(node.format_spec) if node.format_spec else ""
    if not isinstance(spec, str):
        raise QuadrantsSyntaxError("a format must be known while compiling")
    return Text(_hole(value, spec))


def kernel_print(frame: Frame, *values: Any, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
    pieces = [piece for value in values for piece in [sep, *pieces_of(value)]][1:]
    frame.builder.print([*pieces, end])
