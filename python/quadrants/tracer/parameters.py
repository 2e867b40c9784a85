"""A kernel's parameters: how each argument is checked, and how each launch passes it."""

from __future__ import annotations

import dataclasses
import inspect
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from quadrants import _core
from quadrants._core import Test
from quadrants.lang import structs
from quadrants.lang.exception import QuadrantsRuntimeTypeError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.function import getter_of
from quadrants.storage.buffer_view import is_view_annotation, view_parameter
from quadrants.storage.containers import Field, Ndarray
from quadrants.storage.tensors import Tensor
from quadrants.tracer.array_parameters import array_parameter
from quadrants.tracer.captures import Step
from quadrants.tracer.source import Source
from quadrants.tracer.trace import Trace
from quadrants.types.annotations import NDArray, Template, without_none
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import resolve
from quadrants.types.structs import StructType, is_value_type

MAX_ARGUMENTS = 512

_ATTRIBUTE = _core.Source.ATTRIBUTE
_MEMBER_ANNOTATIONS: weakref.WeakKeyDictionary[type, dict[str, Any]] = weakref.WeakKeyDictionary()


def _is_self(source: Source, position: int) -> bool:
    return position == 0 and source.class_name is not None and source.names[0] not in source.function.__annotations__


def check_signature(source: Source) -> None:
    if len(source.names) > MAX_ARGUMENTS:
        raise QuadrantsSyntaxError(f"{source.heading()}a kernel takes at most {MAX_ARGUMENTS} arguments")
    for position, name in enumerate(source.names):
        if name not in source.function.__annotations__ and not _is_self(source, position):
            raise QuadrantsSyntaxError(f"{source.heading()}the kernel parameter '{name}' needs a type annotation")


def kernel_parameter(trace: Trace, source: Source, position: int, value: Any) -> Any:
    name = source.names[position]
    annotation = source.annotations.get(name)
    if _is_self(source, position):
        if not hasattr(value, "_data_oriented"):
            raise QuadrantsSyntaxError(
                f"{source.heading()}the kernel {source.name} is a method, so its class needs @qd.data_oriented"
            )
        annotation = Template
    step = Step(name, _core.Source.ARGUMENT, position, is_argument=True)
    try:
        return add_parameter(trace, step, f"the parameter '{name}' of {source.name}", annotation, value)
    except (QuadrantsSyntaxError, QuadrantsTypeError) as error:
        raise type(error)(f"{source.heading()}{error}") from None


def add_parameter(trace: Trace, step: Step, label: str, annotation: Any, value: Any) -> Any:
    """Add `step`, which fetches `value`, and return what the kernel sees."""
    if (unless_none := without_none(annotation)) is not None:
        annotation = Template if value is None else unless_none
    if is_value_type(annotation):
        return value_parameter(trace, step, label, annotation, value)
    if isinstance(value, Tensor):
        step.test, step.expected = Test.OF_TYPE, type(value)
        name, step, value = step.name, trace.captures.derive(trace.captures.add(step), _ATTRIBUTE, "_impl"), value._impl
        step.name = name
    if annotation is Template or annotation is NDArray:
        annotation = annotation()
    elif isinstance(annotation, type) and issubclass(annotation, Tensor):
        annotation = Template() if value is None or isinstance(value, Field) else NDArray()
    if isinstance(annotation, NDArray):
        return array_parameter(trace, step, label, annotation, value)
    if isinstance(annotation, Template):
        if isinstance(value, (Ndarray, np.ndarray)) or (
            hasattr(type(value), "__dlpack__") and not isinstance(value, Field)
        ):
            raise QuadrantsRuntimeTypeError(
                f"{label} is a template; annotate it with qd.types.ndarray() to pass an array"
            )
        return trace.unwrap(trace.captures.guard(step, value))
    if is_view_annotation(annotation):
        return view_parameter(trace, step, label, annotation, value)
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return _dataclass_parameter(trace, step, label, annotation, value)
    raise QuadrantsTypeError(f"{label} has the annotation {annotation!r}, which is not a kernel type")


def value_parameter(trace: Trace, step: Step, label: str, annotation: Any, value: Any) -> Any:
    if isinstance(annotation, StructType):
        return _struct_parameter(trace, step, label, annotation, value)
    is_matrix = isinstance(annotation, MatrixType)
    if is_matrix and (annotation.element is None or None in annotation.shape):
        raise QuadrantsTypeError(f"{label} is a {annotation}, but a kernel needs its size and its element type")
    dtype, shape = resolve(annotation.element if is_matrix else annotation), annotation.shape if is_matrix else ()
    if not _core.accepts_scalars(value, dtype.code, shape):
        raise QuadrantsRuntimeTypeError(
            f"{label} is of type {annotation if is_matrix else dtype}, and cannot hold {value!r}"
        )
    return trace.pass_scalar(step, dtype, shape)


def _struct_parameter(trace: Trace, step: Step, label: str, annotation: StructType, value: Any) -> Any:
    if not isinstance(value, structs.Struct) or annotation.members.keys() != set(value._member_names):
        raise QuadrantsRuntimeTypeError(f"{label} is of type {annotation}, and cannot hold {value!r}")
    captures = trace.captures
    parent = captures.add(step)
    captures.guard(captures.derive(parent, _ATTRIBUTE, "_member_names"), value._member_names)
    members = {
        name: value_parameter(
            trace, captures.derive(parent, _ATTRIBUTE, sys.intern(name)), f"'{name}' of {label}", kind, value[name]
        )
        for name, kind in annotation.members.items()
    }
    return structs.traced(members.__getitem__, members, annotation.members, annotation.methods)


