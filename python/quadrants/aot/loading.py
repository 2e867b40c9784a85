"""`qd.aot.load`."""

from __future__ import annotations

import os
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

from quadrants import _core
from quadrants._core import Source, Test
from quadrants.aot import terms
from quadrants.aot.exporting import gradients_of, storage_of
from quadrants.lang import checkpoints, state, streams
from quadrants.lang.exception import QuadrantsRuntimeError, QuadrantsRuntimeTypeError, QuadrantsSyntaxError
from quadrants.lang.suggestions import did_you_mean
from quadrants.storage.allocation import Element, Grid
from quadrants.storage.containers import FREED, Field
from quadrants.storage.fields import declare
from quadrants.tracer.captures import PASSING, Step
from quadrants.tracer.entry import Specialization
from quadrants.tracer.parameters import add_parameter
from quadrants.tracer.trace import Trace
from quadrants.types.annotations import NDArray
from quadrants.types.scalars import BY_CODE, u64

MAX_PLANS = 64


class LoadedKernel(_core.Launcher):
    """It is called like the kernel that was exported, but without the template arguments."""

    def __init__(self, loaded: _core.LoadedModule, number: int, storages: list[_core.Storage]) -> None:
        self._stored = stored = loaded.contents.kernels[number]
        self._names = list(dict.fromkeys(sys.intern(each.name.partition(".")[0]) for each in stored.parameters))
        super().__init__(tuple(self._names), ())
        program = state.require_program()
        self._build, self._storages = loaded.build(number), storages
        self._native: _core.Launchable | None = loaded.instantiate(number, program.runtime)
        self._plans: list[Specialization] = []  # one for each mix of kinds of array
        self.name, self.target = stored.name, self._build.target
        self._description = terms.describe_kernel(stored)
        program.resources.add(self)

    def __repr__(self) -> str:
        return f"<loaded kernel {self._description} for {self.target}>"

    def _call_by_name(self, /, *args: Any, qd_stream: streams.Stream | None = None, **kwargs: Any) -> Any:
        return streams.launch(self, self.name, self._in_order(args, kwargs), qd_stream)

    def _in_order(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        if len(args) > len(self._names) or kwargs.keys() != set(self._names[len(args) :]):
            given = ", ".join(["..."] * len(args) + [f"{name}=..." for name in kwargs])
            raise QuadrantsSyntaxError(f"{self._description} cannot be called as {self.name}({given})")
        return *args, *(kwargs[name] for name in self._names[len(args) :])

    def _pass(self, trace: Trace, parameter: _core.ModuleParameter, arguments: tuple[Any, ...]) -> Step:
        """Add the steps that fetch and check one parameter, and return the one that passes it."""
        label, (name, *members) = f"the parameter '{parameter.name}' of {self.name}", parameter.name.split(".")
        step = Step(name, Source.ARGUMENT, self._names.index(name), is_argument=True)
        value = arguments[step.parent]
        for member in members:
            if not hasattr(value, member):
                raise QuadrantsRuntimeTypeError(f"{label} needs an attribute that {type(value).__name__} lacks")
            step = trace.captures.derive(trace.captures.add(step), Source.ATTRIBUTE, sys.intern(member))
            value = getattr(value, member)
        annotation = terms.value_type(parameter.type, parameter.shape)
        annotation = NDArray(annotation, parameter.rank) if parameter.is_array else annotation
        add_parameter(trace, step, label, annotation, value)
        if trace.captures.steps[-1].test not in PASSING:
            raise QuadrantsRuntimeError(f"{label} is given an array that {FREED}")
        return trace.captures.steps[-1]

    def _specialize(self, arguments: tuple[Any, ...]) -> Specialization:
        state.require_host("a loaded kernel")
        with state.lock:
            if self._native is None:
                raise QuadrantsRuntimeError(f"the kernel {self.name} {FREED}; load its module again")
            # Nothing is traced, but the arguments are checked and fetched by the same steps as for any kernel.
            trace = Trace(self.name, state.require_program().config)
            parameters = self._stored.parameters
            fields: list[_core.Storage | None] = [None] * self._build.arrays
            for source, value, place in self._build.inputs:
                if source == terms.Input.PARAMETER:
                    self._pass(trace, parameters[value], arguments).number = place
                elif source == terms.Input.FIELD:
                    fields[place] = self._storages[value]
                else:
                    constant = Step("", Source.CONSTANT, holder=value, test=Test.SCALARS, number=place, type=u64.code)
                    trace.captures.add(constant)
            made = Specialization(self._native, trace.captures, fields, terms.kernel_result_type(self._stored.result))
            self._plans = [*self._plans[1 - MAX_PLANS :], made]
            self._install(self._plans)
            return made

    def _release(self) -> None:
        self._install([])
        self._native, self._plans, self._storages = None, [], []
        del self._stored, self._build


class ResumableLoadedKernel(LoadedKernel):
    """One with checkpoints. A module knows their labels only as numbers."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> checkpoints.GraphStatus:
        return self._call_by_name(*args, **kwargs, from_checkpoint=checkpoints.NO_CHECKPOINT)

    def resume(self, /, *args: Any, from_checkpoint: Any, **kwargs: Any) -> checkpoints.GraphStatus:
        number = checkpoints.number_to_resume(self.name, from_checkpoint)
        return self._call_by_name(*args, **kwargs, from_checkpoint=number)


def _field_over(storage: _core.Storage, stored: _core.ModuleField) -> Field:
    rank, strides = len(stored.origin), stored.strides
    field = declare(Element(BY_CODE[stored.type], tuple(stored.extents[rank:])), stored.name)
    field._bind(storage, Grid.of(stored.extents[:rank], sorted(range(rank), key=lambda i: -strides[i]), stored.origin))
    return field


class Module(Mapping[str, LoadedKernel]):
    """The kernels of a loaded module, by name. `fields` has the arrays that they captured."""

    def __init__(self, loaded: _core.LoadedModule, supplied: Mapping[str, Any]) -> None:
        fields = {}
        for number, stored in enumerate(loaded.contents.fields):
            storage = loaded.storage(number)
            fields[stored.name] = supplied[stored.name] if storage is None else _field_over(storage, stored)
        if left_out := sorted(gradients_of(supplied).keys() & fields.keys()):
            raise ValueError(f"fields must name {left_out} too, or the kernels would use gradients of their own")
        storages = [storage_of(name, field) for name, field in fields.items()]
        self.fields: Mapping[str, Any] = types.MappingProxyType(fields)
        self._kernels: dict[str, LoadedKernel] = {}
        for number, kernel in enumerate(loaded.contents.kernels):
            kind = ResumableLoadedKernel if kernel.result.name == terms.YIELDED else LoadedKernel
            self._kernels[kernel.name] = kind(loaded, number, storages)

    def __getitem__(self, name: str) -> LoadedKernel:
        if name not in self._kernels:
            known = ", ".join(self) or "none"
            raise KeyError(f"the module has no kernel {name!r}; it has {known}{did_you_mean(name, self)}")
        return self._kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __len__(self) -> int:
        return len(self._kernels)

    def __repr__(self) -> str:
        return f"<module of the kernels {list(self)} and the fields {list(self.fields)}>"


def load(path: str | os.PathLike[str], *, fields: Mapping[str, Any] | None = None) -> Module:
    """Load a module on the current device. A module is executable code: load only what you would run.

    Its fields are allocated with the contents that they had when it was exported, apart from those in `fields`, which
    must have the same type, shape and layout.
    """
    state.require_host("qd.aot.load")
    supplied = dict(fields or {})
    with state.lock:
        storages = {name: storage_of(name, value) for name, value in supplied.items()}
        return Module(_core.LoadedModule(state.require_program().runtime, os.fspath(path), storages), supplied)
