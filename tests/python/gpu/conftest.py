"""Fixtures for the GPU tests. Only those that ask for `sim` need a simulated device."""

import gc
import os
import signal
import subprocess
import sys
import textwrap

import pytest

import quadrants as qd
from simulator import Simulator

HANG = 120  # seconds after which a kernel or a child counts as hung


@pytest.fixture
def simulator(qd_arch):
    """The controls of the current device, or None on hardware."""
    if not qd_arch.device_name().startswith("Simulated"):
        yield None
        return
    controls = Simulator(qd_arch.name)
    controls.clear_launches()
    controls.configure(watchdog_seconds=HANG)
    yield controls
    controls.reset()


@pytest.fixture
def sim(simulator):
    if simulator is None:
        pytest.skip("needs the controls of a simulated driver")
    return simulator


@pytest.fixture
def strict_barriers(simulator):
    """A simulated device reports a thread that exits while its block has a barrier ahead. Blocks must be full."""
    if simulator:
        simulator.configure(strict_barriers=True)


@pytest.fixture
def many(simulator):
    """A multiple of 1024, and over twice the threads in the grid of a loop that reduces or has unknown bounds."""
    return 1024 * (70 if simulator else 8000)


@pytest.fixture
def idle(sim):
    """End the test's program, and give what the driver still holds for others."""
    qd.reset()
    gc.collect()
    return sim.live()


@pytest.fixture
def run_python(tmp_path):
    """Run a program that starts with the usual imports, and return the finished process."""

    def run(*parts, **variables):
        path = tmp_path / "program.py"
        path.write_text("\n".join(["import numpy as np", "import quadrants as qd", *map(textwrap.dedent, parts)]))
        environment = {name: value for name, value in os.environ.items() if name != "QD_ARCH"} | variables
        return subprocess.run([sys.executable, path], env=environment, capture_output=True, text=True, timeout=HANG)

    return run


@pytest.fixture
def run_on_gpu(run_python, qd_arch, simulator):
    """The same on the current device, for a program that ends badly or leaves the device unusable."""

    def run(*parts, **options):
        start = f"qd.init(qd.{qd_arch.name}, enable_fallback=False, log_level='warn', **{options})"
        process = run_python(start, *parts)
        if qd_arch == qd.amdgpu and not simulator and process.returncode == -signal.SIGABRT:
            pytest.skip("this version of ROCm aborts the process when a kernel faults")
        return process

    return run
