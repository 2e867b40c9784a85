"""What the launch path must know about a library of arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Protocol(NamedTuple):
    """Makes a `_core.ArrayLibrary`, which lives as long as the process. That calls a function here only where the
    library offers no native way."""

    export: Callable[[Any], object]  # gives an array's DLPack capsule, or raises the reason why it has none
    exchange_api: object = None  # the capsule of DLPack's C exchange API
    base: type | None = None  # of all its arrays
    note_use: Callable[[Any, bool], None] | None = None  # before a launch, with whether the kernel writes the array
    current_stream: Callable[[int], int] | None = None  # of the GPU with that index
    torch_samples: object = None
