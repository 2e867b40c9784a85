"""Hands this thread's launches to a tape or to forward mode."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from quadrants import _core
from quadrants.ad.kernels import DerivedKernel
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.lang.kernel import Kernel
from quadrants.storage.containers import Container
from quadrants.storage.memory import copy_kernel

_lock = threading.Lock()
_users = 0


class Differentiator:
    kind: str  # "grad" or "dual"

    def launch(self, kernel: Kernel, arguments: tuple[Any, ...]) -> Any:
        raise NotImplementedError

    def before_host_write(self, container: Container, key: Any = ...) -> None:
        """The host is about to set one element, or all of them."""
        raise NotImplementedError

    def call_replaced(self, call: Callable[[], Any], reverse: Callable[[], Any] | None) -> Any:
        """Run a function that has its own reverse, or that has no derivative."""
        raise NotImplementedError

    def copy(self, to: Container, source: Container) -> None:
        """`copy_from`, as a kernel that is differentiated."""
        views = [each._as_ndarray() for each in (to, source)]
        for view, container in zip(views, (to, source), strict=True):
            if (derivative := self.derivative_of(container)) is not None:
                setattr(view, self.kind, derivative._as_ndarray())
        copy_kernel(to.dtype)(*views)

    def derivative_of(self, container: Container) -> Container | None:
        derivative = getattr(container, self.kind)
        return None if derivative is None or derivative._storage is None else derivative


def clear(derivative: Container, key: Any) -> None:
    if key is ...:
        derivative.fill(0)
    else:
        derivative[key] = 0


def _intercept(launcher: Any, arguments: tuple[Any, ...]) -> Any:
    differentiator = state.thread.differentiator
    if differentiator is None or isinstance(launcher, DerivedKernel) or state.thread.trace is not None:
        return NotImplemented
    if not isinstance(launcher, Kernel):
        raise QuadrantsRuntimeError(
            f"{launcher!r} cannot be differentiated here; wrap it in qd.ad.no_grad or qd.ad.grad_replaced"
        )
    state.thread.differentiator = None
    try:
        return differentiator.launch(launcher, arguments)
    finally:
        state.thread.differentiator = differentiator


@contextlib.contextmanager
def differentiating(differentiator: Differentiator | None) -> Iterator[None]:
    """With None, launches are plain again for a while."""
    outer, state.thread.differentiator = state.thread.differentiator, differentiator
    _count(differentiator is not None)
    try:
        yield
    finally:
        state.thread.differentiator = outer
        _count(-(differentiator is not None))


def _count(change: int) -> None:
    global _users
    with _lock:
        _users += change
        _core.intercept_launches(_intercept if _users else None)


def require_outermost(what: str) -> None:
    state.require_host(what)
    if state.thread.differentiator is not None:
        raise QuadrantsRuntimeError(f"{what} cannot be used inside qd.ad.Tape or qd.ad.FwdMode")
