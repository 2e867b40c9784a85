"""`qd.ad.Tape`, `FwdMode`'s interface, and functions with their own reverse."""

import gc
import threading
import weakref

import numpy as np
import pytest

import quadrants as qd

Array = qd.types.ndarray()
on_cpu = pytest.mark.qd(include=["cpu"], default_fp=qd.f64)
everywhere = pytest.mark.qd(default_fp=qd.f64)


def field(values):
    made = qd.field(qd.f64, np.shape(values), needs_grad=True, needs_dual=True)
    made.from_numpy(np.asarray(values, float))
    return made


@qd.kernel
def add_squares(x: qd.Tensor, loss: qd.Tensor):
    for i in x:
        loss[None] += x[i] ** 2


@qd.kernel
def square(x: qd.Tensor):
    for i in x:
        x[i] = x[i] * x[i]


@everywhere
def test_steps_in_place_are_saved_and_put_back():
    x, loss = field([1.5, 0.5]), field(7)
    x.grad.fill(9)
    with qd.ad.Tape(loss):
        for _ in range(2):
            square(x)
            add_squares(x, loss)
    start = np.array([1.5, 0.5])
    np.testing.assert_allclose(x.grad.to_numpy(), 4 * start**3 + 8 * start**7)
    np.testing.assert_allclose([*x.to_numpy(), loss[None]], [*start**4, (start**4 + start**8).sum()])


@everywhere
def test_a_buffer_that_is_cleared_and_used_again():
    x, force, loss = field([1, 2]), field([0, 0]), field(0)

    @qd.kernel
    def push(gain: float):
        for i in x:
            force[i] += gain * x[i]

    with qd.ad.Tape(loss):
        for gain in (1, 2, 3):
            force.fill(0)
            push(gain)
            add_squares(force, loss)
    assert x.grad.to_numpy().tolist() == [28, 56]


@on_cpu
def test_host_writes_and_copies():
    x, y, loss = field([1, 2]), field([0, 0]), field(0)
    with qd.ad.Tape(loss):
        x[0] = 3
        y.copy_from(x)
        add_squares(y, loss)
        y[1] = 10
        add_squares(y, loss)
    assert (x.grad.to_numpy().tolist(), y.to_numpy().tolist()) == ([12, 4], [3, 10])


@everywhere
def test_changes_that_the_tape_cannot_save_are_refused():
    x, loss, weights = field([[1, 2], [3, 4]]), field(0), np.array([1.0, 2.0])

    @qd.kernel
    def weigh(weights: Array, row: int):
        for i in weights:
            loss[None] += weights[i] * x[row, i] ** 2

    @qd.ad.no_grad
    @qd.kernel
    def erase(row: int):
        for i in range(2):
            x[row, i] = 0

    def swap():
        weights[:] = weights[::-1].copy()

    for change, name in ((swap, "weights"), (lambda: erase(0), "x")):
        with pytest.raises(qd.QuadrantsAssertionError, match=rf"(?s)weights\[i\] \*.*values of '{name}'.*overwritten"):
            with qd.ad.Tape(loss):
                weigh(weights, 0)
                change()
    with qd.ad.Tape(loss):
        weigh(weights, 1)
        erase(0)
    assert x.grad.to_numpy().tolist() == [[0, 0], [12, 8]]


@on_cpu
def test_one_array_as_two_arguments():
    x, loss = qd.ndarray(float, 3, needs_grad=True), field(0)

    @qd.kernel
    def cube(a: Array, b: Array, shift: qd.template()):
        for i in range(shift, 3):
            b[i] = a[i - shift] ** 3

    x.fill(2)
    with qd.ad.Tape(loss):
        cube(x, x, 0)
        add_squares(x, loss)
    assert x.grad.to_numpy().tolist() == [6 * 2**5] * 3
    with pytest.raises(qd.QuadrantsCompilationError, match="its other iterations write"), qd.ad.Tape(loss):
        cube(x, x, 1)
    with pytest.raises(qd.QuadrantsCompilationError, match="its other iterations write"):
        cube.grad(x, x, 1)


