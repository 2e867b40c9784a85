"""Lanes across independent systems whose state lies side by side, in loops that must keep their order otherwise."""

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd(include=["cpu"], cpu_max_num_threads=1)
Array = qd.types.ndarray()
PARTS = 9


def outer_lanes(kernel, *args):
    return kernel.explain(*args).loops[0].lanes


def parents(systems, alike):
    """Each part hangs from an earlier one, so order matters."""
    rng = np.random.default_rng(systems)
    tree = rng.integers(0, np.maximum(np.arange(PARTS), 1)[:, None], (PARTS, systems), np.int32)
    return np.ascontiguousarray(np.where(rng.random(systems) < alike, tree[:, :1], tree))


def state(systems, *element):
    return np.random.default_rng(1).integers(0, 9, (PARTS, systems, *element), np.int32)


sizes = pytest.mark.parametrize("systems", [1, 3, 8, 43])
likeness = pytest.mark.parametrize("alike", [0, 0.9, 1])


@sizes
@likeness
def test_rows_run_in_order_with_lanes_along_each(systems, alike):
    @qd.kernel
    def descend(x: qd.types.ndarray(qd.math.ivec3), total: Array, parent: Array):
        for part, system in qd.ndrange(*parent.shape):
            above = parent[part, system]
            x[part, system] = x[part, system] * 2 + x[above, system]
            total[above, system] += total[part, system] + 1

    x, total, parent = state(systems, 3), state(systems), parents(systems, alike)
    expected_x, expected_total = x.copy(), total.copy()
    for part, system in np.ndindex(parent.shape):
        expected_x[part, system] = expected_x[part, system] * 2 + expected_x[parent[part, system], system]
        expected_total[parent[part, system], system] += expected_total[part, system] + 1
    descend(x, total, parent)
    np.testing.assert_array_equal(x, expected_x)
    np.testing.assert_array_equal(total, expected_total)
    assert systems < 8 or outer_lanes(descend, x, total, parent) > 1


@pytest.mark.qd(include=["cpu"], cpu_max_num_threads=4)
@pytest.mark.filterwarnings("ignore:.*runs serially")
def test_a_recurrence_between_rows_gets_lanes():
    @qd.kernel
    def accumulate(x: Array):
        for i, j in qd.ndrange((1, x.shape[0]), x.shape[1]):
            x[i, j] = x[i - 1, j] + x[i, j]

    x = np.random.default_rng(0).integers(0, 9, (700, 301), np.int32)
    expected = x.cumsum(axis=0)
    accumulate(x)
    np.testing.assert_array_equal(x, expected)
    assert outer_lanes(accumulate, x) > 1


@sizes
def test_the_independent_axis_need_not_be_last(systems):
    @qd.kernel
    def descend(x: Array, parent: Array):
        for system, part in qd.ndrange(parent.shape[1], parent.shape[0]):
            x[part, system] = x[part, system] * 2 + x[parent[part, system], system]

    x, parent = state(systems), parents(systems, 0.9)
    expected = x.copy()
    for system, part in np.ndindex(systems, PARTS):
        expected[part, system] = expected[part, system] * 2 + expected[parent[part, system], system]
    descend(x, parent)
    np.testing.assert_array_equal(x, expected)
    assert systems < 8 or outer_lanes(descend, x, parent) > 1


def test_systems_that_meet_get_no_lanes():
    @qd.kernel
    def mix(x: Array, other: Array):
        for part, system in qd.ndrange(*x.shape):
            x[part, system] = x[part, other[part, system]] + 1

    x, other = state(43), parents(43, 0)
    expected = x.copy()
    for part, system in np.ndindex(x.shape):
        expected[part, system] = expected[part, other[part, system]] + 1
    mix(x, other)
    np.testing.assert_array_equal(x, expected)
    assert outer_lanes(mix, x, other) == 1


@qd.pyfunc
def settle(system, x: Array, marks: Array, parent: Array, steps: Array):
    for start in range(PARTS):
        part = start
        while part > 0:
            above = parent[part, system]
            if x[part, system] > x[above, system]:
                x[above, system] += x[part, system] % steps[part, system]
                marks[above, system] = not marks[part, system]
            elif marks[above, system]:
                break
            x[part, system] -= 1
            part = above


