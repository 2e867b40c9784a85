"""Grids and reductions: ranges of any shape, many arguments, and long output."""

import math
import re

import numpy as np
import pytest

import quadrants as qd
from quadrants.simt import block

pytestmark = pytest.mark.qd(include=qd.gpu)

Array = qd.types.ndarray()
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
# Either side of a warp, a wave and a block, and more blocks than one block has threads.
LENGTHS = [1, 31, 33, 64, 65, 129, 20_000]


@pytest.mark.usefixtures("strict_barriers")
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_reductions_of_every_operator_at_once(dtype):
    @qd.kernel
    def reduce(terms: Array, out: Array):
        for i in range(terms.shape[1]):
            out[0] += terms[0, i]
            out[1] *= terms[1, i]
            out[2] &= terms[2, i]
            out[3] |= terms[3, i]
            out[4] ^= terms[4, i]
            qd.atomic_min(out[5], terms[5, i])
            qd.atomic_max(out[6], terms[6, i])
            out[7] -= terms[7, i]

    operations = [np.add, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.minimum, np.maximum]
    rng, info = np.random.default_rng(0), np.iinfo(dtype)
    for n in LENGTHS:
        terms = rng.integers(info.min, info.max, (8, n), dtype, endpoint=True)
        terms[1] |= 1
        # The result then hangs on the last term, which the last thread has.
        terms[2, :-1], terms[3, :-1] = ~dtype(0), 0
        out = np.full(8, 85, dtype)
        reduce(terms, out)
        terms[7] = -terms[7]
        expected = [op.reduce(t, dtype=dtype, initial=85) for op, t in zip([*operations, np.add], terms, strict=True)]
        assert out.tolist() == expected, n


@pytest.mark.usefixtures("strict_barriers")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_reductions_of_every_operator_at_once(dtype):
    @qd.kernel
    def reduce(terms: Array, out: Array):
        for i in range(terms.shape[1]):
            out[0] += terms[0, i]
            out[1] -= terms[0, i]
            out[2] *= terms[1, i]
            qd.atomic_min(out[3], terms[2, i])
            qd.atomic_max(out[4], terms[2, i])

    rng = np.random.default_rng(0)
    for n in LENGTHS:
        # Sums and products of these are exact in any order.
        terms = np.array([rng.integers(-99, 100, n), rng.choice([-1, 1], n), rng.normal(size=n)], dtype)
        terms[1, -5:] *= 2
        terms[2, 1::3] = np.nan
        out = np.full(5, 0.5, dtype)
        reduce(terms, out)
        extremes = np.fmin.reduce(terms[2], initial=0.5), np.fmax.reduce(terms[2], initial=0.5)
        assert out.tolist() == [0.5 + terms[0].sum(), 0.5 - terms[0].sum(), 0.5 * terms[1].prod(), *extremes], n


