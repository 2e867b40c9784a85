"""Builds the sdist, and from it a wheel that carries every library that a bare Linux may lack."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from tools import licences
from tools.packages import set_up
from tools.shell import PYTHON, ROOT, VENV, note, prepare_with

OWN_PYTHON = os.path.realpath(sys.executable)
PIP = ("-m", "pip", "--quiet", "--disable-pip-version-check")
LIMIT_MIB = 40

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


def cached_build(scratch: Path) -> dict[str, str]:
    """Return the environment in which pip builds under `scratch`, with the objects that `./dev build` has cached."""
    return {
        "CMAKE_ARGS": "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
        "CCACHE_BASEDIR": str(scratch),
        "CCACHE_NOHASHDIR": "1",
        "TMPDIR": str(scratch),
    }


def _add_licences(wheel: Path) -> None:
    """auditwheel then lists them in the wheel's record."""
    with zipfile.ZipFile(wheel, "a") as archive:
        (metadata,) = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        for name, text in licences.of_python_module().items():
            entry = zipfile.ZipInfo(f"{Path(metadata).parent}/licenses/third-party/{name}")
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, text)


def build_packages(python: str, destination: Path) -> tuple[Path, Path]:
    """Return the sdist and the wheel for `python`, which are made in `destination`."""
    set_up()
    destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="quadrants-wheel-") as temporary:
        scratch = Path(temporary).resolve()
        prepare_with(PYTHON, "-m", "build", "--quiet", "--sdist", "--outdir", scratch, ROOT)
        (sdist,) = scratch.glob("*.tar.gz")
        prepare_with(python, "-m", "venv", scratch / "venv")
        build = [*PIP, "wheel", "--no-deps", "--no-cache-dir", "--wheel-dir", str(scratch), str(sdist)]
        prepare_with(scratch / "venv/bin/python", *build, **cached_build(scratch))
        (bare,) = scratch.glob("*.whl")
        _add_licences(bare)
        repair = ["-m", "auditwheel", "repair", "--wheel-dir", str(scratch / "whole"), str(bare)]
        prepare_with(PYTHON, *repair, PATH=os.pathsep.join([str(VENV / "bin"), *os.get_exec_path()]))
        (wheel,) = scratch.glob("whole/*.whl")
        size = wheel.stat().st_size / 2**20
        if size >= LIMIT_MIB:
            sys.exit(f"dev: the wheel takes {size:.1f} MiB, and must stay under {LIMIT_MIB}")
        note(f"{wheel.name} takes {size:.1f} MiB")
        return Path(shutil.copy(sdist, destination)), Path(shutil.copy(wheel, destination))
