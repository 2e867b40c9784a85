"""Run-time values inside a kernel."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from quadrants import _core
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.operand import Operand
from quadrants.types.scalars import BY_CODE, DataType, is_real, is_real_number, resolve

operator_named = functools.cache(_core.Operator)


class RunTimeValue:
    """Marks what holds run-time values without being a scalar, vector or matrix."""

    __slots__ = ()

    def read(self) -> Any:
        """Return the value as it is now."""
        raise NotImplementedError


class Expr(Operand):
    """A scalar, vector or matrix that is known at run time: a computed value, or a place that can be assigned to."""

    __slots__ = ("node",)

    def __init__(self, node: _core.Tensor | _core.Place) -> None:
        self.node = node

    @property
    def dtype(self) -> DataType:
        return BY_CODE[self.node.type]

    @property
    def is_place(self) -> bool:
        return type(self.node) is _core.Place

    def get_shape(self) -> tuple[int, ...]:
        return self.node.shape

    def read(self) -> Expr:
        """Return the value as it is now."""
        return Expr(state.builder().load(self.node)) if type(self.node) is _core.Place else self

    def cast(self, dtype: Any) -> Expr:
        return Expr(state.builder().cast(self.node, resolve(dtype).code))

    def fill(self, value: Any) -> None:
        store(self, value)

    def _apply(self, name: str, *operands: Any) -> Expr:
        if state.thread.trace is None and self.node.values() is not None:  # It has outlived a launch under qd.python.
            from quadrants.lang import matrix

            return matrix.apply(name, *(matrix.from_numpy(np.asarray(each)) for each in operands))
        return apply(name, operands)

    def _reduce(self, name: str) -> Expr:
        return Expr(state.builder().reduce(operator_named(name), self.node))

    def _gather(self, positions: Sequence[int], shape: tuple[int, ...]) -> Expr:
        return Expr(self.node.gather(positions, shape))

    def _assemble(self, shape: tuple[int, ...], entries: Sequence[Any]) -> Expr:
        return assemble(shape, entries)

    def __getitem__(self, key: Any) -> Expr:
        keys = key if isinstance(key, (tuple, list)) else (key,)
        if any(type(index) is int and index < 0 for index in keys):
            raise QuadrantsSyntaxError("negative indices do not count from the end inside a kernel")
        if slice not in map(type, keys):
            return Expr(state.builder().component(self.node, [native(index) for index in keys]))
        if any(isinstance(k, slice) and has_runtime_value((k.start, k.stop, k.step)) for k in keys):
            raise QuadrantsCompilationError("the bounds of a slice must be known while compiling")
        shape = self.get_shape()
        if len(keys) != len(shape):
            raise QuadrantsSyntaxError(f"a slice of a value of shape {shape} needs {len(shape)} indices")
        axes = [range(size)[k] if isinstance(k, slice) else [k] for k, size in zip(keys, shape, strict=True)]
        sliced = tuple(len(axis) for axis, k in zip(axes, keys, strict=True) if isinstance(k, slice))
        if 0 in sliced:
            raise QuadrantsSyntaxError("this slice is empty")
        picked = list(itertools.product(*axes))
        if not has_runtime_value(keys):
            return self._gather([int(np.ravel_multi_index(indices, shape)) for indices in picked], sliced)
        parts = [self[indices] for indices in picked]
        if self.is_place:
            return Expr(state.builder().join(sliced, [place_of(part, "a slice") for part in parts]))
        return assemble(sliced, parts)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """Only under `qd.python` is there a value for Python to see."""
        if (values := self.node.values()) is None:
            raise QuadrantsCompilationError(
                "this value is known only at run time, but Python needs it while compiling; "
                "inside a kernel, use functions such as qd.sqrt and qd.round instead of Python's and NumPy's"
            )
        return np.asarray(np.array(values, self.dtype.numpy).reshape(self.get_shape()), dtype)

    def __index__(self) -> int:
        if self.node.values() is None:
            raise QuadrantsTypeError(
                "this integer is known only at run time, but it is needed while compiling; "
                "`n = 4` makes a run-time variable, and `n = qd.static(4)` a constant"
            )
        return operator.index(self.__array__().item())

    def __bool__(self) -> bool:
        return bool(self.__array__())

    def __float__(self) -> float:
        return float(self.__array__())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.__array__().item(), digits)

    def __repr__(self) -> str:
        if not self.is_place and self.node.values() is not None:
            return str(self.__array__())
        return f"<run-time {self.dtype}{list(self.get_shape()) or ''}>"


def native(value: Any) -> Any:
    """Convert a value to what the builder takes. Python numbers stay as they are, at full precision."""
    kind = type(value)
    if kind is Expr:
        return value.node
    if kind is int or kind is float or kind is bool:
        return value
    if is_real_number(value):
        return float(value)
    if isinstance(value, (int, np.integer, np.bool_)):
        return bool(value) if kind is np.bool_ else int(value)
    if isinstance(value, (Operand, np.ndarray)):
        return native(value.tolist())
    if isinstance(value, (list, tuple)):
        return assemble(*shape_and_entries(value)).node
    found = repr(value) if isinstance(value, RunTimeValue) else kind.__name__
    raise QuadrantsTypeError(f"expected a number, vector or matrix, not {found}")


def shape_and_entries(rows: Sequence[Any]) -> tuple[tuple[int, ...], list[Any]]:
    """Take apart a sequence of scalars, or of rows."""
    lengths = {len(row) if _is_sequence(row) else None for row in rows}
    if len(lengths) > 1:
        raise QuadrantsTypeError("the rows of a matrix must all have one length")
    if (width := next(iter(lengths), None)) is None:
        return (len(rows),), list(rows)
    entries = [entry for row in rows for entry in row]
    if any(map(_is_sequence, entries)):
        raise QuadrantsTypeError("a matrix has two axes, and its entries must be scalars")
    return (len(rows), width), entries


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or (isinstance(value, (Operand, np.ndarray)) and value.ndim > 0)


def has_runtime_value(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(has_runtime_value, value))
    return isinstance(value, (Expr, RunTimeValue))


def apply(name: str, operands: Sequence[Any]) -> Expr:
    nodes = [native(operand) for operand in operands]
    if name == "matmul":
        return Expr(state.builder().matmul(*nodes))
    return Expr(state.builder().apply(operator_named(name), nodes))


def assemble(shape: tuple[int, ...], parts: Sequence[Any], dtype: Any = None) -> Expr:
    code = None if dtype is None else resolve(dtype).code
    return Expr(state.builder().assemble(shape, [native(part) for part in parts], code))


def to_expr(value: Any) -> Expr:
    node = native(value)
    return assemble((), [node]) if isinstance(node, (int, float)) else Expr(node)


def place_of(target: Any, action: str) -> _core.Place:
    if type(target) is not Expr or type(target.node) is not _core.Place:
        raise QuadrantsSyntaxError(f"{action} needs a variable or an array element, and this is neither")
    return target.node


def converted_for(place: _core.Place, value: Any) -> Any:
    """Return `value` for the builder, with a warning if the place cannot hold its fraction."""
    node = native(value)
    fractional = not node.is_integer() if type(node) is float else not isinstance(node, int) and _is_real(node.type)
    if fractional and not _is_real(place.type):
        state.require_trace().warn_once(f"a float is truncated, because it is stored in an {BY_CODE[place.type]}")
    return node


def _is_real(code: int) -> bool:
    return is_real(BY_CODE[code])


def store(target: Any, value: Any) -> None:
    place = place_of(target, "assignment")
    state.builder().store(place, converted_for(place, value))
