"""Atomic operations, reductions, scatter and shared locals."""

import math
import warnings

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd

Array = qd.types.ndarray()
N = 100_003  # enough for several threads, with a ragged tail


def integers(dtype, count=N):
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, limits.max, count, dtype, endpoint=True)


def test_atomics_return_the_previous_value():
    @qd.func
    def sequence(target: qd.template(), old: Array, row):
        old[row, 0] = qd.atomic_add(target, 5)
        old[row, 1] = qd.atomic_sub(target, 2)
        old[row, 2] = qd.atomic_mul(target, 3)
        old[row, 3] = qd.atomic_min(target, 30)
        old[row, 4] = qd.atomic_max(target, 45)
        old[row, 5] = qd.atomic_and(target, 0x1F)
        old[row, 6] = qd.atomic_or(target, 0x42)
        old[row, 7] = qd.atomic_xor(target, 0xFF)
        old[row, 8] = qd.atomic_exchange(target, 7)
        old[row, 9] = qd.atomic_cas(target, 8, 1)
        old[row, 10] = qd.atomic_cas(target, 7, 2)
        old[row, 11] = target

    @qd.kernel
    def run(a: Array, old: Array):
        for i in a:
            local = 10
            sequence(local, old, 2 * i)
            sequence(a[i], old, 2 * i + 1)

    a, old = np.full(19, 10, np.int32), np.zeros((38, 12), np.int32)
    run(a, old)
    assert old.tolist() == [[10, 15, 13, 39, 30, 45, 13, 79, 176, 7, 7, 2]] * 38


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_reductions(dtype):
    @qd.kernel
    def reduce(a: Array, odd: Array, out: Array):
        for i in a:
            out[0] += a[i]
            out[1] -= a[i]
            out[2] *= odd[i]
            out[3] ^= a[i]
            qd.atomic_min(out[4], a[i])
            qd.atomic_max(out[5], a[i])
            if i % 40_000 == 1:
                out[6] &= a[i]
                out[7] |= a[i]

    a = integers(dtype)
    out = np.full(8, 85, dtype)
    reduce(a, a | 1, out)
    few = a[1::40_000]
    terms = [a, -a, a | 1, a, a, a, few, few]
    operations = [np.add, np.add, np.multiply, np.bitwise_xor, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or]
    assert out.tolist() == [op.reduce(t, dtype=dtype, initial=85) for op, t in zip(operations, terms, strict=True)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_min_and_max_prefer_numbers_to_nan(dtype):
    @qd.kernel
    def extremes(a: Array, out: Array):
        for i in a:
            qd.atomic_min(out[0], a[i])
            qd.atomic_max(out[1], a[i])

    a = -1 - np.random.default_rng(0).random(N).astype(dtype)
    a[::7] = np.nan
    out = np.full(2, np.nan, dtype)
    extremes(a, out)
    assert out.tolist() == [np.nanmin(a), np.nanmax(a)]

    out[:] = np.nan
    extremes(np.full(5, np.nan, dtype), out)
    assert np.isnan(out).all()


def test_value_converts_to_the_type_of_the_target():
    @qd.kernel
    def add(out: Array, x: qd.f32):
        for _ in range(100):
            qd.atomic_add(out[0], x)

    out = np.zeros(1, np.int32)
    add(out, 2.75)
    assert out[0] == 200


def test_shared_locals_are_reductions():
    @qd.kernel
    def statistics(a: Array) -> tuple[qd.i64, qd.i32, qd.i32, qd.i32, qd.f64]:
        total = qd.i64(1000)
        positive = 0
        best = a[0]
        worst = a[0]
        product = qd.f64(3.0)
        for i in a:
            total += a[i]
            if a[i] > 0:
                positive += 1
            best = max(best, a[i])
            worst = qd.min(a[i], worst)
            if i % 10_000 == 0:
                product *= 2
        return total, positive, best, worst, product

    a = integers(np.int32)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert tuple(statistics(a)) == (1000 + a.sum(dtype=np.int64), (a > 0).sum(), a.max(), a.min(), 3 * 2**11)


def test_empty_loop_leaves_the_target_untouched():
    @qd.kernel
    def reduce(n: qd.i32, out: Array):
        for i in range(n):
            out[0] += i
            qd.atomic_max(out[1], i)

    out = np.array([-0.0, -5.0], np.float32)
    reduce(0, out)
    assert out.tobytes() == np.array([-0.0, -5.0], np.float32).tobytes()


def test_later_stages_see_a_reduction():
    @qd.kernel
    def centre(a: Array):
        total = qd.f64(0.0)
        for i in a:
            total += a[i]
        mean = total / a.shape[0]
        for i in a:
            a[i] -= mean

    a = np.arange(N, dtype=np.float64)
    centre(a)
    np.testing.assert_array_equal(a, np.arange(N) - (N - 1) / 2)


def test_reduction_from_inner_loops_and_funcs():
    @qd.func
    def add(total: qd.template(), value):
        total += value

    @qd.kernel
    def reduce(n: qd.i32) -> qd.i32:
        total = 0
        for i in range(n):
            for j in range(i % 5):
                add(total, j + 1)
        return total

    assert reduce(N) == sum((i % 5) * (i % 5 + 1) // 2 for i in range(N))


def test_vector_reductions():
    @qd.kernel
    def reduce(a: qd.types.ndarray(element_dim=1), out: qd.types.ndarray(element_dim=1)):
        total = qd.Vector([0, 0, 0])
        for i in a:
            total += a[i]
            qd.atomic_max(out[1], a[i])
            out[2][i % 3] += 1
        out[0] = total

    a, out = integers(np.int16, (N, 3)).astype(np.int32), np.zeros((3, 3), np.int32)
    reduce(a, out)
    np.testing.assert_array_equal(out, [a.sum(0), a.max(0), np.bincount(np.arange(N) % 3)])


def test_shared_local_can_be_stored_to():
    @qd.kernel
    def find(a: Array, wanted: qd.i32) -> qd.i32:
        position = -1
        for i in a:
            if a[i] == wanted:
                position = i
        return position

    a = np.arange(N, dtype=np.int32) * 2
    assert [find(a, wanted) for wanted in (0, 77_778, 2 * N - 2, 5)] == [0, 38_889, N - 1, -1]


def test_reading_and_writing_a_shared_local_runs_in_order_with_one_warning():
    @qd.kernel
    def scan(a: Array):
        state = 0
        for i in a:
            state = (state * 31 + i) % 1009
            a[i] = state

    a = np.zeros(5000, np.int32)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        scan(a)
        scan(a)
    state = 0
    assert a.tolist() == [state := (state * 31 + i) % 1009 for i in range(len(a))]
    assert len(caught) == 1


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64])
def test_scatter_add_with_conflicts(dtype):
    @qd.kernel
    def scatter(index: Array, weight: Array, bins: Array):
        for i in index:
            if weight[i] != 3:
                bins[index[i]] += weight[i]

    rng = np.random.default_rng(0)
    for size in [1, 3, 1000, 1_000_000]:
        index, weight = rng.integers(0, size, N, np.int32), rng.integers(0, 8, N).astype(dtype)
        bins = np.ones(size, dtype)
        scatter(index, weight, bins)
        np.testing.assert_array_equal(bins, 1 + np.bincount(index, weight * (weight != 3), size))


