"""The state of one kernel's trace, which all its inlined calls share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from quadrants import _core
from quadrants._core import Source, Test
from quadrants.lang import log
from quadrants.lang.config import Config
from quadrants.lang.expr import Expr, RunTimeValue
from quadrants.lang.loops import LoopConfig
from quadrants.storage.containers import Container, Field, Ndarray
from quadrants.tracer.arrays import TracedArray
from quadrants.tracer.captures import Captures, Step, is_record
from quadrants.types.scalars import DataType

if TYPE_CHECKING:
    from quadrants.lang.function import Function
    from quadrants.tracer.frame import Frame


class Trace:
    def __init__(self, name: str, config: Config) -> None:
        self.config = config
        self.builder = _core.Builder(name, config.default_fp.code, config.default_ip.code, config.check_out_of_bound)
        self.captures = Captures()
        self.frames: list[Frame] = []
        self.fixed_storage: list[_core.Storage | None] = []  # for each array parameter
        self.next_loop = LoopConfig()
        self.unrolled = 0  # iterations of static loops and comprehensions
        self.in_static = False
        self.in_dead_code = False
        self._arrays: dict[int, tuple[Container, TracedArray]] = {}
        self._warnings: set[str] = set()

    def inline(self, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return self.frames[-1].inline(function, args, kwargs)

    def warn_once(self, message: str) -> None:
        frame = self.frames[-1]
        text = f"{frame.source.heading(frame.line)}    {message}"
        if text not in self._warnings and not self.in_dead_code:
            self._warnings.add(text)
            log.warn(text)

    def pass_array(
        self, step: Step, dtype: DataType, rank: int, element_shape: tuple[int, ...], clamped: bool = False
    ) -> TracedArray:
        """Declare an array parameter that each launch takes from `step`."""
        step.type, step.rank, step.shape = dtype.code, rank + len(element_shape), element_shape
        step.number = len(self.fixed_storage)
        self.captures.add(step)
        self.fixed_storage.append(None)
        array = self.builder.array_parameter(step.name, dtype.code, rank, element_shape, clamped)
        return TracedArray(array, dtype, rank, element_shape, False)

    def pass_ndarray(self, parent: int, ndarray: Container, clamped: bool = False) -> TracedArray:
        ndarray._live_storage()
        step = self.captures.derive(parent, Source.ATTRIBUTE, "_storage", test=Test.OWN_ARRAY)
        step.name, step.is_argument = self.captures.steps[parent].name, True
        return self.pass_array(step, ndarray.dtype, len(ndarray.shape), ndarray.element_shape, clamped)

    def array(self, container: Container) -> TracedArray:
        """Return the parameter for a captured container."""
        if id(container) not in self._arrays:
            parent = self.captures.step_of(container)
            if isinstance(container, Field):
                storage = container._live_storage()
                name = container.name or ("a field" if parent is None else self.captures.steps[parent].name)
                self.fixed_storage.append(storage)
                array = self.builder.field_parameter(name, storage)
                traced = TracedArray(array, container.dtype, len(container.shape), container.element_shape, True)
            else:
                if parent is None:
                    parent = self.captures.add(Step("an ndarray", Source.CONSTANT, holder=container))
                traced = self.pass_ndarray(parent, container)
            self._arrays[id(container)] = container, traced
        return self._arrays[id(container)][1]

    def pass_on(self, value: Any) -> Any:
        """Like `read`, for a value that only gets another name. A record is guarded as its attributes are read."""
        return value if type(value) is not Expr and is_record(value) else self.read(value)

    def read(self, value: Any) -> Any:
        """Return `value` as it is now, to be used as a whole: places are loaded, and captured contents are guarded."""
        kind = type(value)
        if kind is Expr or isinstance(value, RunTimeValue):
            return value.read()
        if kind is int or kind is float:
            return value
        self.captures.whole(value)
        if kind is list or kind is tuple:
            items = [self.read(item) for item in value]
            return value if all(a is b for a, b in zip(items, value, strict=True)) else kind(items)
        return self.array(value) if isinstance(value, Ndarray) and value._storage is not None else value
