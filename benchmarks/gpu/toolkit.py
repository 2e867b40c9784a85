"""Runs NVIDIA's tools."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

# The same for timed code and for counted code. Without -use_fast_math, nvcc still fuses multiplies with adds.
NVCC_OPTIONS = ("-O3", "-std=c++17")


class ToolkitError(Exception):
    pass


def run(tool: str, *arguments: str | Path) -> str:
    """Returns all that the tool printed. An installed toolkit suits the driver, so it comes before NVIDIA's wheels."""
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    folders = [*os.get_exec_path(), f"{toolkit}/bin", f"{sysconfig.get_path('purelib')}/nvidia/cu13/bin"]
    path = shutil.which(tool, path=os.pathsep.join(folders))
    if not path:
        raise ToolkitError(f"{tool} is missing: put the CUDA toolkit on PATH, or set CUDA_HOME")
    result = subprocess.run([path, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        raise ToolkitError(f"{tool} failed:\n{result.stdout}")
    return result.stdout


def version(tool: str) -> str:
    found = re.search(r"V(\d+[.\d]+)", run(tool, "--version"))
    return f"{tool} {found[1]}" if found else tool
