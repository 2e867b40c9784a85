"""Asks tools other than our compiler whether GPU images are valid. Nothing runs."""

from __future__ import annotations

import functools
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools.vendor_files import CUDA

_PTXAS = CUDA / "bin/ptxas"
_OBJDUMP = "llvm-objdump-22"
_SHARED_OBJECT = (3).to_bytes(2, "little")  # ET_DYN
# How llvm-objdump shows an undefined symbol, and bytes or operands that it cannot decode.
_FLAW = re.compile(r"^.*(\*UND\*\s+[0-9a-f]+\s+\S|<unknown>|\t\.(long|byte)\b|/\* ?(Invalid|invalid|Missing)).*$", re.M)


def is_nvidia(target: str) -> bool:
    return target.startswith("sm_")


@functools.cache
def checker_identity(target: str) -> bytes:
    """Changes whenever the verdict on an image might."""
    tool = _PTXAS if is_nvidia(target) else _OBJDUMP
    return target.encode() + subprocess.check_output([tool, "--version"]) + Path(__file__).read_bytes()


def _assemble(path: Path, target: str) -> str | None:
    # One process for each: given several modules, ptxas merges them, and their function names collide.
    command = [str(_PTXAS), f"-arch={target}", "--warning-as-error", str(path), "-o", f"{path}.cubin"]
    result = subprocess.run(command, capture_output=True, errors="replace")
    return f"ptxas ended with status {result.returncode}: {result.stderr.strip()}" if result.returncode else None


def _disassemble(paths: Sequence[Path]) -> list[str | None]:
    command = [_OBJDUMP, "--disassemble", "--dynamic-syms", "--mattr=+wavefrontsize64", *map(str, paths)]
    result = subprocess.run(command, capture_output=True, errors="replace")
    flaw = _FLAW.search(result.stdout)
    if not (result.returncode or result.stderr or flaw):
        return [None] * len(paths)
    if len(paths) > 1:
        return [_disassemble([path])[0] for path in paths]
    return [f"llvm-objdump ended with status {result.returncode}: {flaw[0] if flaw else result.stderr.strip()}"]


def _misfit(image: bytes, target: str) -> str | None:
    if image[16:18] != _SHARED_OBJECT:
        return "the code object is not linked"
    if f"amdgcn-amd-amdhsa--{target}".encode() not in image:
        return f"the code object is not for {target}"
    return None


def find_faults(images: Sequence[bytes], target: str) -> list[str | None]:
    """For each image, what is wrong with it, or None."""
    if not images:
        return []
    with tempfile.TemporaryDirectory(prefix="quadrants-images-") as folder:
        paths = [Path(folder, f"{index}.{'ptx' if is_nvidia(target) else 'hsaco'}") for index in range(len(images))]
        for path, image in zip(paths, images, strict=True):
            path.write_bytes(image.rstrip(b"\0") if is_nvidia(target) else image)
        if is_nvidia(target):
            return [_assemble(path, target) for path in paths]
        return [_misfit(image, target) or fault for image, fault in zip(images, _disassemble(paths), strict=True)]
