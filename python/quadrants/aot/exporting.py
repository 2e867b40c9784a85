"""`qd.aot.export`."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from quadrants import _core
from quadrants._version import VERSION
from quadrants.ad.derivations import Rehearsed
from quadrants.aot.inputs import Captured, Parameter, inputs_of, refuse_half_passed
from quadrants.aot.terms import Input, stored_result
from quadrants.lang import session, state
from quadrants.lang.arch import Arch, cpu
from quadrants.lang.exception import QuadrantsCompilationError
from quadrants.lang.listing import arch_of, trace_for, unbound
from quadrants.storage.containers import Container
from quadrants.storage.tensors import Tensor


def storage_of(name: str, value: Any) -> _core.Storage:
    value = value._impl if isinstance(value, Tensor) else value
    if not isinstance(name, str) or not isinstance(value, Container):
        raise TypeError(f"fields maps names to fields or ndarrays, not {name!r} to {type(value).__name__}")
    return value._live_storage()


def gradients_of(named: Mapping[str, Any]) -> dict[str, Any]:
    """Return the gradients that these fields have, under the names that they get in a module."""
    gradients = {f"{name}.grad": getattr(value, "grad", None) for name, value in named.items()}
    return {name: value for name, value in gradients.items() if value is not None and name not in named}


class _Fields:
    """The arrays that the module's kernels capture. One that several capture is one field."""

    def __init__(self, exporter: _core.Exporter, program: state.Program, named: Mapping[str, Any]) -> None:
        self._exporter = exporter
        self._chosen = {storage_of(name, value): name for name, value in named.items()}
        gradients = gradients_of(named)
        self._names = {storage_of(name, value): name for name, value in gradients.items()} | self._chosen
        self._taken = {*named, *gradients}
        self._numbers: dict[_core.Storage, int] = {}
        containers = [each for each in list(program.resources) if isinstance(each, Container)]
        self._origins = {each._storage: each._grid.offset for each in containers if each._grid is not None}

    def number_of(self, captured: Captured, kernel: str) -> int:
        name, storage = captured
        if storage not in self._numbers:
            spare = itertools.chain([name, f"{kernel}.{name}"], (f"{kernel}.{name}.{n}" for n in itertools.count(2)))
            name = self._names.get(storage) or next(each for each in spare if each not in self._taken)
            self._taken.add(name)
            self._numbers[storage] = self._exporter.add_field(name, storage, self._origins.get(storage, ()))
        return self._numbers[storage]

    def require_all_used(self) -> None:
        if unused := self._chosen.keys() - self._numbers.keys():
            names = sorted(self._chosen[storage] for storage in unused)
            raise ValueError(f"fields names {names}, which no exported kernel captures")


def _add_kernel(
    exporter: _core.Exporter, fields: _Fields, program: state.Program, name: str, entry: Any, targets: Sequence[str]
) -> None:
    if not isinstance(name, str) or not isinstance(entry, tuple | list) or len(entry) < 2:
        raise TypeError(f"kernels maps each name to (kernel, example_args), not {name!r} to {entry!r}")
    kernel, bound = unbound(entry[0], "qd.aot.export")
    examples = []
    for example in entry[1:]:
        if not isinstance(example, tuple | list | Mapping):
            raise TypeError(f"the example of '{name}' must be a tuple or a dict, not {type(example).__name__}")
        args, kwargs = ((), example) if isinstance(example, Mapping) else (example, {})
        examples.append(tuple(kernel._source.bind((*bound, *args), dict(kwargs))))

    traces = {arch: trace_for(arch, kernel, examples[0], program) for arch in dict.fromkeys(map(arch_of, targets))}
    found = {}
    for arch, traced in traces.items():
        if isinstance(traced, Rehearsed):
            raise ValueError(
                f"{kernel!r} cannot be exported, because the kernel may overwrite what it has written to an array and"
                " read again; keep such values in variables"
            )
        for example in examples[1:]:
            if (failed := traced.plan.mismatch(example)) >= 0:
                cause = traced.steps[failed].name
                raise ValueError(f"the examples of '{name}' differ in the type or the compiled value of '{cause}'")
        captured = enumerate(zip(_core.array_names(traced.kernel), traced.fields, strict=True))
        found[arch] = [*inputs_of(kernel._source, traced.steps, examples[0])]
        found[arch] += [(Captured(label, held), place) for place, (label, held) in captured if held is not None]
    parameters = sorted({what for inputs in found.values() for what, _ in inputs if isinstance(what, Parameter)})
    for traced in traces.values():
        refuse_half_passed(kernel._source, traced.steps, examples[0], parameters)
    numbers = {parameter: number for number, parameter in enumerate(parameters)}

    def stored(what: Parameter | Captured | int, place: int) -> tuple[int, int, int]:
        if isinstance(what, Parameter):
            return Input.PARAMETER, numbers[what], place
        if isinstance(what, Captured):
            return Input.FIELD, fields.number_of(what, name), place
        return Input.CONSTANT, what, place

    first, *others = traces.values()
    if any(repr(other.result_type) != repr(first.result_type) for other in others):
        raise QuadrantsCompilationError(f"{kernel._source.heading()}the type of its result depends on the arch")
    builds = []
    for target in targets:
        traced, inputs = traces[arch_of(target)], list(itertools.starmap(stored, found[arch_of(target)]))
        builds.append(exporter.compile(traced.kernel, traced.plan, target, inputs, examples, program.config.fast_math))
    described = [_core.ModuleParameter(*parameter[1:]) for parameter in parameters]
    exporter.add_kernel(name, described, stored_result(first.result_type), builds)


def _target_names(targets: Any) -> list[str]:
    given = [targets] if isinstance(targets, str | Arch) else list(targets)
    if not all(isinstance(target, str | Arch) for target in given):
        raise TypeError(f"targets are names such as 'avx2' and 'sm_90', or arches such as qd.cuda, not {targets!r}")
    return _core.expand_targets([t if isinstance(t, str) else "cpu" if t is cpu else t.name for t in given])


def export(
    path: str | os.PathLike[str],
    kernels: Mapping[str, tuple[Any, ...]],
    targets: Iterable[str | Arch] | str | Arch = "cpu",
    *,
    fields: Mapping[str, Any] | None = None,
) -> None:
    """Compile `kernels`, each given as `name: (kernel, example_args)`, and write them to one module. Nothing runs.

    The examples give the types, the templates' values, and the layouts of arrays that must run fastest. More tuples of
    arguments may follow the first. No device of any target has to be present. Captured fields and ndarrays are saved
    with their contents, under the names in `fields`, or else those that the kernels use.
    """
    state.require_host("qd.aot.export")
    if not isinstance(kernels, Mapping):
        raise TypeError(f"kernels maps each name to (kernel, example_args), and cannot be a {type(kernels).__name__}")
    path, names, exporter = os.fspath(path), _target_names(targets), _core.Exporter(VERSION)
    with state.lock, session.current_or_default() as program:
        captured = _Fields(exporter, program, fields or {})
        for name, entry in kernels.items():
            _add_kernel(exporter, captured, program, name, entry, names)
    captured.require_all_used()
    exporter.write(path)
