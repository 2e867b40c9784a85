"""Runs Quadrants' per-arch tests on CUDA, and then its GPU benchmarks, from the wheels in this folder.

It needs an NVIDIA driver, nvcc and CPython 3.12, but no network, pip or venv. Unknown arguments go to pytest.
"""

# `./dev gpu-bundle` copies this file into the bundle as `run.py`, so it may import only the standard library.

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
PYTHON_VERSION = (3, 12)
TOTAL_SECONDS = 450
BENCHMARK_SECONDS = 150  # What the tests must leave.
GRACE_SECONDS = 10
HUNG_TEST_SECONDS = 90
MAX_WORKERS = 16


def require_python() -> None:
    if sys.implementation.name == "cpython" and sys.version_info[:2] == PYTHON_VERSION:
        return
    name = "python{}.{}".format(*PYTHON_VERSION)
    other = shutil.which(name)
    if not other or sys.version_info[:2] == PYTHON_VERSION:
        sys.exit(f"This bundle needs CPython's {name}, which is not on PATH. This is Python {sys.version}.")
    os.execv(other, [other, *sys.argv])


def unpack_wheels(site: Path) -> dict[str, str]:
    """Return an environment that imports them before anything installed. PyTorch, if installed, stays visible."""
    for path in HERE.glob("wheels/*.whl"):
        with zipfile.ZipFile(path) as wheel:
            wheel.extractall(site)
    # Installed pytest plugins may not suit our pytest or our NumPy.
    return os.environ | {"PYTHONPATH": str(site), "PYTHONUNBUFFERED": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def run_stage(args: Sequence[str], folder: Path, env: dict[str, str], log: Path, seconds: float) -> str:
    """Run a Python module, showing and saving its output, and say how it ended."""
    start = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, "-m", *args],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,  # So that its workers can be ended with it.
    )

    def relay() -> None:
        with log.open("w", buffering=1) as file:
            for line in process.stdout or ():
                print(line, end="", flush=True)
                file.write(line)

    reader = threading.Thread(target=relay, daemon=True)
    reader.start()
    try:
        status = process.wait(max(seconds - GRACE_SECONDS, 0))
        outcome = f"FAILED with status {status}" if status else "passed"
    except subprocess.TimeoutExpired:
        outcome = "FAILED: out of time"
        process.send_signal(signal.SIGINT)  # pytest then reports what it has.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        reader.join(1)
    return f"{outcome}, {time.monotonic() - start:.0f} s"


def pytest_command(extra: Sequence[str]) -> list[str]:
    return [
        *("pytest", "-p", "quadrants", "-p", "xdist", "-p", "no:cacheprovider"),
        *("--arch=cuda", "-m", "qd and not full", f"-n{min(len(os.sched_getaffinity(0)), MAX_WORKERS)}"),
        # A hung test ends its worker, and xdist starts another.
        *("-o", f"faulthandler_timeout={HUNG_TEST_SECONDS}", "-o", "faulthandler_exit_on_timeout=true"),
        *("-q", "--tb=short", "--durations=5", *extra),
    ]


def main() -> int:
    deadline = time.monotonic() + TOTAL_SECONDS
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--logs", type=Path, default=HERE / "logs", metavar="FOLDER", help="default: %(default)s")
    parser.add_argument("--only", choices=("tests", "benchmarks"))
    args, pytest_args = parser.parse_known_args()
    require_python()
    args.logs.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    # One after the other, because the benchmarks need the device to themselves.
    stages = {
        "tests": (pytest_command(pytest_args), HERE, 0 if args.only else BENCHMARK_SECONDS),
        "benchmarks": (["gpu", "--device"], HERE / "benchmarks", 0),
    }
    outcomes = {}
    with tempfile.TemporaryDirectory(prefix="quadrants-site-") as site:
        env = unpack_wheels(Path(site))
        for name, (command, folder, reserved) in stages.items():
            if args.only in (None, name):
                seconds = deadline - reserved - time.monotonic()
                outcomes[name] = run_stage(command, folder, env, args.logs / f"{name}.log", seconds)
    print(f"\nQuadrants at {(HERE / 'REVISION').read_text().strip()}")
    for name, outcome in outcomes.items():
        print(f"{name}: {outcome}")
    return 0 if all(outcome.startswith("passed") for outcome in outcomes.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