@on_cpu
@pytest.mark.parametrize("write", [lambda s: s.fill(2), lambda s: s.__setitem__(0, {"x": 2, "m": 2})])
def test_a_write_to_whole_structs_ends_the_chain(write):
    s, loss = qd.Struct.field({"x": float, "m": float}, shape=1, needs_grad=True, needs_dual=True), field(0)

    def run():
        square(s.x)
        add_squares(s.x, loss)
        write(s)
        add_squares(s.x, loss)

    s.fill(3)
    with qd.ad.Tape(loss):
        run()
    s.fill(3)
    with qd.ad.FwdMode(loss, s.x):
        run()
    assert s.x.grad[0] == loss.dual[None] == 4 * 3**3


@on_cpu
def test_an_array_is_an_input_until_a_kernel_writes_it():
    x, loss = field([1, 1]), field(0)

    def run():
        x.fill(3)
        square(x)
        x[0] = 5
        add_squares(x, loss)

    with qd.ad.Tape(loss):
        run()
    with qd.ad.FwdMode(loss, x, [1, 1]):
        run()
    assert (x.grad.to_numpy().tolist(), loss.dual[None]) == ([0, 4 * 3**3], 4 * 3**3)


@on_cpu
def test_a_launch_is_reversed_with_the_values_that_it_had():
    loss, shift, gain = field(0), qd.Vector([1.0, 0.0]), 1.0
    first, second = field([0]), field([0])
    x = first

    @qd.kernel
    def add(by: qd.math.vec2):
        loss[None] += gain * by[0] * x[0]

    with qd.ad.Tape(loss):
        add(shift)
        shift[0], gain, x = 10, 2.0, second
        add(by=shift)
        shift[0], gain, x = 100, 3.0, None
    assert (first.grad[0], second.grad[0]) == (1, 20)


@on_cpu
def test_validation_refuses_any_overwrite():
    x, loss = field([1, 2]), field(0)

    @qd.kernel
    def drift():
        for i in x:
            loss[None] += x[i]
            x[i] += 1

    with qd.ad.Tape(loss):
        drift()
    with qd.ad.Tape(loss, validation=True):
        add_squares(x, loss)
    assert x.grad.to_numpy().tolist() == [4, 6]
    with pytest.raises(qd.QuadrantsAssertionError, match="'x'"), qd.ad.Tape(loss, validation=True):
        drift()


@on_cpu
def test_replaced_gradients_and_grad_check():
    x, loss = field([1, 2]), field(0)

    @qd.ad.grad_replaced
    def measure(times):
        add_squares(x, loss)

    @qd.ad.grad_for(measure)
    def measure_reverse(times):
        for _ in range(times):
            add_squares.grad(x, loss)

    with qd.ad.Tape(loss, grad_check=[x]):
        measure(times=1)
        square(x)
        add_squares(x, loss)
    assert [each.to_numpy().tolist() for each in (x.grad, x, loss)] == [[6, 36], [1, 4], 22]
    with pytest.raises(AssertionError, match="finite differences"), qd.ad.Tape(loss, grad_check=[x]):
        measure(2)
    with qd.ad.Tape(loss):
        qd.ad.no_grad(add_squares)(x, loss)
    assert (loss[None], x.grad[1]) == (17, 0)
    with qd.ad.FwdMode(loss, x, [0, 1]):
        measure(2)
        qd.ad.no_grad(add_squares)(x, loss)
    assert loss.dual[None] == 8
    with pytest.raises(RuntimeError, match="already has"):
        qd.ad.grad_for(measure)(print)
    with pytest.raises(RuntimeError, match="has no reverse"), qd.ad.Tape(loss):
        qd.ad.grad_replaced(add_squares)(x, loss)


@on_cpu
def test_mistakes():
    x, loss = field([1, 2]), field(0)
    for bad in (None, x, qd.field(float, ()), qd.ndarray(float, 2, needs_grad=True)):
        with pytest.raises(RuntimeError, match="loss"), qd.ad.Tape(bad):
            pass
    for mode in (qd.ad.FwdMode(loss, x), qd.ad.FwdMode(loss, x, [1]), qd.ad.FwdMode(qd.field(float, ()), loss)):
        with pytest.raises(RuntimeError, match=r"seed|dual"), mode:
            pass
    with pytest.raises(RuntimeError, match="inside"), qd.ad.Tape(loss) as tape, qd.ad.FwdMode(loss, loss):
        pass
    with pytest.raises(AssertionError, match="once"), tape:
        pass
    add_squares(x, loss)
    assert (loss[None], x.grad[0]) == (5, 0)


