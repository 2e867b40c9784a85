"""Assertions, bounds checks and division checks."""

import contextlib
import pathlib
import re

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd

Array = qd.types.ndarray()
N = 37
SOURCE = pathlib.Path(__file__).read_text().splitlines()


class Failure:
    message = ""

    def mentions(self, *words):
        """Whether each word or number stands alone in the message, outside the lines that give locations."""
        text = "\n".join(line for line in self.message.splitlines() if line.strip() not in map(str.strip, SOURCE))
        text = re.sub(rf"\S*{re.escape(pathlib.Path(__file__).name)}\W+(line )?\d+", "", text)
        return all(re.search(rf"(?<![\w-]){re.escape(str(word))}(?!\w)", text) for word in words)

    def points_at(self, *tags):
        """Whether the message gives this file and the number of each line that ends with the comment `# tag`."""
        lines = [next(n for n, line in enumerate(SOURCE, 1) if line.endswith(f"# {tag}")) for tag in tags]
        return all(re.search(rf"{re.escape(__file__)}\W+(line )?{line}\b", self.message) for line in lines)


@contextlib.contextmanager
def fails(also=AssertionError):
    failure = Failure()
    with pytest.raises(qd.QuadrantsAssertionError) as caught:
        yield failure
        qd.sync()  # a GPU reports at the next synchronisation
    assert isinstance(caught.value, also)
    failure.message = str(caught.value)


def arange(n=N):
    return np.arange(n, dtype=np.int32)


def test_assert_defaults_to_the_source_of_its_condition():
    @qd.kernel
    def check(count: qd.i32):
        assert count * 2 < 10  # plain assert

    check(4)
    with fails(qd.QuadrantsRuntimeError) as failure:
        check(5)
    assert "count * 2 < 10" in failure.message
    assert failure.points_at("plain assert")


def test_assert_messages_hold_the_values_of_the_failing_lane():
    @qd.kernel
    def check(a: Array, form: qd.template()):
        for i in a:
            if qd.static(form == "constant"):
                assert a[i] != 21, "100% " + "wrong"
            elif qd.static(form == "f-string"):
                assert a[i] != 21, f"item {i} is {a[i] / 2:.2f} in {qd.Vector([i, -i])}"
            else:
                assert a[i] != 21, "item %d is %f" % (i, a[i] / 2)

    expected = {"constant": "100% wrong", "f-string": "item 21 is 10.50 in [21, -21]", "%": "item 21 is 10.500000"}
    for form, text in expected.items():
        with fails() as failure:
            check(arange(), form)
        assert text in failure.message


def test_failure_gives_the_chain_of_inlined_calls():
    @qd.func
    def innermost(a: Array, i):
        return a[i]  # chain innermost

    @qd.func
    def middle(a: Array, i):
        return innermost(a, i)  # chain middle

    @qd.kernel
    def outermost(a: Array, good: qd.i32, bad: qd.i32) -> qd.i32:
        first = middle(a, good)  # chain innocent
        return first + middle(a, bad)  # chain outermost

    with fails(IndexError) as failure:
        outermost(arange(), 0, N)
    assert failure.points_at("chain innermost", "chain middle", "chain outermost")
    assert not failure.points_at("chain innocent")
    assert all(name in failure.message for name in ("innermost", "middle", "outermost"))


def test_bounds_error_names_array_axis_index_and_extent():
    @qd.kernel
    def read(density: Array, i: qd.i32, j: qd.i32, k: qd.i32) -> qd.f32:
        return density[i, j, k]  # bounds read

    density = np.ones((11, 13, 17), np.float32)
    assert read(density, 10, 12, 16) == 1
    # The middle two would land inside the buffer, so each axis needs its own check.
    for index, axis in [((23, 5, 5), 0), ((5, 19, 5), 1), ((5, 5, -4), 2), ((5, 5, -(2**31)), 2)]:
        with fails(IndexError) as failure:
            read(density, *index)
        assert failure.mentions("density", axis, index[axis], density.shape[axis]), failure.message
        assert failure.points_at("bounds read")


def test_field_bounds():
    pressure = qd.field(qd.f32, (7, 9))

    @qd.kernel
    def write(j: qd.i32):
        pressure[3, j] = 1  # field write

    with fails(IndexError) as failure:
        write(12)
    assert failure.mentions("pressure", 1, 12, 9), failure.message
    assert failure.points_at("field write")
    assert not pressure.to_numpy().any()


