"""Branches, loops and lazy operators, mostly with lanes that disagree."""

import itertools

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd

Array = qd.types.ndarray()
N = 37  # more than two of the widest vectors, and a multiple of none


def zeros(*shape):
    return np.zeros(shape, np.int32)


def check_against_python(function):
    """`function(i)` is valid both as Python and as a func. Compare the two for each `i`."""
    inlined = qd.func(function)

    @qd.kernel
    def apply(out: Array):
        for i in out:
            out[i] = inlined(i)

    out = zeros(N)
    apply(out)
    assert out.tolist() == [function(i) for i in range(N)]


def test_if_elif_else():
    def classify(i):
        result = -1
        if i % 15 == 0:
            result = 15
        elif i % 5 == 0:
            result = 5
        elif i % 3 == 0:
            if i > 20:
                result = 30
        else:
            result = i
        return result

    check_against_python(classify)


def test_while_with_varying_trip_count():
    def collatz_steps(i):
        value, steps = i + 1, 0
        while value != 1:
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            steps += 1
        return steps

    check_against_python(collatz_steps)


def test_for_with_varying_and_empty_bounds():
    def total(i):
        result = 0
        for j in range(i % 7 - 2, 20 - i):
            result = result * 3 % 1009 + j
        return result

    check_against_python(total)


def test_break_and_continue_affect_only_the_innermost_loop():
    def search(i):
        result = 0
        for j in range(8):
            if (i + j) % 3 == 0:
                continue
            k = 0
            while True:
                k += 1
                if k == j:
                    continue
                if k * j + k > i:
                    break
                result += k
            if result > 60:
                break
            result += 10 * k
        return result

    check_against_python(search)


def test_uniform_counter_keeps_its_value_from_when_the_lane_left():
    def first_square_above(i):
        k = 0
        while k < 5:
            if k * k > i:
                break
            k += 1
        return k

    check_against_python(first_square_above)


def test_loop_carried_values_swap():
    def fibonacci(i):
        a, b = 0, 1
        for _ in range(i):
            a, b = b, a + b
        return a

    check_against_python(fibonacci)


def test_range_bounds_are_evaluated_once():
    def count(i):
        limit, trips = i % 5, 0
        for _ in range(limit):
            limit += 1
            trips += 1
        return 100 * limit + trips

    check_against_python(count)


def test_inner_range_with_a_step():
    def total(i):
        result = 0
        for j in range(1, i, 3):
            result += j
        for j in range(i, 2, -4):
            result += 100 * j
        for j in range(0, 20, i + 1):
            result += 10000 * j
        return result

    check_against_python(total)


def test_chained_and_walrus_assignment():
    def compute(i):
        a = b = i * 2
        b += 1
        c = (d := a + b) * 2
        return c + d + a

    check_against_python(compute)


@pytest.mark.parametrize("start, stop, step", [(0, 50, 3), (49, -1, -1), (45, 3, -7), (5, 5, 2), (9, 2, 1)])
def test_parallel_range_with_a_step(start, stop, step):
    @qd.kernel
    def mark(start: qd.i32, stop: qd.i32, step: qd.i32, out: Array):
        for i in range(start, stop, step):
            out[i] += 1

    out = zeros(50)
    mark(start, stop, step, out)
    assert out.tolist() == [int(i in range(start, stop, step)) for i in range(50)]


def test_parallel_range_visits_each_index_once():
    @qd.kernel
    def mark(start: qd.i32, stop: qd.i32, out: Array):
        for i in range(start, stop):
            out[i + 5] += 1

    for start, stop in [(0, 0), (3, 1), (0, 1), (-5, 2), (1, 17), (0, 32), (3, 36), (7, 100_003)]:
        out, expected = zeros(100_020), zeros(100_020)
        mark(start, stop, out)
        expected[start + 5 : stop + 5] = 1
        np.testing.assert_array_equal(out, expected)


