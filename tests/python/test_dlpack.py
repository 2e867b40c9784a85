"""DLPack without PyTorch: our capsules, and other libraries' arrays as arguments."""

import ctypes
import gc
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import quadrants as qd
from producers import CPU, CUDA, IS_COPIED, READ_ONLY, ROCM, VULKAN, Array, NativeArray, OldArray, consume, inspect

AnyArray = qd.types.ndarray()
on_cpu = pytest.mark.qd(include=["cpu"])
either_protocol = pytest.mark.parametrize("wrap", [Array, NativeArray])


@qd.kernel
def increment(a: AnyArray):
    for I in qd.grouped(a):
        a[I] += 1


@qd.kernel
def total(a: AnyArray) -> qd.i32:
    result = 0
    for I in qd.grouped(a):
        result += a[I]
    return result


def counting(n):
    array = qd.ndarray(qd.i32, n)
    array.from_numpy(np.arange(n))
    return array


@pytest.mark.parametrize("wrap", [Array, NativeArray, OldArray])
def test_arrays_on_the_device_and_on_the_host(qd_arch, wrap):
    own, host = counting(5), np.arange(5, dtype=np.int32)
    for _ in range(2):
        increment(wrap(own))
        increment(wrap(host))
    assert own.to_numpy().tolist() == host.tolist() == [2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("shape", "strides", "start", "touched"),
    [
        ((2, 3), (), 0, range(6)),
        ((3, 2), (1, 6), 1, [1, 2, 3, 7, 8, 9]),
        ((4,), (-3,), 11, [2, 5, 8, 11]),
        ((1, 2), (2**61 + 1, 1), 3, [3, 4]),
        ((), (), 7, [7]),
        ((0, 4), (4, 1), 0, []),
    ],
)
def test_strides_and_offsets(qd_arch, shape, strides, start, touched):
    own = qd.ndarray(qd.i32, 12)
    increment(Array(own, shape, strides, byte_offset=4 * start))
    assert np.flatnonzero(own.to_numpy()).tolist() == list(touched)


def test_vector_elements_in_rows_that_are_not_aligned(qd_arch):
    @qd.kernel
    def reverse(a: qd.types.ndarray(qd.math.ivec4, 1)):
        for i in a:
            a[i] = a[i].wzyx

    own, expected = counting(15), np.arange(15).reshape(3, 5)
    reverse(Array(own, (3, 4), (5, 1)))
    expected[:, :4] = expected[:, 3::-1].copy()
    assert own.to_numpy().tolist() == expected.ravel().tolist()


def test_overlap_with_our_own_array(qd_arch):
    @qd.kernel
    def shift(to: AnyArray, source: AnyArray):
        for i in to:
            to[i] = source[i] + 10

    own = counting(40)
    shift(Array(own, (39,), (1,), byte_offset=4), own)
    assert own.to_numpy().tolist() == list(range(0, 400, 10))


@either_protocol
@pytest.mark.parametrize("flag", [READ_ONLY, IS_COPIED])
def test_read_only_arrays_and_copies_are_only_read(qd_arch, wrap, flag):
    own = counting(4)
    increment(wrap(own))
    assert total(wrap(own, flags=flag)) == 10
    with pytest.raises(ValueError, match="writes to 'a', but that array is read-only"):
        increment(wrap(own, flags=flag))


def test_unaligned_array(qd_arch):
    own = qd.ndarray(qd.u8, 12)
    unaligned = Array(own, (2,), (1,), byte_offset=1, code=0, bits=32)
    if qd_arch == qd.cpu:
        increment(unaligned)
        assert np.flatnonzero(own.to_numpy()).tolist() == [1, 5]
    else:
        increment(Array(counting(2)))
        with pytest.raises(ValueError, match=r"parameter 'a' of increment.*not a multiple of 4 bytes"):
            increment(unaligned)
        assert not own.to_numpy().any()


@on_cpu
@either_protocol
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"device_type": VULKAN}, "DLPack type 7"),
        ({"lanes": 4}, "unsupported type"),
        ({"code": 5, "bits": 64}, "unsupported type"),
        ({"bits": 0}, "unsupported type"),
        ({"shape": (-1,)}, "negative extent"),
        ({"ndim": -1}, "no valid shape"),
        ({"data": None}, "no memory"),
        ({"major": 2}, "version 2 of DLPack"),
        ({"shape": (2**31,), "strides": (0,)}, "indices are i32"),
    ],
)
def test_bad_descriptions_are_refused(wrap, fault, reason):
    host = np.zeros(4, np.int32)
    increment(wrap(host))
    with pytest.raises(ValueError, match=reason):
        increment(wrap(host, **fault))
    assert host.tolist() == [1] * 4


