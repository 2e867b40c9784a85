"""The user-facing side of the language. Programs may also take the names of `qd` from here."""

import importlib as _importlib
from typing import Any as _Any

import quadrants as _qd
from quadrants.lang import unbuilt as _unbuilt

_IMPORTED_ON_USE = ("impl", "util")


def __getattr__(name: str) -> _Any:
    if name in _IMPORTED_ON_USE:
        return _importlib.import_module(f"{__name__}.{name}")
    # While `qd` is being imported it has no `__all__`, and what is asked for is a module of this package.
    if (exports := vars(_qd).get("__all__")) and (name == "__all__" or name in exports):
        return getattr(_qd, name)
    raise _unbuilt.missing_attribute("qd.lang", name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_IMPORTED_ON_USE, *_qd.__all__})
