"""Builds a wheel for CPython 3.12 that carries every library that a bare Linux may lack."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tools.build import configure, run_ninja
from tools.packages import install_venv, set_up
from tools.shell import ROOT, VENV, exclusive, prepare_with

# As deep in the checkout as `build/`, so that relative paths match and ccache supplies all but the bindings.
FOLDER = ROOT / "build-wheel"
PYTHON = FOLDER / "venv/bin/python"

_TOOLS = ["auditwheel", "patchelf", "wheel"]
_WHEEL_FILE = "Wheel-Version: 1.0\nGenerator: dev\nRoot-Is-Purelib: false\nTag: cp312-cp312-linux_x86_64\n"
_PROBE = """
import ensurepip, os, sys, sysconfig
assert sys.implementation.name == "cpython" and sys.version_info[:2] == (3, 12)
assert os.path.exists(sysconfig.get_path("include") + "/Python.h")
print(os.path.realpath(sys.executable))
"""


def _likely_pythons() -> Iterator[str | Path]:
    yield from (sys.executable, "python3.12", "python3")
    pyenv = os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")
    uv = os.environ.get("UV_PYTHON_INSTALL_DIR", Path.home() / ".local/share/uv/python")
    yield from Path(pyenv).glob("versions/3.12*/bin/python3")
    yield from Path(uv).glob("cpython-3.12*/bin/python3")


def find_python(given: str | None) -> str:
    for candidate in [given] if given else _likely_pythons():
        if shutil.which(candidate):
            probe = subprocess.run([candidate, "-c", _PROBE], capture_output=True, text=True)
            if probe.returncode == 0:
                return probe.stdout.strip()
    found = f"{given} is not one" if given else "none is on PATH or under pyenv or uv"
    sys.exit(
        f"dev: the bundle needs a CPython 3.12 with its headers and venv, and {found}.\n"
        "Install one, as with `uv python install 3.12`, or name one with --python."
    )


def _installed(name: str) -> Path:
    (metadata,) = VENV.glob(f"lib/*/site-packages/{name}-*.dist-info")
    return metadata


def _lay_out(tree: Path) -> None:
    """The wheel's files. Going through setup.py would compile everything again, in a temporary folder."""
    shutil.copytree(ROOT / "python/quadrants", tree / "quadrants", ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    (module,) = FOLDER.glob("module/_core*.so")
    prepare_with("llvm-strip-22", module, "-o", tree / "quadrants" / module.name)
    installed = _installed("quadrants")
    of_installation = shutil.ignore_patterns("INSTALLER", "RECORD", "REQUESTED", "direct_url.json")
    shutil.copytree(installed, tree / installed.name, ignore=of_installation)
    (tree / installed.name / "WHEEL").write_text(_WHEEL_FILE)


def build_wheel(python: str, destination: Path) -> Path:
    set_up()
    with exclusive("wheel"), tempfile.TemporaryDirectory() as temporary:
        # The bindings compile against the same headers as those that were tested.
        headers = [_installed(name).stem.replace("-", "==") for name in ("numpy", "pybind11")]
        install_venv(PYTHON.parents[1], [*headers, *_TOOLS], base=python)
        configure(FOLDER, PYTHON, "-DQD_BUILD_TESTS=OFF", f"-DQD_MODULE_DIR={FOLDER / 'module'}")
        run_ninja(FOLDER, "_core")
        scratch = Path(temporary)
        _lay_out(scratch / "tree")
        prepare_with(PYTHON, "-m", "wheel", "pack", scratch / "tree", "--dest-dir", scratch)
        repair = ["-m", "auditwheel", "repair", "--wheel-dir", str(destination), *map(str, scratch.glob("*.whl"))]
        prepare_with(PYTHON, *repair, PATH=os.pathsep.join([str(PYTHON.parent), *os.get_exec_path()]))
    (wheel,) = destination.glob("quadrants-*.whl")
    return wheel
