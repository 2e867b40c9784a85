"""What the examples share: options, a progress bar and picture files."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

FRAMES_PER_SECOND = 25


def make_parser(description: str | None, default_file: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument(
        "--output",
        type=picture_path,
        default=Path("output", default_file),
        help="a .gif for every frame, or a .png for the last",
    )
    return parser


def picture_path(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() not in (".gif", ".png"):
        raise argparse.ArgumentTypeError(f"{text} must end in .gif or .png")
    return path


def positive_int(text: str) -> int:
    value = int(text)
    if value < 1:
        raise argparse.ArgumentTypeError(f"{text} must be at least 1")
    return value


def progress(count: int, unit: str = "frame") -> Iterable[int]:
    return tqdm(range(count), unit=unit)


def to_image(pixels: np.ndarray) -> Image.Image:
    """Converts RGB values in [0, 1], indexed [x, y] with y pointing up."""
    if not np.isfinite(pixels).all():
        raise ValueError("the picture has non-finite pixels: the simulation has diverged")
    return Image.fromarray((np.rot90(pixels).clip(0, 1) * 255).round().astype(np.uint8))


def save(frames: Sequence[Image.Image], path: Path, colors: int = 255) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".png":
        frames[-1].save(path, optimize=True)
    else:
        # With one palette and no dithering, still areas neither flicker nor take space after the first frame.
        sample = np.concatenate([np.asarray(frame) for frame in frames[:: 1 + len(frames) // 8]])
        palette = Image.fromarray(sample).quantize(colors, method=Image.Quantize.MAXCOVERAGE, kmeans=1)
        first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
        first.save(path, save_all=True, append_images=rest, duration=1000 // FRAMES_PER_SECOND, loop=0, optimize=True)
    print(f"Wrote {path} ({path.stat().st_size / 1000:.0f} kB)")
