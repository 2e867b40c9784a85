"""Between the language's types and those that a module stores."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

from quadrants import _core
from quadrants.lang.checkpoints import StatusType
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import BY_CODE, i64, resolve
from quadrants.types.structs import StructType

# The name of the whole result of a kernel with checkpoints. No other has one.
YIELDED = "checkpoint"


# These two are numbered as in quadrants/core/artifact/module.h.
class Input(enum.IntEnum):
    PARAMETER = 0
    FIELD = 1
    CONSTANT = 2


class Kind(enum.IntEnum):
    TUPLE = 0
    STRUCT = 1
    VALUE = 2


def value_type(code: int, shape: Sequence[int]) -> Any:
    return MatrixType(tuple(shape), BY_CODE[code]) if shape else BY_CODE[code]


def stored_result(kind: Any, name: str = "") -> _core.ModuleResult:
    """`kind` is a type, a tuple of types, or None."""
    if kind is None or isinstance(kind, tuple):
        return _core.ModuleResult(Kind.TUPLE, name, None, (), [stored_result(part) for part in kind or ()])
    if isinstance(kind, StatusType):
        return stored_result(i64, YIELDED)
    if isinstance(kind, StructType):
        members = [stored_result(part, member) for member, part in kind.members.items()]
        return _core.ModuleResult(Kind.STRUCT, name, None, (), members)
    scalar, shape = (kind.element, kind.shape) if isinstance(kind, MatrixType) else (kind, ())
    return _core.ModuleResult(Kind.VALUE, name, resolve(scalar).code, shape, [])


def kernel_result_type(stored: _core.ModuleResult) -> Any:
    return StatusType({}) if stored.name == YIELDED else result_type(stored)


def result_type(stored: _core.ModuleResult) -> Any:
    if stored.kind == Kind.VALUE:
        return value_type(stored.type, stored.shape)
    if stored.kind == Kind.STRUCT:
        return StructType({part.name: result_type(part) for part in stored.parts}, None)
    return tuple(map(result_type, stored.parts)) or None


def describe_type(code: int, shape: Sequence[int]) -> str:
    return _core.TYPES[code] + (str(list(shape)) if shape else "")


def _describe_result(result: _core.ModuleResult) -> str:
    inside = ", ".join(map(_describe_result, result.parts))
    text = {Kind.TUPLE: f"({inside})", Kind.STRUCT: f"{{{inside}}}"}.get(Kind(result.kind))
    return (result.name and f"{result.name}: ") + (text or describe_type(result.type, result.shape))


def describe_kernel(kernel: _core.ModuleKernel) -> str:
    def describe(parameter: _core.ModuleParameter) -> str:
        element = describe_type(parameter.type, parameter.shape)
        return f"{parameter.name}: " + (f"ndarray({element}, ndim={parameter.rank})" if parameter.is_array else element)

    returned = f" -> {_describe_result(kernel.result)}" if kernel.result.parts or kernel.result.type else ""
    return f"{kernel.name}({', '.join(map(describe, kernel.parameters))}){returned}"
