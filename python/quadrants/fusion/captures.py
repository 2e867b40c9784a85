"""Finds what a callable may read besides its arguments, so that a warm call can see that none of it has changed."""

from __future__ import annotations

import abc
import argparse
import enum
import functools
import gc
import sys
import types
import typing
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from quadrants.fusion import arrays
from quadrants.types.scalars import DataType

# Past these, recording again costs little more than checking.
MAX_GUARDS = 1000
MAX_COMPARED_BYTES = 1 << 20

_LIBRARIES = frozenset({"quadrants", "numpy", "torch", "ml_dtypes", *sys.stdlib_module_names})
_IMMUTABLE = (type(None), type(...), int, float, complex, str, bytes, range, frozenset, np.generic, np.dtype)
# With these, code can reach attributes that it does not name.
_REFLECTION = frozenset({"getattr", "vars", "globals", "__dict__", "attrgetter", "asdict", "astuple"})
_ABSENT = object()


class Form(enum.IntEnum):
    """As in quadrants/python/fused_guards.h."""

    CELL = 0
    ITEM = 1
    ITEMS = 2
    ATTRIBUTE = 3
    CONTENTS = 4


class Guard(NamedTuple):
    form: Form
    holder: Any
    key: Any
    expected: Any

    @property
    def is_absent(self) -> bool:
        return self.expected is _ABSENT


class _Unguardable(Exception):
    pass


def is_plain_value(value: Any) -> bool:
    """Whether it cannot change, and any that equals it will do as well."""
    return isinstance(value, _IMMUTABLE) and _is_library(type(value).__module__)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


class _Search:
    """Follows globals, cells, items, and those attributes whose names occur in any code that it has met."""

    def __init__(self, on_death: Callable[[Any], None]) -> None:
        self.guards: dict[tuple[Form, int, Any], Guard] = {}
        self.arrays: list[np.ndarray] = []
        self._on_death = on_death
        self._seen: dict[int, Any] = {}
        self._names: set[str] = set()
        self._owners: list[Any] = []  # of attributes

    def run(self, roots: Iterable[Any]) -> None:
        for root in roots:
            self._guard_attribute(root, "__class__")
            self._visit_all([root])
        progress = None
        while progress != (progress := (len(self._names), len(self._owners))):
            for owner in self._owners[:]:
                self._visit_attributes(owner)

    def _guard(self, form: Form, holder: Any, key: Any, expected: Any) -> None:
        self.guards[form, id(holder), key] = Guard(form, holder, key, expected)
        if len(self.guards) > MAX_GUARDS:
            raise _Unguardable

    def _guard_attribute(self, owner: Any, name: str) -> None:
        holder = weakref.ref(owner, self._on_death) if type(owner).__weakrefoffset__ else owner
        self.guards[Form.ATTRIBUTE, id(owner), name] = Guard(Form.ATTRIBUTE, holder, name, getattr(owner, name))

    def _visit_array(self, array: np.ndarray) -> None:
        """The function may have computed anything from its elements."""
        self.arrays.append(array)
        if array.dtype.hasobject or sum(each.nbytes for each in self.arrays) > MAX_COMPARED_BYTES:
            raise _Unguardable
        self._guard(Form.CONTENTS, array, None, array.copy())

    def _visit_all(self, values: Iterable[Any]) -> None:
        for value in values:
            if id(value) not in self._seen and value is not _ABSENT and not is_plain_value(value):
                self._seen[id(value)] = value
                self._visit(value)

    def _visit_items(self, holder: dict[Any, Any], keys: Iterable[Any]) -> None:
        for key in keys:
            self._guard(Form.ITEM, holder, key, value := holder.get(key, _ABSENT))
            self._visit_all([value])

    def _may_read(self, name: str, value: Any) -> bool:
        if name.startswith("__") and name.endswith("__"):
            # Operators call these without naming them.
            return name != "__repr__" and isinstance(value, types.FunctionType)
        return name in self._names or not self._names.isdisjoint(_REFLECTION)

    def _visit_attributes(self, owner: Any) -> None:
        members = _members_of(owner)
        self._visit_items(members, [name for name, value in members.items() if self._may_read(name, value)])
        # A new attribute could hide one of a class.
        if not isinstance(owner, types.ModuleType):
            self._guard(Form.ITEMS, members, None, tuple(members))

    def _visit_function(self, function: types.FunctionType) -> None:
        if not _is_library(function.__globals__.get("__name__")):
            names = set(_names_in(function.__code__))
            self._names |= names
            if "globals" in names:
                raise _Unguardable
            self._visit_items(function.__globals__, names & function.__globals__.keys())
            self._visit_all([function.__defaults__, function.__kwdefaults__])
            self._visit_all(sys.modules[name] for name in names if name in sys.modules)  # for its own imports
            # Reloading a module in a notebook replaces these.
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                self._guard_attribute(function, name)
            self._owners.append(function)
        # A library's decorator holds the user's function here.
        for cell in function.__closure__ or ():
            self._guard(Form.CELL, cell, None, value := _contents(cell))
            self._visit_all([value])

    def _visit(self, value: Any) -> None:
        if isinstance(value, (types.ModuleType, type)):
            if not _is_library(value.__name__ if isinstance(value, types.ModuleType) else value.__module__):
                self._owners.append(value)
                self._visit_all(getattr(value, "__bases__", ()) if isinstance(value, type) else ())
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, (list, tuple)):
            if isinstance(value, list):
                self._guard(Form.ITEMS, value, None, tuple(value))
            self._visit_all([*value, type(value)])
        elif isinstance(value, dict):
            self._guard(Form.ITEMS, value, None, tuple(value))
            self._visit_items(value, tuple(value))
        elif type(value) is np.ndarray:
            self._visit_array(value)
        elif isinstance(value, enum.Enum):
            self._visit_all(
                [
                    value.value,
                    *(each for each in vars(type(value)).values() if isinstance(each, (types.FunctionType, property))),
                ]
            )
        elif (parts := _parts_of(value)) is not None:
            self._visit_all(parts)
        elif _shows_its_state(value):
            self._owners.append(value)
            self._guard_attribute(value, "__class__")
            self._guard_attribute(value, "__dict__")
            self._visit_all([type(value)])
        else:
            raise _Unguardable


