"""Kernels that overwrite what their reverse needs, on a tape and by hand, against finite differences."""

import random
import runpy

import numpy as np
import pytest

import quadrants as qd
from quadrants.ad import recorder
from quadrants.lang import state

Array = qd.types.ndarray()
on_cpu = pytest.mark.qd(include=["cpu"], default_fp=qd.f64)
everywhere = pytest.mark.qd(default_fp=qd.f64)
N = 21


def field(values, make=qd.field):
    made = make(qd.f64, np.shape(values), needs_grad=True)
    made.from_numpy(np.asarray(values, float))
    return made


@qd.kernel
def weigh(y: qd.Tensor, loss: qd.template()):
    for index in qd.grouped(y):
        loss[None] += y[index] * (1 + index.sum() % 3)


def check(run, arrays, output, reverse=None):
    """`run` changes `arrays`, and `reverse` is to find them as `run` did."""
    rng, loss = np.random.default_rng(0), field(0)
    start = [rng.uniform(0.5, 1.5, each.shape) for each in arrays]
    direction = [rng.normal(size=each.shape) for each in arrays]

    def begin(step=0):
        for array, values, towards in zip(arrays, start, direction, strict=True):
            array.from_numpy(values + step * towards)
            array.grad.fill(0)
        loss.fill(0)

    def measure():
        run()
        weigh(output, loss)
        return loss[None]

    def slope_found():
        return sum((each.grad.to_numpy() * towards).sum() for each, towards in zip(arrays, direction, strict=True))

    ends = [begin(step) or measure() for step in (1e-6, -1e-6, 0)]
    slope, last = pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-5, abs=1e-6), [each.to_numpy() for each in arrays]
    begin()
    with qd.ad.Tape(loss):
        measure()
    assert slope_found() == slope
    for array, values in zip(arrays, last, strict=True):
        np.testing.assert_allclose(array.to_numpy(), values)
    if reverse:
        begin()
        weigh.grad(output, loss)
        reverse()
        assert slope_found() == slope
        for array, values in zip(arrays, start, strict=True):
            np.testing.assert_array_equal(array.to_numpy(), values)


@qd.kernel
def in_place(x: qd.Tensor, t: qd.Tensor, y: qd.Tensor):
    for i in x:
        x[i] = x[i] / t[i]
        x[i] += 0.25 * y[i]
        if x[i] > 1.2:
            x[i] = qd.sqrt(x[i])
        y[i] = x[i] * x[i]


@qd.kernel
def scratch(x: qd.Tensor, t: qd.Tensor, y: qd.Tensor):
    for i in x:
        t[i] = qd.sin(x[i])
    for i in x:
        y[i] += t[(i + 1) % N] ** 2
    for i in x:
        t[i] = x[i] * t[i]
    for i in x:
        y[i] += qd.exp(t[N - 1 - i])


@qd.kernel
def conditional_and_indirect(x: qd.Tensor, t: qd.Tensor, y: qd.Tensor):
    for i in x:
        t[i] = x[i] ** 2
    for i in x:
        y[i] = t[i] * x[i]
    for i in x:
        if x[i] > 1:
            t[int(x[i] * 10)] = 0


@qd.kernel
def inner_loops(x: qd.Tensor, t: qd.Tensor, y: qd.Tensor):
    for i in x:
        y[i] = x[i]
        for _ in range(i):
            while y[i] < 3:
                y[i] = y[i] * (1 + t[i])
            y[i] = qd.sin(y[i]) * 0.3 + 1


@qd.kernel
def serial(x: qd.Tensor, t: qd.Tensor, y: qd.Tensor):
    qd.loop_config(serialize=True)
    for i in range(N):
        y[0] = y[0] * x[i] + qd.sin(y[i * 5 % N])
        y[i * 2 % N] = t[i] * qd.cos(y[0])


@on_cpu
@pytest.mark.parametrize("kernel", [in_place, conditional_and_indirect, serial], ids=lambda kernel: kernel.__name__)
def test_passing_values(kernel):
    arrays = [field(np.zeros(N)) for _ in range(3)]
    check(lambda: kernel(*arrays), arrays, arrays[2], lambda: kernel.grad(*arrays))


