"""The Trace Event format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import json
import os
from typing import Any

from quadrants.profiler import records
from quadrants.profiler.records import Activity

_CATEGORIES: dict[int, str] = {
    **dict.fromkeys(records.LAUNCHES, "kernel"),
    Activity.TRACE: "trace",
    Activity.COMPILE: "compile",
}


def export_chrome_trace(filename: str | os.PathLike[str]) -> None:
    """Write each launch, trace and compile as an event, on a track for each thread and each stream."""
    process, device = os.getpid(), records.device_name()
    tracks: dict[str, int] = {}
    events: list[dict[str, Any]] = []
    for name, activity, track, start, seconds in records.of(tuple(Activity)):
        title = f"{device}, stream {track:#x}" if activity == Activity.GPU_LAUNCH else f"thread {track}"
        where = {"pid": process, "tid": tracks.setdefault(title, len(tracks) + 1)}
        when = {"ts": round(start * 1e6, 3), "dur": round(seconds * 1e6, 3)}
        events.append({"name": name, "cat": _CATEGORIES[activity], "ph": "X", **when, **where})
    for title, number in tracks.items():
        events.append({"name": "thread_name", "ph": "M", "pid": process, "tid": number, "args": {"name": title}})
    with open(filename, "w") as file:
        json.dump({"traceEvents": events, "displayTimeUnit": "ms"}, file)
