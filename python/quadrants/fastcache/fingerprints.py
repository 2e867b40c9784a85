"""Describes Python values so that another process can tell whether its own would be traced alike.

A launch plan knows some objects by identity, which means nothing elsewhere. So these get a description of all that a
trace can learn of them without taking a step, and a number, in the order in which they are met, for telling them apart.
"""

from __future__ import annotations

import builtins
import dataclasses
import enum
import functools
import inspect
import math
import struct
import sys
import types
import typing
from typing import Any

import numpy as np

from quadrants import _core
from quadrants.lang.config import Config
from quadrants.lang.function import Function, getter_of
from quadrants.tracer.captures import is_plain
from quadrants.tracer.source import Source
from quadrants.types.annotations import NDArray, OrNone, Ref, Template
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import DataType
from quadrants.types.structs import StructType

_SIMPLE = (bool, int, str, bytes, range, type(None), type(...), DataType)
_ANNOTATIONS = (NDArray, OrNone, Ref, Template, MatrixType)
_CALLABLES = (types.FunctionType, types.BuiltinFunctionType, functools.partial)
# All that these do with their contents is guarded by steps.
_CONTAINERS = (list, tuple, dict, np.ndarray, types.SimpleNamespace, types.MethodType, Config)
_KNOWN_BASES = (object, type, int, float, str, types.ModuleType, property, typing.Generic, *_CALLABLES, *_CONTAINERS)
# A trace runs these only through a step or a recorded call, if at all.
_HARMLESS_METHODS = frozenset(
    f"__{name}__"
    for name in """init post_init new del init_subclass class_getitem call getattr setattr delattr setitem enter exit
    copy deepcopy reduce reduce_ex getstate setstate getnewargs replace annotate annotate_func""".split()
)
_TEXT_METHODS = ("__repr__", "__str__", "__format__")
_DATACLASS_METHODS = frozenset(f"__{name}__" for name in "repr hash eq lt le gt ge".split())


class NotPortableError(Exception):
    """Another process could not check this."""


def is_ours(value: Any) -> bool:
    home = getattr(value, "__module__", None)
    return isinstance(home, str) and home.partition(".")[0] == "quadrants"


@functools.cache
def public_objects() -> dict[str, Any]:
    """Return, by name, the functions and classes that are the same in each process with these versions."""
    modules = [builtins, math, np, *(sys.modules[f"quadrants{name}"] for name in ("", ".math", ".types"))]
    return {
        f"{module.__name__}.{name}": value
        for module in modules
        for name, value in vars(module).items()
        if callable(value) and name[0] != "_"
        # Programs and shells add to the builtins.
        if module is not builtins or getattr(value, "__module__", None) == "builtins"
    }


@functools.cache
def _public_names() -> dict[int, str]:
    return {id(value): name for name, value in public_objects().items()}


def public_name(value: Any) -> str | None:
    return _public_names().get(id(value))


def _is_generated(kind: type, name: str) -> bool:
    """Whether a method is Python's own, and so reads only what steps guard."""
    method = getattr(vars(kind)[name], "__func__", vars(kind)[name])
    if isinstance(method, types.FunctionType):
        is_of_dataclass = dataclasses.is_dataclass(kind) and name in _DATACLASS_METHODS
        has_no_file = inspect.unwrap(method).__code__.co_filename == "<string>"
        return method.__module__ in ("enum", "collections") or (is_of_dataclass and has_no_file)
    return getattr(method, "__objclass__", None) in (object, int, float, str)


def _users_bases(kind: type) -> list[type]:
    return [
        base for base in kind.__mro__ if base not in _KNOWN_BASES and base.__module__ != "enum" and not is_ours(base)
    ]


def require_inert(value: Any, is_shown: bool = False) -> None:
    """Refuse an object that runs code of its own when it is tested, iterated, indexed, shown or computed with."""
    if isinstance(value, type) and any("__class_getitem__" in vars(base) for base in _users_bases(value)):
        raise NotPortableError(f"the class {value.__qualname__} defines __class_getitem__")
    for base in _users_bases(type(value)):
        for name, member in vars(base).items():
            is_special = name.startswith("__") and name.endswith("__") and name not in _HARMLESS_METHODS
            if (
                is_special
                and (is_shown or name not in _TEXT_METHODS)
                and callable(member)
                and not _is_generated(base, name)
            ):
                raise NotPortableError(f"the class {base.__qualname__} defines {name}")


