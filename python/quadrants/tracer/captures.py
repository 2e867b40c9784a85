"""The record of every outside value that a trace reads. It becomes the plan that each launch replays."""

from __future__ import annotations

import collections.abc
import dataclasses
import enum
import functools
import types
import weakref
from typing import Any

import numpy as np

from quadrants._core import Source, Test
from quadrants.lang.exception import QuadrantsCompilationError
from quadrants.lang.expr import Expr, has_runtime_value
from quadrants.lang.matrix import Matrix
from quadrants.lang.operand import Operand
from quadrants.lang.structs import Struct
from quadrants.storage.buffer_view import BufferView
from quadrants.storage.containers import Field, Ndarray
from quadrants.storage.struct_fields import StructField
from quadrants.storage.tensors import Tensor
from quadrants.types.matrices import MatrixType

# A launch keeps a word on the stack for each step.
MAX_STEPS = 250_000
# The tests of steps that hand their value to the kernel.
PASSING = (Test.SCALARS, Test.NUMPY_ARRAY, Test.OWN_ARRAY, Test.FOREIGN_ARRAY)

_PLAIN = (int, float, complex, np.generic, str, bytes, range, type(None), enum.Enum)
# What is in these is passed at each launch.
_ARRAYS = (Ndarray, Tensor, BufferView)
# Nobody rebinds the attributes of these.
_STABLE_MODULES = ("quadrants", "numpy", "ml_dtypes", "math")
_SHAPE_METHODS = ("size", "dim", "numel")
_FIELD_ATTRIBUTES = frozenset(
    """shape dtype n m ndim element_shape fill layout snode parent get_scalar_field get_member_field keys
    methods has_grad has_dual""".split()
)


@dataclasses.dataclass(slots=True)
class Step:
    """Where a value comes from, and what is done with it. The native plan borrows these objects."""

    name: str
    source: Source
    parent: int = 0
    holder: Any = None
    key: Any = None
    test: Test = Test.NOTHING
    expected: Any = None
    number: int = 0
    type: int = 0
    rank: int = 0
    shape: tuple[int, ...] = ()
    is_argument: bool = False  # part of an argument's value, so that a change is no surprise
    is_global: bool = False  # reached without any argument

    @property
    def is_derived(self) -> bool:
        return self.source in (Source.ATTRIBUTE, Source.ITEM, Source.AGAIN)

    def fetch(self, parent: Any, arguments: collections.abc.Sequence[Any]) -> Any:
        """Do in Python what the native plan does."""
        match self.source:
            case Source.ARGUMENT:
                return arguments[self.parent]
            case Source.GLOBAL:
                return self.holder[self.key]
            case Source.CELL:
                return self.holder.cell_contents
            case Source.CONSTANT:
                return self.holder
            case Source.ATTRIBUTE:
                return getattr(parent, self.key)
            case Source.ITEM:
                return parent[self.key]
        return parent


def is_plain(value: Any) -> bool:
    return isinstance(value, _PLAIN) or (isinstance(value, tuple) and all(map(is_plain, value)))


def _is_foreign_array(value: Any) -> bool:
    """Such as a PyTorch tensor. Its `==` cannot guard it, since a view stays equal to the memory that it shares."""
    return hasattr(type(value), "__dlpack__") and hasattr(type(value), "tolist") and not isinstance(value, np.ndarray)


def _compares_by_value(value: Any) -> bool:
    kind: Any = type(value)
    return kind.__eq__ is not object.__eq__ and kind.__hash__ is not None and not hasattr(kind, "_data_oriented")


def is_record(value: Any) -> bool:
    """Whether an object is known by its attributes: it is a value, or no weak reference can follow its identity."""
    kind = type(value)
    if isinstance(value, (tuple, Operand, MatrixType, Struct)):
        return False
    if _compares_by_value(value):
        return dataclasses.is_dataclass(kind)
    return kind is types.SimpleNamespace or (hasattr(kind, "__slots__") and not kind.__weakrefoffset__)


def _is_structural(value: Any) -> bool:
    """Whether only what is in `value` counts. Such a value is not kept, so neither is what it refers to."""
    is_collection = type(value) in (list, dict, set) or isinstance(value, (tuple, np.ndarray, Matrix, Struct, *_ARRAYS))
    return is_collection or isinstance(value, types.MethodType) or is_record(value) or _is_foreign_array(value)


def _parts(value: Any) -> list[str]:
    """Name the attributes that hold an object's state."""
    if isinstance(value, types.MethodType):
        return ["__self__"]
    if isinstance(value, functools.partial):
        return ["func", "args", "keywords"]
    if isinstance(value, Struct):
        return ["_member_names", "_member_types", "_methods", *value._member_names]
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    members = [item for kind in type(value).__mro__ if "__slots__" in vars(kind) for item in vars(kind).items()]
    slots = [name for name, member in members if isinstance(member, types.MemberDescriptorType)]
    return slots + ["__dict__"] * (hasattr(value, "__dict__") and not isinstance(value, types.FunctionType))


