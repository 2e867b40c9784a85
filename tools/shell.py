"""Where things are in the checkout, and how `dev` runs other programs."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
VENV = ROOT / ".venv"
PYTHON = VENV / "bin/python"
JOBS = len(os.sched_getaffinity(0))


def note(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)


def prepare_with(*command: str | Path, **env: str) -> None:
    """Run a set-up command or exit. It writes to stderr, because stdout belongs to the user's program."""
    if subprocess.run(command, cwd=ROOT, env=os.environ | env, stdout=sys.stderr).returncode:
        sys.exit(f"dev: failed: {shlex.join(map(str, command))}")


def succeeds(*command: str | Path, **env: str) -> bool:
    return subprocess.run(command, cwd=ROOT, env=os.environ | env).returncode == 0


@contextlib.contextmanager
def exclusive(name: str = "dev", folder: Path = BUILD) -> Iterator[None]:
    """Keep other `dev` processes out: neither pip nor Ninja tolerates a second copy of itself."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / f"{name}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            note("waiting for another build")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
