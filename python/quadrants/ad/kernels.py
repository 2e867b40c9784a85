"""The kernels that are derived from a user's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from quadrants import _core
from quadrants.ad.tracing import DerivativeTrace
from quadrants.lang import state
from quadrants.lang.kernel import Kernel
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


class ReverseKernel(DerivedKernel):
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
        derived = _core.reverse_of(
            trace.builder.finish(program.runtime, False), program.runtime, options, program.config.fast_math
        )
        if derived.rehearsal:
            from quadrants.ad.derivations import Rehearsed

            return Rehearsed(trace, derived, self._source.heading())
        return Specialization(derived.reverse, trace.captures, trace.fixed_storage, None)

    def _specialize(self, arguments: tuple[Any, ...]) -> Specialization | tuple[Any]:
        made: Any = super()._specialize(arguments)
        if _is_one_launch(made):
            return made
        made.run(arguments)
        return (None,)

    def _install(self, specializations: Iterable[Any]) -> None:
        super()._install([each for each in specializations if _is_one_launch(each)])


class ForwardKernel(DerivedKernel):
    def _trace(self, arguments: Sequence[Any], program: state.Program) -> Specialization:
        trace, returned = self._run_trace(arguments, program)
        options = trace.options("dual")
        kernel = _core.forward_of(
            trace.builder.finish(program.runtime, False), program.runtime, options, program.config.fast_math
        )
        return Specialization(kernel, trace.captures, trace.fixed_storage, returned)
