"""Drives CMake and Ninja."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from tools import licences
from tools.packages import set_up
from tools.shell import BUILD, JOBS, PYTHON, ROOT, exclusive, prepare_with

NINJA_IDLE_MESSAGES = ("ninja: no work to do", "Re-checking globbed directories")


def configure(folder: Path, *options: str) -> None:
    if (folder / "build.ninja").exists():
        return
    common = [
        "-DCMAKE_CXX_COMPILER=clang++-22",
        "-DCMAKE_BUILD_TYPE=Release",
        "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
        f"-DPython_EXECUTABLE={PYTHON}",
    ]
    prepare_with("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *common, *options)


def run_ninja(folder: Path, *targets: str) -> None:
    # With paths relative to the checkout, clones in different folders share cache entries.
    env = os.environ | {"CCACHE_BASEDIR": str(ROOT), "CCACHE_NOHASHDIR": "1"}
    command = ["ninja", f"-j{JOBS}", *targets]
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, errors="replace") as ninja:
        for line in ninja.stdout or ():
            if not any(message in line for message in NINJA_IDLE_MESSAGES):
                sys.stderr.write(line)
    if ninja.returncode:
        sys.exit("dev: the build failed")


def build(*targets: str) -> None:
    """Build `targets`, or everything."""
    set_up()
    with exclusive():
        configure(BUILD)
        run_ninja(BUILD, *targets)


def install(prefix: Path) -> None:
    build("quadrants_compiler")
    prepare_with("cmake", "--install", BUILD, "--strip", "--prefix", prefix.resolve())
    folder = prefix / "share/doc/quadrants/third-party"
    folder.mkdir(exist_ok=True)
    for name, text in licences.of_libraries().items():
        (folder / name).write_bytes(text)
