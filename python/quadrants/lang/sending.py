"""Pickling kernels, funcs and fused functions, so that they travel exactly as Python's functions do.

`pickle` sends a function by name. cloudpickle, which Dask and Ray use, sends one from `__main__` or from inside another
by value, with the globals that it reads. So the pickler is handed real functions that it can also find by name, and it
makes the choice. One pickle then has one copy of each global, whoever refers to it.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import sys
import types
from typing import Any

from quadrants.lang import state
from quadrants.lang.exception import QuadrantsCompilationError
from quadrants.tracer.source import CARRIED_FILE, Source

# These can change a result. The rest describe the machine.
_SETTINGS = """default_fp default_ip debug assertions check_out_of_bound fast_math random_seed
    short_circuit_operators""".split()


def settings() -> dict[str, Any] | None:
    """Return, in Python's own types, what another process needs to compute as this one does."""
    if state.program is None:
        return None
    config = state.program.config
    chosen = {name: value for name in _SETTINGS if (value := getattr(config, name)) != getattr(type(config), name)}
    in_order = {"cpu_max_num_threads": 1} if config.cpu_max_num_threads == 1 else {}
    return {"arch": config.arch.name, **{name: getattr(v, "name", v) for name, v in chosen.items()}, **in_order}


def start_like(sender: dict[str, Any] | None) -> None:
    """Initialise a process that has not been, since a worker unpickles its task before any of that runs."""
    import quadrants as qd

    if sender is not None and state.program is None:
        with state.lock:
            if state.program is None:
                qd.init(**{name: getattr(qd, v) if isinstance(v, str) else v for name, v in sender.items()})


def find(module: str, qualified_name: str) -> Any:
    start: Any = sys.modules.get(module)
    return functools.reduce(lambda owner, part: getattr(owner, part, None), qualified_name.split("."), start)


class Sendable:
    """Wraps a Python function. A subclass says how to make another like itself."""

    __wrapped__: Any

    def _recipe(self) -> tuple[Source | None, dict[str, Any]]:
        """Return the source, if that is needed, and the constructor's arguments after the function."""
        raise NotImplementedError

    def _as_attribute(self, name: str, function: types.FunctionType) -> types.FunctionType:
        function.__module__ = self.__wrapped__.__module__
        function.__qualname__ = f"{self.__wrapped__.__qualname__}.{name}"
        return function

    @functools.cached_property
    def _marker(self) -> types.FunctionType:
        """It refers to nothing, so it arrives before the function, whose globals may lead back here."""
        return self._as_attribute("_marker", types.FunctionType((lambda: None).__code__, {}))

    @functools.cached_property
    def _definition(self) -> types.FunctionType:
        own = self.__wrapped__
        made = types.FunctionType(own.__code__, own.__globals__, own.__name__, own.__defaults__, own.__closure__)
        made.__doc__, made.__kwdefaults__ = own.__doc__, own.__kwdefaults__
        return self._as_attribute("_definition", made)

    def __reduce__(self) -> Any:
        (source, options), definition = self._recipe(), self._definition
        vars(definition).update(options=options, unseen={})
        if source is not None:
            definition.__annotations__ = source._annotations
            vars(definition)[CARRIED_FILE] = source.file, source.lines
            # What has no usable source fails when it is called, wherever that is.
            with contextlib.suppress(QuadrantsCompilationError):
                definition.__annotations__ = source._annotations | source.annotations
                vars(definition)["unseen"] = _unseen_globals(source)
        return _found_or_blank, (type(self), self._marker, settings()), definition

    def __setstate__(self, definition: types.FunctionType) -> None:
        if "__wrapped__" in vars(self):
            return
        for name, value in vars(definition).pop("unseen").items():
            definition.__globals__.setdefault(name, value)
        definition.__qualname__ = definition.__qualname__.rpartition(".")[0]
        self._rebuild(definition, vars(definition).pop("options"))

    def _rebuild(self, function: types.FunctionType, options: dict[str, Any]) -> None:
        type(self).__init__(self, function, **options)  # type: ignore[call-arg]

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self

    __copy__ = __deepcopy__


def _unseen_globals(source: Source) -> dict[str, Any]:
    """Return those that the tracer may read but the bytecode does not name, such as the `vec3` of `v: vec3 = 0`."""
    names = {node.id for statement in source.tree.body for node in ast.walk(statement) if isinstance(node, ast.Name)}
    code, namespace = source.code, source.function.__globals__
    names -= {*code.co_names, *code.co_varnames, *code.co_cellvars, *code.co_freevars}
    return {name: namespace[name] for name in sorted(names) if name in namespace}


def _found_or_blank(cls: Any, marker: types.FunctionType, sender: dict[str, Any] | None) -> Any:
    start_like(sender)
    found = find(marker.__module__, marker.__qualname__.rpartition(".")[0])
    return found if isinstance(found, cls) and found._marker is marker else cls.__new__(cls)
