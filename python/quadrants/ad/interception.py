"""Hands this thread's launches to a tape or to forward mode."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from quadrants import _core
from quadrants.ad.kernels import DerivedKernel
from quadrants.ad.views import ViewWatch, scalars_at
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.lang.kernel import Kernel
from quadrants.storage.containers import Container
from quadrants.storage.fields import whole_of
from quadrants.storage.memory import copy_kernel

_lock = threading.Lock()
_users = 0


class Differentiator:
    kind: str  # "grad" or "dual"
    _watch: ViewWatch

    def launch(self, kernel: Kernel, arguments: tuple[Any, ...]) -> Any:
        raise NotImplementedError

    def before_host_write(self, container: Container, key: Any = ..., component: tuple[int, ...] = ()) -> None:
        """The host is about to set all elements, one of them, or one of its components."""
        raise NotImplementedError

    def before_component_write(self, place: Any, key: Any) -> None:
        """The host is about to write to a vector or matrix, which may be a container's element."""
        for container, index, component in scalars_at(place, key):
            self.before_host_write(container, index, component)

    def before_view(self, container: Container) -> None:
        """Another library is about to get a view."""
        whole = whole_of(container)
        if id(whole) not in self._watch.viewed:
            self._watch.viewed[id(whole)] = whole
            self._watch.remember(lambda each: each is whole and self.is_computed(each))

    def is_computed(self, container: Container) -> bool:
        """Whether a write by the host would end a chain."""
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


def clear(derivative: Container, key: Any, component: tuple[int, ...]) -> None:
    if key is ...:
        derivative.fill(0)
    elif component:
        derivative[key][component] = 0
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
