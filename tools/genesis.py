"""Installs Genesis twice, outside the checkout: with the upstream that it pins, and with this project in its place."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools import wheel
from tools.packages import install_venv
from tools.pytorch import CACHE, provide_torch
from tools.shell import PYTHON, ROOT, exclusive, prepare_with, succeeds

REQUIREMENTS = ["genesis-world==1.4.5", "ml_dtypes"]
HOME = CACHE / "genesis"


def _with_genesis(name: str) -> Path:
    install_venv(HOME / name, REQUIREMENTS)
    provide_torch(HOME / name)
    return HOME / name / "bin/python"


def compare(args: Sequence[str]) -> bool:
    with exclusive("genesis", CACHE), tempfile.TemporaryDirectory() as folder:
        upstream, ours = _with_genesis("upstream"), _with_genesis("ours")
        _, built = wheel.build_packages(wheel.OWN_PYTHON, Path(folder))
        prepare_with(ours, *wheel.PIP, "install", "--no-deps", "--force-reinstall", built)
        options = [f"--python={ours}", f"--peer-python={upstream}", f"--caches={HOME / 'caches'}", *args]
        return succeeds(PYTHON, "-m", "engine", *options, PYTHONPATH=str(ROOT / "benchmarks"))
