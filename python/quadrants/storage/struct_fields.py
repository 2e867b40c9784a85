"""Fields of structs. Each member is a field of its own."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from quadrants.interop import pytorch
from quadrants.lang import state, structs
from quadrants.lang.suggestions import did_you_mean
from quadrants.storage import display, fields
from quadrants.storage.allocation import Element, Grid
from quadrants.storage.containers import Field
from quadrants.storage.memory import HostMemory
from quadrants.types.scalars import DataType
from quadrants.types.structs import StructType


class StructField(Field):
    """A member hides any attribute of its name but `shape`, `keys`, `methods` and `get_member_field`.

    So the code here reaches other struct fields only through names with an underscore.
    """

    _storage = _memory = None

    def __init__(
        self, members: dict[str, Field], types: Mapping[str, Any], methods: Mapping[str, Any], name: str
    ) -> None:
        self.name = name
        self._members, self._member_types, self._methods = members, types, methods
        self._name = "" if name == "<Struct>" else name
        for key, member in members.items():
            self._adopt(member, f".{key}")
        self._leaf_fields = [leaf for member in members.values() for leaf in member._leaves()]
        self._derivatives = {kind: self._derivative(kind) for kind in ("grad", "dual")}
        vars(self).update(self._derivatives)
        for key, member in members.items():
            if key not in ("shape", "get_member_field") and not (key.startswith("_") and hasattr(self, key)):
                vars(self)[key] = member

    def _derivative(self, kind: str) -> StructField | None:
        parts = {key: part for key, member in self._members.items() if (part := _derivative_of(member, kind))}
        if not parts:
            return None
        made = StructField(parts, {key: self._member_types[key] for key in parts}, self._methods, "")
        self._adopt(made, f".{kind}")
        return made

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_members", ()):
            raise AttributeError(f"the member '{name}' cannot be replaced; use its fill() or copy_from()")
        super().__setattr__(name, value)

    @property
    def keys(self) -> list[str]:
        """The members' names, in order."""
        return list(self._members)

    @property
    def methods(self) -> Mapping[str, Any]:
        """The funcs of the struct type, by name."""
        return self._methods

    @functools.cached_property
    def layout(self) -> tuple[int, ...] | None:  # type: ignore[override]
        """The axes from the slowest in memory, or None if that is their own order."""
        return self._placed_grid().layout

    @functools.cached_property
    def dtype(self) -> DataType:  # type: ignore[override]
        """The scalar type of the first member."""
        return self._leaf_fields[0].dtype

    def get_member_field(self, key: str) -> Field:
        """Return a member's field, whatever its name."""
        if key not in self._members:
            hint = did_you_mean(key, self._members)
            raise KeyError(f"this struct field has no member {key!r}; it has {', '.join(self._members)}{hint}")
        return self._members[key]

    def _leaves(self) -> list[Field]:
        return self._leaf_fields

    def _placed_grid(self) -> Grid:
        return self._leaves()[0]._placed_grid()

    def _live_storage(self) -> NoReturn:
        raise TypeError("a struct field is not one array; use its members, such as `f.pos`")

    def _host(self, action: str) -> NoReturn:
        self._live_storage()

    def _paired(self, value: Any) -> Iterator[tuple[Field, Any]]:
        """Yield each leaf with its part of `value`: a struct, a dict, or something for all members alike."""
        parts = structs.members_of(value) if isinstance(value, (structs.Struct, Mapping)) else None
        if parts is not None and parts.keys() != self._members.keys():
            raise ValueError(f"expected the members {', '.join(self._members)}, not {', '.join(map(str, parts))}")
        for key, member in self._members.items():
            part = value if parts is None else parts[key]
            yield from member._paired(part) if isinstance(member, StructField) else [(member, part)]

    def _picked(self, source: Any) -> Iterator[tuple[Field, Any]]:
        """Yield each leaf with its entry of `source`, which is indexed by name and may have more."""
        for key, member in self._members.items():
            try:
                part = source[key]
            except (KeyError, IndexError, TypeError, ValueError):
                raise KeyError(f"expected a dict with an entry for the member '{key}'") from None
            yield from member._picked(part) if isinstance(member, StructField) else [(member, part)]

    def _mapped(self, function: Callable[[Field], Any]) -> dict[str, Any]:
        return {
            key: member._mapped(function) if isinstance(member, StructField) else function(member)
            for key, member in self._members.items()
        }

    def _get(self, key: Any) -> Any:
        if (trace := state.thread.trace) is not None:
            from quadrants.tracer.structs import element

            return element(trace, self, key)
        (first := self._leaf_fields[0])._host("indexing")
        members, (low, *_) = self._members, first._placed_grid().offset or (0,)
        is_plain = type(key) is int and len(first.shape) == 1 and 0 <= key - low < first.shape[0]
        # A list or a vector could change under the view.
        element_key = key if is_plain else tuple(map(operator.add, first._checked(key), first._placed_grid().offset))

        def store(name: str, value: Any) -> None:
            members[name][element_key] = value

        return structs.Struct.view(lambda name: members[name][element_key], store, members, self._methods)

    def _set(self, key: Any, value: Any) -> None:
        # All is checked and read before anything is written, so a mistake changes nothing.
        stores = [
            (leaf, leaf._host("assignment from plain Python"), leaf._checked(key), leaf._converted(part))
            for leaf, part in self._paired(value)
        ]
        for leaf, memory, index, converted in stores:
            leaf._before_write(key)
            memory.set_element(index, converted)

    def has_grad(self) -> bool:
        """Whether any member has a gradient with storage."""
        return any(leaf.has_grad() for leaf in self._leaves())

    def has_dual(self) -> bool:
        """Whether any member has a dual with storage."""
        return any(leaf.has_dual() for leaf in self._leaves())

    def fill(self, value: Any) -> None:
        """Set every element from a struct, a dict, or one value for all members."""
        if (trace := state.thread.trace) is not None:
            trace.array(self).fill(value)
            return
        fills = [(leaf, leaf._host("fill"), leaf._converted(part)) for leaf, part in self._paired(value)]
        for leaf, memory, converted in fills:
            leaf._before_write()
            memory.fill(converted)

    def to_numpy(self, *, copy: bool | None = True) -> dict[str, Any]:  # type: ignore[override]
        """Return a dict with an array for each member."""
        return self._mapped(lambda leaf: leaf.to_numpy(copy=copy))

    def from_numpy(self, array: Any) -> None:
        """Copy in from anything that gives an array for each member's name."""
        # A view of one member must be read before another is written over it.
        hosts = [leaf._host("from_numpy") for leaf in self._leaves()]
        own = [memory.elements() for memory in hosts if isinstance(memory, HostMemory)]
        pairs = [(leaf, leaf._accepted(part)) for leaf, part in self._picked(array)]
        apart = [part.copy() if any(np.may_share_memory(part, view) for view in own) else part for _, part in pairs]
        for (leaf, _), part in zip(pairs, apart, strict=True):
            leaf.from_numpy(part)

    def to_torch(self, device: Any = None, *, copy: bool | None = True) -> dict[str, Any]:  # type: ignore[override]
        """Return a dict with a tensor for each member."""
        return self._mapped(lambda leaf: leaf.to_torch(device=device, copy=copy))

    def from_torch(self, tensor: Any) -> None:
        """Copy in from a dict with a tensor for each member."""
        for leaf, part in [(leaf, pytorch.unshared(part)) for leaf, part in self._picked(tensor)]:
            leaf.from_torch(part)

    def copy_from(self, other: Any) -> None:
        """Copy from a struct field with the same members and shape."""
        if not isinstance(other, StructField):
            raise TypeError(f"copy_from needs a struct field, not {type(other).__name__}")
        pairs = list(self._paired(other._mapped(lambda leaf: leaf)))
        for leaf, source in pairs:
            if not isinstance(source, Field) or (leaf.shape, leaf.element_shape) != (
                source.shape,
                source.element_shape,
            ):
                raise ValueError(f"cannot copy {source!r} to {leaf!r}")
        for leaf, source in pairs:
            leaf.copy_from(source)

    def _summary(self) -> str:
        return display.struct_summary(self)

    def __str__(self) -> str:
        is_readable = state.thread.trace is None and all(leaf._storage for leaf in self._leaves())
        return str(StructField.to_numpy(self)) if is_readable else repr(self)


def _derivative_of(field: Field, kind: str) -> Field | None:
    """Return a field's "grad" or "dual", even where a member hides it."""
    return field._derivatives[kind] if isinstance(field, StructField) else getattr(field, kind)


def declare(kind: Any, name: str = "") -> Field:
    """Make an unplaced field of any type."""
    if not isinstance(kind, StructType):
        return fields.declare(Element.of(kind), name)
    if not kind.members:
        raise ValueError("a struct field needs at least one member")
    members = {key: declare(member, name and f"{name}.{key}") for key, member in kind.members.items()}
    return StructField(members, kind.members, kind.methods, name)