@qd.kernel
def settle_all(x: Array, marks: Array, parent: Array, steps: Array, serial: qd.template()):
    qd.loop_config(serialize=serial)
    for system in range(x.shape[1]):
        settle(system, x, marks, parent, steps)


@sizes
@likeness
@pytest.mark.parametrize("serial", [False, True])
def test_each_system_takes_its_own_path(systems, alike, serial):
    arrays = state(systems), state(systems) > 4, parents(systems, alike), state(systems) + 1
    expected = [array.copy() for array in arrays]
    for system in range(systems):
        settle(system, *expected)
    settle_all(*arrays, serial)
    np.testing.assert_array_equal(arrays, expected)
    assert (outer_lanes(settle_all, *arrays, serial) > 1) == (systems > 4) or systems == 3


@pytest.mark.parametrize("serial", [False, True])
def test_failures_in_a_batch_are_reported(serial):
    x, marks, parent, steps = state(43), np.zeros((PARTS, 43), bool), parents(43, 1), state(43) + 1
    x[1, 37], steps[1, 37] = 1000, 0
    with pytest.raises(ZeroDivisionError):
        settle_all(x, marks, parent, steps, serial)
    parent[1], steps[1] = PARTS, 1
    with pytest.raises(IndexError, match=f"index {PARTS}"):
        settle_all(x, marks, parent, steps, serial)


def test_a_failed_assertion_leaves_the_earlier_systems_whole():
    @qd.kernel
    def settle_some(x: Array, marks: Array, parent: Array, steps: Array):
        qd.loop_config(serialize=True)
        for system in range(x.shape[1]):
            assert system < 13
            settle(system, x, marks, parent, steps)

    arrays = state(43), state(43) > 4, parents(43, 1), state(43) + 1
    expected = [array.copy() for array in arrays]
    for system in range(13):
        settle(system, *expected)
    with pytest.raises(AssertionError):
        settle_some(*arrays)
    np.testing.assert_array_equal(arrays, expected)


@pytest.mark.qd(include=["cpu"], cpu_max_num_threads=4)
@pytest.mark.filterwarnings("ignore:.*runs serially")
@pytest.mark.parametrize("scales", [False, True])
def test_a_loop_that_runs_serially_does_so_for_all_its_arrays(scales):
    @qd.kernel
    def accumulate(x: Array, tally: Array, bins: Array):
        for i, j in qd.ndrange((1, x.shape[0]), x.shape[1]):
            x[i, j] = x[i - 1, j] + x[i, j]
            if qd.static(scales):
                tally[bins[i, j]] *= 3
            else:
                tally[bins[i, j]] = tally[bins[i, j]] + 1

    x, tally, bins = state(43), np.ones(PARTS, np.int32), state(43)
    expected, counts = x.cumsum(axis=0), np.bincount(bins[1:].ravel())
    accumulate(x, tally, bins)
    np.testing.assert_array_equal(x, expected)
    np.testing.assert_array_equal(tally, np.int32(3) ** counts.astype(np.int32) if scales else counts + 1)


def test_lists_with_a_start_and_a_count():
    @qd.kernel
    def totals(x: Array, start: Array, count: Array, out: Array):
        qd.loop_config(serialize=True)
        for cell in range(out.shape[0]):
            total = 0
            for j in range(start[cell], start[cell] + count[cell]):
                total += x[j] * x[j]
            out[cell] = total

    count = np.arange(20, dtype=np.int32)
    start, x, out = count.cumsum(dtype=np.int32) - count, np.arange(190, dtype=np.int32), np.zeros(20, np.int32)
    totals(x, start, count, out)
    assert out.tolist() == [(x[first : first + n] ** 2).sum() for first, n in zip(start, count, strict=True)]


def test_loops_made_from_short_axes_keep_their_line():
    @qd.kernel
    def double(x: Array):
        for i, j in qd.ndrange(x.shape[0], 2):
            x[i, j] *= 2

    assert double.explain(np.zeros((9, 2))).loops[0].source.startswith("for i, j")
