"""What the runtime asks of a driver, and what it does when the driver is missing or says no."""

import contextlib
import ctypes
import gc
import re

import numpy as np
import pytest

import quadrants as qd
from simulator import LIBRARIES

pytestmark = pytest.mark.qd(include=qd.gpu)

Array = qd.types.ndarray()
MIB = 2**20
INVALID_VALUE, OUT_OF_MEMORY, INVALID_IMAGE = 1, 2, 200


def by_vendor(sim, cuda, hip):
    return cuda if sim.vendor == "cuda" else hip


def count_calls(sim, cuda, hip):
    return sim.calls().count(by_vendor(sim, cuda, hip))


@qd.kernel
def increment(a: Array):
    for i in a:
        a[i] += 1


def assert_kernels_run():
    a = qd.ndarray(qd.i32, 3)
    increment(a)
    assert a.to_numpy().tolist() == [1, 1, 1]


def assert_unusable(arch, reason, capfd):
    assert re.search(reason, arch.unavailable_reason())
    with pytest.raises(RuntimeError, match=reason):
        qd.init(arch, enable_fallback=False)
    qd.init(arch)
    assert qd.cfg.arch == qd.cpu
    assert re.search(f"{reason}.*Falling back to the CPU", "".join(capfd.readouterr()))
    assert_kernels_run()


def test_missing_driver_says_what_to_install(sim, run_python):
    process = run_python(
        f"""
        import ctypes

        try:
            ctypes.CDLL("{LIBRARIES[sim.vendor]}")
            print("installed")
        except OSError:
            print(qd.{sim.vendor}.unavailable_reason())
            qd.init(qd.{sim.vendor}, log_level="warn")
            print(qd.cfg.arch.name)
        """,
        LD_LIBRARY_PATH="",
    )
    if process.stdout.startswith(("installed", "None")):
        pytest.skip("a real driver is installed")
    advice = by_vendor(sim, "install NVIDIA's driver, version 525", "install ROCm's HIP runtime, version 5.7")
    reason, arch = process.stdout.splitlines()
    assert advice in reason and arch == "x64"
    assert advice in process.stderr and "Falling back to the CPU" in process.stderr


def test_old_driver(sim, idle, qd_arch, capfd):
    sim.configure(version=by_vendor(sim, 11080, 50600000))
    assert_unusable(qd_arch, by_vendor(sim, r"CUDA 11\.8; install NVIDIA", r"HIP 5\.6; install ROCm"), capfd)
    sim.configure(version=by_vendor(sim, 12000, 50700000))
    assert qd_arch.unavailable_reason() is None


def test_no_device(sim, idle, qd_arch, capfd):
    sim.configure(device_count=0)
    assert_unusable(qd_arch, "finds no GPU", capfd)


def test_unsupported_device(sim, idle, qd_arch, capfd):
    sim.configure(arch=by_vendor(sim, "sm_70", "gfx906"))
    assert_unusable(qd_arch, by_vendor(sim, r"capability 7\.0, and 7\.5 is needed", "'gfx906'.* gfx90a"), capfd)


def test_device_gets_the_newest_code_that_it_runs(sim, idle, qd_arch, monkeypatch, tmp_path):
    monkeypatch.setenv("QD_GPU_DUMP_DIR", str(tmp_path))  # The shared folder is for the oldest targets only.
    for device, target in by_vendor(
        sim, [("sm_90", "sm_90"), ("sm_121", "sm_120")], [("gfx942:sramecc+:xnack+", "gfx942"), ("gfx1201", "gfx1201")]
    ):
        sim.configure(arch=device)
        qd.init(qd_arch, enable_fallback=False)
        assert qd.compile(increment, np.zeros(3, np.int32)).target == target
        assert_kernels_run()


def test_arch_can_be_hidden(qd_arch, monkeypatch, capfd):
    variable = f"QD_ENABLE_{qd_arch.name.upper()}"
    with monkeypatch.context() as patch:
        patch.setenv(variable, "0")
        assert_unusable(qd_arch, f"{variable} is 0", capfd)
        qd.init(qd.gpu)
        assert qd.cfg.arch != qd_arch
    qd.init([qd.metal, qd_arch, qd.cpu], enable_fallback=False)
    assert qd.cfg.arch == qd_arch


def test_visible_device_must_exist(qd_arch, monkeypatch, capfd):
    monkeypatch.setenv("QD_VISIBLE_DEVICE", "first")
    with pytest.raises(ValueError, match="QD_VISIBLE_DEVICE.*'first'"):
        qd.init(qd_arch)
    monkeypatch.setenv("QD_VISIBLE_DEVICE", "999")
    assert_unusable(qd_arch, "there is no GPU 999", capfd)