def test_scatter_to_overlapping_neighbourhoods():
    grid = qd.Vector.field(2, qd.f32, (34, 34))

    @qd.kernel
    def splat(cell: qd.types.ndarray(element_dim=1)):
        for p in cell:
            for offset in qd.static(qd.grouped(qd.ndrange(3, 3))):
                grid[cell[p] + offset] += qd.Vector([1.0, offset[0] + p % 2])

    cell = np.random.default_rng(0).integers(0, 32, (N, 2), np.int32)
    splat(cell)
    expected = np.zeros((34, 34, 2))
    for i, j in np.ndindex(3, 3):
        np.add.at(expected, (cell[:, 0] + i, cell[:, 1] + j), np.stack([np.ones(N), i + np.arange(N) % 2], 1))
    np.testing.assert_array_equal(grid.to_numpy(), expected)


def test_adding_to_neighbouring_and_shared_rows():
    @qd.kernel
    def add(line: Array, rows: Array, columns: Array):
        for i in range(line.shape[0] - 1):
            line[i] += 1
            line[i + 1] += 10
        for i, j in qd.ndrange(rows.shape[0], columns.shape[0]):
            rows[i] += j
            columns[j] += i

    line, rows, columns = np.zeros(N, np.int32), np.zeros(301, np.int32), np.zeros(203, np.int32)
    add(line, rows, columns)
    assert line.tolist() == [1] + [11] * (N - 2) + [10]
    assert (rows == sum(range(203))).all()
    assert (columns == sum(range(301))).all()


