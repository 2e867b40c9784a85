"""What the runtime has timed since `qd.init`."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Container
from typing import NamedTuple

from quadrants import _core
from quadrants.lang import log, state


class Activity(enum.IntEnum):
    """As in `runtime/profile.h`."""

    LAUNCH = 0
    GPU_LAUNCH = 1
    TRACE = 2
    COMPILE = 3


LAUNCHES = (Activity.LAUNCH, Activity.GPU_LAUNCH)
COMPILES = (Activity.TRACE, Activity.COMPILE)


class Record(NamedTuple):
    name: str
    activity: int
    track: int  # a thread, or a GPU's stream
    start: float
    seconds: float


_RECORDS: weakref.WeakKeyDictionary[state.Program, list[Record]] = weakref.WeakKeyDictionary()


def _all() -> list[Record]:
    program = state.require_program()
    program.runtime.synchronize()
    records = _RECORDS.setdefault(program, [])
    records += map(Record._make, _core.take_profile())
    return records


def of(activities: Container[Activity]) -> list[Record]:
    """Return records in the order of their starts."""
    records = _all()
    if not records and not state.require_program().config.kernel_profiler:
        log.warn("nothing has been timed; use qd.init(kernel_profiler=True)")
    return sorted((record for record in records if record.activity in activities), key=lambda record: record.start)


def forget(activities: Container[Activity]) -> None:
    records = _all()
    records[:] = [record for record in records if record.activity not in activities]


def device_name() -> str:
    program = state.require_program()
    return program.config.arch.name if program.gpu is None else program.gpu.name