@contextlib.contextmanager
def made_current(sim, device):
    """Choose a device as another library would, and give a function that tells whether it is still current."""
    library = ctypes.CDLL(LIBRARIES[sim.vendor])
    if sim.vendor == "cuda":
        own, before, now = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
        get, choose = library.cuCtxGetCurrent, library.cuCtxSetCurrent
        assert library.cuDevicePrimaryCtxRetain(ctypes.byref(own), device) == 0
    else:
        own, before, now = ctypes.c_int(device), ctypes.c_int(), ctypes.c_int()
        get, choose = library.hipGetDevice, library.hipSetDevice
    assert get(ctypes.byref(before)) == choose(own) == 0
    try:
        yield lambda: get(ctypes.byref(now)) == 0 and now.value == own.value
    finally:
        choose(before)
        if sim.vendor == "cuda":
            library.cuDevicePrimaryCtxRelease_v2(device)


def pending_after_waiting_for(sim, device):
    library = ctypes.CDLL(LIBRARIES[sim.vendor])
    with made_current(sim, device):
        assert getattr(library, by_vendor(sim, "cuStreamSynchronize", "hipStreamSynchronize"))(None) == 0
        return sim.pending()


@pytest.mark.parametrize("device", [0, 1])
def test_work_goes_to_the_default_stream_of_the_visible_device(device, sim, idle, qd_arch, monkeypatch):
    monkeypatch.setenv("QD_VISIBLE_DEVICE", str(device))
    qd.init(qd_arch, enable_fallback=False)
    a = qd.ndarray(qd.i32, 3)
    increment(a)
    assert pending_after_waiting_for(sim, 1 - device) > 0
    increment(a)
    assert pending_after_waiting_for(sim, device) == 0
    assert a[2] == 2


def test_another_current_device_is_restored(sim, idle, qd_arch):
    @qd.kernel
    def fail() -> qd.i32:
        assert False  # noqa: B011
        return 0

    with made_current(sim, 1) as is_current:
        qd.init(qd_arch, enable_fallback=False)
        assert is_current()
        assert_kernels_run()
        assert is_current()
        with pytest.raises(qd.QuadrantsAssertionError):
            fail()
        assert is_current()
        qd.reset()
        assert is_current()
    assert sim.live() == idle


def test_launches_are_asynchronous_and_a_warm_one_makes_two_calls(sim):
    a = qd.ndarray(qd.i32, 1000)
    increment(a)
    qd.sync()
    sim.clear_calls()
    for _ in range(10):
        increment(a)
    assert sim.pending() == 10
    calls = by_vendor(sim, ["cuCtxGetCurrent", "cuLaunchKernel"], ["hipGetDevice", "hipModuleLaunchKernel"])
    assert sim.calls() == calls * 10
    assert a[999] == 11
    assert sim.pending() == 0


def test_pool_hands_out_zeroed_memory():
    for _ in range(3):
        a = qd.ndarray(qd.i32, 1000)
        assert not a.to_numpy().any()
        increment(a)  # It is still queued when the memory is used again.
        del a


def test_pool_reuses_memory(sim):
    qd.ndarray(qd.i32, 1000)
    sim.clear_calls()
    for size in 1000, 999, 1001:
        assert qd.field(qd.f32, size).shape == (size,)
    assert count_calls(sim, "cuMemAlloc_v2", "hipMalloc") == count_calls(sim, "cuMemFree_v2", "hipFree") == 0
    first, second = qd.ndarray(qd.i32, 1000), qd.ndarray(qd.i32, 1000)
    assert count_calls(sim, "cuMemAlloc_v2", "hipMalloc") == 1
    increment(first)
    assert (first[0], second[0]) == (1, 0)


def test_impossible_allocation_leaves_the_device_usable():
    with pytest.raises(qd.QuadrantsRuntimeError, match=f"cannot allocate {2**46} bytes.*out of memory"):
        qd.ndarray(qd.f32, (2**22, 2**22))
    assert_kernels_run()


def test_pool_gives_way_before_memory_runs_out(sim, idle, qd_arch):
    sim.configure(memory_bytes=8 * MIB)
    qd.init(qd_arch)
    held = qd.ndarray(qd.u8, 5 * MIB)
    with pytest.raises(qd.QuadrantsRuntimeError, match="out of memory"):
        qd.ndarray(qd.u8, 6 * MIB)
    with pytest.raises(qd.QuadrantsRuntimeError, match="out of memory"):
        increment(np.zeros(MIB, np.int32))
    del held
    assert qd.ndarray(qd.u8, 6 * MIB)[6 * MIB - 1] == 0
    qd.reset()
    assert sim.live() == idle


@pytest.mark.parametrize("call", ["ModuleLoadData", "LaunchKernel"])
def test_pool_gives_way_to_code_and_local_memory(call, sim):
    a = qd.ndarray(qd.i32, 3)
    if call == "LaunchKernel":
        increment(a)
    before = a[0]
    qd.ndarray(qd.u8, MIB)
    kept = sim.live().device_allocations
    sim.clear_calls()
    sim.fail_call(2, OUT_OF_MEMORY)
    increment(a)
    assert sum(name.endswith(call) for name in sim.calls()) == 2
    assert sim.live().device_allocations < kept and a[0] == before + 1


