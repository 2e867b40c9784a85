"""The `repr` of containers. It never waits for a GPU, so it cannot take the failure of a launch from the program."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from quadrants.lang import state
from quadrants.storage.memory import GpuMemory, HostMemory

if TYPE_CHECKING:
    from quadrants.storage.containers import Container
    from quadrants.storage.struct_fields import StructField

_MAX_SHOWN_IN_FULL = 36


def _element(container: Container) -> str:
    if members := getattr(container, "_members", None):
        return "{" + ", ".join(f"{name}: {_element(member)}" for name, member in members.items()) + "}"
    return f"{container._element.dtype}{list(container._element.shape) or ''}"


def _described(container: Container, leaf: Container, has_gradient: bool) -> str:
    path = container._path() if hasattr(container, "_path") else ""
    parts = [f"{type(container).__name__}{f' {path!r}' * bool(path)} of {_element(container)}"]
    if (grid := leaf._grid) is None:
        return f"{parts[0]}, unplaced"
    parts.append(f"shape {grid.shape}")
    details = {
        f"offset {grid.offset}": any(grid.offset),
        f"layout {grid.layout}": grid.layout is not None,
        "with a gradient": has_gradient,
        "on a GPU": isinstance(leaf._memory, GpuMemory),
        "freed": leaf._storage is None,
    }
    return ", ".join(parts + [detail for detail, holds in details.items() if holds])


def summary(container: Container) -> str:
    return _described(container, container, container.has_grad())


def struct_summary(field: StructField) -> str:
    return _described(field, field._leaves()[0], type(field).has_grad(field))


def preview(container: Container) -> str:
    """Return the elements, or those at the corners. A trace gets none, since it would compile them in."""
    if not isinstance(container._memory, HostMemory) or state.thread.trace is not None:
        return ""
    elements = container._memory.elements()
    if elements.ndim > 4 and elements.size > _MAX_SHOWN_IN_FULL:
        return ""  # Even the corners would fill the screen.
    text = np.array2string(elements, threshold=_MAX_SHOWN_IN_FULL, edgeitems=2, separator=", ")
    return f":\n{text}" if "\n" in text else f": {text}"