@on_cpu
def test_a_failing_producer():
    class Moody(Array):
        def capsule(self):
            return self.mood()

    def fail(error):
        raise error

    array = Moody(np.zeros(1, np.int32))
    array.mood = super(Moody, array).capsule
    increment(array)
    for mood, error, reason in [
        (lambda: fail(BufferError("not today")), ValueError, "'a' of increment cannot take this Moody: not today"),
        (lambda: 3, ValueError, "did not return an unused DLPack capsule"),
        (lambda: fail(KeyboardInterrupt()), KeyboardInterrupt, None),
    ]:
        array.mood = mood
        with pytest.raises(error, match=reason):
            increment(array)


@on_cpu
@pytest.mark.parametrize("wrap", [Array, NativeArray, OldArray])
def test_loans_are_returned(wrap):
    host, other = np.zeros(4, np.int32), np.zeros(4, np.complex64)
    references = [weakref.ref(host), weakref.ref(other)]
    increment(wrap(host))
    increment(wrap(host.reshape(2, 2)))
    with pytest.raises(ValueError, match="unsupported type"):
        increment(wrap(other))
    del host, other
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@on_cpu
def test_a_field_is_still_not_an_ndarray():
    with pytest.raises(qd.QuadrantsRuntimeTypeError, match="needs an ndarray"):
        increment(qd.field(qd.i32, 3))


def test_capsule_describes_the_container(qd_arch):
    field = qd.Vector.field(2, qd.i16, (3, 4), layout=qd.Layout.SOA)
    assert '"dltensor"' in repr(field.to_dlpack())
    managed = inspect(field.to_dlpack(versioned=True))
    tensor = managed.tensor
    device = {qd.cpu: CPU, qd.cuda: CUDA, qd.amdgpu: ROCM}[qd_arch], 0
    assert (managed.major, managed.flags) == (1, 0)
    assert (tensor.device_type, tensor.device_id) == field.__dlpack_device__() == device
    assert (tensor.code, tensor.bits, tensor.lanes) == (0, 16, 1)
    assert (tensor.shape[: tensor.ndim], tensor.strides[: tensor.ndim]) == ([3, 4, 2], [4, 1, 12])


def test_copies_through_the_protocol(qd_arch):
    own = counting(3)
    on_host = np.from_dlpack(own, device="cpu", copy=True)
    copied = inspect(own.__dlpack__(max_version=(1, 0), copy=True))
    increment(own)
    assert on_host.tolist() == [0, 1, 2]
    assert copied.flags == IS_COPIED
    assert total(Array(own, data=copied.tensor.data)) == 3
    with pytest.raises(BufferError, match="only as a copy on the CPU"):
        own.__dlpack__(dl_device=(VULKAN, 0))
    if qd_arch != qd.cpu:
        with pytest.raises(BufferError):
            own.__dlpack__(dl_device=(CPU, 0), copy=False)


@on_cpu
def test_numpy_views_a_container_through_a_reset():
    own = counting(3)
    view = np.from_dlpack(own)
    view[0] = 7
    increment(own)
    with pytest.raises(ValueError, match="stream must be None"):
        own.__dlpack__(stream=5)
    qd.reset()
    with pytest.raises(qd.QuadrantsRuntimeError, match="freed"):
        own.to_dlpack()
    del own
    gc.collect()
    assert view.tolist() == [8, 2, 3]


def test_deleter_runs_on_another_thread_without_the_gil(qd_arch):
    managed = consume(counting(3).to_dlpack(versioned=True))
    address = managed.tensor.data
    qd.init(qd_arch)
    assert total(Array(counting(3), data=address)) == 3
    thread = threading.Thread(target=managed.deleter, args=(ctypes.addressof(managed),))
    thread.start()
    thread.join()


def test_deleter_runs_after_python_has_ended_and_torch_is_never_imported(qd_arch, tmp_path):
    (tmp_path / "program.py").write_text(f"""
import ctypes, sys
sys.path[:0] = {sys.path!r}
import numpy as np
import quadrants as qd
from producers import Array, consume
from quadrants.lang.util import has_pytorch

@qd.kernel
def first(a: qd.types.ndarray()) -> int:
    return a[0]

qd.init(qd.{qd_arch.name}, enable_fallback=False)
own = qd.ndarray(int, 3)
has_pytorch()
assert first(Array(own)) == 0 and "torch" not in sys.modules
unused = own.to_dlpack()
managed = consume(own.to_dlpack(versioned=True))
ctypes.CDLL(None)["__cxa_atexit"](managed.deleter, ctypes.byref(managed), None)
""")
    process = subprocess.run([sys.executable, tmp_path / "program.py"], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
