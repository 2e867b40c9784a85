"""DLPack's Python protocol."""

from __future__ import annotations

import functools
from typing import Any

from quadrants import _core
from quadrants.interop.library import Protocol

EXCHANGE_API = "__dlpack_c_exchange_api__"
VERSION = (1, 1)
CPU, CUDA, ROCM, CUDA_MANAGED = 1, 2, 10, 13
PINNED = (3, 11)
# How the protocol names the stream that our kernels run on.
_DEFAULT_STREAMS = {CUDA: 1, CUDA_MANAGED: 1, ROCM: 0}


def _export(array: Any) -> object:
    stream = _DEFAULT_STREAMS.get(int(array.__dlpack_device__()[0]))
    options = {} if stream is None else {"stream": stream}
    try:
        return array.__dlpack__(max_version=VERSION, **options)
    except TypeError:
        return array.__dlpack__(**options)


@functools.cache
def library(exchange_api: object) -> _core.ArrayLibrary:
    return _core.ArrayLibrary(Protocol(_export, exchange_api))


def consumer_stream(device_type: int, stream: int | None) -> int | None:
    """Check the `stream` argument of `__dlpack__`, and return the driver's handle if that stream has to wait."""
    if stream is None or stream == -1:
        return None
    if not isinstance(stream, int):
        raise TypeError(f"stream must be an integer or None, not {stream!r}")
    if device_type == CPU:
        raise ValueError("stream must be None for an array on the CPU")
    if not 0 <= stream < 2**64:
        raise ValueError(f"{stream} is not a stream")
    return None if stream <= 1 else stream