def test_ranges_at_the_ends_of_i32():
    @qd.kernel
    def total(start: qd.i32, stop: qd.i32) -> qd.i64:
        result = qd.i64(0)
        for i in range(start, stop):
            result += i
        return result

    for start, stop in [(2**31 - 20, 2**31 - 1), (-(2**31), -(2**31) + 19), (2**31 - 1, -(2**31))]:
        assert total(start, stop) == sum(range(start, stop))


def test_continue_in_a_parallel_loop():
    @qd.kernel
    def fill(out: Array):
        for i in out:
            out[i] = 1
            if i % 3 == 0:
                continue
            out[i] = 2

    out = zeros(N)
    fill(out)
    assert out.tolist() == [1 if i % 3 == 0 else 2 for i in range(N)]


def test_ndrange_in_three_dimensions():
    @qd.kernel
    def mark(a: qd.i32, b: qd.i32, c: qd.i32, out: Array):
        for i, j, k in qd.ndrange(a, (1, b), (2, c)):
            out[i, j, k] += 10000 * i + 100 * j + k

    for a, b, c in [(3, 4, 21), (5, 6, 3), (5, 6, 5), (0, 6, 21), (3, -2, -4)]:
        out, expected = zeros(5, 6, 21), zeros(5, 6, 21)
        mark(a, b, c, out)
        for i, j, k in itertools.product(range(a), range(1, b), range(2, c)):
            expected[i, j, k] = 10000 * i + 100 * j + k
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("axes", [None, (1, 0)])
def test_serial_ndrange_order(axes):
    @qd.kernel
    def record(out: Array):
        for _ in range(1):
            position = 0
            for i, j in qd.ndrange(2, (1, 4), axes=axes):
                out[position] = 10 * i + j
                position += 1

    out = zeros(6)
    record(out)
    assert out.tolist() == ([1, 2, 3, 11, 12, 13] if axes is None else [1, 11, 2, 12, 3, 13])


def test_break_leaves_a_whole_inner_ndrange():
    @qd.kernel
    def count(out: Array):
        for n in out:
            for i, j in qd.ndrange(5, 4):
                if 4 * i + j == n:
                    break
                out[n] += 1

    out = zeros(N)
    count(out)
    assert out.tolist() == [min(n, 20) for n in range(N)]


def test_ndrange_on_the_host():
    assert [tuple(index) for index in qd.ndrange(2, (1, 3))] == [(0, 1), (0, 2), (1, 1), (1, 2)]


def test_loops_over_containers():
    field = qd.field(qd.i32, (3, 19))

    @qd.kernel
    def fill(out: Array):
        for i, j in field:
            field[i, j] = 100 * i + j
        for index in qd.grouped(out):
            out[index] = field[index] + index[0]
        for index in qd.grouped(qd.ndrange(2, 18)):
            out[index + qd.Vector([1, 1])] *= -1

    out = zeros(3, 19)
    fill(out)
    expected = np.add.outer(101 * np.arange(3), np.arange(19))
    expected[1:, 1:] *= -1
    np.testing.assert_array_equal(out, expected)


