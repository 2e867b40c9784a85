"""What is current: the program since the last `init`, and the kernel that this thread is tracing."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol, TypeVar

from quadrants import _core
from quadrants.lang.exception import QuadrantsRuntimeError

if TYPE_CHECKING:
    from quadrants.ad.interception import Differentiator
    from quadrants.lang.config import Config
    from quadrants.storage.containers import Field
    from quadrants.tracer.trace import Trace

_Item = TypeVar("_Item")


class Resource(Protocol):
    def _release(self) -> None:
        """Let go of all native state, because the program is being reset."""


def _drained(items: weakref.WeakSet[_Item]) -> Iterator[_Item]:
    """Other threads may be adding to the set, which iterating would not survive."""
    with contextlib.suppress(KeyError):
        while True:
            yield items.pop()


class Program:
    def __init__(self, config: Config, gpu: _core.Gpu | None, runtime: _core.Runtime) -> None:
        self.config = config
        self.gpu = gpu
        self.runtime = runtime
        self.cache = config._disk_cache()  # Neither a later option nor another working directory moves it.
        self.resources: weakref.WeakSet[Resource] = weakref.WeakSet()
        self.new_fields: weakref.WeakSet[Field] = weakref.WeakSet()
        self._process = os.getpid()

    default_fp = property(lambda self: self.config.default_fp)
    default_ip = property(lambda self: self.config.default_ip)
    prog = property(lambda self: self.runtime)

    def materialize(self) -> None:
        """Put new fields into use. It runs before anything touches one, and programs wrap it to give them values."""
        for field in _drained(self.new_fields):
            field._come_into_use()

    def clear(self) -> None:
        for resource in _drained(self.resources):
            resource._release()

    def finish_launches(self) -> None:
        """Raise any failure that is still to be raised. A forked child has none: the launches were its parent's."""
        if self._process == os.getpid() and not self.runtime.is_lost:
            self.runtime.synchronize()


class _Thread(threading.local):
    trace: Trace | None = None
    differentiator: Differentiator | None = None  # inside a tape, or in forward mode


program: Program | None = None
thread = _Thread()
# Held to trace and to reset, so that no kernel is made for a program that has ended.
lock = threading.RLock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def require_program() -> Program:
    if program is None:
        raise QuadrantsRuntimeError("call qd.init() first")
    return program


def require_trace(what: str = "this") -> Trace:
    trace = thread.trace
    if trace is None:
        raise AssertionError(f"{what} can only be used inside a kernel")
    return trace


def require_host(what: str) -> None:
    if thread.trace is not None:
        raise AssertionError(f"{what} cannot be used inside a kernel")


def builder() -> _core.Builder:
    return require_trace().builder
