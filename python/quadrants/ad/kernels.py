"""The kernels that are derived from a user's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from quadrants import _core
from quadrants.ad.tracing import DerivativeTrace
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsCompilationError
from quadrants.lang.kernel import Kernel
from quadrants.storage.fields import whole_of
from quadrants.tracer.entry import Specialization, run_trace


class DerivedKernel(Kernel):
    """It takes the same arguments as the kernel."""

    _is_derived = True

    def __init__(self, primal: Kernel) -> None:
        super().__init__(primal._source.function)
        self._source = primal._source

    def _derived(self, kind: Callable[[Kernel], Kernel]) -> Any:
        raise NotImplementedError("a gradient kernel cannot be differentiated again")

    def _run_trace(self, arguments: Sequence[Any], program: state.Program) -> tuple[DerivativeTrace, Any]:
        trace = DerivativeTrace(self._source.name, program.config)
        return trace, run_trace(trace, self._source, arguments)


def _is_one_launch(specialization: Any) -> bool:
    return type(specialization) is Specialization


class _Reverse(DerivedKernel):
    _merges_repeats = False  # whether each launch goes through Python, which looks for arrays that are passed twice

    def __init__(self, primal: Kernel) -> None:
        super().__init__(primal)
        self._forward = primal
        self.__name__, self.__qualname__ = f"{primal.__name__}_grad", f"{primal.__qualname__}.grad"  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"<gradient of the kernel {self._source.name}>"

    def __reduce__(self) -> Any:
        return getattr, (self._forward, "grad")

    def _trace(self, arguments: Sequence[Any], program: state.Program) -> Specialization:
        trace, _ = self._run_trace(arguments, program)
        options = trace.options("grad")
        traced, runtime, fast_math = (
            trace.builder.finish(program.runtime, False),
            program.runtime,
            program.config.fast_math,
        )

        def derive(options: _core.DerivativeOptions) -> _core.Derived:
            return _core.reverse_of(traced, runtime, options, fast_math)

        if (derived := derive(options)).rehearsal or self._merges_repeats:
            from quadrants.ad.derivations import Parameters, Rehearsed

            return Rehearsed(trace, Parameters(trace, options, self._source.heading()), derived, derive)
        return Specialization(derived.reverse, trace.captures, trace.fixed_storage, None)

    def _specialize(self, arguments: tuple[Any, ...]) -> Specialization | tuple[Any]:
        made: Any = super()._specialize(arguments)
        if _is_one_launch(made):
            return made
        made.run(arguments)
        return (None,)

    def _install(self, specializations: Iterable[Any]) -> None:
        super()._install([each for each in specializations if _is_one_launch(each)])


class _MergingReverse(_Reverse):
    _merges_repeats = True


class ReverseKernel(_Reverse):
    _merging: _MergingReverse | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._merging is not None:
            return self._merging(*args, **kwargs)
        try:
            return super().__call__(*args, **kwargs)
        except QuadrantsCompilationError:
            if not self._specializations:
                raise
        # One launch cannot serve an array that is passed twice, if that calls for a rehearsal. Other errors recur.
        (merging := _MergingReverse(self._forward))(*args, **kwargs)
        self._merging = merging
        return None


class ForwardSpecialization(Specialization):
    written: set[int]  # the identities of the fields' storage


class ForwardKernel(DerivedKernel):
    def _trace(self, arguments: Sequence[Any], program: state.Program) -> Specialization:
        trace, returned = self._run_trace(arguments, program)
        options = trace.options("dual")
        traced = trace.builder.finish(program.runtime, False)
        kernel = _core.forward_of(traced, program.runtime, options, program.config.fast_math)
        made = ForwardSpecialization(kernel, trace.captures, trace.fixed_storage, returned)
        made.written = {id(whole_of(trace.fields[n])._storage) for n in _core.written_by(traced) & trace.fields.keys()}
        return made
