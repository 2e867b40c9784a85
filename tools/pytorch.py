"""Gives a virtual environment PyTorch, for the tests and the benchmarks.

PyPI's wheel cannot be imported without gigabytes of CUDA libraries. conda-forge's CPU build is a download of 200 MB,
and one copy of it serves all of a user's checkouts.
"""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from tools.shell import exclusive, note, prepare_with

VERSION = "2.13"
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
SITE = f"lib/python{PYTHON}/site-packages"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "quadrants-dev")


def _shared_copy() -> Path | None:
    """Return the conda prefix that holds PyTorch, or None if nothing here can make it."""
    prefix = CACHE / f"torch{VERSION}-python{PYTHON}"
    stamp = prefix / "dev.stamp"
    with exclusive("torch", CACHE):
        if not stamp.exists():
            if not shutil.which("micromamba"):
                return None
            note(f"installing PyTorch in {prefix}")
            shutil.rmtree(prefix, ignore_errors=True)
            options = ["--quiet", "--yes", "--no-pyc", "--override-channels", "--channel=conda-forge"]
            packages = [f"python={PYTHON}", f"pytorch={VERSION}.*=cpu_generic*"]
            prepare_with("micromamba", "create", *options, "--prefix", prefix, *packages)
            stamp.touch()
    return prefix


def provide_torch(venv: Path) -> None:
    """A PyTorch that is installed in `venv` itself, such as one for a GPU, is left to do the job."""
    link = venv / SITE / "shared_torch.pth"
    if (venv / SITE / "torch").exists():
        link.unlink(missing_ok=True)
    elif prefix := _shared_copy():
        # It needs a newer C++ library than Debian 12's, and a process keeps the first that it loads.
        newer = str(prefix / "lib/libstdc++.so.6")
        text = f"import ctypes, os; os.path.exists({newer!r}) and ctypes.CDLL({newer!r})\n{prefix / SITE}\n"
        if not link.exists() or link.read_text() != text:
            link.write_text(text)
    else:
        note("installing PyTorch from PyPI, which takes gigabytes; with micromamba on PATH it would take 200 MB")
        prepare_with(venv / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "torch")
