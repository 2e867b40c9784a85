import os
import tempfile

import pytest

import quadrants as qd
from cpu_targets import CPU_LANES, CPU_TARGETS, host_targets

# Check the IR after every pass, and the LLVM module, in all tests.
os.environ["QD_VERIFY"] = "1"
# That also turns the disk cache off. Tests that turn it on again must not find the user's.
_CACHE = tempfile.TemporaryDirectory(prefix="quadrants-cache-")
os.environ["QD_OFFLINE_CACHE_FILE_PATH"] = _CACHE.name

CPU_VARIANTS = [pytest.param((target, None), id=target) for target in CPU_TARGETS]
CPU_VARIANTS += [pytest.param((None, lanes), id=f"lanes{lanes}") for lanes in CPU_LANES]


@pytest.fixture(params=CPU_VARIANTS)
def cpu_variant(request, monkeypatch):
    """Initialise the CPU for each target at its default lanes, and for the host's best target at each lane count.

    The value is `(target, lanes)`, where `lanes` is None for the default.
    """
    target, lanes = request.param
    target = target or host_targets()[0]
    if target not in host_targets():
        pytest.skip(f"this processor lacks {target}")
    monkeypatch.delenv("QD_ARCH", raising=False)
    monkeypatch.setenv("QD_CPU_TARGET", target)
    if lanes is None:
        monkeypatch.delenv("QD_CPU_LANES", raising=False)
    else:
        monkeypatch.setenv("QD_CPU_LANES", str(lanes))
    qd.init(arch=qd.cpu)
    yield target, lanes
    qd.reset()


@pytest.fixture
def caching(tmp_path, monkeypatch):
    """Let the next `qd.init` use the disk cache, in a new folder, which is the value."""
    for name in ("QD_VERIFY", "QD_GPU_DUMP_DIR", "QD_DUMP", "QD_ARCH", "QD_OFFLINE_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("QD_OFFLINE_CACHE_FILE_PATH", str(tmp_path / "cache"))
    qd.reset()
    yield tmp_path / "cache"
    qd.reset()
