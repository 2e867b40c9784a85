"""Interiors, inner vector loops, and cached and clustered elements all leave a loop's meaning as it is."""

import operator

import numpy as np
import pytest

import quadrants as qd

Array = qd.types.ndarray()
LENGTHS = (1, 2, 7, 16, 33, 64, 65, 130)

pytestmark = pytest.mark.usefixtures("cpu_variant")


def integers(*shape):
    return np.random.default_rng(0).integers(-50, 50, shape).astype(np.int32)


@pytest.mark.parametrize("shift", [-17, -2, 1, 9])
def test_clamped_and_wrapped_neighbours(shift):
    @qd.kernel
    def neighbours(a: Array, out: Array):
        n = a.shape[1]
        for i, j in a:
            out[0, i, j] = a[i, max(0, min(n - 1, j + shift))]
            out[1, i, j] = a[i, (j + shift) % n]
            out[2, i, j] = a[i, (j + n + shift) % n]
            out[3, i, j] = (j + shift + 64) % 64 + 100 * ((j + 63) & 63) + 10_000 * ((j + shift) % 50)

    for n in LENGTHS:
        a, out, j = integers(3, n), np.zeros((4, 3, n), np.int32), np.arange(n)
        neighbours(a, out)
        np.testing.assert_array_equal(out[0], a[:, np.clip(j + shift, 0, n - 1)])
        np.testing.assert_array_equal(out[1:3], [np.roll(a, -shift, 1)] * 2)
        assert (out[3] == (j + shift) % 64 + 100 * ((j - 1) % 64) + 10_000 * ((j + shift) % 50)).all()


@pytest.mark.parametrize("compare", [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne])
@pytest.mark.filterwarnings("ignore:compare is not a func")
def test_conditions_on_the_index(compare):
    @qd.kernel
    def classify(out: Array, bound: qd.i32):
        for i in out:
            out[i] = compare(i + 1, bound)
        for i in out:
            out[i] += 2 * compare(i, 8)
        for i in out:
            out[i] += 4 * compare(i - 1, 94)

    i = np.arange(130)
    for bound in (-5, 0, 1, 8, 31, 32, 33, 64, 129, 130, 2**31 - 1, -(2**31)):
        out = np.zeros(130, np.int32)
        classify(out, bound)
        np.testing.assert_array_equal(out, compare(i + 1, bound) + 2 * compare(i, 8) + 4 * compare(i - 1, 94))


def test_interior_keeps_bounds_checks():
    @qd.kernel
    def ahead(a: Array, out: Array):
        for i in out:
            if i > 0:
                out[i] = a[i + 1]

    ahead(integers(129), np.zeros(128, np.int32))
    for n in (40, 128):
        with pytest.raises(IndexError):
            ahead(integers(n), np.zeros(128, np.int32))


def test_interior_respects_wrapping_integers():
    @qd.kernel
    def remainders(out: Array, first: qd.i32, n: qd.i32):
        for i in range(first, first + 128):
            out[i - first] = (i + n) % n

    first, n = 2**31 - 1 - 2**30 - 64, 2**30 + 1000
    for start in (first - 1000, first):
        out = np.zeros(128, np.int32)
        remainders(out, start, n)
        np.testing.assert_array_equal(out, (np.arange(start, start + 128, dtype=np.int32) + np.int32(n)) % n)