class Fingerprints:
    def __init__(self) -> None:
        self.objects: list[Any] = []  # by number
        self._numbers: dict[int, int] = {}
        self._described: set[int] = set()
        self._traced: set[int] = set()  # functions whose sources have been described
        self._texts: dict[int, tuple[str, list[str]]] = {}
        self._add(vars(builtins))

    def _add(self, value: Any) -> int:
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.objects)
            self.objects.append(value)
        return self._numbers[id(value)]

    def number_of(self, value: Any) -> int:
        if id(value) not in self._numbers:
            raise NotPortableError("it reads through an object that no name or argument leads to")
        return self._numbers[id(value)]

    def covers(self, source: Source) -> bool:
        return source.is_library or id(source.function) in self._traced

    def _is_new(self, value: Any) -> bool:
        self._add(value)
        is_new = id(value) not in self._described
        self._described.add(id(value))
        return is_new

    def of(self, value: Any) -> Any:
        """Return something that `marshal` can store, and that compares with `==`."""
        kind = type(value)
        if kind in _SIMPLE:
            return kind.__name__, repr(value)
        if kind is float or kind is complex:
            return kind.__name__, struct.pack("dd", value.real, value.imag)
        if kind is tuple:
            return "tuple", *map(self.of, value)
        if isinstance(value, np.generic):
            return self.contents(np.asarray(value))
        if isinstance(value, np.dtype):
            return "dtype", repr(value)
        if kind in _ANNOTATIONS:
            return self.of_annotation(value)
        if (name := public_name(value)) is not None:
            return name
        if isinstance(value, (enum.Enum, tuple)):
            return self._constant(value)
        if is_plain(value):
            raise NotPortableError(f"it uses a {kind.__name__}")
        return self._add(value), self._is_new(value) and self._identified(value)

    def contents(self, array: np.ndarray) -> Any:
        if type(array) is not np.ndarray or array.dtype.hasobject:
            raise NotPortableError("it reads an array of objects, or of a subclass")
        return repr(array.dtype), array.shape, _core.digest(array.tobytes())

    def _constant(self, value: Any) -> Any:
        """A trace takes no steps to what an enum's member or a named tuple holds."""
        require_inert(value)
        state = {name: part for name, part in getattr(value, "__dict__", {}).items() if name != "__objclass__"}
        items = tuple(value) if isinstance(value, tuple) else ()
        return self.of(type(value)), self.of_constant(items), self.of_constant(tuple(state.items()))

    def of_constant(self, value: Any) -> Any:
        """Describe a value that no step looks into."""
        if type(value) is tuple:
            return "tuple", *map(self.of_constant, value)
        if not (is_plain(value) or isinstance(value, (DataType, np.dtype, *_ANNOTATIONS)) or public_name(value)):
            raise NotPortableError(f"nothing guards what is in a {type(value).__name__}")
        return self.of(value)

    def _identified(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, Function):
            return kind.__name__, value.runs_on_host, value.requires_top_level, self.of_source(value.source, True)
        if kind is property:
            return "property", self.of_source(getter_of(value).source, True)
        if kind is classmethod or kind is staticmethod:
            return kind.__name__, self.of(value.__func__)
        if kind is StructType:
            members = [(name, self.of_annotation(member)) for name, member in value.members.items()]
            return value.__name__, members, [(name, self.of(method)) for name, method in value.methods.items()]
        if kind is types.ModuleType:
            return "module", value.__name__
        if kind in _CALLABLES and not is_ours(value):
            return kind.__name__, getattr(value, "__module__", None), getattr(value, "__qualname__", None)
        if kind not in _CONTAINERS and (kind in _CALLABLES or any(map(is_ours, kind.__mro__))):
            raise NotPortableError(f"it uses a {kind.__name__}")
        return self.of(kind)

    def _class(self, kind: type) -> Any:
        if not _users_bases(kind) and not issubclass(kind, enum.Enum):
            return kind.__module__, kind.__qualname__
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        return (
            kind.__module__,
            kind.__qualname__,
            [self.of(base) for base in (*kind.__bases__, type(kind))],
            list(vars(kind)),
            vars(kind).get("_template_primitives"),
            [(field.name, field.compare, field.repr) for field in fields],
            list(getattr(kind, "_fields", ())) if issubclass(kind, tuple) else None,
            list(map(self.of, kind.__members__.values())) if issubclass(kind, enum.Enum) else None,
        )

    def of_source(self, source: Source, has_defaults_traced: bool) -> Any:
        """Describe a function that is traced. Its whole file counts, which is quicker than finding its lines."""
        function, code = source.function, source.code
        if not source.lines or source.was_edited():
            raise NotPortableError(f"the source of {source.name} is not what is running")
        if id(source.lines) not in self._texts:
            text = "".join(source.lines).encode(errors="surrogatepass")
            self._texts[id(source.lines)] = _core.digest(text), source.lines
        self._traced.add(id(function))
        return (
            (source.file, code.co_firstlineno, source.name, function.__qualname__, self._texts[id(source.lines)][0]),
            source.is_library,
            [self._add(holder) for holder in (function, function.__globals__, *source.cells.values())],
            [(name, self.of_annotation(each)) for name, each in source.annotations.items()],
            self.of_constant(function.__defaults__) if has_defaults_traced else None,
        )

    def of_annotation(self, annotation: Any) -> Any:
        """A trace ignores or refuses an annotation that is none of ours, whatever it holds."""
        kind = type(annotation)
        if kind in _SIMPLE or kind is StructType or isinstance(annotation, np.dtype):
            return self.of(annotation)
        if kind in _ANNOTATIONS:
            return kind.__name__, self.of_annotation(tuple(vars(annotation).values()))
        if kind is tuple or kind is list:
            return [self.of_annotation(part) for part in annotation]
        if (origin := typing.get_origin(annotation)) is not None:
            return repr(origin), self.of_annotation(typing.get_args(annotation))
        return self.of(annotation) if isinstance(annotation, type) else kind.__qualname__
