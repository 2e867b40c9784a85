"""Puts the simulated GPU drivers in the place of the real ones."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.shell import BUILD, VENV

TARGET = "simulated_drivers"
DRIVERS = BUILD / "sim"
CUBLASLT = DRIVERS / "libsimulated_cublasLt.so"


def _prepend(folder: Path, variable: str) -> str:
    # An empty entry would stand for the working directory.
    return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


@contextlib.contextmanager
def simulated_drivers() -> Iterator[dict[str, str]]:
    """Yield the environment variables to add."""
    with tempfile.TemporaryDirectory(prefix="quadrants-dump-") as temporary:
        dump = Path(os.environ.get("QD_GPU_DUMP_DIR") or temporary).resolve()
        dump.mkdir(parents=True, exist_ok=True)
        yield {
            "PATH": _prepend(VENV / "bin", "PATH"),
            "LD_LIBRARY_PATH": _prepend(DRIVERS, "LD_LIBRARY_PATH"),
            # By path, since PyTorch may have loaded the real library under the same name.
            "QD_CUBLASLT": str(CUBLASLT),
            "QD_GPU_DUMP_DIR": str(dump),
        }


def run_simulated(command: Sequence[str]) -> int:
    """Run a command and return its status as a shell would."""
    with simulated_drivers() as env:
        try:
            process = subprocess.Popen(command, env=os.environ | env)
        except OSError as error:
            sys.exit(f"dev: cannot run {command[0]}: {error.strerror}")
        # The terminal sends Ctrl-C to the command too, and a debugger or a prompt outlives it.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        status = process.wait()
    return status if status >= 0 else 128 - status
