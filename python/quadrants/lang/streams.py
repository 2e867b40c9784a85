"""Streams and events. Without a GPU, every launch finishes before its call returns, and they have nothing to do."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any, TypeVar

from quadrants import _core
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError, QuadrantsSyntaxError

__all__ = ["Event", "Stream", "create_event", "create_stream", "stream_parallel"]

_Self = TypeVar("_Self", bound="_Handle")


class _Handle:
    """What lasts until `destroy`, the end of a `with`, or `qd.reset`."""

    _native: Any = None  # also without a GPU

    def __init__(self) -> None:
        state.require_host(f"qd.create_{type(self).__name__.lower()}")
        program = state.require_program()
        self._default = _core.Queue(program.runtime) if program.gpu else None
        self._is_live = True
        program.resources.add(self)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.destroy()

    @property
    def handle(self) -> int:
        """The driver's own, or 0 if there is none."""
        return 0 if self._native is None else self._native.handle

    def destroy(self) -> None:
        self._release()

    def _release(self) -> None:
        self._is_live, self._native, self._default = False, None, None

    def _live(self) -> Any:
        native = self._native
        if not self._is_live:
            kind = type(self).__name__.lower()
            raise QuadrantsRuntimeError(f"this {kind} has been destroyed, by destroy(), qd.init() or qd.reset()")
        return native


class Stream(_Handle):
    """Launches that run in order, and may overlap those of other streams."""

    def __init__(self) -> None:
        super().__init__()
        self._native = self._default and self._default.make_stream()

    def synchronize(self) -> None:
        """Wait for this stream's launches, and raise if one has failed."""
        if (queue := self._live()) is not None:
            queue.synchronize()

    def destroy(self) -> None:
        """Wait for this stream's launches, raise if one has failed, and free it."""
        try:
            if self._is_live:
                self.synchronize()
        finally:
            self._release()


class Event(_Handle):
    """A point in a stream's work."""

    def __init__(self) -> None:
        super().__init__()
        self._native = self._default and self._default.make_event()
        self._recorder = self._default

    def record(self, qd_stream: Stream | None = None) -> None:
        """Move this event to the end of all that the stream has been given so far."""
        event, queue = self._live(), queue_of(qd_stream) or self._default
        if queue is not None:
            queue.record(event)
            self._recorder = queue

    def wait(self, qd_stream: Stream | None = None) -> None:
        """Make the stream's later work wait for this event. The caller goes on at once."""
        event, queue = self._live(), queue_of(qd_stream) or self._default
        if queue is not None:
            queue.wait_for(event)

    def synchronize(self) -> None:
        """Wait until the work before this event is done, and raise if it has failed."""
        event, queue = self._live(), self._recorder
        if queue is not None:
            queue.synchronize_with(event)

    def _release(self) -> None:
        super()._release()
        self._recorder = None


def create_stream() -> Stream:
    """Make a stream, for `kernel(..., qd_stream=stream)`."""
    return Stream()


def create_event() -> Event:
    return Event()


def stream_parallel() -> AbstractContextManager[None]:
    """A kernel may consist of `with qd.stream_parallel():` blocks, which may overlap. It ends when they all have."""
    raise QuadrantsSyntaxError("qd.stream_parallel() must follow `with` in a kernel")


def queue_of(stream: Stream | None) -> _core.Queue | None:
    if stream is not None and not isinstance(stream, Stream):
        raise TypeError(f"qd_stream must come from qd.create_stream(), and cannot be a {type(stream).__name__}")
    return None if stream is None else stream._live()


def refusal(kernel: str, feature: str) -> QuadrantsRuntimeError:
    return QuadrantsRuntimeError(f"qd_stream cannot be combined with {feature}, in this call of {kernel}")


def launch(kernel: _core.Launcher, name: str, arguments: tuple[Any, ...], stream: Stream | None) -> Any:
    if stream is not None and state.thread.differentiator is not None:
        raise refusal(name, "a tape or forward-mode autodiff")
    queue = queue_of(stream)
    return _core.Launcher.__call__(kernel, *arguments) if queue is None else kernel._launch_on(queue, arguments)
