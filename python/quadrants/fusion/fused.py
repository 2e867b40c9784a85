"""`@qd.fuse`. A warm call stays in native code; this is what happens when no plan fits."""

from __future__ import annotations

import functools
import types
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from quadrants import _core
from quadrants.fusion import autograd, captures, recording
from quadrants.fusion.calls import Call
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsTypeError
from quadrants.lang.sending import Sendable, find, settings, start_like

# Of one function. Past this, the one that has been unused for longest is dropped.
MAX_PLANS = 256
# A user's function with this many compiled graphs probably has a value in them that keeps changing.
MANY_GRAPHS = 32


class Fused(Sendable):
    __call__ = _core.call_fused

    def __init__(self, function: Callable[..., Any], is_operation: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name = getattr(function, "__name__", type(function).__name__)
        self._is_operation = is_operation  # one of qd.ops
        self._plans: list[_core.FusedPlan] = []
        self._compiled: dict[bytes, list[_core.Fused]] = {}  # by the key of the recorded graph
        self._warned = is_operation

    def __repr__(self) -> str:
        return f"<fused function {self._name}>"

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None or self._is_operation else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        if self._is_operation:
            return name
        is_decorated = isinstance(self._function, types.FunctionType) and find(self.__module__, name) is self
        return super().__reduce__() if is_decorated else (_fused_like, (self._function, settings()))

    def _recipe(self) -> tuple[None, dict[str, Any]]:
        return None, {}

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """Return the optimised graph for these arguments, and the reason for each FP8 rewrite that did not fire."""
        call = Call(state.require_program(), args, kwargs)
        call.record(self._function)
        return self._lower(call).explanation

    def _call_slowly(self, /, *args: Any, **kwargs: Any) -> Any:
        if recording.thread.recording is not None:
            return self._function(*args, **kwargs)
        call = Call(state.require_program(), args, kwargs)
        earlier: list[list[captures.Guard] | None] = []
        call.record(self._function, lambda: earlier.append(self._guards(call)))
        if autograd.is_needed(call):
            return autograd.apply(call, self._run)
        # A function that changes what it reads, such as a step count, has to run for each call.
        is_steady = earlier[0] is not None and all(map(_core.guard_holds, earlier[0]))
        return self._run(call, self._guards(call) if is_steady else None)

    def _run(self, call: Call, guards: list[captures.Guard] | None = None) -> Any:
        """With guards, later calls that are like this one will not be recorded."""
        values = call.values()
        key = call.recording.graph.key(call.outputs)
        for fused in self._compiled.get(key, ()):
            # Lowering has added guards, on strides for one.
            if (result := (plan := call.plan(fused, guards or [])).call(*values)) is not NotImplemented:
                break
        else:
            fused = self._lower(call)
            result = (plan := call.plan(fused, guards or [])).call(*values)
            if result is NotImplemented:
                raise ValueError(f"an argument of {self._name} changed while that was being recorded")
        self._remember(call.recording.program, key, fused, None if guards is None else plan)
        return result

    def _guards(self, call: Call) -> list[captures.Guard] | None:
        roots = call.objects if self._is_operation else [self._function, *call.objects]
        captured = (each.value for each in call.recording.captured)
        return captures.guards_for(roots, captured, functools.partial(_drop_stale_plans, weakref.ref(self)))

    def _lower(self, call: Call) -> _core.Fused:
        program, graph = call.recording.program, call.recording.graph
        return _core.with_enough_stack(
            lambda: _core.Fused(program.runtime, graph, call.outputs, self._name, program.config.fast_math)
        )

    def _remember(self, program: state.Program, key: bytes, fused: _core.Fused, plan: _core.FusedPlan | None) -> None:
        with state.lock:
            if program is not state.program:
                return
            program.resources.add(self)
            self._compiled[key] = [fused, *(each for each in self._compiled.pop(key, ()) if each is not fused)]
            if len(self._compiled) > MAX_PLANS:
                del self._compiled[next(iter(self._compiled))]
            if plan is not None:
                self._plans = [plan, *(each for each in self._plans[: MAX_PLANS - 1] if each.is_current())]
        if len(self._compiled) >= MANY_GRAPHS and not self._warned:
            self._warned = True
            message = (
                f"{self._name} has been compiled {MANY_GRAPHS} times; pass a number that changes as an argument, and "
                "use it only in arithmetic"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def _release(self) -> None:
        self._plans, self._compiled = [], {}


def _fused_like(function: Callable[..., Any], sender: dict[str, Any] | None) -> Fused:
    start_like(sender)
    return Fused(function)


def _drop_stale_plans(fused: weakref.ref[Fused], dead: Any) -> None:
    if (owner := fused()) is not None:
        owner._plans = [plan for plan in owner._plans if plan.is_current()]


def fuse(function: Callable[..., Any]) -> Fused:
    """Make a function of whole arrays, written with operators and `qd.ops`, run as a few fused kernels."""
    if not callable(function):
        raise QuadrantsTypeError(f"qd.fuse takes a callable, not {type(function).__name__}")
    return Fused(function)


def operation(function: Callable[..., Any]) -> Any:
    """Make one of `qd.ops`, which runs at once unless a fused function is being recorded."""
    return Fused(function, is_operation=True)
