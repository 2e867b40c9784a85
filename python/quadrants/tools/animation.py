"""Moving pictures."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from quadrants.tools.images import to_image

_SUFFIXES = (".gif", ".png", ".apng", ".webp")
_PALETTE_SAMPLES = 8


class Animation:
    """Collects frames, and writes them as a looping GIF, animated PNG or WebP when it is closed or its `with` ends."""

    def __init__(self, filename: str | os.PathLike[str], fps: float = 25) -> None:
        self._path = Path(filename)
        if self._path.suffix.lower() not in _SUFFIXES:
            raise ValueError(f"the name of an animation ends in one of {', '.join(_SUFFIXES)}, unlike {self._path}")
        if not self._path.parent.is_dir():  # Better now than after a long simulation.
            raise FileNotFoundError(f"there is no folder {self._path.parent}")
        if not 0 < fps <= 1000:
            raise ValueError(f"fps must be above 0 and at most 1000, not {fps!r}")
        self._milliseconds = round(1000 / fps)
        self._frames: list[Image.Image] = []

    def add(self, pixels: Any) -> None:
        """Copy a frame, as `to_image` converts it."""
        frame = to_image(pixels).copy()
        if self._frames and frame.size != self._frames[0].size:
            raise ValueError(f"this frame has the size {frame.size}, and the first has {self._frames[0].size}")
        self._frames.append(frame)

    def close(self) -> None:
        """Write the file."""
        if not self._frames:
            raise ValueError("an animation needs at least one frame")
        is_gif = self._path.suffix.lower() == ".gif"
        first, *rest = _with_one_palette(self._frames) if is_gif else self._frames
        first.save(self._path, save_all=True, append_images=rest, duration=self._milliseconds, loop=0, optimize=is_gif)

    def __enter__(self) -> Animation:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        # The frames before a failure show what led to it.
        if self._frames or error is None:
            self.close()


def _with_one_palette(frames: list[Image.Image]) -> list[Image.Image]:
    """With one palette and no dithering, still areas neither flicker nor take space after the first frame."""
    chosen = np.unique(np.linspace(0, len(frames) - 1, _PALETTE_SAMPLES).round().astype(int))
    sample = np.concatenate([np.asarray(frames[index].convert("RGB")) for index in chosen])
    palette = Image.fromarray(sample).quantize(255, method=Image.Quantize.MAXCOVERAGE, kmeans=1)
    return [frame.convert("RGB").quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]


def write_animation(frames: Iterable[Any], filename: str | os.PathLike[str], fps: float = 25) -> None:
    """Write frames as an `Animation`. A generator may yield the same container each time."""
    with Animation(filename, fps) as animation:
        for frame in frames:
            animation.add(frame)