@pytest.mark.parametrize("size", [1, 16, 96, 1024])
@pytest.mark.parametrize("has_barrier", [False, True])
def test_reductions_of_several_types_in_blocks_of_any_size(size, has_barrier, many):
    @qd.kernel
    def reduce(n: qd.i32) -> tuple[qd.i64, qd.f64, qd.u8, qd.u1]:
        total, lowest, count, found = qd.i64(0), qd.f64(0), qd.u8(0), qd.u1(0)
        qd.loop_config(block_dim=size)
        for i in range(n):
            total += i
            if qd.static(has_barrier):
                block.sync()
            lowest = min(lowest, -qd.f64(i))
            count += qd.u8(1)
            found |= i == 100
        return total, lowest, count, found

    for n in [0, 1, size + 1, 3 * size, many // 4 + 37]:
        assert reduce(n) == (n * (n - 1) // 2, -max(n - 1, 0), n % 256, n > 100), n


def test_f32_sum_of_millions_of_terms_is_accurate_and_always_the_same():
    @qd.kernel
    def total(a: Array) -> qd.f32:
        result = 0.0
        for i in a:
            result += a[i]
        return result

    values = np.random.default_rng(0).random(3_000_000, np.float32)
    a = qd.ndarray(qd.f32, len(values))
    a.from_numpy(values)
    results = {total(a) for _ in range(3)}
    assert len(results) == 1
    assert results.pop() == pytest.approx(math.fsum(values.tolist()), rel=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_atomic_adds_keep_subnormals(dtype):
    @qd.kernel
    def add(terms: Array, bins: Array, total: Array):
        for i in terms:
            bins[i % bins.shape[0]] += terms[i]
            total[0] += terms[i]

    info = np.finfo(dtype)
    least, normal = info.smallest_subnormal, info.tiny
    # Subnormal terms; a subnormal in memory; and normal numbers whose sum is subnormal.
    for start, term in [(0, least), (3 * least, 0), (3 * least, normal), (normal + least, -normal)]:
        bins, total = np.full(40, start, dtype), np.zeros(1, dtype)
        add(np.full(40, term, dtype), bins, total)
        assert bins.tolist() == [dtype(start) + dtype(term)] * 40
        assert total[0] == 40 * dtype(term)


def test_atomics_on_a_local_that_is_indexed_at_run_time():
    @qd.kernel
    def swap(a: Array):
        for i in a:
            own = qd.Vector([7] * 40)
            qd.atomic_max(own[a[i]], 8)
            qd.atomic_exchange(own[a[i] + 1], 9)
            a[i] = 100 * qd.atomic_cas(own[i], 8, 1) + own[i]

    a = np.int32([0, 0, 5])
    assert not re.search(r"atom\S*\.local", qd.compile(swap, a, target="sm_75").asm)
    swap(a)
    assert a.tolist() == [801, 909, 707]


def test_bounds_known_only_on_the_device(many):
    @qd.kernel
    def count_then_visit(wanted: Array, bounds: Array, visits: Array):
        bounds[0], bounds[1] = wanted[0], wanted[1]
        for i in range(bounds[0], bounds[1]):
            visits[i + 5] += 1

    for low, high in [(0, 0), (7, 3), (-5, -4), (-5, 1000), (3, many + 11)]:
        visits, i = np.zeros(many + 20, np.int32), np.arange(-5, many + 15)
        count_then_visit(np.int32([low, high]), qd.ndarray(qd.i32, 2), visits)
        np.testing.assert_array_equal(visits, (low <= i) & (i < high))


def test_bounds_are_read_once_though_the_loop_changes_them(many):
    @qd.kernel
    def visit(n: Array, visits: Array):
        for i in range(n[0]):
            n[0] = 0
            visits[i] += 1

    visits = np.zeros(many, np.int32)
    visit(np.int32([many]), visits)
    assert (visits == 1).all()


def test_ranges_at_the_ends_of_i32():
    @qd.kernel
    def total(low: qd.i32, high: qd.i32) -> qd.i64:
        result = qd.i64(0)
        for i in range(low, high):
            result += i
        return result

    for bounds in [(2**31 - 1000, 2**31 - 1), (-(2**31), 1000 - 2**31), (2**31 - 1, -(2**31))]:
        assert total(*bounds) == sum(range(*bounds))


@pytest.mark.parametrize("on_device", [False, True])
def test_every_point_of_a_box_is_visited_once(on_device):
    @qd.kernel
    def visit(given: qd.types.vector(3, qd.i32), loaded: Array, visits: Array):
        ends = qd.Vector([loaded[0], loaded[1], loaded[2]]) if qd.static(on_device) else given
        for i, j, k in qd.ndrange((-2, ends[0]), ends[1], (3, ends[2])):
            visits[i + 2, j, k - 3] += 1

    for ends in [(38, 40, 43), (-1, 1, 40), (5, 33, 4), (-2, 9, 9), (9, 0, 9), (9, -4, 1), (2**30, 2**30, 3)]:
        visits, expected = np.zeros((2, 40, 40, 40), np.int32)
        visit(ends, np.int32(ends), visits)
        expected[: ends[0] + 2, : max(ends[1], 0), : max(ends[2] - 3, 0)] = 1
        np.testing.assert_array_equal(visits, expected)


def test_empty_range_launches_nothing(sim):
    @qd.kernel
    def fill(a: Array, n: qd.i32):
        for i in range(n):
            a[i] = 1

    a = qd.ndarray(qd.i32, 4)
    for n in 0, -3:
        fill(a, n)
    assert sim.launches() == []
    assert not a.to_numpy().any()


def test_task_takes_only_the_arguments_that_it_uses(sim):
    @qd.kernel
    def two_tasks(a: Array, first: qd.i64, second: qd.i64):
        for i in range(4):
            a[i] = first
        for i in range(5):
            a[i] += second

    a, markers = qd.ndarray(qd.i64, 5), [0x1111_2222_3333, 0x4444_5555_6666]
    two_tasks(a, *markers)
    taken = [np.intersect1d(np.frombuffer(launch.parameters, np.int64), markers) for launch in sim.launches()]
    assert np.array(taken).tolist() == [[marker] for marker in markers]


# The runtime adds a few words of its own, so the last count that goes by value is a little under 512.
@pytest.mark.parametrize("count", [600, *(pytest.param(count, marks=pytest.mark.full) for count in range(502, 513))])
@pytest.mark.qd(unrolling_limit=0)
def test_more_arguments_than_a_launch_takes_by_value(count):
    @qd.kernel
    def weigh(out: Array, row: qd.i32, digits: qd.types.vector(count, qd.i32)):
        for i in range(3):
            total = i
            for k in qd.static(range(count)):
                total = 3 * total + digits[k]
            out[row, i] = total

    # The launches queue up, and each must still see its own arguments.
    out, rows = qd.ndarray(qd.i32, (3, 3)), np.random.default_rng(0).integers(0, 1000, (3, count)).tolist()
    for row in 0, 1, 1, 2:
        weigh(out, row, rows[row])
    totals = [[sum(x * 3**power for power, x in enumerate([*row[::-1], i])) for i in range(3)] for row in rows]
    assert out.to_numpy().view(np.uint32).tolist() == [[total % 2**32 for total in row] for row in totals]


@pytest.mark.full
def test_output_beyond_the_buffer_is_cut_between_prints_with_a_warning(capsys):
    @qd.kernel
    def shout(n: qd.i32):
        for i in range(n):
            print(i, 2 * i)

    with pytest.warns(Warning, match="output is lost"):
        shout(2_000_000)
    pairs = np.array(capsys.readouterr().out.split(), np.int64).reshape(-1, 2)
    assert 1_000_000 < len(np.unique(pairs[:, 0])) == len(pairs) < 2_000_000
    np.testing.assert_array_equal(pairs[:, 1], 2 * pairs[:, 0])
    shout(1)
    assert capsys.readouterr().out == "0 0\n"
