"""Declarations that this thread has begun. It must finish them before it compiles a kernel."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Protocol

from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError


class Declaration(Protocol):
    def _unfinished(self) -> str | None:
        """Say what is still to be done, if anything is."""


class _Begun(threading.local):
    def __init__(self) -> None:
        self.declarations: weakref.WeakSet[Declaration] = weakref.WeakSet()


_begun = _Begun()


def add(declaration: Declaration) -> None:
    _begun.declarations.add(declaration)


def materialize() -> None:
    if (program := state.program) is not None and program.new_fields:
        program.materialize()


def require_none() -> None:
    if complaints := sorted(filter(None, (declaration._unfinished() for declaration in _begun.declarations))):
        raise QuadrantsRuntimeError(f"a kernel cannot be launched yet: {'; '.join(complaints)}")
    _begun.declarations.clear()
    materialize()


@contextlib.contextmanager
def ignored() -> Iterator[None]:
    """For kernels that stand in for what the host does itself on the CPU."""
    declarations, _begun.declarations = _begun.declarations, weakref.WeakSet()
    try:
        yield
    finally:
        _begun.declarations = declarations