@everywhere
@pytest.mark.parametrize("kernel", [scratch, inner_loops], ids=lambda kernel: kernel.__name__)
def test_passing_values_in_ndarrays(kernel):
    arrays = [field(np.zeros(N), qd.ndarray) for _ in range(3)]
    check(lambda: kernel(*arrays), arrays, arrays[2], lambda: kernel.grad(*arrays))


@on_cpu
def test_by_hand_an_input_is_what_the_memory_holds():
    x = field([3, 5])

    @qd.kernel
    def square():
        for i in x:
            x[i] = x[i] * x[i]

    x.grad.fill(1)
    square.grad()
    assert (x.grad.to_numpy().tolist(), x.to_numpy().tolist()) == ([6, 10], [3, 5])


@on_cpu
def test_by_hand_an_update_that_overwrites_nothing_needed_is_not_made_again():
    v, g, y, parent = field([6, 8, 1]), field([2, 4, 2]), field([0, 0, 0]), qd.field(int, 3)
    parent.from_numpy(np.array([0, 0, 1]))

    @qd.kernel
    def kick():
        for i in v:
            v[i] += 0.5 * g[i]
            y[i] = v[i] ** 2

    @qd.kernel
    def fold():
        qd.loop_config(serialize=True)
        for k in range(2):
            v[parent[2 - k]] = v[parent[2 - k]] + v[2 - k] ** 2

    kick()
    y.grad.fill(1)
    kick.grad()
    assert g.grad.to_numpy().tolist() == [7, 10, 2]
    fold()
    v.grad.from_numpy(np.array([1.0, 0, 0]))
    fold.grad()
    assert (v.to_numpy().tolist(), v.grad.to_numpy().tolist()) == ([203, 14, 2], [1, 28, 112])


@on_cpu
def test_by_hand_a_constant_is_read_before_its_write_is_executed_again():
    x, y, count = field([1, 2]), field([0, 0]), qd.field(int, 2)

    @qd.kernel
    def step():
        for i in x:
            y[i] = x[i] * count[i]
            count[i] += 1

    count.fill(3)
    y.grad.fill(1)
    step.grad()
    assert (x.grad.to_numpy().tolist(), count.to_numpy().tolist()) == ([3, 3], [4, 4])


@on_cpu
def test_by_hand_what_cannot_be_replayed_is_refused_only_if_it_is_overwritten():
    x, t, y, loss = field([1, 2]), field(np.zeros((2, 2))), field([0, 0]), field(0)

    @qd.kernel
    def noisy(first: int, second: int):
        for i in x:
            t[first, i] = qd.random()
        for i in x:
            y[i] = t[first, i] * x[i]
        for i in x:
            t[second, i] = 0

    noisy(0, 1)
    y.grad.fill(1)
    noisy.grad(0, 1)
    np.testing.assert_array_equal(x.grad.to_numpy(), t.to_numpy()[0])
    with pytest.raises(qd.QuadrantsAssertionError, match=r"(?s)t\[second, i\] = 0.*overwrites a value of 't'"):
        noisy.grad(0, 0)
    with pytest.raises(qd.QuadrantsAssertionError, match="values of 't'"), qd.ad.Tape(loss):
        noisy(0, 0)


@on_cpu
@pytest.mark.parametrize("kernel", [in_place, inner_loops, serial], ids=lambda kernel: kernel.__name__)
def test_passing_values_in_an_array_that_is_passed_twice(kernel):
    x, y = (field(np.zeros(N), qd.ndarray) for _ in range(2))
    for arrays in (x, x, y), (y, x, y):
        check(lambda arrays=arrays: kernel(*arrays), [x, y], y, lambda arrays=arrays: kernel.grad(*arrays))


@everywhere
def test_rows_of_an_array_that_is_passed_twice():
    x = field(np.zeros((3, N)), qd.ndarray)

    @qd.kernel
    def step(old: Array, new: Array, source: int, destination: int):
        for i in range(N):
            new[destination, i] = qd.sin(old[source, i]) * old[source, (i + 1) % N]

    check(lambda: [step(x, x, t % 3, (t + 1) % 3) for t in range(4)], [x], x)


