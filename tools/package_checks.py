"""Installs each kind of package outside the checkout, and runs simulations from it."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tools import wheel
from tools.build import install
from tools.pytorch import provide_torch
from tools.shell import JOBS, PYTHON, ROOT, prepare_with, succeeds


@contextlib.contextmanager
def _outside() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="quadrants-installed-") as temporary:
        scratch = Path(temporary).resolve()
        shutil.copytree(ROOT / "examples", scratch / "examples")
        shutil.copytree(ROOT / "tests/packaging", scratch / "checks")
        shutil.copy(ROOT / "docs/embedding.md", scratch)
        yield scratch


def _environment(scratch: Path, *requirements: str, **env: str) -> Path:
    """Make a virtual environment with `requirements`, and return its Python."""
    prepare_with(wheel.OWN_PYTHON, "-m", "venv", "--without-pip", scratch / "venv")
    python = scratch / "venv/bin/python"
    prepare_with(PYTHON, *wheel.PIP, "--python", python, "install", "--no-compile", *requirements, **env)
    return python


def _runs(scratch: Path, *command: str | Path) -> bool:
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    return subprocess.run(command, cwd=scratch, env=env | {"QD_OFFLINE_CACHE": "0"}).returncode == 0


def _embeds(scratch: Path, python: Path) -> bool:
    install(scratch / "first")
    prefix = (scratch / "first").rename(scratch / "moved prefix")
    folder = scratch / "embed"
    # With the system's compiler, which is not the one that built the libraries.
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DPython_EXECUTABLE={python}", "-GNinja"]
    return (
        _runs(scratch, "cmake", "-S", "examples/embed", "-B", folder, *options)
        and _runs(scratch, "cmake", "--build", folder, f"-j{JOBS}")
        and _runs(scratch, "ctest", "--test-dir", folder, "--output-on-failure", "--no-tests=error")
        and _runs(scratch, python, "checks/cmake_package.py", prefix, folder)
    )


def check_wheel_and_cmake_package() -> bool:
    with _outside() as scratch:
        _, built = wheel.build_packages(wheel.OWN_PYTHON, scratch / "dist")
        python = _environment(scratch, f"{built}[examples]", "numba")
        provide_torch(scratch / "venv")
        return _runs(scratch, python, "checks/python_package.py", "--wheel") and _embeds(scratch, python)


def check_git_url() -> bool:
    with _outside() as scratch:
        # A repository of the working tree, so that what is not committed yet is checked too.
        repository = scratch / "quadrants.git"
        git: list[str | Path] = ["git", "--git-dir", repository, "--work-tree", ROOT]
        settings = ["-c", "user.name=dev", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        prepare_with("git", "init", "--quiet", "--bare", repository)
        if not succeeds(*git, "add", "--all") or not succeeds(*git, *settings, "commit", "--quiet", "--message=Check"):
            return False
        python = _environment(scratch, f"git+{repository.as_uri()}", "pillow", "tqdm", **wheel.cached_build(scratch))
        return _runs(scratch, python, "checks/python_package.py")


CHECKS: dict[str, Callable[[], bool]] = {
    "wheel and CMake package": check_wheel_and_cmake_package,
    "git URL": check_git_url,
}