def test_stages_run_in_order():
    @qd.kernel
    def stages(a: Array, b: Array, count: Array):
        for i in a:
            a[i] = i
        count[0] += a[a.shape[0] - 1] // 2
        for i in a:
            b[i] = a[a.shape[0] - 1 - i]
        for i in range(count[0]):
            a[i] = -b[i + 1]

    n = 10_001
    a, b, count = zeros(n), zeros(n), zeros(1)
    stages(a, b, count)
    assert count[0] == n // 2
    np.testing.assert_array_equal(b, np.arange(n)[::-1])
    np.testing.assert_array_equal(a, [-(n - 2 - i) if i < n // 2 else i for i in range(n)])


def test_loop_inside_a_top_level_branch_or_while_is_serial():
    @qd.kernel
    def prefix_sums(a: Array, rounds: qd.i32):
        if rounds > 0:
            for i in range(1, a.shape[0]):
                a[i] += a[i - 1]
        done = 1
        while done < rounds:
            for i in range(1, a.shape[0]):
                a[i] += a[i - 1]
            done += 1

    a = np.ones(N, np.int32)
    prefix_sums(a, 3)
    np.testing.assert_array_equal(a, np.ones(N).cumsum().cumsum().cumsum())


def test_serialised_loop_ascends_and_can_break():
    @qd.kernel
    def chain(a: Array):
        qd.loop_config(serialize=True)
        for i in range(1, a.shape[0]):
            if i == 900:
                break
            a[i] = a[i - 1] + 2

    a = zeros(1000)
    chain(a)
    assert a.tolist() == list(range(0, 1800, 2)) + [0] * 100


def test_loop_config_applies_to_one_loop():
    @qd.kernel
    def fill(a: Array):
        qd.loop_config(block_dim=64, name="fill")
        for i in a:
            a[i] = 1
        qd.loop_config(parallelize=1)
        for i in range(1, a.shape[0]):
            a[i] += a[i - 1]

    a = zeros(N)
    fill(a)
    assert a.tolist() == list(range(1, N + 1))


@pytest.mark.filterwarnings("ignore:this loop runs serially")
def test_one_cpu_thread_behaves_as_ascending_order():
    qd.init(arch=qd.cpu, cpu_max_num_threads=1)

    @qd.kernel
    def recur(a: Array, last: Array):
        for i in range(3, a.shape[0]):
            a[i] = a[i - 3] + 1
        for i in range(a.shape[0]):
            last[i % 5] = i

    a, last = zeros(100), zeros(5)
    recur(a, last)
    assert a.tolist() == [i // 3 for i in range(100)]
    assert last.tolist() == [95, 96, 97, 98, 99]


def test_static_loops():
    @qd.kernel
    def unrolled(out: Array):
        for k in qd.static(range(9, 0, -2)):
            if qd.static(k == 7):
                continue
            if qd.static(k == 1):
                break
            out[0] = out[0] * 10 + k
        for i, j in qd.static(qd.ndrange(2, 2)):
            out[1] = out[1] * 10 + 2 * i + j + 1
        for offset in qd.static(qd.grouped(qd.ndrange(2, (1, 3)))):
            out[2] = out[2] * 10 + offset.sum()
        for position, (a, b) in qd.static(enumerate(zip((1, 2), (3, 4), strict=True))):
            out[3 + position] = a * b

    out = zeros(5)
    unrolled(out)
    assert out.tolist() == [953, 1234, 1223, 3, 8]


@pytest.mark.parametrize("unroll", [False, True])
def test_static_choice_of_iterable(unroll):
    @qd.kernel
    def fill(out: Array):
        for i in qd.static(range(2)) if qd.static(unroll) else range(out.shape[0]):
            out[i] = 1

    out = zeros(5)
    fill(out)
    assert out.sum() == (2 if unroll else 5)


def test_each_block_is_a_scope():
    @qd.kernel
    def scopes(c: qd.i32) -> qd.f32:
        result = 0.0
        if c:
            inner = 1
            result += inner
        if c:
            inner = 0.5
            result += inner
        return result

    assert scopes(1) == 1.5


def test_skipped_operands_have_no_effects():
    @qd.func
    def touch(log: qd.types.ndarray(), row, i):
        log[row, i] += 1
        return 1

    @qd.kernel
    def lazy(log: Array, out: Array):
        for i in out:
            out[i] += i % 2 and touch(log, 0, i)
            out[i] += i % 2 or touch(log, 1, i)
            out[i] += touch(log, 2, i) if i % 3 == 0 else qd.atomic_add(log[3, i], 1)
            out[i] += 5 < i < 100 * touch(log, 4, i)

    log, i = zeros(5, N), np.arange(N)
    lazy(log, zeros(N))
    np.testing.assert_array_equal(log, [i % 2 == 1, i % 2 == 0, i % 3 == 0, i % 3 != 0, i > 5])


def test_middle_of_a_comparison_chain_is_evaluated_once():
    @qd.kernel
    def chain(counter: Array) -> qd.i32:
        return -1 < qd.atomic_add(counter[0], 1) < 1

    counter = zeros(1)
    assert chain(counter) == 1
    assert counter[0] == 1
