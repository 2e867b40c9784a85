"""`@qd.real_func`: a func that may call itself at run time."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from quadrants.lang import expr, structs
from quadrants.lang.arch import cpu
from quadrants.lang.exception import QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.lang.function import Function
from quadrants.tracer import inlining
from quadrants.tracer.captures import is_plain
from quadrants.tracer.frame import Frame
from quadrants.tracer.statements import convert
from quadrants.tracer.trace import Trace
from quadrants.types.annotations import Ref
from quadrants.types.scalars import is_scalar_type
from quadrants.types.structs import is_value_type

CPU_STACK_BYTES = 256 << 10
# A GPU sets this aside for each thread that it can run at once.
GPU_STACK_BYTES = 4 << 10


@dataclasses.dataclass
class _Routine:
    """A body that is being traced. Calls pass it values, and take its result, through variables outside it."""

    function: RealFunction
    fixed: dict[str, Any]  # the arguments that are part of its code
    passed: dict[str, Any]
    result: Any

    def serves(self, function: RealFunction, fixed: dict[str, Any]) -> bool:
        is_alike = function is self.function and fixed.keys() == self.fixed.keys()
        return is_alike and all(_is_same(value, self.fixed[name]) for name, value in fixed.items())


_OPEN: weakref.WeakKeyDictionary[Trace, list[_Routine]] = weakref.WeakKeyDictionary()


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (is_plain(a) and type(a) is type(b) and a == b)


def _assign(variables: Any, value: Any) -> None:
    for place, part in zip(structs.leaves_of(variables), structs.leaves_of(value), strict=True):
        expr.store(place, part)


def _zero(annotation: Any) -> Any:
    if annotation is None:
        return None
    if (parts := inlining.result_annotations(annotation)) is not None:
        return tuple(map(_zero, parts))
    if not is_value_type(annotation):
        raise QuadrantsTypeError(f"a real func cannot return {annotation!r}")
    return convert(0, annotation) if is_scalar_type(annotation) else annotation(0)


def _converted(value: Any, annotation: Any) -> Any:
    if (annotation is None) != (value is None):
        raise QuadrantsSyntaxError("a real func returns a value exactly when it has a return type, such as `-> qd.f32`")
    if (parts := inlining.result_annotations(annotation)) is None:
        return None if value is None else convert(value, annotation)
    if not isinstance(value, (tuple, list)) or len(value) != len(parts):
        raise QuadrantsTypeError(f"the return type has {len(parts)} values, and the result does not")
    return tuple(map(_converted, value, parts))


class RealFunction(Function):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, False)
        self.call_convention = self._call
        for name in self.source.names[self.takes_self :]:
            if name not in function.__annotations__:
                raise QuadrantsSyntaxError(f"{self.source.heading()}the parameter '{name}' needs a type annotation")

    def _check_reference(self, name: str, value: Any, wanted: Any) -> None:
        is_place = isinstance(value, (Expr, structs.TracedStruct)) and all(
            part.is_place for part in structs.leaves_of(value)
        )
        if not is_place:
            raise QuadrantsSyntaxError(
                f"'{name}' of {self.source.name} is a reference, so it needs a variable or an element"
            )
        layouts = (
            [(part.dtype, part.get_shape()) for part in structs.leaves_of(each)] for each in (value, _zero(wanted))
        )
        if next(layouts) != next(layouts):
            raise QuadrantsTypeError(f"'{name}' of {self.source.name} is a reference to {wanted}, not to {value!r}")

    def _call(self, caller: Frame, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        trace, annotations = caller.trace, self.source.annotations
        around = _OPEN.setdefault(trace, [])
        outer = [routine for routine in around if routine.function is self]
        fixed, passed, references = {}, {}, {}
        for name, value in zip(self.source.names, inlining.bound_arguments(caller, self, args, kwargs), strict=True):
            annotation = annotations.get(name)
            if isinstance(annotation, Ref):
                self._check_reference(name, value, annotation.dtype)
            if is_value_type(annotation):
                passed[name] = convert(trace.read(value), annotation)
            elif not isinstance(annotation, Ref) or not outer or value is outer[-1].fixed.get(name):
                fixed[name] = inlining.parameter(caller, self, name, value)
            elif all(trace.builder.is_variable(expr.place_of(part, name)) for part in structs.leaves_of(value)):
                # Each level has its own, which nothing else can see, so a copy in and out does the same.
                passed[name], references[name] = trace.read(value), value
            else:
                raise QuadrantsSyntaxError(f"a recursive call can pass as '{name}' only a variable, or '{name}' itself")
        if len({id(value) for value in references.values()}) < len(references):
            raise QuadrantsSyntaxError("a recursive call cannot pass one variable as two references")

        if caller.stepper:
            own = {name: caller.copy_in(name, value) for name, value in passed.items()}
            return _converted(trace.read(inlining.inline_body(caller, self, fixed | own)), annotations.get("return"))

        routine = next((each for each in outer if each.serves(self, fixed)), None)
        if routine is None:
            result = caller.copy_in("the result", _zero(annotations.get("return")))
            routine = _Routine(self, fixed, {name: caller.copy_in(name, passed[name]) for name in passed}, result)
            self._trace_body(caller, routine, references)
        else:
            _assign(routine.passed.values(), passed.values())
            trace.builder.call_routine([id(each) for each in reversed(around)].index(id(routine)))
        for name, place in references.items():
            _assign(place, trace.read(routine.passed[name]))
        return trace.read(routine.result)

    def _trace_body(self, caller: Frame, routine: _Routine, references: Mapping[str, Any]) -> None:
        trace, config = caller.trace, caller.trace.config
        trace.builder.begin_routine(
            CPU_STACK_BYTES if config.arch is cpu else max(config.cuda_stack_limit, GPU_STACK_BYTES)
        )
        own = {name: caller.copy_in(name, trace.read(variable)) for name, variable in routine.passed.items()}
        _OPEN[trace].append(routine)
        try:
            result = inlining.inline_body(caller, self, routine.fixed | own)
        finally:
            _OPEN[trace].pop()
        _assign(routine.result, _converted(trace.read(result), self.source.annotations.get("return")))
        for name in references:
            _assign(routine.passed[name], trace.read(own[name]))
        trace.builder.end()


def real_func(function: Callable[..., Any]) -> Any:
    """Make a func that may call itself at run time. It needs annotations, and its loops are serial."""
    return RealFunction(function)
