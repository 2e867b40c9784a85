"""Makes a folder that runs the CUDA tests and the GPU benchmarks on a machine with no network, and rehearses it."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools import simulate, wheel
from tools.build import build
from tools.shell import PYTHON, ROOT, VENV, note, prepare_with

BUNDLE = ROOT / "dist/gpu-bundle"
LIMIT_MIB = 60
SOURCES = (
    "LICENSE",
    "pyproject.toml",
    "benchmarks/workload.py",
    "benchmarks/gpu/**/*.py",
    "benchmarks/gpu/**/*.cu*",
    "tests/python/**/*.py",
    "tests/sim/simulator.py",
)
# A network namespace of its own, in which no interface is up.
OFFLINE = ("unshare", "--map-root-user", "--net")


def _revision() -> str:
    result = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True)
    return result.stdout.strip() or "an unknown revision"


def make(python: str) -> None:
    shutil.rmtree(BUNDLE, ignore_errors=True)
    wheels = BUNDLE / "wheels"
    wheels.mkdir(parents=True)
    sdist, ours = wheel.build_packages(python, wheels)
    sdist.unlink()
    prepare_with(
        PYTHON, *wheel.PIP, "--python", python, "download", "--only-binary=:all:", "--dest", wheels, f"{ours}[test]"
    )
    for source in (path for pattern in SOURCES for path in ROOT.glob(pattern)):
        copy = BUNDLE / source.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    shutil.copy(ROOT / "tools/bundle_runner.py", BUNDLE / "run.py")
    (BUNDLE / "REVISION").write_text(f"{_revision()}\n")

    size = sum(path.stat().st_size for path in BUNDLE.rglob("*")) / 2**20
    if size >= LIMIT_MIB:
        sys.exit(f"dev: the bundle takes {size:.1f} MiB, and must stay under {LIMIT_MIB}")
    note(f"{BUNDLE.relative_to(ROOT)} takes {size:.1f} MiB; where the GPU is, run: python3 {BUNDLE.name}/run.py")


def rehearse(python: str, args: Sequence[str]) -> bool:
    """Run a copy of the bundle on the simulated driver, with none of our environment and no installed package."""
    build(simulate.TARGET)
    offline = list(OFFLINE)
    if not shutil.which(OFFLINE[0]) or subprocess.run([*OFFLINE, "true"], capture_output=True).returncode:
        note("this system refuses a network namespace, so the rehearsal can reach the network")
        offline = []
    nvcc = shutil.which("nvcc") or next(VENV.glob("lib/*/site-packages/nvidia/*/bin/nvcc"))
    with tempfile.TemporaryDirectory(prefix="quadrants-rehearsal-") as temporary:
        folder = Path(temporary)
        shutil.copytree(BUNDLE, folder / BUNDLE.name)
        (folder / "dump").mkdir()
        prepare_with(python, "-m", "venv", "--without-pip", folder / "python")
        variables = [
            f"PATH={os.pathsep.join([str(folder / 'python/bin'), str(Path(nvcc).resolve().parent), os.defpath])}",
            f"LD_LIBRARY_PATH={simulate.DRIVERS}",
            f"QD_CUBLASLT={simulate.CUBLASLT}",
            f"QD_GPU_DUMP_DIR={folder / 'dump'}",
        ]
        command = [*offline, "env", "-i", *variables, "python3", f"{BUNDLE.name}/run.py", *args]
        return subprocess.run(command, cwd=folder).returncode == 0


def main(argv: Sequence[str]) -> list[str]:
    """Return the names of the stages that failed."""
    parser = argparse.ArgumentParser(prog="./dev gpu-bundle", description=__doc__, allow_abbrev=False)
    parser.add_argument("--python", metavar="PATH", help="the CPython 3.12 to build for (default: look for one)")
    parser.add_argument("--rehearse", nargs=argparse.REMAINDER, help="then run it simulated, with these arguments")
    args = parser.parse_args(argv)
    python = wheel.find_python(args.python)
    make(python)
    return [] if args.rehearse is None or rehearse(python, args.rehearse) else ["the rehearsal"]
