"""All the threads of a parallel loop."""

from quadrants.lang import unbuilt
from quadrants.simt.primitives import operation


def mem_fence() -> None:
    """Make this thread's earlier writes visible to all threads before its later ones."""
    operation("grid_fence")


def __getattr__(name: str) -> object:
    raise unbuilt.missing_attribute("qd.simt.grid", name)
