"""Builds the native module through CMake. The metadata is in pyproject.toml."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


class CMakeBuild(build_ext):
    def build_extension(self, ext: Extension) -> None:
        module = Path(self.get_ext_fullpath(ext.name)).resolve()
        options = [
            "-DCMAKE_BUILD_TYPE=Release",
            "-DQD_BUILD_TESTS=OFF",
            f"-DQD_MODULE_DIR={module.parent}",
            f"-DPython_EXECUTABLE={sys.executable}",
        ]
        if shutil.which("ninja"):
            options.append("-GNinja")
        if "CXX" not in os.environ and shutil.which("clang++-22"):
            options.append("-DCMAKE_CXX_COMPILER=clang++-22")
        options += shlex.split(os.environ.get("CMAKE_ARGS", ""))
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
        # A kept CMake cache would point into pip's previous, deleted build environment. This folder is as deep in the
        # source as `build/`, so that relative paths match and the two can share a compiler cache.
        with tempfile.TemporaryDirectory(prefix="build-", dir=ROOT) as build_dir:
            subprocess.run(["cmake", "-S", ROOT, "-B", build_dir, *options], check=True)
            subprocess.run(["cmake", "--build", build_dir, "--target", "_core", "--parallel", jobs], check=True)
        subprocess.run(["strip", module], check=True)


# `./dev` builds the module itself, incrementally, and needs only the metadata from here.
skip_native_build = os.environ.get("QD_SKIP_NATIVE_BUILD") == "1"

setup(
    ext_modules=[] if skip_native_build else [Extension("quadrants._core", sources=[])],
    cmdclass={"build_ext": CMakeBuild},
)