@pytest.mark.parametrize("index", [2**32 + 1, -(2**32)])
def test_wide_index_is_checked_before_it_is_narrowed(index):
    @qd.kernel
    def read(a: Array, i: qd.i64) -> qd.i32:
        return a[i]

    with fails(IndexError):
        read(arange(), index)


@pytest.mark.parametrize("access", ["load", "store", "add"])
@pytest.mark.parametrize("pattern", ["contiguous", "reversed", "strided", "gathered", "uniform"])
def test_every_kind_of_access_is_checked(pattern, access):
    @qd.kernel
    def touch(a: Array, index: Array, out: Array, shift: qd.i32):
        for i in index:
            j = N - 1
            if qd.static(pattern == "contiguous"):
                j = i
            elif qd.static(pattern == "reversed"):
                j = N - 1 - i
            elif qd.static(pattern == "strided"):
                j = 2 * (i // 2)
            elif qd.static(pattern == "gathered"):
                j = index[i]
            if qd.static(access == "load"):
                out[i] = a[j + shift]
            elif qd.static(access == "store"):
                a[j + shift] = 1
            else:
                a[j + shift] += 1

    buffer = np.zeros(3 * N, np.int32)
    arguments = buffer[N : 2 * N], np.random.default_rng(0).permutation(arange()), arange()
    touch(*arguments, 0)
    for shift, culprit in [(1, N), (-N if pattern == "uniform" else -1, -1)]:
        with fails(IndexError) as failure:
            touch(*arguments, shift)
        assert failure.mentions(culprit), failure.message
    assert not buffer[:N].any() and not buffer[2 * N :].any()


@pytest.mark.parametrize("length", [3, 40])
def test_local_vector_bounds(length):
    @qd.kernel
    def touch(out: Array, write_at: qd.i32, read_at: qd.i32):
        for i in out:
            v = qd.Vector.zero(qd.i32, length)
            v[write_at if i == 20 else 0] = i
            out[i] = v[read_at if i == 30 else 0]

    touch(arange(), length - 1, length - 1)
    for write_at, read_at, culprit in [(length + 5, 0, length + 5), (0, -2, -2)]:
        with fails(IndexError) as failure:
            touch(arange(), write_at, read_at)
        assert failure.mentions(culprit, length), failure.message


def test_matrix_element_bounds_are_per_axis():
    @qd.kernel
    def read(a: qd.types.ndarray(element_dim=2), i: qd.i32, j: qd.i32) -> qd.f32:
        return a[0][i, j]

    a = np.ones((4, 3, 3), np.float32)
    assert read(a, 2, 2) == 1
    for index in [(0, 3), (3, 0), (1, -1)]:
        with fails(IndexError):
            read(a, *index)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64])
def test_integer_division_by_zero(dtype):
    @qd.kernel
    def divide(a: Array, b: Array, remainder: qd.template()):
        for i in a:
            if qd.static(remainder):
                a[i] = a[i] % b[i]  # zero remainder
            else:
                a[i] = a[i] // b[i]  # zero quotient

    b = np.ones(N, dtype)
    b[N - 1] = 0
    for remainder, tag in [(False, "zero quotient"), (True, "zero remainder")]:
        with fails(ZeroDivisionError) as failure:
            divide(np.ones(N, dtype), b, remainder)
        assert failure.points_at(tag)


def test_float_division_by_zero_is_not_a_failure():
    @qd.kernel
    def divide(a: qd.i32, b: qd.i32) -> qd.f32:
        return a / b

    assert divide(-1, 0) == -np.inf


def test_integer_power_with_a_negative_exponent():
    @qd.kernel
    def power(base: qd.i32, exponent: qd.i32) -> qd.i32:
        return base**exponent  # negative exponent

    assert power(2, 3) == 8
    with fails() as failure:
        power(2, -1)
    assert failure.points_at("negative exponent")


