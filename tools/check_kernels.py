"""Checks every kernel in a QD_GPU_DUMP_DIR with ptxas or llvm-objdump, for old and new GPUs. Nothing runs."""

from __future__ import annotations

import argparse
import functools
import hashlib
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from quadrants import _core
from tools import gpu_images
from tools.shell import BUILD, JOBS

BATCH = 32
SHOWN = 10


@dataclass(frozen=True)
class Vendor:
    simulated: str  # The oldest target, for which the dump holds finished images.
    newest: str
    others: tuple[str, ...]


NVIDIA = Vendor("sm_75", "sm_120", ("sm_80", "sm_90", "sm_100"))
AMD = Vendor("gfx90a", "gfx1201", ("gfx942", "gfx950", "gfx1100"))


class Passes:
    """The hashes of what has passed, kept between runs."""

    LIMIT = 500_000

    def __init__(self, path: Path) -> None:
        self._path = path
        self._keys = dict.fromkeys(path.read_text().split() if path.exists() else ())

    @staticmethod
    def key(content: bytes, target: str) -> str:
        return hashlib.sha256(gpu_images.checker_identity(target) + content).hexdigest()[:32]

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def add(self, key: str) -> None:
        self._keys[key] = None

    def save(self) -> None:
        self._path.write_text("\n".join(list(self._keys)[-self.LIMIT :]))


def find_work(dump: Path, full: bool) -> dict[str, list[Path]]:
    """The distinct files to check for each target."""
    work: dict[str, dict[bytes, Path]] = {NVIDIA.simulated: {}, AMD.simulated: {}}
    for path in sorted(dump.glob("*.image")):
        image, trace = path.read_bytes(), path.with_suffix(".ir")
        # A trace stays with its vendor, since it may depend on the subgroup size or on the size of shared memory.
        vendor = AMD if image.startswith(b"\x7fELF") else NVIDIA
        work[vendor.simulated].setdefault(image, path)
        for target in (vendor.newest, *(vendor.others if full else ())):
            work.setdefault(target, {}).setdefault(trace.read_bytes(), trace)
    return {target: list(files.values()) for target, files in work.items()}


@functools.cache
def _compiler_identity() -> bytes:
    return hashlib.sha256(Path(_core.__file__).read_bytes()).digest()


def check_batch(paths: Sequence[Path], target: str, passes: Passes) -> dict[Path, str]:
    faults: dict[Path, str] = {}
    pending: dict[Path, bytes] = {}
    sources: dict[Path, str] = {}
    for path in paths:
        # An unchanged compiler would give the same image again, and compiling costs more than checking.
        content = path.read_bytes()
        if (source := Passes.key(_compiler_identity() + content, target)) in passes:
            continue
        try:
            image = _core.compile_ir(content.decode(), target) if path.suffix == ".ir" else content
        except Exception as error:
            faults[path] = f"{type(error).__name__}: {error}"
            continue
        sources[path] = source
        if Passes.key(image, target) not in passes:
            pending[path] = image
    for path, fault in zip(pending, gpu_images.find_faults(list(pending.values()), target), strict=True):
        if fault:
            faults[path] = fault
        else:
            passes.add(Passes.key(pending[path], target))
    for path in sources.keys() - faults.keys():
        passes.add(sources[path])
    return faults


def check_target(paths: Sequence[Path], target: str, passes: Passes) -> dict[Path, str]:
    batches = [paths[start : start + BATCH] for start in range(0, len(paths), BATCH)]
    with ThreadPoolExecutor(JOBS) as pool:
        results = pool.map(lambda batch: check_batch(batch, target, passes), batches)
        return {path: fault for faults in results for path, fault in faults.items()}


def check(dump: Path, full: bool, state: Path) -> bool:
    """`state` holds the record of passes, and copies of the files that failed, since a dump is often temporary."""
    kept = state / "failed"
    shutil.rmtree(kept, ignore_errors=True)
    kept.mkdir(parents=True)
    passes, passed = Passes(state / "passes"), True
    for target, paths in find_work(dump, full).items():
        faults = check_target(paths, target, passes)
        passes.save()
        copies = {shutil.copy(path, kept): fault for path, fault in faults.items()}
        for copy, fault in list(copies.items())[:SHOWN]:
            print(f"{target}: {copy}: {fault}")
        verb = "pass ptxas" if gpu_images.is_nvidia(target) else "link and disassemble"
        print(f"{target}: {len(paths) - len(faults)} of {len(paths)} kernels {verb} (compiled, not run)", flush=True)
        if not paths:
            print(f"{target}: {dump} holds nothing to check")
        passed &= bool(paths) and not faults
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", type=Path)
    parser.add_argument("--full", action="store_true", help="also the targets between the oldest and the newest")
    args = parser.parse_args()
    sys.exit(not check(args.dump, args.full, BUILD / "gpu-checks"))
