"""Offsets, orders, components and gradients' storage."""

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd


@pytest.mark.parametrize("order", ["ij", "ji"])
@pytest.mark.parametrize("offset", [(-2, 7), (2**31 - 4, 1 - 2**31)])
def test_offsets(order, offset):
    x = qd.Vector.field(2, int, (3, 37), order=order, offset=offset)

    @qd.kernel
    def number():
        x.fill(1)
        for index in qd.grouped(x):
            x[index] *= index

    number()
    np.testing.assert_array_equal(x.to_numpy(), np.moveaxis(np.indices((3, 37)), 0, -1) + offset)
    assert x[offset].to_list() == x[qd.Vector(offset)].to_list() == list(offset)
    assert x.layout == {"ij": None, "ji": (1, 0)}[order]


@pytest.mark.parametrize("index", [-4, 2, 2**31 - 1, -(2**31), 2**32 - 2])
def test_bounds_errors_show_the_index_as_written(index):
    x = qd.field(int, 5, offset=-3)

    @qd.kernel
    def narrow(i: qd.i32) -> int:
        return x[i]

    @qd.kernel
    def wide(i: qd.i64) -> int:
        return x[i]

    x[-3] = 4
    assert (narrow(-3), wide(-3), narrow(1)) == (4, 4, 0)
    for read in [x.__getitem__, wide] + [narrow] * (index < 2**31):
        with pytest.raises(IndexError, match=f"index {index} is out of bounds .* offset is -3 and whose extent is 5"):
            read(index)


def test_bad_options():
    for error, options in [
        (qd.QuadrantsSyntaxError, {"offset": 1}),
        (qd.QuadrantsSyntaxError, {"order": "i"}),
        (qd.QuadrantsSyntaxError, {"shape": (2, 2), "offset": 1}),
        (qd.QuadrantsRuntimeError, {"shape": 2, "offset": 2**31 - 2}),
        (qd.QuadrantsRuntimeError, {"shape": 2, "needs_grad": True}),
        (qd.QuadrantsRuntimeError, {"shape": 2, "needs_dual": True}),
        (qd.QuadrantsTypeError, {"shape": 2.5}),
        (TypeError, {"shape": 2, "layout": "SOA"}),
    ]:
        with pytest.raises(error):
            qd.field(int, **options)
    with pytest.raises(qd.QuadrantsRuntimeError, match="needs_grad"):
        qd.ndarray(int, 2, needs_grad=True)


@pytest.mark.parametrize("layout", list(qd.Layout))
def test_components_share_memory(layout):
    m = qd.Matrix.field(2, 3, int, 4, offset=1, layout=layout)
    corner = m.get_scalar_field(1, 2)
    m.fill(1)
    corner.from_numpy(np.arange(4))
    m.get_scalar_field(0, 1).fill(0)
    corner[4] += 4
    assert m.to_numpy().tolist() == [[[1, 0, 1], [1, 1, last]] for last in (0, 1, 2, 7)]
    assert corner is m.get_scalar_field(1, 2) and type(corner) is qd.ScalarField
    with pytest.raises(IndexError, match="component"):
        m.get_scalar_field(2, 0)


def test_kernels_see_that_a_component_is_part_of_its_field():
    v, seen = qd.Vector.field(2, int, 50), qd.field(int, 50)
    y = v.get_scalar_field(1)

    @qd.kernel
    def mix():
        for i in y:
            v[i] = [1, 2]
            y[i] += i
            seen[i] = v[i].y + v.get_scalar_field(0)[i]
        for i in range(1000):
            y[0] += 1
            v[0] += 1
            y[i % 2 + 1] += 1

    mix()
    np.testing.assert_array_equal(seen.to_numpy(), np.arange(50) + 3)
    assert v.to_numpy()[:3].tolist() == [[1001, 2002], [1, 503], [1, 504]]


@pytest.mark.qd(include=["cpu"])
def test_a_numpy_view_of_a_member_may_be_passed_with_its_field():
    f = qd.Struct.field({"a": int, "b": int}, shape=40)

    @qd.kernel
    def mix(view: qd.types.ndarray()):
        for i in f:
            f[i].a = 1
            view[i] += 2
            f[i].b += f[i].a

    mix(f.a.to_numpy(copy=False))
    assert f[39].to_dict() == {"a": 3, "b": 3}
    mix(f.b.to_numpy(copy=False))
    assert f[39].to_dict() == {"a": 1, "b": 6}


def test_field_derivatives():
    x, plain = qd.field(float, 3, offset=1, needs_grad=True, needs_dual=True), qd.field(float, 3)

    @qd.kernel
    def seed(f: qd.template()):
        for i in f.grad:
            f.grad[i] = i
            f.dual[i] = -i

    seed(x)
    assert [f.to_numpy().tolist() for f in (x, x.grad, x.dual)] == [[0, 0, 0], [1, 2, 3], [-1, -2, -3]]
    assert (x.has_grad(), x.has_dual(), plain.has_grad(), x.grad.grad) == (True, True, False, None)
    for touch in lambda: seed(plain), lambda: plain.grad.fill(0):
        with pytest.raises(qd.QuadrantsRuntimeError, match="needs_grad"):
            touch()


def test_ndarray_gradients_follow_the_argument():
    @qd.kernel
    def seed(a: qd.types.ndarray()):
        for i in a:
            a.grad[i] = a[i] + i

    first, second = (qd.Vector.ndarray(2, float, n, needs_grad=True) for n in (1, 2))
    second.fill(5)
    seed(first)
    seed(second)
    assert (first.grad.to_numpy().tolist(), second.grad.to_numpy().tolist()) == ([[0, 0]], [[5, 5], [6, 6]])
    plain = qd.Vector.ndarray(2, float, 2)
    assert (plain.grad, plain.has_grad(), second.has_grad()) == (None, False, True)
    with pytest.raises(qd.QuadrantsRuntimeError, match="needs_grad"):
        seed(plain)


def test_a_rebound_gradient_is_noticed():
    x, other = qd.field(float, 1, needs_grad=True), qd.field(float, 1)

    @qd.kernel
    def bump():
        x.grad[0] += 1

    bump()
    first, x.grad = x.grad, other
    bump()
    assert (first[0], other[0]) == (1, 1)


@pytest.mark.qd(include=["cpu"])
def test_members_beyond_four_gibibytes():
    n = 2**29 + 3
    f = qd.Struct.field({"a": qd.i32, "b": qd.i32}, shape=n)

    @qd.kernel
    def tail():
        for i in range(n - 40, n):
            f[i].b = f[n - 1 - i % 2].a + i

    f[n - 1].a = 5
    tail()
    assert (f.b[n - 1], f.b[n - 2], f.b[1]) == (n + 4, n - 2, 0)