def member_annotations(cls: type, instance: Any) -> dict[str, Any]:
    if cls not in _MEMBER_ANNOTATIONS:
        annotations = {}
        for field in dataclasses.fields(cls):
            value = getattr(instance, field.name, None)
            annotations[field.name] = annotation = _evaluated(cls, field, value)
            if isinstance(annotation, type) and hasattr(annotation, "_data_oriented"):
                raise QuadrantsSyntaxError(
                    f"the member '{field.name}' of {cls.__name__} is data-oriented; annotate it with qd.template()"
                )
        if any(isinstance(annotation, str) for annotation in annotations.values()):
            return annotations  # Another instance may show what it names.
        _MEMBER_ANNOTATIONS[cls] = annotations
    return _MEMBER_ANNOTATIONS[cls]


def _evaluated(cls: type, field: dataclasses.Field[Any], value: Any) -> Any:
    """Return a member's annotation. A string that cannot be evaluated is kept, and fails if the member is used."""
    if not isinstance(field.type, str):
        return field.type
    owner = next(base for base in cls.__mro__ if field.name in inspect.get_annotations(base))
    try:
        # A class that was defined in a function can be found only through its instance.
        return structs.evaluated_annotation(owner, field.type, {type(value).__name__: type(value)})
    except Exception:
        return field.type


@dataclasses.dataclass(frozen=True)
class _Origin:
    """Where a dataclass parameter comes from."""

    trace: Trace
    step: int
    label: str
    instance: Any
    annotations: dict[str, Any]


def _dataclass_parameter(trace: Trace, step: Step, label: str, cls: type, instance: Any) -> DataclassParameter:
    if type(instance) is not cls:
        raise QuadrantsRuntimeTypeError(f"{label} needs a {cls.__name__}, not {type(instance).__name__}")
    annotations = member_annotations(cls, instance)
    step.test, step.expected = Test.OF_TYPE, cls
    position = trace.captures.add(step)
    trace.dataclass_parameters[position] = instance
    return DataclassParameter(_Origin(trace, position, label, instance, annotations))


class DataclassParameter:
    """A Python dataclass as a kernel sees it. A member becomes a parameter, and an attribute here, when first read.

    With a `_qd_base`, it is that one with some members replaced. Its own attributes must hide no member of the user's.
    """

    __slots__ = ("__dict__", "__weakref__", "_qd_base", "_qd_origin")

    def __init__(self, origin: _Origin, base: DataclassParameter | None = None) -> None:
        self._qd_origin, self._qd_base = origin, base

    def __getattr__(self, name: str) -> Any:
        origin, name = self._qd_origin, sys.intern(name)
        trace, instance = origin.trace, origin.instance
        step = trace.captures.derive(origin.step, _ATTRIBUTE, name)
        if name in origin.annotations:
            if self._qd_base is not None:
                return getattr(self._qd_base, name)
            label = f"the member '{step.name}' of {origin.label.rpartition(' of ')[2]}"
            value = add_parameter(trace, step, label, origin.annotations[name], getattr(instance, name))
        elif isinstance(getter := inspect.getattr_static(instance, name, None), property):
            owner = trace.captures.add(trace.captures.derive(origin.step, _ATTRIBUTE, "__class__"))
            trace.captures.guard(trace.captures.derive(owner, _ATTRIBUTE, name), getter)
            return trace.inline(getter_of(getter), (self,), {})
        elif not hasattr(instance, name):
            step.test = Test.ABSENT
            trace.captures.add(step)
            raise AttributeError(f"{self!r} has no member '{name}'", name=name, obj=instance)
        else:
            value = trace.captures.guard(step, getattr(instance, name))
            if inspect.ismethod(value) and value.__self__ is instance:
                value = value.__func__.__get__(self)
        self.__dict__[name] = value
        return value

    def __iter__(self) -> NoReturn:
        raise QuadrantsSyntaxError("a dataclass cannot be unpacked; name its members")

    def __repr__(self) -> str:
        origin = self._qd_origin
        return f"<the {type(origin.instance).__name__} '{origin.trace.captures.steps[origin.step].name}'>"


def _replaced(whole: DataclassParameter, name: str, member: Any) -> DataclassParameter:
    made = DataclassParameter(whole._qd_origin, whole)
    made.__dict__[name] = member
    return made


def with_variable(whole: DataclassParameter, path: Sequence[str], declare: Callable[[Any], Any]) -> DataclassParameter:
    """Give a func its own copy of the member that `path` leads into, if that is passed by value."""
    annotation = whole._qd_origin.annotations.get(path[0])
    if is_value_type(annotation):
        return _replaced(whole, path[0], declare(getattr(whole, path[0])))
    if len(path) > 1 and isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        part = getattr(whole, path[0])
        if (changed := with_variable(part, path[1:], declare)) is not part:
            return _replaced(whole, path[0], changed)
    return whole