def _shows_its_state(value: Any) -> bool:
    """Whether all its state is in its dict, and is read only by code that the search follows."""
    if isinstance(value, (types.SimpleNamespace, argparse.Namespace)):
        return True
    bases = [base for base in type(value).__mro__ if base not in (object, abc.ABC, typing.Generic)]
    is_plain = not any(_is_library(base.__module__) or vars(base).get("__slots__") for base in bases)
    return is_plain and hasattr(value, "__dict__") and not arrays.is_array(value)


def _members_of(owner: Any) -> dict[str, Any]:
    """A class shows only a proxy of its dict."""
    members = vars(owner)
    return members if isinstance(members, dict) else gc.get_referents(members)[0]


def _parts_of(value: Any) -> list[Any] | None:
    """Return all that can change the behaviour of a value that is otherwise fixed, or None if it is no such value."""
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, slice):
        return [value.start, value.stop, value.step]
    if isinstance(value, (types.BuiltinFunctionType, types.MethodWrapperType)):
        return [value.__self__]
    if callable(value) and _is_library(type(value).__module__) and hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    is_fixed = isinstance(value, (np.ufunc, np.finfo, DataType, types.GetSetDescriptorType, types.MemberDescriptorType))
    return [] if is_fixed or (type(value).__module__, type(value).__name__) == ("torch", "dtype") else None


def _memory_of(array: Any) -> int:
    while getattr(array, "base", None) is not None:
        array = array.base
    return id(array)


def guards_for(roots: Iterable[Any], captured: Iterable[Any], on_death: Callable[[Any], None]) -> list[Guard] | None:
    """Return guards on all that `roots` can read, or None if some of it could change unseen.

    That includes a `captured` array that the function made itself. `on_death` is called when a guard's object dies.
    """
    search = _Search(on_death)
    try:
        search.run(roots)
    except (_Unguardable, RecursionError):
        return None
    is_guarded = set(map(_memory_of, captured)) <= set(map(_memory_of, search.arrays))
    return list(search.guards.values()) if is_guarded else None
