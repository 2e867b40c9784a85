"""Passing arguments, and launching from threads and processes."""

import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd
on_cpu = pytest.mark.qd(include=["cpu"])

Array = qd.types.ndarray()
HANG = 60  # seconds after which a child counts as hung


@qd.kernel
def affine(source: Array, target: Array):
    for I in qd.grouped(source):
        target[I] = 2 * source[I] + 1


@qd.kernel
def digits(a: int, b: int = 2, c: int = 3) -> int:
    return 100 * a + 10 * b + c


def identity_of(dtype):
    @qd.kernel
    def identity(x: dtype) -> dtype:
        return x

    return identity


def script(tmp_path, body):
    path = tmp_path / "program.py"
    path.write_text("import numpy as np\nimport quadrants as qd\nqd.init(log_level='warn')\n" + textwrap.dedent(body))
    return [sys.executable, str(path)]


@pytest.mark.parametrize("dtype", [qd.i8, qd.i16, qd.i32, qd.i64, qd.u8, qd.u16, qd.u32, qd.u64], ids=str)
def test_integer_arguments(dtype):
    identity, limits = identity_of(dtype), np.iinfo(dtype.numpy)
    for value in limits.min, limits.max, True, np.True_, np.int8(5), dtype.numpy.type(limits.max):
        assert identity(value) == value
    for value in limits.min - 1, limits.max + 1, 2**70, 1.0, np.float32(1), "1", None, [1]:
        with pytest.raises(qd.QuadrantsRuntimeTypeError, match="'x'"):
            identity(value)


@pytest.mark.parametrize("dtype", [qd.f32, qd.f64], ids=str)
def test_float_arguments(dtype):
    identity = identity_of(dtype)
    for value in 0.1, -0.0, np.inf, np.nan, 1e-40, 3, True, np.float16(0.5), np.int64(7):
        assert repr(identity(value)) == repr(float(dtype.numpy.type(value)))
    for value in "1", None, 1j, 10**400:
        with pytest.raises(qd.QuadrantsRuntimeTypeError):
            identity(value)


def test_vector_and_matrix_arguments():
    vector, matrix = identity_of(qd.math.vec3), identity_of(qd.types.matrix(2, 3, qd.i32))
    for make in list, tuple, np.array, qd.Vector:
        assert vector(make([1, 2.5, 3])).to_list() == [1, 2.5, 3]
    rows = [[1, 2, 3], [4, 5, 6]]
    for make in list, np.array, np.asfortranarray, qd.Matrix:
        assert matrix(make(rows)).to_list() == rows
    for identity, value in (vector, [1, 2]), (vector, 1), (vector, "abc"), (matrix, np.transpose(rows)):
        with pytest.raises(qd.QuadrantsRuntimeTypeError):
            identity(value)


def test_keyword_and_default_arguments():
    assert [digits(1), digits(1, 4), digits(1, c=5), digits(c=6, b=5, a=4)] == [123, 143, 125, 456]
    for args, kwargs in ((), {}), ((1, 2, 3, 4), {}), ((1,), {"a": 1}), ((1,), {"d": 1}), ((), {"b": 1}):
        with pytest.raises(qd.QuadrantsSyntaxError, match="digits"):
            digits(*args, **kwargs)


def test_keyword_whose_name_is_built_at_run_time():
    @qd.kernel
    def negate(value: int) -> int:
        return -value

    assert negate(**{"".join(["val", "ue"]): 3}) == -3


