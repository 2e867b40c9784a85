"""The Python calls of a trace whose results another process must check, by making them again."""

from __future__ import annotations

import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quadrants.fastcache.fingerprints import Fingerprints, NotPortableError, is_ours, public_name, public_objects
from quadrants.lang import impl, log, misc, state
from quadrants.storage.buffer_view import BufferView
from quadrants.storage.containers import Container
from quadrants.storage.tensors import Tensor
from quadrants.tracer.captures import Captures

_PURE_BUILTINS = frozenset(
    f"builtins.{name}"
    for name in """abs all any bool callable dict divmod enumerate float format int isinstance issubclass len list
    max min pow range repr reversed round slice sorted str sum tuple zip""".split()
)
_READ_STATE = (impl.current_cfg, misc.is_arch_supported, log.is_logging_effective)
_USES_THE_LANGUAGE = "a Python call uses the kernel language"
_LITERALS = (bool, int, float, str, bytes, type(None))


def is_literal(value: Any) -> bool:
    return type(value) in _LITERALS or (type(value) is tuple and all(map(is_literal, value)))


def _needs_no_replay(callee: Any, kwargs: Mapping[str, Any]) -> bool:
    """Whether a call depends only on the options and on its arguments, which the steps guard."""
    if is_ours(callee):
        reads_state = any(callee is each for each in _READ_STATE)
        return not reads_state and not isinstance(getattr(callee, "__self__", None), (Container, Tensor, BufferView))
    if "key" in kwargs:
        return False
    if (name := public_name(callee)) is not None:
        return name in _PURE_BUILTINS or name.startswith("math.")
    owner = callee.__self__ if isinstance(callee, types.BuiltinMethodType) else None
    return type(owner) in (list, tuple, dict, str, int, float, np.ndarray) or isinstance(owner, np.generic)


def _of_result(result: Any) -> Any:
    """No step guards what a call returns, so all of it must be in the fingerprint."""
    if type(result) in (list, tuple):
        return type(result).__name__, *map(_of_result, result)
    fingerprints = Fingerprints()
    return fingerprints.contents(result) if isinstance(result, np.ndarray) else fingerprints.of_constant(result)


class _WatchedTrace:
    """Stands in for the trace during a Python call. What the call does to a trace, its result does not show."""

    def __init__(self, trace: Any) -> None:
        vars(self).update(_trace=trace, _was_used=False)

    def _used(self) -> Any:
        vars(self)["_was_used"] = True
        if self._trace is None:
            raise NotPortableError(_USES_THE_LANGUAGE)
        state.thread.trace = self._trace
        return self._trace

    def __getattr__(self, name: str) -> Any:
        return getattr(self._used(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._used(), name, value)


def _watched(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, bool]:
    """Make a call, and also return whether it used the kernel language. If no trace is open, that use fails."""
    watched: Any = _WatchedTrace(trace := state.thread.trace)
    state.thread.trace = watched
    try:
        return callee(*args, **kwargs), watched._was_used
    finally:
        state.thread.trace = trace


class CallLog:
    def __init__(self, captures: Captures) -> None:
        self._captures = captures
        self.calls: list[tuple[Any, ...]] = []  # each starts with the number of steps before it
        self.obstacle: str | None = None

    def _recipe(self, value: Any) -> tuple[str, Any]:
        if is_literal(value):
            return "literal", value
        if isinstance(value, np.number) and public_name(type(value)):
            return "number", (value.dtype.str, value.tobytes())
        if (step := self._captures.step_of(value)) is not None:
            return "step", step
        if (name := public_name(value)) is not None:
            return "public", name
        raise NotPortableError(f"a Python call involves a {type(value).__name__} that was made while compiling")

    def replays(self, callee: Any) -> bool:
        """Whether `callee` is written in Python, and any trace that is kept has its calls in the log."""
        return isinstance(callee, (types.FunctionType, types.MethodType)) and not _needs_no_replay(callee, {})

    def call(self, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if self.obstacle or _needs_no_replay(callee, kwargs):
            return callee(*args, **kwargs)
        result, used_the_language = _watched(callee, args, kwargs)
        try:
            if used_the_language:
                raise NotPortableError(_USES_THE_LANGUAGE)
            recipes = [self._recipe(value) for value in (callee, *args, *kwargs.values())]
            self.calls.append((len(self._captures.steps), recipes, list(kwargs), _of_result(result)))
        except NotPortableError as error:
            self.obstacle = str(error)
        return result


def _made_from(kind: str, item: Any, values: Sequence[Any]) -> Any:
    if kind == "number":
        return np.frombuffer(item[1], item[0])[0]
    return item if kind == "literal" else values[item] if kind == "step" else public_objects()[item]


def gives_the_same(call: Sequence[Any], values: Sequence[Any]) -> bool:
    """Make a logged call again, given the value of each step before it."""
    _, recipes, keywords, expected = call
    callee, *args = (_made_from(kind, item, values) for kind, item in recipes)
    positional = len(args) - len(keywords)
    result, used_the_language = _watched(callee, args[:positional], dict(zip(keywords, args[positional:], strict=True)))
    return not used_the_language and _of_result(result) == expected
