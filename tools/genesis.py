"""Installs Genesis twice, outside the checkout: with the upstream that it pins, and with this project in its place."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools import simulate, wheel
from tools.build import build
from tools.packages import install_venv
from tools.pytorch import CACHE, provide_torch
from tools.shell import PYTHON, ROOT, exclusive, prepare_with, succeeds

REQUIREMENTS = ["genesis-world==1.4.5", "ml_dtypes"]
HOME = CACHE / "genesis"
SEARCH_PATH = {"PYTHONPATH": str(ROOT / "benchmarks")}


def _with_genesis(name: str) -> Path:
    install_venv(HOME / name, REQUIREMENTS)
    provide_torch(HOME / name)
    return HOME / name / "bin/python"


def _on_simulated_gpus(python: Path, scenes: Sequence[str]) -> bool:
    build("_core", simulate.TARGET)
    with simulate.simulated_drivers() as env:
        return succeeds(PYTHON, "-m", "engine.simulated", f"--python={python}", *scenes, **env, **SEARCH_PATH)


def compare(args: Sequence[str]) -> bool:
    with exclusive("genesis", CACHE), tempfile.TemporaryDirectory() as folder:
        ours = _with_genesis("ours")
        if args[:1] == ["--gpu"]:
            return _on_simulated_gpus(ours, args[1:])
        _, built = wheel.build_packages(wheel.OWN_PYTHON, Path(folder))
        prepare_with(ours, *wheel.PIP, "install", "--no-deps", "--force-reinstall", built)
        options = [f"--python={ours}", f"--peer-python={_with_genesis('upstream')}", f"--caches={HOME / 'caches'}"]
        return succeeds(PYTHON, "-m", "engine", *options, *args, **SEARCH_PATH)
