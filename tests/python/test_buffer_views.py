"""Windows on ndarrays."""

import itertools

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd
BOUNDS = [-(2**31), -12, -3, 0, 4, 10, 2**31 - 1]


def counting(n=10):
    a = qd.ndarray(int, n)
    a.from_numpy(np.arange(n))
    return a


@qd.func
def total_of(view: qd.BufferView):
    total = 0
    for i in range(view.size):
        total += view[i]
    return total


@qd.kernel
def total(view: qd.BufferView[qd.i32]) -> int:
    return total_of(view)


def test_slices_clamp_as_in_python():
    a = counting()

    @qd.kernel
    def sliced(view: qd.BufferView, low: int, high: int) -> int:
        return total_of(view[low:high])

    for low, high in itertools.product(BOUNDS, BOUNDS):
        expected = range(1, 10)[low:high]
        view = a[1:][low:high]
        assert (view.shape, view.get_ndarray()) == ((len(expected),), a)
        assert total(view) == sliced(a[1:], low, high) == sum(expected)
    assert len(total._specializations) == 1


def test_kernels_write_only_inside_the_window():
    a = qd.Vector.ndarray(2, int, 50)

    @qd.kernel
    def write(view: qd.BufferView, whole: qd.types.ndarray()):
        view.fill(1)
        for i in view:
            view[i].y += i + view.offset
        view.subview(1, 2)[1].x = view.shape[0]
        whole[-2:].fill(9)
        qd.BufferView(whole, 1, 1)[0] = 8

    write(qd.BufferView(a, 3, 40), a)
    expected = np.zeros((50, 2))
    expected[3:43] = [[1, i + 1] for i in range(3, 43)]
    expected[5, 0], expected[-2:], expected[1] = 40, 9, 8
    np.testing.assert_array_equal(a.to_numpy(), expected)


def test_overlapping_views():
    @qd.kernel
    def carry(to: qd.BufferView, source: qd.BufferView):
        qd.loop_config(serialize=True)
        for i in range(to.size):
            to[i] = source[i] + 2

    a = counting(70)
    carry(a[1:], a[:-1])
    np.testing.assert_array_equal(a.to_numpy(), 2 * np.arange(70))


def test_captured_views():
    @qd.kernel
    def run() -> int:
        return total_of(view)

    view = counting()[2:4]
    assert run() == 5
    view = counting()[7:]
    assert run() == 24


def test_indices_are_checked_against_the_window():
    @qd.kernel
    def read(view: qd.BufferView, i: int, wanted: bool) -> int:
        return qd.select(wanted, view[i], -1)

    @qd.kernel
    def narrow(view: qd.BufferView, offset: int, size: int) -> int:
        return view.subview(offset, size).size

    view = counting()[2:5]
    assert (read(view, 2, True), read(view, 3, False), narrow(view, 3, 0)) == (4, -1, 0)
    for i in (-1, 3):
        with pytest.raises(qd.QuadrantsAssertionError, match=f"index {i} .* offset is 2 and whose size is 3"):
            read(view, i, True)
    for offset, size in (-1, 1), (1, -1), (2, 2), (2**31 - 1, 2**31 - 1):
        with pytest.raises(qd.QuadrantsAssertionError, match="out of range"):
            narrow(view, offset, size)


def test_a_slice_of_a_clamped_array_clamps_to_its_window():
    @qd.kernel
    def read(a: qd.types.ndarray(boundary="clamp"), i: int) -> int:
        return a[2:5][i]

    assert [read(counting(), i) for i in (-1, 1, 20)] == [2, 3, 4]


def test_mistakes():
    a = counting()
    for error, action in [
        (ValueError, lambda: qd.BufferView(a, 8, 3)),
        (ValueError, lambda: qd.BufferView(a, -1, 3)),
        (ValueError, lambda: a[2:5].subview(1, 3)),
        (ValueError, lambda: a[::2]),
        (TypeError, lambda: a[2:5][0]),
        (TypeError, lambda: qd.ndarray(int, (2, 2))[:1]),
        (TypeError, lambda: qd.ndarray(float, 2, needs_grad=True)[:1]),
        (TypeError, lambda: qd.field(int, 2)[:1]),
        (TypeError, lambda: qd.BufferView(qd.field(int, 2), 0, 1)),
        (qd.QuadrantsRuntimeTypeError, lambda: total(a)),
        (qd.QuadrantsRuntimeTypeError, lambda: total(qd.ndarray(float, 2)[:])),
    ]:
        with pytest.raises(error):
            action()
