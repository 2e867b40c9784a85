"""The arrays of other libraries: PyTorch, and any that speaks DLPack. NumPy's have a native path of their own."""

from __future__ import annotations

from typing import Any

import numpy as np

from quadrants import _core
from quadrants.interop import dlpack, pytorch


def library_of(value: Any) -> _core.ArrayLibrary | None:
    """Return how a launch borrows `value`, or None unless it is a DLPack array that is neither ours nor NumPy's."""
    if pytorch.is_tensor(value):
        return pytorch.library()
    kind = type(value)
    if not hasattr(kind, "__dlpack__") or isinstance(value, np.ndarray) or _is_ours(kind):
        return None
    return dlpack.library(getattr(kind, dlpack.EXCHANGE_API, None))


def _is_ours(kind: type) -> bool:
    return any(base.__module__.startswith("quadrants.") for base in kind.__mro__)
