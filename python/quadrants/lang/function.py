"""`@qd.func`, `@qd.pyfunc` and `@qd.data_oriented`."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

from quadrants.lang import state
from quadrants.lang.exception import QuadrantsSyntaxError
from quadrants.tracer.source import Source


class Function:
    """A function that is inlined into the kernels that call it."""

    # If set, it traces each call instead, given the caller's frame, the arguments and the keyword arguments.
    call_convention: Callable[..., Any] | None = None

    def __init__(self, function: Callable[..., Any], runs_on_host: bool, requires_top_level: bool = False) -> None:
        self.source = Source(function)
        self._cells = self.source.cells  # for launch plans
        self.runs_on_host = runs_on_host
        self.takes_self = self.source.names[:1] == ("self",)  # by reference, if it is a struct
        self.requires_top_level = requires_top_level
        functools.update_wrapper(self, function)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (trace := state.thread.trace) is not None:
            return trace.inline(self, args, kwargs)
        if not self.runs_on_host:
            raise QuadrantsSyntaxError(f"the func {self.source.name} can only be called from a kernel or another func")
        return self.source.function(*args, **kwargs)


def func(function: Callable[..., Any] | None = None, *, requires_top_level: bool = False) -> Any:
    """Make a function that kernels can call. It is inlined, so any recursion must end statically."""
    if function is None:
        return functools.partial(func, requires_top_level=requires_top_level)
    return Function(function, False, requires_top_level)


def pyfunc(function: Callable[..., Any]) -> Any:
    """Make a func that also runs on the host, as plain Python."""
    return Function(function, True)


def data_oriented(cls: type | None = None, *, template_primitives: bool = True) -> Any:
    """Let a class have kernels as methods. They are compiled for each instance.

    Without `template_primitives`, the numbers among an instance's attributes are passed at each launch.
    """
    if cls is None:
        return functools.partial(data_oriented, template_primitives=template_primitives)
    cls._data_oriented = True  # type: ignore[attr-defined]
    cls._template_primitives = template_primitives  # type: ignore[attr-defined]
    return cls
