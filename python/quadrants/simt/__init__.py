"""How the threads of a GPU work together."""

from quadrants.lang import unbuilt as _unbuilt
from quadrants.simt import block, grid

__all__ = ["block", "grid"]


def __getattr__(name: str) -> object:
    raise _unbuilt.missing_attribute("qd.simt", name)
