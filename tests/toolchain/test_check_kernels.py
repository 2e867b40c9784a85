"""The stage that checks GPU code must reject what is wrong, and never remember a failure as a pass."""

import os
import subprocess
import sys

import pytest

import quadrants as qd
from tools import check_kernels, gpu_images

KERNEL = """
__attribute__((visibility("default"))) int missing(void);
__attribute__((amdgpu_kernel)) void task0(int* out) { BODY; }
"""


def code_object(tmp_path, body="*out = 1", target="gfx90a", link=True):
    unlinked, linked = tmp_path / "kernel.o", tmp_path / "kernel.hsaco"
    options = ["--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-mwavefrontsize64", "-nogpulib", "-O1", "-fPIC"]
    source = KERNEL.replace("BODY", body).encode()
    subprocess.run(["clang-22", *options, "-c", "-x", "c", "-", "-o", unlinked], input=source, check=True)
    subprocess.run(["ld.lld-22", "-shared", unlinked, "-o", linked], check=True)
    return (linked if link else unlinked).read_bytes()


def ptx(body):
    return f".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry task0() {{ {body} }}".encode()


def test_ptx_must_assemble():
    good, bad = gpu_images.find_faults([ptx("ret;"), ptx("nonsense; ret;")], "sm_120")
    assert good is None
    assert "nonsense" in bad


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"link": False}, "not linked"),
        ({"target": "gfx942"}, "not for gfx90a"),
        ({"body": "*out = missing()"}, "missing"),
        ({"body": '__asm__ volatile(".long 0xffffffff")'}, "ffffffff"),
    ],
)
def test_the_bad_code_object_in_a_batch_is_named(tmp_path, options, message):
    good, bad = code_object(tmp_path), code_object(tmp_path, **options)
    first, second, third = gpu_images.find_faults([good, bad, good], "gfx90a")
    assert first is None and third is None
    assert message in second.lower()


@pytest.fixture
def dump(tmp_path, monkeypatch):
    """A dump of one kernel, from both simulated devices."""
    for arch in (qd.cuda, qd.amdgpu):
        if arch.unavailable_reason() or not arch.device_name().startswith("Simulated"):
            pytest.skip("needs the simulated drivers")
    folder = tmp_path / "dump"
    folder.mkdir()
    script = tmp_path / "fill.py"
    script.write_text(
        "import quadrants as qd\n"
        "@qd.kernel\n"
        "def one() -> qd.i32:\n"
        "    return 1\n"
        "for arch in (qd.cuda, qd.amdgpu):\n"
        "    qd.init(arch=arch, enable_fallback=False)\n"
        "    one()\n"
    )
    monkeypatch.delenv("QD_ARCH", raising=False)
    subprocess.run([sys.executable, script], env=os.environ | {"QD_GPU_DUMP_DIR": str(folder)}, check=True)
    return folder


def test_passes_are_remembered(dump, tmp_path, monkeypatch):
    assert check_kernels.check(dump, False, tmp_path)
    monkeypatch.setattr(gpu_images, "find_faults", lambda images, target: ["checked again"] * len(images))
    assert check_kernels.check(dump, False, tmp_path)
    assert not check_kernels.check(dump, True, tmp_path)


@pytest.mark.parametrize("suffix", ["image", "ir"])
def test_failures_are_kept_and_not_remembered(dump, tmp_path, suffix):
    path = next(dump.glob(f"*.{suffix}"))
    path.write_text("nonsense")
    for _ in range(2):
        assert not check_kernels.check(dump, False, tmp_path)
        assert os.listdir(tmp_path / "failed") == [path.name]


def test_an_empty_dump_fails(tmp_path):
    assert not check_kernels.check(tmp_path, False, tmp_path)
