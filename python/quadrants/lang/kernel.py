"""`@qd.kernel`. A warm call stays in native code; this is what happens when no specialisation fits."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
import time
import types
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from quadrants import _core
from quadrants.lang import state, streams
from quadrants.lang.arch import python
from quadrants.lang.exception import QuadrantsSyntaxError
from quadrants.lang.observations import CodeObservations, TraceObservations
from quadrants.lang.sending import Sendable
from quadrants.lang.suggestions import suggests_keywords
from quadrants.tracer.captures import Step
from quadrants.tracer.entry import Specialization, trace_kernel
from quadrants.tracer.parameters import check_signature
from quadrants.tracer.source import Source

if TYPE_CHECKING:
    from quadrants.lang.explanation import Explanation

# Specialisations that differ only in captured values, and in all. Past these, the oldest is dropped.
MAX_STALE = 8
MAX_SPECIALIZATIONS = 4096


class Kernel(_core.Launcher, Sendable):
    _is_derived = False

    def __init__(self, function: Callable[..., Any], fastcache: bool = False, graph: bool = False) -> None:
        self._source = Source(function)
        self._source.is_graph = graph
        self._fastcache = fastcache
        self.src_ll_cache_observations = TraceObservations()
        check_signature(self._source)
        if "qd_stream" in self._source.names:
            raise QuadrantsSyntaxError(f"{self._source.heading()}'qd_stream' is reserved, and cannot name a parameter")
        super().__init__(tuple(map(sys.intern, self._source.names)), self._source.function.__defaults__ or ())
        self._specializations: list[Specialization] = []
        self._replaced: list[str] = []  # globals whose old values have died, taking a specialisation each
        self._warned = False
        self._derivatives: dict[object, Kernel] = {}
        functools.update_wrapper(self, function)

    def __repr__(self) -> str:
        return f"<kernel {self._source.name}>"

    def _recipe(self) -> tuple[Source, dict[str, Any]]:
        return self._source, {"fastcache": self._fastcache, "graph": self._source.is_graph}

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else BoundKernel(self, instance)

    @functools.cached_property
    def grad(self) -> Kernel:
        """The reverse of this kernel. It takes the same arguments, and adds into the arrays' gradients."""
        from quadrants.ad.kernels import ReverseKernel

        return self._derived(ReverseKernel)

    def _derived(self, kind: Callable[[Kernel], Kernel]) -> Any:
        return self._derivatives.get(kind) or self._derivatives.setdefault(kind, kind(self))

    @property
    def _primal(self) -> Kernel:
        return self

    @property
    def fe_ll_cache_observations(self) -> CodeObservations:
        """Its `cache_hit` says whether the newest specialisation's code came from the disk cache."""
        return CodeObservations(any(newest.kernel.came_from_cache for newest in self._specializations[-1:]))

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """Compile afresh as a call with these arguments would, run nothing, and report on each loop and each stage."""
        from quadrants.lang.explanation import Explanation

        state.require_host("explain")
        arguments = tuple(self._source.bind(args, kwargs))
        with state.lock:
            program, start = state.require_program(), time.perf_counter()
            traced = _core.with_enough_stack(lambda: self._trace(arguments, program))
            seconds = time.perf_counter() - start
        return Explanation._of(self._source.name, traced.plan.explain(arguments), seconds)

    def _call_by_name(self, /, *args: Any, qd_stream: streams.Stream | None = None, **kwargs: Any) -> Any:
        if qd_stream is not None and (self._is_derived or self._source.is_graph):
            raise streams.refusal(self._source.name, "autodiff" if self._is_derived else "graph=True")
        return streams.launch(self, self._source.name, tuple(self._source.bind(args, kwargs)), qd_stream)

    def _specialize(self, arguments: tuple[Any, ...]) -> Specialization | tuple[Any]:
        if state.thread.trace is not None:
            raise QuadrantsSyntaxError("a kernel cannot be called from inside a kernel; make it a @qd.func")
        if (program := state.program) is not None and program.config.arch is python and type(self) is Kernel:
            from quadrants.stepping.launches import launch

            return (launch(self._source, arguments, program),)
        with state.lock:
            program = state.require_program()
            stale = []
            for known in self._specializations:
                failed = known.plan.mismatch(arguments)
                if known.plan.is_retired:
                    continue  # Its addresses may be those of new objects.
                if failed < 0:
                    return known  # Another thread has just made it.
                if not known.steps[failed].is_argument:
                    stale.append((known, known.steps[failed].name))
            with _without_collection():
                made = self._trace_or_load(arguments, program)
            if len(causes := self._replaced + [name for _, name in stale]) >= MAX_STALE:
                self._warn_of_recompiling(causes[-1])
            if len(stale) >= MAX_STALE:
                self._drop(stale[0][0])
            made.when_outlived(functools.partial(_drop_from, weakref.ref(self)))
            self._set([*self._specializations[1 - MAX_SPECIALIZATIONS :], made])
            program.resources.add(self)
            return made

    def _trace(self, arguments: Sequence[Any], program: state.Program) -> Specialization:
        return trace_kernel(self._source, arguments, program)

    def _trace_or_load(self, arguments: tuple[Any, ...], program: state.Program) -> Specialization:
        self.src_ll_cache_observations = TraceObservations()
        if not (self._fastcache and program.config.src_ll_cache and _core.uses_cache(program.runtime)):
            return self._trace(arguments, program)
        from quadrants.fastcache import traces

        return traces.specialize(self._source, arguments, program, self.src_ll_cache_observations)

    def _warn_of_recompiling(self, name: str) -> None:
        if not self._warned:
            self._warned = True
            message = (
                f"the kernel {self._source.name} is compiled again whenever '{name}' changes; pass it as an argument"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def _set(self, specializations: list[Specialization]) -> None:
        # The collector can retire one at any moment, in any thread. A retired plan never matches, so a race is benign.
        self._specializations = [each for each in specializations if not each.plan.is_retired]
        self._install(self._specializations)

    def _drop(self, dropped: Specialization) -> None:
        dropped.plan.retire()
        self._set(self._specializations)

    def _release(self) -> None:
        for each in self._specializations:
            each.plan.retire()
        self._set([])
        self._replaced = []


class BoundKernel(functools.partial[Any]):
    """A kernel as an attribute of an instance. It passes for a bound method, and also binds its own methods."""

    __class__ = property(lambda self: types.MethodType)
    __doc__ = property(lambda self: self.func.__doc__)
    __func__ = property(lambda self: self.func)
    __self__ = property(lambda self: self.args[0])
    grad = property(lambda self: BoundKernel(self.func.grad, *self.args))
    explain = property(lambda self: functools.partial(self.func.explain, *self.args))
    resume = property(lambda self: functools.partial(self.func.resume, *self.args))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.func, name)

    def __eq__(self, other: object) -> bool:
        return type(other) is BoundKernel and self.func is other.func and self.args[0] is other.args[0]

    def __hash__(self) -> int:
        return hash((self.func, id(self.args[0])))

    def __reduce__(self) -> Any:
        return BoundKernel, (self.func, *self.args)


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Syntax trees outlive a trace, so they would set off full collections, each as slow as a large kernel's trace."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _drop_from(kernel: weakref.ref[Kernel], specialization: Specialization, dead: Step) -> None:
    if (owner := kernel()) is not None:
        if dead.is_global and not specialization.plan.is_retired:
            owner._replaced = [*owner._replaced[-MAX_STALE:], dead.name]
        owner._drop(specialization)


@suggests_keywords
def kernel(
    function: Callable[..., Any] | None = None,
    *,
    fastcache: bool = False,
    graph: bool = False,
    gpu_graph: bool = False,
    checkpoints: bool = False,
) -> Any:
    """Make a function run on the device. Its outermost `for` loops are parallel.

    With `fastcache`, a new process can skip tracing as well as compiling. With `graph`, a GPU launches all the loops as
    one graph, and the body may use `qd.graph`. Neither changes results. With `checkpoints` too, the body may use
    `qd.checkpoint`, and a launch returns a `qd.GraphStatus`.
    """
    kind: Callable[..., Kernel] = Kernel
    if checkpoints:
        from quadrants.lang.resumable import ResumableKernel

        kind = ResumableKernel
    make = functools.partial(kind, fastcache=fastcache, graph=graph or gpu_graph)
    return make if function is None else make(function)
