"""The disk cache of compiled kernels. These use the options of `qd.init`, and before that the environment's."""

from __future__ import annotations

import pathlib

from quadrants import _core
from quadrants.lang import state
from quadrants.lang.arch import cpu
from quadrants.lang.config import Config

__all__ = ["clear", "location", "size"]


def _cache() -> _core.Cache:
    return state.program.cache if state.program else Config(cpu)._disk_cache()


def location() -> pathlib.Path:
    """Return the folder. It need not exist yet."""
    return _cache().folder


def size() -> int:
    """Return the bytes that this user's entries take on disk."""
    return _cache().size()


def clear() -> int:
    """Delete this user's entries and nothing else, and return the bytes freed. Running programs are not disturbed."""
    return _cache().clear()
