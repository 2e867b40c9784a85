"""Struct values, on the host and inside a kernel, and `@qd.dataclass`."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from quadrants.lang import expr, host_math, matrix, state
from quadrants.lang.exception import QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr, RunTimeValue
from quadrants.lang.operand import Operand
from quadrants.lang.suggestions import did_you_mean
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import is_real, resolve
from quadrants.types.structs import StructType

__all__ = ["Struct", "dataclass"]


class _YieldingProperty:
    """A property that a member of the same name hides."""

    def __init__(self, getter: Callable[[Any], Any]) -> None:
        self._getter = getter

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else self._getter(instance)


class Struct:
    """Named values. On the host the members are the instance's dictionary, where a launch reads them natively."""

    __slots__ = ("__dict__", "_member_names", "_member_types", "_methods")
    _member_names: tuple[str, ...]
    _member_types: Mapping[str, Any]  # empty if the struct is anonymous
    _methods: Mapping[str, Any]

    def __new__(cls, /, *args: Any, **members: Any) -> Any:
        if len(args) == 1 and not members and isinstance(args[0], (dict, Struct)):
            members = members_of(args[0])
        elif args:
            raise QuadrantsSyntaxError("qd.Struct takes its members by keyword, or as one dict")
        return _made({name: _anonymous_member(value) for name, value in members.items()}, {}, {})

    @staticmethod
    def view(
        get: Callable[[str], Any], set: Callable[[str, Any], None], names: Iterable[str], methods: Mapping[str, Any]
    ) -> Struct:
        """Make a host value whose members live elsewhere."""
        return _blank(_View, tuple(names), {}, methods, _get_member=get, _set_member=set)

    @staticmethod
    def field(
        members: Mapping[str, Any],
        methods: Mapping[str, Any] | None = None,
        shape: Any = None,
        name: str = "<Struct>",
        offset: Any = None,
        needs_grad: bool = False,
        needs_dual: bool = False,
        layout: Any = None,
    ) -> Any:
        """Allocate a field of structs from a dict of member types, or without a shape declare one to place later."""
        from quadrants import storage

        kind, layout = StructType(members, methods), layout or storage.Layout.AOS
        return storage.struct_field(kind.members, kind.methods, shape, name, offset, needs_grad, needs_dual, layout)

    def _get_member(self, name: str) -> Any:
        return self.__dict__[name]

    def _set_member(self, name: str, value: Any) -> None:
        state.require_host("changing a host struct")
        kind = self._member_types.get(name)
        self.__dict__[name] = _anonymous_member(value) if kind is None else _typed_member(name, kind, value)

    def _known(self, name: str, error: type[Exception]) -> str:
        if name not in self._member_names:
            hint = did_you_mean(name, [*self._member_names, *self._methods])
            raise error(f"this struct has no member '{name}'; it has {', '.join(self._member_names)}{hint}")
        return name

    def __getattr__(self, name: str) -> Any:
        if name in self._methods:
            return bound_method(self, self._methods[name])
        return self._get_member(self._known(name, AttributeError))

    def __setattr__(self, name: str, value: Any) -> None:
        self._set_member(self._known(name, AttributeError), value)

    def __getitem__(self, name: str) -> Any:
        return self._get_member(self._known(name, KeyError))

    def __setitem__(self, name: str, value: Any) -> None:
        self._set_member(self._known(name, KeyError), value)

    def __len__(self) -> int:
        return len(self._member_names)

    def __iter__(self) -> Iterator[Any]:
        return map(self._get_member, self._member_names)

    keys = _YieldingProperty(lambda self: list(self._member_names))
    items = _YieldingProperty(lambda self: members_of(self).items())
    entries = _YieldingProperty(lambda self: members_of(self))
    methods = _YieldingProperty(lambda self: self._methods)

    def to_dict(self) -> dict[str, Any]:
        """Return the members as numbers, lists and dicts."""

        def plain(value: Any) -> Any:
            if isinstance(value, Struct):
                return Struct.to_dict(value)
            return value.to_list() if isinstance(value, matrix.Matrix) else value

        return {name: plain(value) for name, value in members_of(self).items()}

    def __repr__(self) -> str:
        return str(Struct.to_dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (Struct.to_dict(self), self._member_types, self._methods)

    def __deepcopy__(self, memo: Any) -> Any:
        return _restored(Struct.to_dict(self), self._member_types, self._methods)


class _View(Struct):
    __slots__ = ("_get_member", "_set_member")

    def __getattribute__(self, name: str) -> Any:
        own = functools.partial(object.__getattribute__, self)
        return own("_get_member")(name) if name in own("_member_names") else own(name)


class TracedStruct(Struct, RunTimeValue):
    """A struct inside a kernel. Its members are all places or all values, and may be made only when asked for."""

    __slots__ = ("_get_member",)

    def _set_member(self, name: str, value: Any) -> None:
        raise QuadrantsSyntaxError("only a kernel or a func can assign to a member of a run-time struct")

    def read(self) -> TracedStruct:
        """Return the value as it is now."""
        return mapped(self, lambda _, member: member.read())

    def __eq__(self, other: object) -> NoReturn:
        raise QuadrantsTypeError("structs cannot be compared; compare their members")

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<run-time struct of {', '.join(self._member_names)}>"


def _blank(cls: type, names: tuple[str, ...], types: Mapping[str, Any], methods: Mapping[str, Any], **more: Any) -> Any:
    made: Any = object.__new__(cls)
    for slot, value in {"_member_names": names, "_member_types": types, "_methods": methods, **more}.items():
        object.__setattr__(made, slot, value)
    return made


def traced(
    get: Callable[[str], Any], names: Iterable[str], types: Mapping[str, Any], methods: Mapping[str, Any]
) -> TracedStruct:
    return _blank(TracedStruct, tuple(names), types, methods, _get_member=get)


def _made(members: dict[str, Any], types: Mapping[str, Any], methods: Mapping[str, Any]) -> Any:
    if state.thread.trace is not None:
        return traced(members.__getitem__, members, types, methods)
    made = _blank(Struct, tuple(members), types, methods)
    made.__dict__.update(members)
    return made


def _restored(members: dict[str, Any], types: Mapping[str, Any], methods: Mapping[str, Any]) -> Any:
    if types:
        return of_type(StructType(types, methods), members)
    return _made({name: _anonymous_member(value) for name, value in members.items()}, types, methods)


def members_of(value: Struct | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(value, Struct):
        return {name: value._get_member(name) for name in value._member_names}
    return dict(value)


def leaves_of(value: Any) -> Iterator[Expr]:
    """Yield the scalars, vectors and matrices in a run-time value, struct or collection of them. None has none."""
    if isinstance(value, Expr):
        yield value
    elif value is not None:
        for part in value:
            yield from leaves_of(part)


def bound_method(struct: Struct, method: Any) -> Any:
    return method.__get__(struct, type(struct)) if hasattr(type(method), "__get__") else method


def at_run_time(struct: Struct) -> TracedStruct:
    """Return `struct`, or the constant that a host one stands for in a kernel."""
    if isinstance(struct, TracedStruct):
        return struct
    return _restored(members_of(struct), struct._member_types, struct._methods)


def mapped(struct: Struct, change: Callable[[str, Any], Any]) -> TracedStruct:
    """Return a run-time struct like `struct`, with `change(name, member)` for each member."""
    source = at_run_time(struct)
    members = {name: change(name, source._get_member(name)) for name in source._member_names}
    return traced(members.__getitem__, members, source._member_types, source._methods)


def matching_members(struct: Struct, other: Any) -> dict[str, Any]:
    """Return the members of `other`, which must have the same names as those of `struct`."""
    members = members_of(other) if isinstance(other, (Struct, dict)) else None
    if members is None or members.keys() != set(struct._member_names):
        found = repr(other) if members is None else f"one of {', '.join(members)}"
        raise QuadrantsTypeError(f"expected a struct of {', '.join(struct._member_names)}, not {found}")
    return members


def conforms(struct: Struct, kind: StructType) -> bool:
    """Whether `struct` has the members of `kind`, in their shapes."""

    def fits(value: Any, wanted: Any) -> bool:
        if isinstance(value, Struct) or isinstance(wanted, StructType):
            return isinstance(value, Struct) and isinstance(wanted, StructType) and conforms(value, wanted)
        return (value.get_shape() if isinstance(value, Operand) else ()) == getattr(wanted, "shape", ())

    names = struct._member_names
    return kind.members.keys() == set(names) and all(fits(struct[name], kind.members[name]) for name in names)


def as_whole(value: Any, kind: StructType) -> dict[str, Any] | None:
    """Return the members of a constructor's only argument, unless it is just the first member."""
    if not isinstance(value, (Struct, dict)):
        return None
    first = next(iter(kind.members.values()), None)
    if isinstance(value, dict):
        return None if isinstance(first, StructType) and not value.keys() <= kind.members.keys() else dict(value)
    if isinstance(first, StructType) and not conforms(value, kind):
        return None
    if kind.members.keys() != set(value._member_names):
        raise QuadrantsTypeError(f"cannot convert a struct of {', '.join(value._member_names)} to {kind}")
    return members_of(value)


def of_type(kind: StructType, given: Mapping[str, Any]) -> Any:
    members = {name: _typed_member(name, member, given.get(name, 0)) for name, member in kind.members.items()}
    return _made(members, kind.members, kind.methods)


def _typed_member(name: str, kind: Any, value: Any) -> Any:
    if isinstance(kind, StructType):
        return kind(value)
    if isinstance(kind, MatrixType):
        return kind.packed()(value)
    if not isinstance(value, (int, float, np.generic, Expr)) or (isinstance(value, Expr) and value.get_shape()):
        raise QuadrantsTypeError(f"the member '{name}' is a scalar of type {resolve(kind)}, and cannot hold {value!r}")
    if state.thread.trace is not None:
        return Expr(state.builder().cast(expr.native(value), resolve(kind).code))
    return float(value) if is_real(kind) else int(host_math.cast(value, resolve(kind)))


def _anonymous_member(value: Any) -> Any:
    if isinstance(value, Struct):
        return _restored(members_of(value), value._member_types, value._methods)
    if isinstance(value, dict):
        return Struct(value)
    if state.thread.trace is not None:
        return expr.to_expr(value).read()
    if isinstance(value, (list, tuple, Operand)) or (isinstance(value, np.ndarray) and value.ndim > 0):
        return matrix.Matrix(value)
    if not isinstance(value, (int, float, np.generic)):
        raise QuadrantsTypeError(f"a member of a struct must be a number, vector, matrix or struct, not {value!r}")
    return value


def dataclass(cls: type) -> StructType:
    """Make a struct type from a class's annotations. Its funcs become methods, which take `self` by reference."""
    members: dict[str, Any] = {}
    attributes: dict[str, Any] = {}
    around = sys._getframe(1).f_locals
    for base in reversed(cls.__mro__[:-1]):
        members |= {
            name: evaluated_annotation(base, kind, around) for name, kind in inspect.get_annotations(base).items()
        }
        attributes |= vars(base)
    if defaults := members.keys() & attributes.keys():
        raise QuadrantsSyntaxError(
            f"the member '{min(defaults)}' of {cls.__name__} has a default, which a @qd.dataclass cannot have"
        )
    methods = {
        name: value
        for name, value in attributes.items()
        if not name.startswith("__") and (callable(value) or hasattr(type(value), "__get__"))
    }
    for method in methods.values():
        if hasattr(method, "takes_self"):
            method.takes_self = True
    return StructType(members, methods, cls.__name__)


def evaluated_annotation(cls: type, annotation: Any, local_names: Mapping[str, Any]) -> Any:
    module = sys.modules.get(cls.__module__)
    while isinstance(annotation, str):
        annotation = eval(annotation, vars(module) if module else {}, local_names)
    return annotation