VIEWS = {
    "contiguous": lambda a: a,
    "strided": lambda a: a[1::2, 2::3],
    "reversed": lambda a: a[::-1, ::-1],
    "transposed": lambda a: a.T,
    "window": lambda a: a[2:-1, 3:-2],
    "column": lambda a: a[:, 4],
    "scalar": lambda a: a[3, 4, ...],
    "no rows": lambda a: a[:0],
    "no columns": lambda a: a[:, :0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_pass_without_a_copy(view):
    source = np.arange(11 * 70, dtype=np.float32).reshape(11, 70)
    target, expected = np.zeros_like(source), np.zeros_like(source)
    affine(source, np.zeros_like(source))  # The code for unit strides must not be reused.
    affine(view(source), view(target))
    view(expected)[...] = 2 * view(source) + 1
    np.testing.assert_array_equal(target, expected)


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_unaligned_arrays(dtype):
    shifted = np.zeros(70 * np.dtype(dtype).itemsize + 1, np.uint8)[1:].view(dtype)
    records = np.zeros(70, [("tag", np.uint8), ("value", dtype)])
    affine(np.arange(70, dtype=dtype), shifted)
    affine(shifted, records["value"])
    np.testing.assert_array_equal(records["value"], 4 * np.arange(70) + 3)
    assert not records["tag"].any()


@pytest.mark.parametrize("width", range(1, 6))
def test_short_last_axis(width):
    @qd.kernel
    def sums(rows: qd.types.ndarray(element_dim=1), out: Array):
        for i in rows:
            out[i] = rows[i].sum()

    source = np.arange(67 * width, dtype=np.int32).reshape(67, width)
    target, out = np.zeros_like(source), np.zeros(67, np.int32)
    affine(source, target)
    np.testing.assert_array_equal(target, 2 * source + 1)
    for rows in source, np.asfortranarray(source), source[::-1, ::-1]:
        sums(rows, out)
        np.testing.assert_array_equal(out, rows.sum(axis=1))


def test_read_only_array_can_only_be_read():
    constant, target = np.broadcast_to(np.int32(3), (5, 40)), np.zeros((5, 40), np.int32)
    affine(constant, target)
    assert (target == 7).all()
    target.flags.writeable = False
    with pytest.raises(ValueError, match="target"):
        affine(np.zeros_like(target), target)
    assert (target == 7).all()


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize(
    "make, error",
    [
        (lambda: np.zeros(4, ">f4"), ValueError),
        (lambda: np.zeros(4, np.complex64), ValueError),
        (lambda: np.zeros(4, object), ValueError),
        (lambda: np.ma.zeros(4, np.float32), TypeError),
        (lambda: [0.0] * 4, TypeError),
        (lambda: None, TypeError),
        (lambda: qd.field(qd.f32, 4), TypeError),
    ],
    ids=["byte order", "complex", "object", "masked", "list", "none", "field"],
)
def test_unsuitable_arrays_are_refused(make, error, is_warm):
    target = np.zeros(4, np.float32)
    if is_warm:
        affine(np.zeros(4, np.float32), np.zeros(4, np.float32))
        affine(qd.ndarray(qd.f32, 4), np.zeros(4, np.float32))
    with pytest.raises(error, match="source"):
        affine(make(), target)
    assert not target.any()


def test_annotation_constrains_the_array():
    @qd.kernel
    def first(a: qd.types.NDArray[qd.math.vec2, 1]) -> float:
        return a[0].y

    assert first(np.float32([[1, 2]])) == 2
    for bad in np.zeros((1, 3), np.float32), np.zeros((1, 1, 2), np.float32), np.zeros((1, 2)), qd.ndarray(qd.f32, 2):
        with pytest.raises(ValueError, match="'a'"):
            first(bad)
    with pytest.raises(TypeError, match="'a'"):
        first(qd.Vector.ndarray(2, qd.i32, 1))


@on_cpu
def test_offsets_beyond_32_bits():
    @qd.kernel
    def copy_to_last_row(a: Array):
        for j in range(a.shape[1]):
            a[a.shape[0] - 1, j] = a[0, j] + 1

    huge = np.zeros((2**16 + 3, 2**15 + 1), np.uint8)  # Untouched pages take no memory.
    huge[0] = np.arange(huge.shape[1]) % 251
    copy_to_last_row(huge)
    np.testing.assert_array_equal(huge[-1], huge[0] + 1)
    with pytest.raises(qd.QuadrantsRuntimeError):
        affine(huge.ravel(), np.zeros(1, np.uint8))


@pytest.mark.parametrize("shift", [0, 1, -1, 5, -17])
@pytest.mark.qd(include=["cpu"], cpu_max_num_threads=1)
def test_overlapping_arguments_behave_as_the_source_says(shift):
    @qd.kernel
    def chain(a: Array, b: Array):
        for i in a:
            b[i] = a[i] + 1
            b[i] = b[i] + a[i] % 3

    actual, expected = np.arange(140, dtype=np.int32), np.arange(140, dtype=np.int32)
    chain(actual.copy(), actual.copy())
    chain(actual[20:120], actual[20 + shift : 120 + shift])
    chain.__wrapped__(*(Indices(expected[start : start + 100]) for start in (20, 20 + shift)))
    np.testing.assert_array_equal(actual, expected)


class Indices:
    """An array that iterates as it does in a kernel, so that Python can run the kernel's source."""

    def __init__(self, array):
        self.array = array

    def __iter__(self):
        return iter(range(len(self.array)))

    def __getitem__(self, i):
        return self.array[i]

    def __setitem__(self, i, value):
        self.array[i] = value


@on_cpu
@pytest.mark.parametrize("kind", ["numpy", "ndarray", "view of an ndarray", "view of a field"])
def test_store_is_seen_through_another_name(kind):
    data, own, out = qd.field(qd.i32, 50), qd.ndarray(qd.i32, 50), np.zeros(50, np.int32)

    @qd.kernel
    def run(a: Array, b: Array, out: Array):
        for i in a:
            before = a[i] + data[i]
            b[i] = i + 1
            out[i] = a[i] + data[i] - before

    plain = np.zeros(50, np.int32)
    run(plain, np.zeros(50, np.int32), out)
    assert not out.any()
    a, b = {
        "numpy": (plain, plain),
        "ndarray": (own, own),
        "view of an ndarray": (own, own.to_numpy(copy=False)),
        "view of a field": (plain, data.to_numpy(copy=False)),
    }[kind]
    run(a, b, out)
    np.testing.assert_array_equal(out, np.arange(50) + 1)


@pytest.mark.parametrize("element", [(), (3,), (2, 2)])
def test_own_ndarrays(element):
    dtype = qd.types.MatrixType(element, qd.f32) if element else qd.f32
    source, target = qd.ndarray(dtype, (3, 19)), qd.ndarray(dtype, (3, 19))
    values = np.random.default_rng(0).integers(100, size=(3, 19, *element))
    source.from_numpy(values)
    affine(source, target)
    np.testing.assert_array_equal(target.to_numpy(), 2 * values + 1)


def test_only_type_and_rank_cause_a_trace():
    traces = []

    def note():
        traces.append(None)

    @qd.kernel
    def length(a: Array, more: int) -> int:
        note()
        return a.shape[0] + more

    assert [length(np.zeros(2 * n)[::2], n) for n in range(40)] == [2 * n for n in range(40)]
    assert len(traces) == 1
    assert [length(a, 0) for a in (np.zeros(3, np.int8), np.zeros((4, 2)), np.zeros(5))] == [3, 4, 5]
    assert len(traces) == 3


def test_threads_compile_launch_and_fail_independently():
    @qd.kernel
    def fill(a: Array, value: int, scale: qd.template()):
        for i in a:
            assert value >= 0, f"value {value}"
            a[i] = value * scale + i

    start = threading.Barrier(4)

    def work(thread):
        a = np.zeros(20_000, np.int32)
        start.wait()
        for value in range(20):
            fill(a, value, thread % 2 + 1)
            np.testing.assert_array_equal(a, value * (thread % 2 + 1) + np.arange(len(a)))
            with pytest.raises(qd.QuadrantsAssertionError, match=f"value {-1 - thread}"):
                fill(a, -1 - thread, 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_reset_waits_for_a_trace_in_another_thread(qd_arch):
    def init_meanwhile():
        if not other.ident:
            other.start()
            other.join(0.05)

    @qd.kernel
    def tenth() -> float:
        init_meanwhile()
        return 0.1

    other = threading.Thread(target=lambda: qd.init(qd_arch, default_fp=qd.f64))
    tenth()
    other.join()
    assert tenth() == 0.1


@on_cpu
def test_long_kernel_releases_the_gil(tmp_path):
    program = """
        import threading

        @qd.kernel
        def wait(flags: qd.types.ndarray()):
            qd.atomic_exchange(flags[0], 1)
            while qd.volatile_load(flags[1]) == 0:
                pass

        flags = np.zeros(2, np.int32)
        thread = threading.Thread(target=wait, args=(flags,))
        thread.start()
        while thread.is_alive() and not flags[0]:
            pass
        flags[1] = 1
        thread.join()
        print(flags.tolist())
        """
    assert subprocess.check_output(script(tmp_path, program), text=True, timeout=HANG) == "[1, 1]\n"


@on_cpu
def test_kernels_run_and_compile_after_fork(tmp_path):
    program = """
        import os, signal

        @qd.kernel
        def total(n: int, scale: qd.template()) -> qd.i64:
            result = qd.i64(0)
            for i in range(n):
                result += i % 7 * scale
            return result

        n = 7_000_000
        assert total(n, 1) == 3 * n
        if os.fork() == 0:
            signal.alarm(50)
            os._exit(0 if (total(n, 1), total(n, 2)) == (3 * n, 6 * n) else 1)
        print(os.wait()[1], total(n, 3) == 9 * n)
        """
    assert subprocess.check_output(script(tmp_path, program), text=True, timeout=HANG) == "0 True\n"


@on_cpu
@pytest.mark.parametrize("parallel", [False, True])
def test_ctrl_c_stops_an_endless_kernel(tmp_path, parallel):
    shared = np.memmap(tmp_path / "flags", np.int32, "w+", shape=2)
    program = f"""
        import signal

        signal.signal(signal.SIGINT, signal.default_int_handler)  # It is ignored in a background job.

        @qd.kernel
        def spin(flags: qd.types.ndarray()) -> int:
            qd.loop_config(serialize={not parallel})
            for i in range(1000):
                qd.atomic_exchange(flags[0], 1)
                while qd.volatile_load(flags[1]) == 0:
                    pass
            return 5

        flags = np.memmap({str(shared.filename)!r}, np.int32, "r+")
        try:
            spin(flags)
        except KeyboardInterrupt:
            flags[1] = 1
            print("interrupted", spin(flags))
        """
    with subprocess.Popen(script(tmp_path, program), stdout=subprocess.PIPE, text=True) as child:
        try:
            for _ in range(HANG * 20):
                if shared[0] or child.poll() is not None:
                    break
                time.sleep(0.05)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=HANG)[0] == "interrupted 5\n"
        finally:
            child.kill()
