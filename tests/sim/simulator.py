"""Steers and inspects a simulated GPU driver: the same copy that the runtime loads in this process."""

from __future__ import annotations

import ctypes
from typing import Literal, NamedTuple

LIBRARIES = {"cuda": "libcuda.so.1", "amdgpu": "libamdhip64.so.6"}


class Live(NamedTuple):
    device_allocations: int
    pinned_allocations: int
    modules: int
    contexts: int


class Launch(NamedTuple):
    name: str
    grid: int
    block: int
    shared_bytes: int
    parameters: bytes

    @property
    def parameter_bytes(self) -> int:
        return len(self.parameters)


class Simulator:
    """Raises OSError unless the simulated driver is the one on the library path."""

    def __init__(self, vendor: Literal["cuda", "amdgpu"]) -> None:
        self.vendor = vendor
        library = self._library = ctypes.CDLL(LIBRARIES[vendor])
        if not hasattr(library, "qd_sim_reset"):
            raise OSError(f"{LIBRARIES[vendor]} is a real driver; run under `./dev sim`")
        library.qd_sim_set.restype = library.qd_sim_set_arch.restype = ctypes.c_bool
        library.qd_sim_calls.restype = library.qd_sim_launches.restype = ctypes.c_char_p
        library.qd_sim_pending.restype = library.qd_sim_handles.restype = ctypes.c_uint64

    def reset(self) -> None:
        """Restore every setting, and drop sticky errors, queued work, the logs and any failure yet to be injected.

        Allocations, modules and contexts stay valid.
        """
        self._library.qd_sim_reset()

    def configure(
        self,
        *,
        strict_barriers: bool | None = None,
        memory_bytes: int | None = None,
        arch: str | None = None,
        version: int | None = None,
        device_count: int | None = None,
        watchdog_seconds: float | None = None,
        eager: bool | None = None,
        conditional_nodes: bool | None = None,
    ) -> None:
        """Change the settings that are given.

        strict_barriers: a thread that exits without reaching its block's barrier is a deadlock.
        memory_bytes: of each device, 8 GiB by default.
        arch: "sm_75" or "gfx90a" by default. The latter may have suffixes, as in "gfx90a:sramecc+:xnack+".
        version: in the driver's own numbering, 13000 or 60342134 by default.
        device_count: 0 to 8, 2 by default.
        watchdog_seconds: the longest that one launch may run, 60 by default.
        eager: run work as it is submitted, instead of at the next synchronisation.
        conditional_nodes: whether the device supports those of CUDA graphs, which need version 12030 too.
        """
        if arch is not None and not self._library.qd_sim_set_arch(arch.encode()):
            raise ValueError(f"the simulated {self.vendor} driver has no arch {arch!r}")
        numbers = {
            "strict_barriers": strict_barriers,
            "memory_bytes": memory_bytes,
            "version": version,
            "device_count": device_count,
            "watchdog_seconds": watchdog_seconds,
            "eager": eager,
            "conditional_nodes": conditional_nodes,
        }
        for name, value in numbers.items():
            if value is not None and not self._library.qd_sim_set(name.encode(), ctypes.c_double(value)):
                raise ValueError(f"{name}={value!r} is out of range")

    def fail_call(self, n: int, status: int) -> None:
        """Make the `n`-th driver call from now, counting from 1, return `status` and do nothing.

        It counts the calls that `calls` lists, and replaces any failure that is still to come.
        """
        if n < 1 or status == 0:
            raise ValueError("n counts from 1, and status must be an error")
        self._library.qd_sim_fail_call(ctypes.c_uint64(n), status)

    def calls(self) -> list[str]:
        """The symbols of the latest 65,536 driver calls, leaving out those that only name or describe a status."""
        return self._library.qd_sim_calls().decode().split()

    def clear_calls(self) -> None:
        self._library.qd_sim_clear_calls()

    def launches(self) -> list[Launch]:
        """The latest 4,096 launches that the driver accepted, apart from those in graphs."""
        rows = (line.rsplit(" ", 4) for line in self._library.qd_sim_launches().decode().splitlines())
        return [
            Launch(name, int(grid), int(block), int(shared), bytes.fromhex(parameters))
            for name, grid, block, shared, parameters in rows
        ]

    def clear_launches(self) -> None:
        self._library.qd_sim_clear_launches()

    def live(self) -> Live:
        """Count what has not been given back. Until `reset`, that includes what a released CUDA context still held."""
        counts = (ctypes.c_uint64 * len(Live._fields))()
        self._library.qd_sim_live(counts)
        return Live(*counts)

    def handles(self) -> int:
        """The number of streams, events, graphs and executable graphs that have not been destroyed."""
        return self._library.qd_sim_handles()

    def pending(self) -> int:
        """The number of launches, copies and memsets that wait for a synchronisation."""
        return self._library.qd_sim_pending()
