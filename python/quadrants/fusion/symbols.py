"""Python numbers that are not known until a call: extents, and arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from quadrants.fusion import recording
from quadrants.fusion.recording import Recorded, Recording
from quadrants.lang.exception import QuadrantsTypeError
from quadrants.types.scalars import BY_NUMPY, f64, i64

_COMPARISONS = {"eq": "eq", "ne": "ne", "lt": "lt", "le": "le", "gt": "lt", "ge": "le"}
_ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "floordiv": "floor_div", "mod": "mod"}
_EXACT = 2**53  # f64 holds every integer up to this


def _fits(value: Any) -> bool:
    """Whether host arithmetic on it agrees with Python's, as an f64 too."""
    return type(value) in (float, np.float64) or (type(value) in (int, np.int64) and abs(int(value)) <= _EXACT)


def can_stand_for(value: Any) -> bool:
    return _fits(int(value) if isinstance(value, np.integer) else value)


class Symbol(Recorded):
    """A number of the class `kind`. Arithmetic on it is repeated for each call, and a comparison becomes a guard.

    Any other use pins it, so that a call with another value records again.
    """

    def __init__(self, owner: Recording, value: int, kind: type) -> None:
        self._recording, self._value = owner, value
        self._example = kind(owner.graph.example(value))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance(axis, int)`."""
        return type(self._example)

    def _node(self) -> int:
        if isinstance(self._example, np.generic):
            return self._graph().scalar(self._graph().host_cast(self._value, BY_NUMPY[self._example.dtype].code), False)
        return self._graph().scalar(self._value, True)

    def _pinned(self) -> Any:
        """Once its recording is over, it is the number that it was then."""
        if self._recording is recording.thread.recording:
            self._graph().pin(self._value)
        return self._example

    def __repr__(self) -> str:
        return repr(self._pinned())

    def __bool__(self) -> bool:
        return _binary("ne", self, 0)

    def __neg__(self) -> Any:
        return self * -1  # type: ignore[operator]

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return -self if self < 0 else self + 0  # type: ignore[operator]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._pinned(), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self._pinned(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, Recorded) and type(each) is not Symbol for each in inputs):
            return NotImplemented
        return getattr(ufunc, method)(*map(plain, inputs), **options)


def plain(value: Any) -> Any:
    return value._pinned() if type(value) is Symbol else value


def number(owner: Recording, value: int, kind: type = int) -> Any:
    """Return a host value as a Python number if it is the same in every call, and otherwise as a Symbol."""
    return kind(owner.graph.example(value)) if owner.graph.is_fixed(value) else Symbol(owner, value, kind)


def host_integer(value: Any, what: str) -> int:
    """Return the host value of an extent, an index or a width. One beyond i64 is as good as the nearest."""
    if type(value) is Symbol and isinstance(value._example, (int, np.integer)):
        value._graph()
        return value._value
    if isinstance(value, (bool, Recorded)) or not hasattr(value, "__index__") or np.ndim(value) != 0:
        raise QuadrantsTypeError(f"{what} must be an integer, not {value.__class__.__name__}")
    return recording.current().graph.host_constant(max(-(2**62), min(operator.index(value), 2**62)), i64.code)


def _binary(name: str, left: Any, right: Any) -> Any:
    function = getattr(operator, name)
    sides = [left, right]
    if any(isinstance(each, Recorded) and type(each) is not Symbol for each in sides):
        return NotImplemented
    owner = recording.thread.recording
    examples = [each._example if type(each) is Symbol else each for each in sides]
    is_current = all(each._recording is owner for each in sides if type(each) is Symbol)
    if owner is None or not is_current or not all(map(_fits, examples)):
        # Whatever its value, a number is no string, None or tuple.
        if name in ("eq", "ne") and any(each is None or type(each) in (str, tuple) for each in sides):
            return name == "ne"
        return function(plain(left), plain(right))
    result = function(*examples)
    is_real = any(isinstance(each, float) for each in [*examples, result])
    for each in sides:
        if is_real and type(each) is Symbol and not isinstance(each._example, float):
            bool(-_EXACT <= each <= _EXACT)  # type: ignore[operator]
    if name in ("truediv", "floordiv", "mod"):
        bool(right)
    if name == "pow" and is_real and left > 0:
        operation: str | None = "pow"
    else:
        operation = None if is_real and name in ("floordiv", "mod") else (_ARITHMETIC | _COMPARISONS).get(name)
    if operation is None or not (name in _COMPARISONS or _fits(result)):
        return function(plain(left), plain(right))
    graph, code = owner.graph, (f64 if is_real else i64).code
    values = [
        graph.host_cast(each._value, code) if type(each) is Symbol else graph.host_constant(each, code)
        for each in sides
    ]
    value = graph.host_apply(operation, *(values[::-1] if name in ("gt", "ge") else values))
    return graph.holds(value) if name in _COMPARISONS else number(owner, value, type(result))


def _add_methods() -> None:
    def forward(name: str) -> Callable[..., Any]:
        return lambda self, other: _binary(name, self, other)

    def reflected(name: str) -> Callable[..., Any]:
        return lambda self, other: _binary(name, other, self)

    def pinning(name: str) -> Callable[..., Any]:
        return lambda self, *args: getattr(self._pinned(), name)(*args)

    for name in _COMPARISONS:
        setattr(Symbol, f"__{name}__", forward(name))
    for name in (*_ARITHMETIC, "pow", "lshift", "rshift", "and_", "or_", "xor"):
        setattr(Symbol, f"__{name.rstrip('_')}__", forward(name))
        setattr(Symbol, f"__r{name.rstrip('_')}__", reflected(name))
    for name in ("int", "float", "hash", "round", "floor", "ceil", "trunc", "format", "invert", "divmod", "rdivmod"):
        setattr(Symbol, f"__{name}__", pinning(f"__{name}__"))
    Symbol.__index__ = lambda self: operator.index(self._pinned())  # type: ignore[attr-defined]


_add_methods()
