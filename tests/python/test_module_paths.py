"""The names that `qd` exports, extensions, the live options, and the other module paths that programs import."""

import importlib
import subprocess
import sys

import numpy as np
import pytest

import quadrants as qd
from quadrants._lib import core
from quadrants.lang import impl, misc, unbuilt


def test_star_import_gives_the_language_and_no_internals():
    for module in "quadrants", "quadrants.lang":
        names = {}
        exec(f"from {module} import *", names)
        assert all(names[name] is getattr(qd, name) for name in "kernel func cuda f32 field sym_eig math init".split())
        assert not {"tracer", "storage", "cfg", "state", "Any", "annotations"} & names.keys()


def test_plain_import_reaches_every_path_and_loads_nothing_heavy():
    program = """if True:
        import sys, quadrants as qd
        assert not {"torch", "ml_dtypes", "IPython", "pytest"} & sys.modules.keys()
        print(qd.lang.impl.__name__, qd.lang.misc.get_host_arch_list(), qd._lib.core.Arch(0).name, qd.cfg)
        """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == (
        "quadrants.lang.impl [Arch.x64] x64 None\n"
    )


def test_each_name_that_is_listed_as_missing_is_missing_and_says_why():
    for path, reasons in unbuilt._REASONS.items():
        module = importlib.import_module(path.replace("qd", "quadrants", 1))
        for reason, names in reasons.items():
            for name in names.split():
                with pytest.raises(AttributeError) as caught:
                    getattr(module, name)
                assert str(caught.value) == f"{path}.{name} {reason}"


def test_importing_linalg_says_why_it_fails():
    with pytest.raises(ImportError, match="no sparse matrices"):
        from quadrants.linalg import SparseMatrix  # noqa: F401


@pytest.mark.parametrize("arch", [qd.metal, qd.vulkan, qd.arm64])
def test_arch_that_is_never_usable(arch, monkeypatch):
    monkeypatch.delenv("QD_ARCH", raising=False)
    assert not misc.is_arch_supported(arch)
    assert not core.is_extension_supported(arch, qd.extension.data64)
    with pytest.raises(RuntimeError, match=f"no {arch.name} back end"):
        qd.init(arch, enable_fallback=False)


def test_arch_names():
    assert [core.arch_from_name(name) for name in ("x64", "x86_64", "cuda")] == [qd.cpu, qd.cpu, qd.cuda]
    with pytest.raises(ValueError, match="opengl"):
        core.arch_from_name("opengl")


def test_queries_about_the_program(qd_arch):
    assert misc.is_arch_supported(qd_arch) and core.Arch(int(qd.cfg.arch)) is qd_arch
    assert impl.current_cfg() is qd.cfg
    assert {ext.name for ext in qd.extension if qd.is_extension_enabled(ext)} == {"data64", "assertion"}
    if qd_arch is qd.cuda:
        assert impl.get_cuda_compute_capability() >= 75
    else:
        with pytest.raises(qd.QuadrantsRuntimeError, match="only CUDA"):
            impl.get_cuda_compute_capability()
    assert (impl.get_max_shared_memory_bytes(is_lowerbound_ok=True) == 0) == (qd_arch is qd.cpu)


@pytest.mark.qd(include=qd.gpu)
def test_all_the_reported_shared_memory_can_be_used():
    words = impl.get_max_shared_memory_bytes(is_lowerbound_ok=False) // 4

    @qd.kernel
    def reverse(a: qd.types.ndarray()):
        qd.loop_config(block_dim=64)
        for i in range(64):
            shared = qd.simt.block.SharedArray((words,), qd.i32)
            shared[words - 1 - i] = a[i]
            qd.simt.block.sync()
            a[i] = shared[words - 64 + i]

    a = np.arange(64, dtype=np.int32)
    reverse(a)
    assert a.tolist() == list(range(63, -1, -1))


def test_dump_compile_config(qd_arch, capsys):
    qd.cfg.opt_level = 3
    qd.dump_compile_config()
    lines = capsys.readouterr().out.splitlines()
    assert {f"arch=Arch.{qd_arch.name}", "default_fp=f32", "default_up=u32", "opt_level=3"} <= set(lines)


@pytest.mark.qd(check_out_of_bound=False)
def test_options_are_live():
    @qd.kernel
    def third(a: qd.types.ndarray(), i: int) -> float:
        return a[i] / 3

    qd.cfg.default_fp, qd.cfg.debug = qd.f64, 1
    assert qd.cfg.debug is True and third(np.ones(1, np.int32), 0) == 1 / 3
    with pytest.raises(IndexError):
        third(np.ones(1, np.int32), 1)
    qd.cfg.log_level = qd.ERROR
    assert not qd.is_logging_effective(qd.WARN)
    qd.cfg.log_level = qd.INFO


@pytest.mark.qd(include=["cpu"], cpu_max_num_threads=4)
def test_one_thread_can_be_chosen_after_init():
    @qd.kernel
    def follow(a: qd.types.ndarray(), previous: qd.types.ndarray()):
        for i in a:
            a[i] = a[previous[i]] + 1

    qd.cfg.cpu_max_num_threads = np.int64(1)
    a = np.zeros(100_000, np.int32)
    follow(a, np.maximum(np.arange(len(a), dtype=np.int32) - 1, 0))
    np.testing.assert_array_equal(a, np.arange(len(a)) + 1)


@pytest.mark.qd(include=qd.gpu)
def test_block_size_can_be_chosen_after_init():
    @qd.kernel
    def places(a: qd.types.ndarray()):
        for i in a:
            a[i] = qd.simt.block.thread_idx()

    qd.cfg.default_gpu_block_dim = 64
    a = np.zeros(256, np.int32)
    places(a)
    np.testing.assert_array_equal(a, np.arange(256) % 64)


def test_bad_changes_of_options_are_refused_or_reported(qd_arch, capfd):
    with pytest.raises(AttributeError, match="did you mean fast_math"):
        qd.cfg.fastmath = False
    for name, value in ("default_fp", qd.i32), ("cpu_max_num_threads", 1.5), ("debug", "0"), ("log_level", "loud"):
        with pytest.raises(ValueError, match=name):
            setattr(qd.cfg, name, value)
    assert qd.cfg.default_fp is qd.f32 and not qd.cfg.debug
    qd.cfg.random_seed = 5
    assert "pass it to qd.init" in capfd.readouterr().err


@pytest.mark.parametrize("version", ["", "1", "one.two", 1.3])
def test_malformed_required_version(version):
    with pytest.raises(ValueError, match="require_version"):
        qd.init(require_version=version)
