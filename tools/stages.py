"""The stages of `./dev test`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence

from tools import package_checks, simulate
from tools.build import build
from tools.lint import CHECKS
from tools.pytorch import provide_torch
from tools.shell import BUILD, JOBS, PYTHON, VENV, note, succeeds


def _ctest() -> bool:
    return succeeds("ctest", "--test-dir", BUILD, f"-j{JOBS}", "--output-on-failure", "--no-tests=error")


def _pytest(args: Sequence[str], full: bool, env: dict[str, str]) -> bool:
    provide_torch(VENV)
    # An empty expression overrides the `-m "not full"` in pyproject.toml.
    selection = ["-m", ""] if full else []
    # An arch that is named must work, so a simulator that does not load is an error and not a skip.
    if not any(arg.partition("=")[0] == "--arch" for arg in args):
        selection.append("--arch=cpu,cuda,amdgpu")
    return succeeds(PYTHON, "-m", "pytest", f"-n{JOBS}", *selection, *args, **env)


def _check_kernels(dump: str, full: bool) -> bool:
    return succeeds(PYTHON, "-m", "tools.check_kernels", dump, *(["--full"] if full else []))


def _run(stages: dict[str, Callable[[], bool]]) -> list[str]:
    failed, times = [], []
    for name, stage in stages.items():
        note(name)
        start = time.monotonic()
        if not stage():
            failed.append(name)
        times.append(f"{name} {time.monotonic() - start:.0f} s")
    note(", ".join(times))
    return failed


def test(args: Sequence[str]) -> list[str]:
    """Run the tests and return the names of the stages that failed."""
    full = "--full" in args
    pytest_args = [arg for arg in args if arg != "--full"]
    os.environ["QD_OFFLINE_CACHE_FILE_PATH"] = str(BUILD / "test-cache")  # No stage may write to the user's.
    with simulate.simulated_drivers() as env:
        if pytest_args:
            build("_core", simulate.TARGET)
            return [] if _pytest(pytest_args, full, env) else ["pytest"]
        build("all", simulate.TARGET)
        tests = {
            "ctest": _ctest,
            "pytest": lambda: _pytest([], full, env),
            "GPU code": lambda: _check_kernels(env["QD_GPU_DUMP_DIR"], full),
        }
        return _run(CHECKS | tests | package_checks.CHECKS)