def test_previous_values_are_unique_slots():
    @qd.kernel
    def compact(counts: Array, groups: Array, everything: Array):
        cursor = 0
        for i in everything:
            if i % 4 != 3:
                groups[i % 4, qd.atomic_add(counts[i % 4], 1)] = i
            everything[qd.atomic_add(cursor, 1)] = i

    n = 40_000
    counts, groups, everything = np.zeros(3, np.int32), np.zeros((3, n // 4), np.int32), np.zeros(n, np.int32)
    compact(counts, groups, everything)
    assert counts.tolist() == [n // 4] * 3
    np.testing.assert_array_equal(np.sort(groups), np.arange(n).reshape(-1, 4).T[:3])
    np.testing.assert_array_equal(np.sort(everything), np.arange(n))


def test_compare_and_swap_has_one_winner_per_slot():
    @qd.kernel
    def claim(owner: Array, won: Array):
        for i in won:
            won[i] = qd.atomic_cas(owner[i % 5], -1, i) == -1

    owner, won = np.full(5, -1, np.int32), np.zeros(N, np.int32)
    claim(owner, won)
    assert np.flatnonzero(won).tolist() == sorted(owner)


@qd.kernel
def float_sums(a: Array, out: Array):
    total = 0.0
    for i in a:
        total += a[i]
    out[0] = total
    for i in a:
        out[1] += a[i]


def test_long_float_sum_is_accurate():
    a, out = np.full(4_000_000, 0.1, np.float32), np.zeros(2, np.float32)
    float_sums(a, out)
    # Adding these one after another is wrong by 4%.
    np.testing.assert_allclose(out, len(a) * float(a[0]), rtol=2e-5)


def test_cpu_float_sum_has_the_same_bits_for_every_thread_count():
    a = np.random.default_rng(0).lognormal(0, 3, 1_000_003).astype(np.float32)
    results = set()
    for threads in [1, 2, 3, 8]:
        qd.init(arch=qd.cpu, cpu_max_num_threads=threads)
        for _ in range(3):
            out = np.zeros(2, np.float32)
            float_sums(a, out)
            results.add(tuple(out.tolist()))
    assert len(results) == 1
    np.testing.assert_allclose(results.pop(), math.fsum(a.tolist()), rtol=2e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_integers_are_scaled_by_floats_atomically(dtype):
    @qd.kernel
    def shrink(shared: Array, slots: Array, own: Array, pairs: qd.types.ndarray(qd.math.ivec2)):
        for i in slots:
            shared[slots[i]] *= 0.75
            shared[4] *= 0.99
            own[i] *= 2.5
            pairs[slots[i]] *= qd.math.vec2(0.5, 1.5)

    def repeated(value, factor, times):
        for _ in range(times):
            value = int(np.float32(value) * np.float32(factor))
        return value

    shared, own, pairs = np.full(5, 250, dtype), np.arange(32, dtype=dtype), np.full((4, 2), 1000, np.int32)
    shrink(shared, np.arange(32, dtype=np.int32) % 4, own, pairs)
    assert shared.tolist() == [repeated(250, 0.75, 8)] * 4 + [repeated(250, 0.99, 32)]
    assert own.tolist() == [int(i * 2.5) for i in range(32)]
    assert pairs.tolist() == [[repeated(1000, 0.5, 8), repeated(1000, 1.5, 8)]] * 4


def test_f16_is_scaled_atomically_by_a_factor_beyond_its_range():
    @qd.kernel
    def grow(x: Array, slots: Array, factor: qd.f32):
        for i in slots:
            x[slots[i]] *= factor

    x = np.array([2.0**-24, np.nan, 2.0**-24], np.float16)
    grow(x, np.array([0, 1, 0, 1, 2], np.int32), 2.0**17)
    np.testing.assert_array_equal(x, [2.0**10, np.nan, 2.0**-7])