def test_inactive_lanes_never_fail():
    @qd.func
    def element_or_zero(a: Array, i):
        if i >= a.shape[0]:
            return 0
        return a[i]

    @qd.kernel
    def guarded(a: Array, out: Array):
        for i in range(out.shape[1]):
            n, divisor = a.shape[0], i % 3
            if i < n:
                assert i < n
                out[0, i] = a[i]
            out[1, i] = a[i] if i < n else 0
            out[2, i] = qd.select(i < n, a[i], 0)
            out[3, i] = i < n and a[i]
            out[4, i] = element_or_zero(a, i)
            k = i
            while k < n:
                out[5, i] = a[k]
                k += n
            if divisor == 0:
                continue
            out[6, i] = 6 // divisor + 2 ** (divisor - 1)

    out = np.zeros((7, N), np.int32)
    guarded(arange(21), out)
    assert out[:6].tolist() == [list(range(21)) + [0] * (N - 21)] * 6
    assert out[6].tolist() == [[0, 7, 5][i % 3] for i in range(N)]


def test_uniform_checks_do_not_fail_when_no_lane_reaches_them():
    @qd.kernel
    def guarded(a: Array, n: qd.i32, zero: qd.i32):
        for i in range(n):
            if a[i] < 0:
                assert zero != 0
                a[1000] += 1 // zero
            for _ in range(zero):
                a[i] = a[2000]
        for _ in range(zero):
            a[3000] += 1 % zero

    a = arange()
    guarded(a, N, 0)
    np.testing.assert_array_equal(a, arange())


def test_constant_index_and_divisor_fail_only_when_executed():
    @qd.kernel
    def total(count: qd.i32, first_divisor: qd.i32) -> qd.i32:
        v = qd.Vector([1, 2, 3])
        result = 0
        for k in qd.static(range(4)):
            if k < count:
                result += v[k]
            if k >= first_divisor:
                result += qd.i32(60) // k
        return result

    assert total(3, 1) == 6 + 110
    with fails(IndexError):
        total(4, 1)
    with fails(ZeroDivisionError):
        total(3, 0)


def test_break_stops_a_loop_before_it_goes_out_of_bounds():
    @qd.kernel
    def search(a: Array, out: Array):
        for i in out:
            for j in range(1000):
                if a[j] == i:
                    out[i] = j
                    break

    out = arange()
    search(arange()[::-1].copy(), out)
    np.testing.assert_array_equal(out, arange()[::-1])


def test_nothing_follows_a_failure_in_its_iteration_or_in_later_stages():
    @qd.kernel
    def stages(a: Array, b: Array):
        for i in a:
            assert i != 20
            a[i] = 1
        b[0] = 1
        for i in b:
            b[i] = 2

    a, b = np.zeros((2, N), np.int32)
    with fails():
        stages(a, b)
    assert a[20] == 0
    assert not b.any()


def test_failure_ends_an_endless_loop():
    @qd.kernel
    def run_off(a: Array):
        for i in a:
            k = i
            while a[k] >= 0:
                k += 1

    with fails(IndexError):
        run_off(arange())


def test_one_consistent_failure_is_reported_when_every_thread_fails():
    @qd.kernel
    def check(n: qd.i32):
        for i in range(n):
            assert i < 0, f"<{i} {i * 3}>"

    with fails() as failure:
        check(1_000_000)
    ((i, triple),) = re.findall(r"<(\d+) (\d+)>", failure.message)
    assert int(triple) == 3 * int(i)


def test_runtime_is_usable_after_failures():
    kept = qd.field(qd.i32, N)
    kept.fill(2)

    @qd.kernel
    def total(n: qd.i32) -> qd.i32:
        result = 0
        for i in range(n):
            result += kept[i]
        return result

    for n in [N + 1, 1_000_000, N + 1]:
        with fails(IndexError):
            total(n)
        assert total(N) == 2 * N


@pytest.mark.qd(assertions=False)
def test_assertions_can_be_turned_off_without_the_other_checks():
    @qd.kernel
    def read(a: Array, i: qd.i32) -> qd.i32:
        assert i < 0
        return a[i]

    assert read(arange(), 5) == 5
    with fails(IndexError):
        read(arange(), N)


@pytest.mark.qd(check_out_of_bound=False)
def test_bounds_checks_can_be_turned_off_without_the_other_checks():
    @qd.kernel
    def read(a: Array, j: qd.i32) -> qd.i32:
        assert j >= 0
        return a[0, j]

    # Past the end of the row, but still inside the buffer.
    a = arange(6).reshape(2, 3)
    assert read(a, 4) == 4
    with fails():
        read(a, -1)
