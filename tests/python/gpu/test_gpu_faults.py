"""Traps and faults, which leave a device unusable. Each runs in a process of its own, or on a simulated device."""

import json

import numpy as np
import pytest

import quadrants as qd
from quadrants.simt import block

pytestmark = pytest.mark.qd(include=qd.gpu)

Array = qd.types.ndarray()
FAR = 2**28  # elements past any allocation

PRELUDE = f"""
    import json
    from quadrants.simt import block

    @qd.kernel
    def checked(culprit: qd.i32):
        qd.loop_config(block_dim=128)
        for i in range(512):
            assert i != culprit, f"thread {{i}} is 100% {{{{wrong}}}}"
            block.sync()

    @qd.kernel
    def stray(a: qd.types.ndarray(), index: qd.i32):
        assert index >= 0, "never"
        a[index] = 1

    def outcomes(*actions):
        for action in actions:
            try:
                action()
                print(json.dumps(["ok", ""]))
            except Exception as error:
                print(json.dumps([type(error).__name__, str(error)]))

    a = qd.ndarray(qd.f64, 4)
    later = [qd.sync, lambda: checked(-1), lambda: a[0], lambda: qd.ndarray(qd.f32, 4)]
    FAR = {FAR}
    """


def outcomes_of(process):
    assert process.returncode == 0, process.stderr
    assert "[Quadrants] error" not in process.stderr
    return [tuple(json.loads(line)) for line in process.stdout.splitlines()]


def assert_lost(outcomes, kernel):
    assert [kind for kind, _ in outcomes] == ["QuadrantsDeviceError"] * 4
    assert all("device is lost" in message and kernel in message for _, message in outcomes)


def test_trap_gives_the_same_assertion_and_then_the_device_is_lost(run_on_gpu):
    program = "outcomes(lambda: (checked(-1), qd.sync()), lambda: (checked(200), qd.sync()), *later, qd.reset)"
    passed, failed, *later, reset = outcomes_of(run_on_gpu(PRELUDE, program, assert_mode="trap"))
    assert passed == reset == ("ok", "")
    assert failed[0] == "QuadrantsAssertionError" and failed[1].endswith("\nthread 200 is 100% {wrong}")
    assert_lost(later, "checked")
    assert outcomes_of(run_on_gpu(PRELUDE, program)) == [passed, failed, *[passed] * 5]


def test_lost_device_says_so_to_a_new_program(run_on_gpu, qd_arch, simulator):
    if qd_arch == qd.amdgpu and not simulator:
        pytest.skip("whether a fault stays depends on the version of ROCm")
    program = f"outcomes(lambda: (checked(200), qd.sync()), lambda: qd.init(qd.{qd_arch.name}))"
    _, (kind, message) = outcomes_of(run_on_gpu(PRELUDE, program, assert_mode="trap"))
    assert kind == "QuadrantsDeviceError" and "device is lost" in message and "new process" in message


def test_fault_without_a_record_names_the_kernel(run_on_gpu):
    # The record of the first failure must not be taken for the fault's.
    program = "outcomes(lambda: (checked(3), qd.sync()), lambda: (stray(a, FAR), qd.sync()), *later)"
    failed, fault, *later = outcomes_of(run_on_gpu(PRELUDE, program, check_out_of_bound=False))
    assert failed[0] == "QuadrantsAssertionError"
    assert fault[0] == "QuadrantsDeviceError" and "the kernel stray" in fault[1] and "checked" not in fault[1]
    assert_lost(later, "stray")


@qd.kernel
def write(a: Array, index: qd.i32):
    a[index] = 1


@qd.kernel
def bystander(a: Array):
    a[0] = 2


@pytest.mark.qd(assert_mode="trap")
@pytest.mark.parametrize("eager", [False, True])
def test_trap_really_stops_the_driver(sim, eager):
    a = qd.ndarray(qd.f64, 4)
    bystander(a)
    sim.configure(eager=eager)
    with pytest.raises(IndexError, match=r"\b9\b"):
        write(a, 9)
        bystander(a)
        qd.sync()
    # The simulator drops its sticky error only when it is reset.
    with pytest.raises(qd.QuadrantsDeviceError):
        qd.init(qd.cfg.arch, enable_fallback=False)


@pytest.mark.qd(assert_mode="trap")
def test_trap_when_all_threads_fail_around_a_barrier(sim):
    @qd.kernel
    def check():
        qd.loop_config(block_dim=128)
        for i in range(1024):
            assert i % 2 == 0, f"{i} {3 * i}"
            block.sync()

    sim.configure(strict_barriers=True)
    check()
    with pytest.raises(qd.QuadrantsAssertionError) as caught:
        qd.sync()
    i, triple = map(int, str(caught.value).splitlines()[-1].split())
    assert i % 2 == 1 and triple == 3 * i


@pytest.mark.qd(assert_mode="trap")
def test_trap_with_a_host_array_leaves_it_as_it_was(sim):
    a = np.zeros(4)
    with pytest.raises(IndexError):
        write(a, 9)
    assert not a.any()


@pytest.mark.qd(check_out_of_bound=False, assert_mode="trap")
def test_fault_in_trap_mode_is_not_an_assertion(sim):
    with pytest.raises(qd.QuadrantsDeviceError, match="the kernel write"):
        write(np.zeros(4), FAR)


@pytest.mark.qd(check_out_of_bound=False)
def test_fault_among_several_kernels_names_them_all(sim):
    a = qd.ndarray(qd.f64, 4)
    write(a, 0)
    bystander(a)
    write(a, FAR)
    with pytest.raises(qd.QuadrantsDeviceError, match="write, bystander, which debug=True"):
        a.to_numpy()


def test_lost_device_gives_everything_back(sim, idle, qd_arch):
    qd.init(qd_arch, check_out_of_bound=False)
    a = qd.ndarray(qd.f64, 4)
    write(a, FAR)
    with pytest.raises(qd.QuadrantsDeviceError, match="the kernel write"):
        qd.sync()
    sim.reset()
    qd.reset()
    assert sim.live() == idle