def test_rows_with_inner_loops():
    @qd.kernel
    def rows(a: Array, doubled: Array, out: Array):
        for i in range(a.shape[0]):
            total, low, odd, running = 5, 1000, 0, 0
            for j in range(a.shape[1]):
                doubled[i, j] = 2 * a[i, j]
                low = min(low, a[i, j])
                if a[i, j] > 0:
                    total -= a[i, j]
                odd ^= a[i, j]
            for j in range(i, a.shape[1]):
                running = running * 3 + a[i, j]
            out[0, i], out[1, i], out[2, i], out[3, i] = total, low, odd, running

    for n in LENGTHS:
        a, doubled, out = integers(5, n), np.zeros((5, n), np.int32), np.zeros((4, 5), np.int32)
        rows(a, doubled, out)
        np.testing.assert_array_equal(doubled, 2 * a)
        np.testing.assert_array_equal(out[:3], [5 - a.clip(0).sum(1), a.min(1), np.bitwise_xor.reduce(a, 1)])
        horner = [sum(int(x) * 3**k for k, x in enumerate(a[i, i:][::-1])) % 2**32 for i in range(5)]
        assert out[3].astype(np.uint32).tolist() == horner


def test_serial_loops_keep_their_order():
    @qd.kernel
    def serial(a: Array, prefix: Array, shifted: Array, squares: Array):
        total = 0
        qd.loop_config(serialize=True)
        for i in range(a.shape[0]):
            total += a[i]
            prefix[i] = total
        qd.loop_config(serialize=True)
        for i in range(1, a.shape[0]):
            shifted[i] = shifted[i - 1] + a[i]
        qd.loop_config(serialize=True)
        for i in range(a.shape[0]):
            squares[i] = a[i] * a[i]

    for n in LENGTHS:
        a, (prefix, shifted, squares) = integers(n), np.zeros((3, n), np.int32)
        serial(a, prefix, shifted, squares)
        np.testing.assert_array_equal([prefix, shifted, squares], [a.cumsum(), a.cumsum() - a[0], a * a])


def test_failed_assertion_in_a_serial_loop_leaves_the_rounds_before_it():
    @qd.kernel
    def until(out: Array, count: Array):
        qd.loop_config(serialize=True)
        for i in range(out.shape[0]):
            out[i] = 1
            count[0] += 1
            assert i < 21

    out, count = np.zeros(100, np.int32), np.zeros(1, np.int32)
    with pytest.raises(AssertionError):
        until(out, count)
    assert out.tolist() == [1] * 22 + [0] * 78 and count[0] == 22