@on_cpu
def test_passing_values_that_only_a_repeated_array_makes():
    x, y = field(np.zeros((2, N)), qd.ndarray), field(np.zeros(N), qd.ndarray)

    @qd.data_oriented
    class Model:
        @qd.kernel
        def run(self, a: Array, b: Array, y: Array, row: int):
            for i in y:
                a[0, i] = y[i] * 2
            for i in y:
                y[i] = b[0, i] ** 2
            for i in y:
                a[row, i] = 0

    model = Model()
    check(lambda: model.run(x, x, y, 0), [x, y], y, lambda: model.run.grad(x, x, y, row=0))
    # With the other row nothing is overwritten, so by hand the arrays are taken as the kernel left them.
    y.fill(3)
    model.run(x, x, y, 1)
    x.grad.fill(0)
    y.grad.fill(1)
    model.run.grad(x, x, y, 1)
    assert y.grad.to_numpy().tolist() == [24] * N


@on_cpu
def test_a_reverse_with_a_rehearsal_can_be_explained_but_not_exported(tmp_path):
    arrays = tuple(field(np.zeros(N), qd.ndarray) for _ in range(3))
    assert scratch.grad.explain(*arrays).loops
    with pytest.raises(ValueError, match="cannot be exported"):
        qd.aot.export(tmp_path / "m.qdm", {"reverse": (scratch.grad, arrays)}, [state.program.runtime.target])


@qd.kernel
def advance(x: qd.Tensor, source: int, destination: int):
    for i in range(N):
        x[destination, i] = qd.sin(x[source, i]) * x[source, (i + 1) % N]


@qd.kernel
def clear(x: qd.Tensor, row: qd.template()):
    for i in range(N):
        x[row[None], i] = 0


@everywhere
@pytest.mark.parametrize("make", [qd.field, qd.ndarray])
def test_rows_that_are_used_again(make):
    x, row = field(np.zeros((3, N)), make), qd.field(int, ())
    row[None] = 1

    def run():
        for step in range(5):
            advance(x, step % 2, 1 - step % 2)
        advance(x, 1, 2)
        clear(x, row)

    check(run, [x], x)


@on_cpu
def test_only_rows_that_are_needed_are_saved(monkeypatch):
    x, loss, saved = field(np.ones((50, N))), field(0), []

    class Counted(recorder.Snapshot):
        def __init__(self, array, box=()):
            saved.append(box)
            super().__init__(array, box)

    monkeypatch.setattr(recorder, "Snapshot", Counted)
    with qd.ad.Tape(loss):
        for step in range(49):
            advance(x, step, step + 1)
        advance(x, 49, 7)
        assert saved == [((7, 8), (0, N))]


def random_program(seed):
    """Loops that update three arrays in place. A parallel one reads neighbours only where it does not write."""
    rng = random.Random(seed)
    lines = ["import quadrants as qd", "@qd.kernel", "def program(a: qd.Tensor, b: qd.Tensor, c: qd.Tensor):"]
    for _ in range(3):
        is_serial, written = rng.random() < 0.3, rng.sample("abc", 2)

        def place(name, is_serial=is_serial, written=written):
            is_free = is_serial or name not in written
            return f"{name}[{rng.choice(['i', f'(i * 2 + 1) % {N}', '3']) if is_free else 'i'}]"

        lines += [f"    qd.loop_config(serialize={is_serial})", f"    for i in range({N}):"]
        for _ in range(3):
            x, y, z = (place(rng.choice("abc")) for _ in range(3))
            header = rng.choice(["if True:", f"if {z} > 0.7:", "for _ in range(i % 3):"])
            update = f"{place(rng.choice(written))} {rng.choice(['=', '+= 0.3 *', '*= 0.9 *'])} qd.cos({x} * {y})"
            lines += [f"        {header}", f"            {update}"]
    return "\n".join([*lines, ""])


@on_cpu
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 12))])
def test_random_programs_on_a_tape(seed, tmp_path):
    (path := tmp_path / f"program{seed}.py").write_text(random_program(seed))
    program = runpy.run_path(str(path))["program"]
    arrays = [field(np.zeros(N), qd.ndarray if seed % 2 else qd.field) for _ in range(3)]
    check(lambda: [program(*arrays) for _ in range(2)], arrays, arrays[seed % 3])