def test_dropped_kernel_is_unloaded_once_it_has_run(sim):
    def launch_and_drop(a):
        @qd.kernel
        def short_lived(a: Array):
            a[0] = 5

        short_lived(a)

    a, modules = qd.ndarray(qd.i32, 1), sim.live().modules
    launch_and_drop(a)
    gc.collect()
    assert sim.live().modules == modules + 1
    assert a[0] == 5
    assert sim.live().modules == modules


def test_failed_module_load_names_the_kernel_and_can_be_tried_again(sim):
    a = qd.ndarray(qd.i32, 3)
    qd.sync()
    before = sim.live()
    sim.fail_call(2, INVALID_IMAGE)
    with pytest.raises(qd.QuadrantsDeviceError, match=r"cannot load the kernel increment.*ModuleLoadData failed with"):
        increment(a)
    assert sim.live() == before
    increment(a)
    assert a[0] == 1


@qd.kernel
def show_and_count(a: Array, host: Array) -> qd.i32:
    print(a[0])
    host[0] = a[0]
    return host.shape[0]


def scenario(arch):
    """Yield after each stage of a program that makes every kind of driver call."""
    qd.init(arch, enable_fallback=False, log_level="warn")
    yield "init"
    a = qd.ndarray(qd.i32, 2)
    yield "allocation"
    a[0] = 7
    yield "upload"
    host = np.zeros(6, np.int32)
    assert show_and_count(a, host[::2]) == 3
    assert host.tolist() == [7, 0, 0, 0, 0, 0]
    yield "staged launch"
    assert a.to_numpy().tolist() == [7, 0]
    yield "download"
    qd.reset()
    yield "reset"


def error_of(arch):
    try:
        list(scenario(arch))
    except RuntimeError as error:
        return type(error), str(error)
    finally:
        qd.reset()
    return None, ""


@pytest.mark.parametrize("status", [INVALID_VALUE, pytest.param(OUT_OF_MEMORY, marks=pytest.mark.full)])
def test_error_at_each_driver_call_is_clear_and_leaks_nothing(status, sim, idle, qd_arch, capfd):
    list(scenario(qd_arch))  # It leaves the device current, so the runs from here on are all alike.
    stages = []
    sim.clear_calls()
    for stage in scenario(qd_arch):
        stages += [stage] * (len(sim.calls()) - len(stages))
    calls = sim.calls()
    assert set(stages) == {"init", "allocation", "upload", "staged launch", "download", "reset"}

    for n, (stage, call) in enumerate(zip(stages, calls, strict=True), 1):
        capfd.readouterr()
        sim.fail_call(n, status)
        kind, message = error_of(qd_arch)
        where = f"call {n}, {call}, in {stage}"
        assert sim.live() == idle, where
        if kind is None and status == OUT_OF_MEMORY and re.search("MemAlloc_v2|hipMalloc|LoadData|LaunchKernel", call):
            continue  # The pool has tried again.
        if kind is None:
            assert stage == "reset", where  # A destructor can only print.
            message = capfd.readouterr().err
        else:
            assert kind is qd.QuadrantsDeviceError or (stage, kind) == ("init", RuntimeError), where
        assert re.search(rf"{call} failed with (CUDA_ERROR_|hipError)\w+ \(.+\)", message), where


def test_failed_launch_call_leaves_the_device_usable(sim):
    a = qd.ndarray(qd.i32, 3)
    increment(a)
    sim.fail_call(2, INVALID_VALUE)
    with pytest.raises(qd.QuadrantsDeviceError, match="LaunchKernel failed"):
        increment(a)
    increment(a)
    assert a[0] == 2


def test_forked_child_is_refused_the_gpu_and_leaves_its_parent_alone(run_on_gpu):
    process = run_on_gpu("""
        import os, sys

        @qd.kernel
        def increment(a: qd.types.ndarray()):
            assert a[0] < 2, "the parent's"
            a[0] += 1

        a, arch = qd.ndarray(qd.i32, 1), qd.cfg.arch
        for _ in range(3):
            increment(a)
        if os.fork() == 0:
            for action in lambda: increment(a), lambda: a[0], qd.sync, lambda: qd.init(arch, enable_fallback=False):
                try:
                    action()
                except RuntimeError as error:
                    print("fork" in str(error) and "spawn" in str(error))
            qd.init(qd.cpu, log_level="warn")
            on_host = np.zeros(1, np.int32)
            increment(on_host)
            print(on_host[0])
            sys.exit()
        print(os.wait()[1])
        try:
            qd.sync()
        except qd.QuadrantsAssertionError as error:
            print(str(error).splitlines()[-1], a[0])
        """)
    assert process.stdout.splitlines() == ["True"] * 4 + ["1", "0", "the parent's 2"], process.stderr
    assert process.returncode == 0 and "error" not in process.stderr
