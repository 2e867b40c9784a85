"""`@qd.kernel(graph=True, checkpoints=True)`."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from quadrants import _core
from quadrants.lang import checkpoints, state, streams
from quadrants.lang.checkpoints import NO_CHECKPOINT, PARAMETER, GraphStatus
from quadrants.lang.exception import QuadrantsRuntimeError, QuadrantsSyntaxError
from quadrants.lang.kernel import Kernel
from quadrants.tracer.source import Source
from quadrants.types.scalars import i64


class _ResumableSource(Source):
    """The function, with one more parameter that its callers never see."""

    has_checkpoints = True

    def __init__(self, written: Source) -> None:
        if PARAMETER in written.names:
            raise QuadrantsSyntaxError(f"{written.heading()}'{PARAMETER}' cannot name a parameter of this kernel")
        vars(self).update(vars(written))
        self._written = copy.copy(written)
        self.names = (*written.names, PARAMETER)
        self._annotations = {**written._annotations, PARAMETER: i64}

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[Any]:
        return *self._written.bind(args, kwargs), NO_CHECKPOINT


class ResumableKernel(Kernel):
    def __init__(self, function: Callable[..., Any], fastcache: bool, graph: bool) -> None:
        super().__init__(function, fastcache, graph)
        if not graph:
            raise QuadrantsSyntaxError(f"{self._source.heading()}checkpoints=True needs graph=True")
        if function.__annotations__.get("return") not in (None, "None"):
            raise QuadrantsSyntaxError(f"{self._source.heading()}a kernel with checkpoints cannot return a value")
        self._source = _ResumableSource(self._source)
        _core.Launcher.__init__(self, tuple(map(sys.intern, self._source.names)), ())

    def __call__(self, /, *args: Any, **kwargs: Any) -> GraphStatus:
        return super().__call__(*self._arguments(args, kwargs))

    def resume(self, /, *args: Any, from_checkpoint: Any, **kwargs: Any) -> GraphStatus:
        """Launch again, from the start of that checkpoint's body. The loops before it are skipped."""
        arguments = self._arguments(args, kwargs)
        traced: Any = self._specialize(arguments)
        labels = list(traced.result_type.labels.values())
        number = checkpoints.number_to_resume(self._source.name, from_checkpoint, labels)
        return super().__call__(*arguments[:-1], number)

    def _arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if kwargs.pop("qd_stream", None) is not None:
            raise streams.refusal(self._source.name, "graph=True")
        if state.thread.differentiator is not None:
            raise self._not_differentiable()
        return tuple(self._source.bind(args, kwargs))

    def _derived(self, kind: Callable[[Kernel], Kernel]) -> Any:
        raise self._not_differentiable()

    def _not_differentiable(self) -> Exception:
        return QuadrantsRuntimeError(f"{self._source.name} has checkpoints, so it cannot be differentiated")