@on_cpu
def test_ndarray_loss_results_and_other_threads():
    x, loss, other = field([1, 2]), qd.ndarray(float, (), needs_grad=True), field(0)

    @qd.kernel
    def peek() -> float:
        return x[1]

    x.grad.fill(1)
    other.grad.fill(1)
    with qd.ad.Tape(loss):
        add_squares(x, loss)
        assert peek() == 2
        (thread := threading.Thread(target=add_squares, args=(x, other))).start()
        thread.join()
    assert (x.grad.to_numpy().tolist(), other[None]) == ([3, 5], 5)
    qd.ad.clear_all_gradients()
    assert x.grad[0] == 0


@on_cpu
def test_fields_are_freed_afterwards():
    x, loss = field([1, 2]), field(0)
    with qd.ad.Tape(loss):
        add_squares(x, loss)
    add_squares.grad(x, loss)
    references = [weakref.ref(each._storage) for each in (x, x.grad)]
    del x
    for _ in range(2):
        gc.collect()
    assert [reference() for reference in references] == [None, None]


def set_component(y, _):
    y[1].y = 5.0


def set_swizzle(y, _):
    y[1].yx = 5.0, 7.0


def set_through_slice(y, _):
    y[1][1:][0] = 5.0


def set_to_same_value(y, _):
    y[1][1] = y[1][1]


def set_through_new_view(y, _):
    y.to_numpy(copy=False)[1, 1] = 5.0


def set_through_old_view(_, view):
    view[1, 1] = 5.0


def check_chain_ends(write, view_of=lambda y: None, **layout):
    x, loss = field([1, 2, 3]), field(0)
    y = qd.Vector.field(2, qd.f64, 3, needs_grad=True, needs_dual=True, **layout)
    view = view_of(y)

    @qd.kernel
    def spread():
        for i in x:
            y[i] = x[i] * qd.Vector([1, 10])

    @qd.kernel
    def gather():
        for i in x:
            loss[None] += y[i].sum()

    expected = [11, 0 if write is set_swizzle else 1, 11]
    for context in qd.ad.Tape(loss), qd.ad.FwdMode(loss, x, [1, 1, 1]):
        with context:
            spread()
            write(y, view)
            gather()
    assert x.grad.to_numpy().tolist() == expected
    assert loss.dual[None] == sum(expected)


@everywhere
@pytest.mark.parametrize("write", [set_component, set_swizzle, set_through_slice, set_to_same_value])
def test_write_to_a_component_ends_the_chain(write):
    check_chain_ends(write, layout=qd.Layout.SOA if write is set_component else qd.Layout.AOS)


@on_cpu
def test_write_through_a_numpy_view_ends_the_chain():
    check_chain_ends(set_through_new_view)
    check_chain_ends(set_through_old_view, lambda y: y.to_numpy(copy=False))


@on_cpu
def test_a_view_that_changes_no_bit_has_not_written():
    x, y, loss = field([1, 2]), field([0, 0]), field(0)
    view = y.to_numpy(copy=False)
    with qd.ad.Tape(loss):
        y.copy_from(x)
        view[:] = 1, 3
        add_squares(y, loss)
    assert x.grad.to_numpy().tolist() == [2, 0]


@everywhere
def test_scalar_field_may_change_again_and_again_in_one_launch():
    x, loss = field([1, 4, 3, 2]), field(0)

    @qd.kernel
    def largest_square():
        for i in x:
            qd.atomic_max(loss[None], x[i] ** 2)

    @qd.kernel
    def length():
        for i in x:
            loss[None] += x[i] ** 2
        loss[None] = qd.sqrt(loss[None])

    with qd.ad.Tape(loss):
        largest_square()
        length()
    assert loss[None] == pytest.approx(46**0.5)
    np.testing.assert_allclose(x.grad.to_numpy(), np.array([1, 8, 3, 2]) / 46**0.5)
