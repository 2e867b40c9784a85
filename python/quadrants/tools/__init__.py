"""Pictures and animations, through Pillow. A picture is indexed `[x, y]`, with `y` pointing up."""

from quadrants.lang import unbuilt as _unbuilt
from quadrants.tools.animation import Animation, write_animation
from quadrants.tools.images import imread, imresize, imwrite, to_image

__all__ = ["Animation", "imread", "imresize", "imwrite", "to_image", "write_animation"]


def __getattr__(name: str) -> object:
    raise _unbuilt.missing_attribute("qd.tools", name)
