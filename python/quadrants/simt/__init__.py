"""How the threads of a GPU work together."""

from quadrants.lang import unbuilt as _unbuilt
from quadrants.simt import block, grid, subgroup, warp
from quadrants.simt.tiles import Tile16x16, Tile32x32

__all__ = ["Tile16x16", "Tile32x32", "block", "grid", "subgroup", "warp"]


def __getattr__(name: str) -> object:
    raise _unbuilt.missing_attribute("qd.simt", name)
