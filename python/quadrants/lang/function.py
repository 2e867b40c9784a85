"""`@qd.func`, `@qd.pyfunc` and `@qd.data_oriented`."""

from __future__ import annotations

import ast
import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from quadrants.lang import state
from quadrants.lang.exception import QuadrantsSyntaxError
from quadrants.lang.sending import Sendable, find
from quadrants.lang.suggestions import suggests_keywords
from quadrants.tracer.source import Source


def _targets(statements: Iterable[ast.stmt]) -> Iterator[ast.expr]:
    for statement in statements:
        if isinstance(statement, ast.Assign):
            for target in statement.targets:
                yield from target.elts if isinstance(target, (ast.Tuple, ast.List)) else [target]
        elif isinstance(statement, ast.AugAssign):
            yield statement.target
        elif isinstance(statement, (ast.If, ast.For, ast.While)):
            yield from _targets(statement.body + statement.orelse)


class Function(Sendable):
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

    @functools.cached_property
    def assigned_attributes(self) -> dict[str, list[tuple[str, ...]]]:
        """For each name, the chains of attributes from it that the body assigns to or into."""
        found: dict[str, list[tuple[str, ...]]] = {}
        for target in _targets(self.source.tree.body):
            path: tuple[str, ...] = ()
            while isinstance(target, (ast.Attribute, ast.Subscript)):
                path, target = (target.attr, *path) if isinstance(target, ast.Attribute) else (), target.value
            if path and isinstance(target, ast.Name) and path not in found.setdefault(target.id, []):
                found[target.id].append(path)
        return found

    def __reduce__(self) -> Any:
        # A stored struct field names its methods, so where a plain name is enough, that is all that it depends on.
        module, name = self.source.function.__module__, self.source.function.__qualname__
        return name if module != "__main__" and find(module, name) is self else super().__reduce__()

    def _recipe(self) -> tuple[Source, dict[str, Any]]:
        return self.source, {name: vars(self)[name] for name in ("runs_on_host", "requires_top_level", "takes_self")}

    def _rebuild(self, function: types.FunctionType, options: dict[str, Any]) -> None:
        super()._rebuild(function, {"runs_on_host": False} if type(self) is Function else {})
        vars(self).update(options)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (trace := state.thread.trace) is not None:
            return trace.inline(self, args, kwargs)
        if not self.runs_on_host:
            raise QuadrantsSyntaxError(f"the func {self.source.name} can only be called from a kernel or another func")
        return self.source.function(*args, **kwargs)


@suggests_keywords
def func(function: Callable[..., Any] | None = None, *, requires_top_level: bool = False) -> Any:
    """Make a function that kernels can call. It is inlined, so any recursion must end statically."""
    if function is None:
        return functools.partial(func, requires_top_level=requires_top_level)
    return Function(function, False, requires_top_level)


def pyfunc(function: Callable[..., Any]) -> Any:
    """Make a func that also runs on the host, as plain Python."""
    return Function(function, True)


def getter_of(attribute: property) -> Function:
    """Return a property's getter as a func, so that what it reads is traced and guarded."""
    getter: Any = attribute.fget
    return getter if isinstance(getter, Function) else Function(getter, True)


@suggests_keywords
def data_oriented(cls: type | None = None, *, template_primitives: bool = True) -> Any:
    """Let a class have kernels as methods. They are compiled for each instance.

    Without `template_primitives`, the numbers among an instance's attributes are passed at each launch.
    """
    if cls is None:
        return functools.partial(data_oriented, template_primitives=template_primitives)
    cls._data_oriented = True  # type: ignore[attr-defined]
    cls._template_primitives = template_primitives  # type: ignore[attr-defined]
    return cls