def test_element_updated_in_an_inner_loop():
    @qd.kernel
    def pull(x: qd.types.ndarray(qd.math.ivec3), force: qd.types.ndarray(qd.math.ivec3), limit: qd.i32):
        for i in range(x.shape[0]):
            for j in range(x.shape[0]):
                if i != j and i < limit:
                    force[i] += x[j] - x[i]

    for n in LENGTHS:
        # Iterations past the end of `force` never reach it, and must not touch what lies behind it.
        x, memory = integers(n, 3), np.ones((n, 3), np.int32)
        pull(x, memory[: n // 2], n // 2)
        np.testing.assert_array_equal(memory[: n // 2], (1 + x.sum(0) - n * x)[: n // 2])
        assert (memory[n // 2 :] == 1).all()
    with pytest.raises(IndexError):
        pull(integers(9, 3), np.ones((4, 3), np.int32), 5)


def test_components_that_depend_on_each_other():
    @qd.kernel
    def rotate(p: Array, q: Array):
        for i in range(p.shape[0]):
            p[i, 2] = q[i, 0] + 1
            p[i, 0] = q[i, 2] * 2
            p[i, 1] = p[i, i % 3] - q[i, 1]
            p[i, 0] += q[i, 0]

    def expected(p, q):
        i = np.arange(len(p))
        p[:, 2] = q[:, 0] + 1
        p[:, 0] = q[:, 2] * 2
        p[:, 1] = p[i, i % 3] - q[:, 1]
        p[:, 0] += q[:, 0]
        return p

    for n in LENGTHS:
        p, q = integers(2, n, 3)
        wanted, copy = expected(p.copy(), q), q.copy()
        rotate(p, q)
        np.testing.assert_array_equal(p, wanted)
        rotate(q, q)
        np.testing.assert_array_equal(q, expected(copy, copy))


def test_flattened_indices_that_do_and_do_not_collide():
    @qd.kernel
    def count(out: Array, width: qd.i32, pitch: qd.i32):
        for i, j in qd.ndrange(50, width):
            out[i * width + j] += 1
        for i, j in qd.ndrange(50, width):
            out[i * pitch + j] += 1

    out, wanted = np.zeros(50 * 70, np.int32), np.ones(50 * 70, np.int32)
    count(out, 70, 3)
    np.add.at(wanted, (np.arange(50)[:, None] * 3 + np.arange(70)).ravel(), 1)
    np.testing.assert_array_equal(out, wanted)


def test_lanes_that_have_left_a_loop_keep_their_values_when_an_arm_is_skipped():
    @qd.kernel
    def sum_rows(x: Array, counts: Array, flagged: Array, out: Array):
        for i in out:
            total = 0
            for j in range(counts[i]):
                if x[i, j] > 0:
                    total += x[i, j]
                else:
                    flagged[i, j] = 1
            out[i] = total

    counts, out = np.arange(1, 41, dtype=np.int32), np.zeros(40, np.int32)
    sum_rows(np.ones((40, 40), np.int32), counts, np.zeros((40, 40), np.int32), out)
    np.testing.assert_array_equal(out, counts)


def test_loops_that_evidently_read_other_iterations_run_in_order():
    @qd.kernel
    def dependent(a: Array, prefix: Array, best: Array):
        for i in a:
            if i > 0:
                prefix[i] = prefix[i - 1] + a[i]
        for i in a:
            best[0] = max(best[0], a[i] - i)

    a, prefix, best = integers(100_000), np.zeros(100_000, np.int32), np.zeros(1, np.int32)
    with pytest.warns(RuntimeWarning, match="serially") as warnings:
        dependent(a, prefix, best)
    assert len(warnings) == 2
    np.testing.assert_array_equal(prefix, a.cumsum() - a[0])
    assert best[0] == (a - np.arange(len(a))).max()


@pytest.mark.filterwarnings("error")
def test_coloured_update_in_place_stays_parallel():
    @qd.kernel
    def relax(a: Array):
        for i in range(1, a.shape[0] - 1):
            if i % 2 == 0:
                a[i] = a[i - 1] + a[i + 1]

    a = integers(101)
    wanted = a.copy()
    wanted[2:-1:2] = a[1:-2:2] + a[3::2]
    relax(a)
    np.testing.assert_array_equal(a, wanted)


def test_sum_beside_another_element_of_its_array_stays_accurate():
    @qd.kernel
    def count(cells: Array, n: qd.i32):
        for _ in range(n):
            cells[0] += cells[1]

    cells = np.array([0, 1], np.float32)
    count(cells, 20_000_000)
    assert cells[0] == 2e7


def test_bounds_failure_in_a_serial_loop_keeps_the_sum_so_far():
    @qd.kernel
    def overrun(x: Array, total: Array):
        qd.loop_config(serialize=True)
        for i in range(x.shape[0] + 1):
            total[0] += x[i]

    x, total = integers(37), np.zeros(1, np.int32)
    with pytest.raises(IndexError):
        overrun(x, total)
    assert total[0] == x.sum()


@pytest.mark.qd
@pytest.mark.parametrize("shape", [(1, 3_000_000), (2000, 1500)])
def test_a_serial_sum_of_millions_is_accurate(shape):
    @qd.kernel
    def totals(x: qd.types.ndarray(), flat: qd.types.ndarray(), into: qd.types.ndarray()) -> qd.f32:
        total = 0.0
        qd.loop_config(serialize=True)
        for i, j in qd.ndrange(*x.shape):
            total += x[i, j]
        k, other = 0, 0.0
        while k < flat.shape[0]:
            other += flat[k]
            k += 1
        into[0] = other
        return total

    x, into = np.full(shape, 0.1, np.float32), np.zeros(1, np.float32)
    assert [totals(x, x.ravel(), into), into[0]] == pytest.approx([x.sum(dtype=np.float64)] * 2, rel=2e-5)
