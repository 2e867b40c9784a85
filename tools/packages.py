"""Installs system packages and makes virtual environments."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from tools.shell import ROOT, VENV, exclusive, note, prepare_with

SYSTEM_PACKAGES = [
    "ccache",
    "clang-22",
    "clang-format-22",
    "clang-tidy-22",
    "cmake",
    "g++",
    "git",
    "libclang-rt-22-dev",
    "libclc-22",
    "libgtest-dev",
    "liblld-22-dev",
    "libsleef-dev",
    "libspdlog-dev",
    "libzstd-dev",
    "lld-22",
    "llvm-22",
    "llvm-22-dev",
    "ninja-build",
    "zlib1g-dev",
]


def _apt_as_root() -> list[str]:
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    return [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-q"]


def update_package_lists() -> None:
    # An unrelated broken source fails the update, but need not stop what follows.
    subprocess.run([*_apt_as_root(), "update"], stdout=sys.stderr)


def install_system_packages() -> None:
    if not shutil.which("dpkg-query"):
        return  # Other distributions name the packages differently, so CMake reports what is missing.
    wanted = list(SYSTEM_PACKAGES)
    if not importlib.util.find_spec("ensurepip"):
        wanted.append("python3-venv")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        wanted.append("python3-dev")
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *wanted]
    states = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    missing = [package for package in wanted if f"{package} installed" not in states]
    if not missing:
        return
    if os.geteuid() != 0 and not shutil.which("sudo"):
        sys.exit(f"dev: sudo is missing; as root, run: apt-get install {' '.join(missing)}")
    note(f"installing {' '.join(missing)}")
    update_package_lists()
    prepare_with(*_apt_as_root(), "install", "--yes", "--no-install-recommends", *missing)


def install_venv(
    venv: Path, pip_args: Sequence[str], inputs: Sequence[str] = (), base: str = sys.executable, **env: str
) -> None:
    """Make `venv` and run pip in it, unless that was done with the same arguments and the same `inputs` files."""
    python, stamp = venv / "bin/python", venv / "dev.stamp"
    key = hashlib.sha256(repr((ROOT, pip_args, [(ROOT / name).read_bytes() for name in inputs])).encode()).hexdigest()
    if python.exists() and stamp.exists() and stamp.read_text() == key:
        return
    note(f"setting up {venv.name}")
    if not (python.exists() and (venv / "bin/pip").exists()):
        prepare_with(base, "-m", "venv", "--clear", venv)
    prepare_with(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *pip_args, **env)
    stamp.write_text(key)


def set_up() -> None:
    with exclusive():
        install_system_packages()
        metadata = ["pyproject.toml", "setup.py", "python/quadrants/_version.py"]
        install_venv(VENV, ["--editable", ".[dev,examples,test]"], metadata, QD_SKIP_NATIVE_BUILD="1")
