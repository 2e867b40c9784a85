"""What the examples share: options, a progress bar and picture files."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image
from tqdm import tqdm

import quadrants as qd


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


def save(frames: Sequence[Image.Image], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".png":
        qd.tools.imwrite(frames[-1], path)
    else:
        qd.tools.write_animation(frames, path)
    print(f"Wrote {path} ({path.stat().st_size / 1000:.0f} kB)")
