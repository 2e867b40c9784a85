"""Single pictures."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from PIL import Image

from quadrants.interop import pytorch
from quadrants.types.scalars import holds_floats


def _elements(pixels: Any) -> np.ndarray:
    array = pytorch.to_numpy(pixels) if pytorch.is_tensor(pixels) else np.asarray(pixels)
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (2,), (3,), (4,)) or array.size == 0:
        raise ValueError(f"a picture has the shape (width, height), with 1 to 4 channels or none, not {array.shape}")
    return array


def _as_bytes(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "b" or holds_floats(array.dtype):
        array = array.astype(np.float64)
        if np.isnan(array).any():
            raise ValueError(f"the pixel {np.argwhere(np.isnan(array))[0, :2].tolist()} is NaN")
        return (array.clip(0, 1) * 255).round().astype(np.uint8)
    if array.dtype.kind not in "iu":
        raise TypeError(f"pixels are floats from 0 to 1, or integers, not {array.dtype}")
    if array.dtype == np.uint16:
        return (array / 257).round().astype(np.uint8)
    if array.min() < 0 or array.max() > 255:
        raise ValueError(f"pixels of type {array.dtype} go from 0 to 255, not from {array.min()} to {array.max()}")
    return array.astype(np.uint8)


def to_image(pixels: Any) -> Image.Image:
    """Convert a container or an array to a Pillow image, which a notebook displays.

    One channel is grey, two are red and green, three are RGB and four RGBA. Floats are clipped to [0, 1]. `u16` uses
    its whole range, and other integers go from 0 to 255.
    """
    if isinstance(pixels, Image.Image):
        return pixels
    array = np.rot90(_as_bytes(_elements(pixels)))
    if array.shape[2:] == (2,):
        array = np.dstack([array, np.zeros_like(array[..., 0])])
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def imwrite(img: Any, filename: str | os.PathLike[str]) -> None:
    """Write a picture, as `to_image` converts it, in the format that the suffix names."""
    to_image(img).save(filename)


def imread(filename: str | os.PathLike[str], channels: int = 0) -> np.ndarray:
    """Read a picture as `u8`, indexed `[x, y, channel]`. `channels` is 1, 3 or 4, or 0 for what the file has."""
    modes = {1: "L", 3: "RGB", 4: "RGBA"}
    if channels not in (0, *modes):
        raise ValueError(f"channels must be 0, 1, 3 or 4, not {channels!r}")
    with Image.open(filename) as file:
        # Pillow would clip 16 bits of grey to 8, instead of scaling them.
        image = Image.fromarray(_as_bytes(np.asarray(file, np.uint16))) if file.mode.startswith("I;16") else file
        own = 4 if image.has_transparency_data else 1 if image.mode in ("1", "L", "I", "F") else 3
        return np.rot90(np.atleast_3d(np.asarray(image.convert(modes[channels or own]))), -1).copy()


def imresize(img: Any, w: int, h: int | None = None) -> np.ndarray:
    """Resample a picture to `w` by `h` pixels, or to a square. Each takes its nearest, so the type is kept."""
    array, sizes = _elements(img), (w, w if h is None else h)
    if min(sizes) < 1:
        raise ValueError(f"a picture cannot have the size {sizes}")
    xs, ys = ((2 * np.arange(new) + 1) * old // (2 * new) for new, old in zip(sizes, array.shape, strict=False))
    return array[np.ix_(xs, ys)]
