"""Other libraries' arrays on GPUs: the order of streams, and arrays that are on the wrong device."""

import ctypes
import gc

import numpy as np
import pytest

import quadrants as qd
from producers import Array, NativeArray, SideStream, consume, inspect
from simulator import LIBRARIES

pytestmark = pytest.mark.qd(include=qd.gpu)

AnyArray = qd.types.ndarray()


@qd.kernel
def increment(a: AnyArray):
    for i in a:
        a[i] += 1


@pytest.fixture
def side(sim):
    stream = SideStream(sim.vendor)
    yield stream
    NativeArray.current_stream = None
    stream.destroy()


def copies_and_waits(sim):
    return [call for call in sim.calls() if any(word in call for word in ("HtoD", "DtoH", "Synchronize", "Event"))]


def test_default_stream_needs_no_copy_wait_or_event(sim):
    array = NativeArray(qd.ndarray(qd.u8, 4))
    increment(array)
    sim.clear_calls()
    increment(array)
    assert copies_and_waits(sim) == []
    assert array.streams == []


def test_launch_is_ordered_with_the_current_stream_both_ways(sim, side):
    own, seen = qd.ndarray(qd.u8, 4), qd.ndarray(qd.u8, 4)
    increment(own)
    qd.sync()
    NativeArray.current_stream = side.handle
    for value in (5, 20):
        side.set_bytes(own, value)
        increment(NativeArray(own))
        side.copy(seen, own)
        # As a caching allocator's next customer would.
        side.set_bytes(own, 99)
        side.synchronize()
        assert seen.to_numpy().tolist() == [value + 1] * 4
        assert own.to_numpy().tolist() == [99] * 4


def test_containers_follow_the_current_stream_once_a_library_is_known(side):
    own = qd.ndarray(qd.u8, 4)
    increment(NativeArray(own))
    qd.sync()
    NativeArray.current_stream = side.handle
    side.set_bytes(own, 5)
    increment(own)
    assert own[0] == 6
    side.set_bytes(own, 8)
    assert own.to_numpy().tolist() == [8] * 4


def test_streams_of_the_simulator_are_not_ordered_by_themselves(side):
    own = qd.ndarray(qd.u8, 4)
    qd.sync()
    side.set_bytes(own, 5)
    assert own[0] == 0


def test_launch_finishes_if_the_library_does_not_tell_its_stream(sim):
    array = Array(qd.ndarray(qd.u8, 4))
    increment(array)
    assert sim.pending() == 0
    assert set(array.streams) == {1 if sim.vendor == "cuda" else 0}


def test_consumer_stream_waits_for_our_launches(side):
    own, seen = qd.ndarray(qd.u8, 4), qd.ndarray(qd.u8, 4)
    qd.sync()
    increment(own)
    own.__dlpack__(stream=side.handle)
    side.copy(seen, own)
    side.synchronize()
    assert seen.to_numpy().tolist() == [1] * 4


def test_view_holds_its_memory_and_no_more(sim, idle, qd_arch):
    qd.init(qd_arch)
    managed = consume(qd.ndarray(qd.i32, 4).to_dlpack(versioned=True))
    qd.ndarray(qd.i32, 4).to_dlpack()
    qd.reset()
    gc.collect()
    assert sim.live().device_allocations == idle.device_allocations + 1
    managed.deleter(ctypes.addressof(managed))
    assert sim.live() == idle


def test_handled_error_is_not_left_for_another_library(sim):
    if sim.vendor != "amdgpu":
        pytest.skip("only HIP keeps a last error")
    sim.configure(memory_bytes=2**20)
    with pytest.raises(qd.QuadrantsRuntimeError, match="out of memory"):
        qd.ndarray(qd.u8, 2**21)
    assert ctypes.CDLL(LIBRARIES["amdgpu"]).hipGetLastError() == 0


class Survivor:
    """The memory of an ndarray, after a reset."""

    def __init__(self, values):
        array = qd.ndarray(qd.i32, len(values))
        array.from_numpy(np.array(values))
        self.capsule, self.device = array.to_dlpack(versioned=True), array.__dlpack_device__()

    def view(self, count, start=0, step=1, kind=Array, **options):
        data = inspect(self.capsule).tensor.data + 4 * start
        where = {"device_type": self.device[0], "device_id": self.device[1]}
        return kind(np.zeros(1, np.int32), (count,), (step,), data=data, **where, **options)

    def read(self, count):
        @qd.kernel
        def copy(to: AnyArray, source: AnyArray):
            for i in to:
                to[i] = source[i]

        values = np.zeros(count, np.int32)
        copy(values, self.view(count))
        return values.tolist()


@pytest.fixture(params=["cpu", "second GPU"])
def elsewhere(request, qd_arch, monkeypatch):
    """Twelve numbers on the first GPU, while kernels run on another device."""
    survivor = Survivor(range(12))
    if request.param != "cpu":
        monkeypatch.setenv("QD_VISIBLE_DEVICE", "1")
        if reason := qd_arch.unavailable_reason():
            pytest.skip(reason)
    qd.init(qd.cpu if request.param == "cpu" else qd_arch, enable_fallback=False)
    return survivor


def test_array_on_another_device_is_copied_over_and_back(elsewhere):
    increment(elsewhere.view(3, start=10, step=-4))
    increment(elsewhere.view(0))
    increment(elsewhere.view(1, kind=NativeArray))
    assert elsewhere.read(12) == [1, 1, 3, 3, 4, 5, 7, 7, 8, 9, 11, 11]
    with pytest.raises(ValueError, match="read-only"):
        increment(elsewhere.view(3, flags=1))


def test_arrays_on_another_device_still_overlap(elsewhere):
    @qd.kernel
    def shift(to: AnyArray, source: AnyArray):
        for i in to:
            to[i] = source[i] + 10

    shift(elsewhere.view(5, start=1), elsewhere.view(5))
    assert elsewhere.read(7) == [0, 10, 20, 30, 40, 50, 6]


def test_failed_kernel_leaves_what_it_wrote_on_another_device(elsewhere):
    @qd.kernel
    def fail(a: AnyArray):
        a[0] = 7
        assert a[1] < 0

    with pytest.raises(AssertionError):
        fail(elsewhere.view(2))
    assert elsewhere.read(2) == [7, 1]


def test_copy_from_another_device_follows_the_current_stream(side):
    own = qd.ndarray(qd.i32, 2)
    qd.sync()
    side.set_bytes(own, 1)
    survivor = Survivor([0])
    survivor.capsule = own.to_dlpack(versioned=True)
    qd.init(qd.cpu)
    NativeArray.current_stream = side.handle
    increment(survivor.view(2, kind=NativeArray))
    assert survivor.read(2) == [0x01010102] * 2