def _is_stable(base: Any, name: str) -> bool:
    if isinstance(base, Field):
        return name in _FIELD_ATTRIBUTES or (isinstance(base, StructField) and name in base._members)
    home = base.__name__ if isinstance(base, types.ModuleType) else base.__module__ if isinstance(base, type) else ""
    return home.partition(".")[0] in _STABLE_MODULES and name != "cfg"


def _comes_from_users_class(value: Any, name: str) -> bool:
    """Whether an attribute of a plain value is no part of that value, as a property of an enum is not."""
    kind = type(value)
    owner = next((base for base in kind.__mro__ if name in vars(base) or "__getattr__" in vars(base)), object)
    if owner.__module__.partition(".")[0] in (*_STABLE_MODULES, "builtins", "enum"):
        return False
    return name not in getattr(kind, "_fields", ()) and not isinstance(vars(owner).get(name), types.FunctionType)


class Captures:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._values: dict[tuple[Any, ...], Any] = {}  # what each read first gave, since that is what is guarded
        # The objects are kept, so that their ids stay unique.
        self._step_of: dict[int, tuple[int, Any]] = {}
        self._whole: set[int] = set()
        # These go by the ids of captured objects.
        self.resolved: dict[tuple[int, str], Any] = {}  # attributes that are the same wherever the kernel reads them
        self.is_only_a_variable: dict[int, bool] = {}  # for ndarrays: reached only as a global or closure variable
        self.passing_numbers: set[int] = set()  # objects inside one that has `template_primitives=False`
        self.maybe_shown: dict[int, Any] = {}
        self.passed_numbers: dict[tuple[int, str], Expr] = {}

    def add(self, step: Step) -> int:
        if len(self.steps) == MAX_STEPS:
            raise QuadrantsCompilationError(f"a kernel can capture at most {MAX_STEPS} Python values; use an array")
        self.steps.append(step)
        return len(self.steps) - 1

    def step_of(self, value: Any) -> int | None:
        """Return the step that fetches `value`, or None if the trace itself made it."""
        found = self._step_of.get(id(value))
        return None if found is None else found[0]

    def step_to_read(self, base: Any, name: str) -> int | None:
        """Like `step_of`. A plain value has no step, so it gets one here if this attribute can change."""
        if id(base) not in self._step_of and is_plain(base) and _comes_from_users_class(base, name):
            self._step_of[id(base)] = self.add(Step(repr(base), Source.CONSTANT, holder=base, is_global=True)), base
        return self.step_of(base)

    def derive(self, parent: int, source: Source, key: Any = None, **fields: Any) -> Step:
        suffix = f".{key}" if source is Source.ATTRIBUTE else f"[{key!r}]" if source is Source.ITEM else ""
        base = self.steps[parent]
        # What is in an object that is known by identity is captured state.
        is_argument = base.is_argument and base.test is not Test.IDENTICAL
        return Step(
            base.name + suffix, source, parent, key=key, is_argument=is_argument, is_global=base.is_global, **fields
        )

    def guard(self, step: Step, value: Any, transient: bool = False) -> Any:
        """Add `step`, testing for `value`. A transient object is new on each read, so only its contents count."""
        if is_plain(value):
            step.test, step.expected = Test.EQUAL, value
            self.add(step)
            return value
        if (earlier := self.step_of(value)) is not None and not transient:
            step.test, step.number = Test.SAME_AS_STEP, earlier
        elif _is_structural(value) or (transient and not _compares_by_value(value)):
            step.test, step.expected = Test.OF_TYPE, type(value)
        else:
            step.test, step.expected = Test.EQUAL if _compares_by_value(value) else Test.IDENTICAL, value
        self._step_of.setdefault(id(value), (self.add(step), value))
        if isinstance(value, Ndarray):
            is_variable = step.source in (Source.GLOBAL, Source.CELL)
            self.is_only_a_variable[id(value)] = is_variable and self.is_only_a_variable.get(id(value), True)
        elif isinstance(value, types.MethodType):
            self.attribute(value, "__func__")
            self.attribute(value, "__self__")
        return value

    def global_name(self, namespace: dict[str, Any], name: str) -> Any:
        """Guard a name, or its absence, and return its value."""
        if (key := (Source.GLOBAL, id(namespace), name)) not in self._values:
            step = Step(name, Source.GLOBAL, holder=namespace, key=name, test=Test.ABSENT, is_global=True)
            self._values[key] = self.guard(step, namespace[name]) if name in namespace else self.add(step)
        return self._values[key]

    def cell(self, cell: types.CellType, name: str, func: Any = None) -> Any:
        """Guard a closure variable, of `func` or else of the kernel, and return its value."""
        if (key := (Source.CELL, id(cell), name)) not in self._values:
            value, parent = cell.cell_contents, self.step_of(func)
            if parent is None or self.steps[parent].source in (Source.GLOBAL, Source.CELL):
                step = Step(name, Source.CELL, holder=cell, is_global=True)
            else:
                # To hold the cell would keep alive an object that owns the func and that the func closes over.
                parent = self.add(self.derive(parent, Source.ATTRIBUTE, "_cells"))
                step = self.derive(self.add(self.derive(parent, Source.ITEM, name)), Source.ATTRIBUTE, "cell_contents")
                step.name = name
            self._values[key] = self.guard(step, value)
        return self._values[key]

    def _read(self, base: Any, source: Source, key: Any) -> Any:
        def fetch() -> Any:
            return getattr(base, key) if source is Source.ATTRIBUTE else base[key]

        if (parent := self.step_of(base)) is None:
            return fetch()
        if (known := (source, parent, type(key), key)) not in self._values:
            value = fetch()
            if has_runtime_value(value):
                return value  # A property that computes at run time.
            self._values[known] = value
            if isinstance(value, types.BuiltinMethodType) and value.__self__ is base:
                if key in _SHAPE_METHODS and _is_foreign_array(base):
                    self.attribute(base, "shape")
                else:
                    self.whole(base)
            else:
                transient = not is_plain(value) and not _is_structural(value) and fetch() is not value
                self.guard(self.derive(parent, source, key), value, transient)
        return self._values[known]

    def attribute(self, base: Any, name: str) -> Any:
        """Guard an attribute, or its absence, and return its value."""
        parent = self.step_to_read(base, name)
        try:
            return getattr(base, name) if _is_stable(base, name) else self._read(base, Source.ATTRIBUTE, name)
        except AttributeError:
            if parent is not None:
                self.add(self.derive(parent, Source.ATTRIBUTE, name, test=Test.ABSENT))
            raise

    def has_attribute(self, base: Any, name: str) -> bool:
        try:
            self.attribute(base, name)
        except AttributeError:
            return False
        return True

    def item(self, base: Any, key: Any) -> Any:
        if is_plain(key):
            return self._read(base, Source.ITEM, key)
        self.whole(base)
        return base[key]

    def _again(self, value: Any, test: Test, **fields: Any) -> None:
        if (parent := self.step_of(value)) is not None:
            self.add(self.derive(parent, Source.AGAIN, test=test, **fields))

    def length(self, value: Any) -> int:
        self._again(value, Test.LENGTH, number=len(value))
        return len(value)

    def distinct(self, a: Any, b: Any) -> None:
        """Guard that two objects are not one, which their contents cannot show."""
        if a is not b and type(a) is type(b):
            self._again(a, Test.IDENTICAL, expected=a)
            self._again(b, Test.IDENTICAL, expected=b)

    def is_opaque(self, value: Any) -> bool:
        """Whether `value` is captured by its identity, and `whole` would guard nothing more."""
        if (step := self.step_of(value)) is None or self.steps[step].test is not Test.IDENTICAL:
            return False
        return not isinstance(value, (collections.abc.Collection, functools.partial))

    def whole(self, value: Any) -> None:
        """Guard all of a mutable value, which the trace is about to use as a whole."""
        if (parent := self.step_of(value)) is None or parent in self._whole or isinstance(value, _ARRAYS):
            return
        self._whole.add(parent)
        if isinstance(value, (np.ndarray, set)):
            self._again(value, Test.EQUAL if isinstance(value, set) else Test.CONTENTS, expected=value.copy())
        elif _is_foreign_array(value):
            self.attribute(value, "dtype")
            self.attribute(value, "shape")
            self._again(value, Test.CONTENTS, expected=[value.tolist()])
        elif isinstance(value, (collections.abc.Sequence, collections.abc.Mapping)):
            positions = range(self.length(value))
            if isinstance(value, collections.abc.Mapping):
                self._again(value, Test.CONTENTS, expected=tuple(value))
            for key in value if isinstance(value, collections.abc.Mapping) else positions:
                self.whole(self._read(value, Source.ITEM, key))
        elif self.steps[parent].test is Test.OF_TYPE or isinstance(value, functools.partial):
            parts = _parts(value)
            for name in parts:
                if self.has_attribute(value, name):
                    self.whole(self.attribute(value, name))
            if not parts and not _is_structural(value):
                # Nothing shows what is in a new iterator or closure, so each call must trace again.
                self._again(value, Test.IDENTICAL, expected=value)

    def fields(self, value: Any) -> None:
        """Guard what Python reads to compare or show `value`. `whole` stops at a dataclass known by identity."""
        waiting, seen = [value], set()
        while waiting:
            if id(value := waiting.pop()) in seen:
                continue
            seen.add(id(value))
            self.maybe_shown[id(value)] = value
            self.whole(value)
            if isinstance(value, (list, tuple, set, frozenset, dict)):
                waiting += [*value, *value.values()] if isinstance(value, dict) else value
            elif type(value) is types.SimpleNamespace or dataclasses.is_dataclass(type(value)):
                waiting += [self.attribute(value, name) for name in _parts(value) if self.has_attribute(value, name)]

    def wholes(self) -> dict[int, Any]:
        """Return, by step, the values that were used as a whole."""
        return {step: value for step, value in self._step_of.values() if step in self._whole}

    def weaken(self) -> list[tuple[Step, weakref.ref[Any]]]:
        """Stop keeping alive what is known by identity, once the native plan has its address. Return references."""
        references = []
        for step in self.steps:
            if step.test is Test.IDENTICAL and type(step.expected).__weakrefoffset__:
                references.append((step, weakref.ref(step.expected)))
                step.expected = None
        return references
