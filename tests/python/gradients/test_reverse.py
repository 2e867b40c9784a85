"""`kernel.grad` and forward mode, against derivatives worked out by hand and finite differences of NumPy."""

import dataclasses
import math
import pickle
import types

import numpy as np
import pytest

import quadrants as qd
from quadrants.lang import state

pytestmark = pytest.mark.filterwarnings("ignore:function is not a func")
Array = qd.types.ndarray()
on_cpu = pytest.mark.qd(include=["cpu"], default_fp=qd.f64)
everywhere = pytest.mark.qd(default_fp=qd.f64)


def field(values, dtype=qd.f64):
    made = qd.field(dtype, np.shape(values), needs_grad=True, needs_dual=True)
    made.from_numpy(np.asarray(values, float))
    return made


def ndarray(values):
    made = qd.ndarray(qd.f64, np.shape(values), needs_grad=True)
    made.from_numpy(np.asarray(values, float))
    return made


def slopes(function, values, dtype=qd.f64):
    """Return the derivative of an elementwise func at each value, having found the same in both modes."""
    x, y = field(values, dtype), field(np.zeros(len(values)), dtype)

    @qd.kernel
    def apply():
        for i in x:
            y[i] = function(x[i])

    with qd.ad.FwdMode(y, x, np.ones(len(values))):
        apply()
    y.grad.fill(1)
    apply.grad()
    np.testing.assert_allclose(y.dual.to_numpy(), x.grad.to_numpy(), rtol=1e-9 if dtype is qd.f64 else 1e-2)
    return x.grad.to_numpy()


@everywhere
def test_every_operation():
    def formulas(m, a, b):
        return [
            *(f(a) for f in (m.sin, m.cos, m.tan, m.tanh, m.exp, m.log, m.sqrt, m.floor, m.ceil, abs)),
            *(-a, a + b, a - b, a * b, a / b, a**b, a**3, a**-2, a**0.5, 2**a, b % a, b // a),
        ]

    def on_host(a, b):
        more = [np.arcsin(a), np.arccos(a), np.arctan2(a, b), a**-0.5, np.log2(a), min(a, b), max(a, b), np.fmod(b, a)]
        return np.array([*formulas(np, a, b), *more])

    def in_kernel(a, b):
        more = [qd.asin(a), qd.acos(a), qd.atan2(a, b), qd.rsqrt(a), qd.math.log2(a), qd.min(a, b), qd.maximum(a, b)]
        return [*formulas(qd, a, b), *more, qd.raw_mod(b, a)]

    at, weights = np.array([0.3, 1.7]), np.random.default_rng(0).uniform(1, 2, 30)
    x, y = field(at), field(np.zeros(30))

    @qd.kernel
    def apply():
        for k, value in qd.static(enumerate(in_kernel(x[0], x[1]))):
            y[k] = value

    expected = np.array([(on_host(*(at + step)) - on_host(*(at - step))) / 2e-6 for step in 1e-6 * np.eye(2)])
    for seed, row in zip(np.eye(2), expected, strict=True):
        with qd.ad.FwdMode(y, x, seed):
            apply()
        np.testing.assert_allclose(y.dual.to_numpy(), row, rtol=1e-6, atol=1e-8)
    y.grad.from_numpy(weights)
    apply.grad()
    np.testing.assert_allclose(x.grad.to_numpy(), expected @ weights, rtol=1e-6)


@on_cpu
def test_ties():
    assert slopes(abs, [-2, 0, 2]).tolist() == [-1, 0, 1]
    assert slopes(lambda x: qd.max(x, 0.0) + 2 * qd.max(0.0, x), [-1, 0, 1]).tolist() == [0, 0, 3]
    assert slopes(lambda x: qd.min(x * 2, x * 3), [-1, 0, 1]).tolist() == [3, 3, 2]
    assert slopes(lambda x: qd.math.clamp(x, -1, 1), [-2, -1, 0, 1, 2]).tolist() == [0, 0, 1, 0, 0]
    assert slopes(lambda x: qd.min(x, math.nan), [1.0]).tolist() == [1]


@on_cpu
def test_polynomial_at_zero():
    @qd.func
    def series(x):
        total = 0.0
        for k in range(6):
            total += (k + 1) * x**k
        return total

    assert slopes(series, [0, 1, -1]).tolist() == [2, 70, 18]


@everywhere
def test_a_branch_that_is_not_taken_gives_no_nan():
    @qd.func
    def guarded(x):
        root, result = x * qd.sqrt(x), 0.0
        if x > 0:
            result = root
        return result + qd.select(x > 0, x * qd.log(x), x) + (1 / x if x != 0 else 0.0)

    np.testing.assert_allclose(slopes(guarded, [-1, 0, 1]), [0, 1, 1.5])


@on_cpu
@pytest.mark.parametrize("dtype", [qd.f16, qd.f32], ids=str)
def test_narrower_types_and_integer_casts(dtype):
    assert slopes(lambda x: qd.cast(x * x + qd.cast(x, qd.i32) * x, dtype), [1.5, 2.5], dtype).tolist() == [4, 7]


@everywhere
def test_stores_clear_the_gradient_and_additions_keep_it():
    x, y, z, count = field([1, 2]), field([0, 0]), field([0, 0]), qd.field(int, ())

    @qd.kernel
    def step():
        for i in x:
            y[i] = x[i] ** 2
            z[i] += 3 * x[i]
            count[None] += 1

    step()
    for each, value in ((x, 100), (y, 1), (z, 10)):
        each.grad.fill(value)
    step.grad()
    found = [each.to_numpy().tolist() for each in (x.grad, y.grad, z.grad, y, z, count)]
    assert found == [[132, 134], [0, 0], [10, 10], [1, 4], [3, 6], 4]


def rotations(trips):
    """A recurrence that neither forgets nor blows up, with a varying number of rounds."""
    counts, angle, out = qd.field(int, len(trips)), field(np.full(len(trips), 0.001)), field(np.zeros(len(trips)))
    counts.from_numpy(np.array(trips))

    @qd.kernel
    def turn():
        for i in angle:
            c, s, k = 1.0, 0.0, 0
            while k < counts[i]:
                a = angle[i] * (1 + k % 3)
                c, s = c * qd.cos(a) - s * qd.sin(a), s * qd.cos(a) + c * qd.sin(a)
                k += 1
            out[i] = s

    turn()
    out.grad.fill(1)
    turn.grad()
    total = np.array([(1 + np.arange(n) % 3).sum() for n in trips])
    np.testing.assert_allclose(angle.grad.to_numpy(), total * np.cos(0.001 * total), rtol=1e-8, atol=1e-8)


TRIPS = [0, 1, 2, 31, 32, 33, 63, 64, 127, 128, 129, 255, 256, 257, 1000, 1024, 2047, 2048, 2049, 4097]


@everywhere
def test_loops_of_any_length():
    rotations([*TRIPS, 33_000])


def test_loops_at_each_vector_width(cpu_variant):
    qd.init(arch=qd.cpu, default_fp=qd.f64)
    rotations(TRIPS)


@on_cpu
def test_a_million_rounds_need_no_more_memory_than_a_thousand():
    x, y = field(1 + 1e-6), field(0)

    @qd.kernel
    def power(n: int):
        result = 1.0
        qd.loop_config(serialize=True)
        for _ in range(n):
            result *= x[None]
        y[None] = result

    y.grad.fill(1)
    power.grad(1_000_001)
    assert x.grad[None] == pytest.approx(1_000_001 * (1 + 1e-6) ** 1_000_000, rel=1e-8)


@on_cpu
def test_nested_loops_of_any_lengths():
    x, y = field(1 + 1e-6), field(0)

    @qd.kernel
    def power(outer: int, inner: int):
        for _ in range(1):
            result = 1.0
            for _outer in range(outer):
                for _inner in range(inner):
                    result *= x[None]
            y[None] = result

    for outer, inner in ((1001, 999), (3, 333_333), (333_333, 3)):
        x.grad[None], y.grad[None] = 0, 1
        power.grad(outer, inner)
        assert x.grad[None] == pytest.approx(999_999 * (1 + 1e-6) ** 999_998, rel=1e-8)


@everywhere
def test_softmax_with_shared_variables():
    values = np.random.default_rng(0).normal(size=50)
    x, y = field(values), field(np.zeros(50))

    @qd.kernel
    def softmax():
        top, total = -1e30, 0.0
        for i in x:
            top = max(top, x[i])
        for i in x:
            total += qd.exp(x[i] - top)
        for i in x:
            y[i] = qd.exp(x[i] - top) / total + top

    p, top = np.exp(values) / np.exp(values).sum(), np.arange(50) == values.argmax()
    jacobian = np.diag(p) - np.outer(p, p) + top
    with qd.ad.FwdMode(y, x, values):
        softmax()
    np.testing.assert_allclose(y.dual.to_numpy(), jacobian @ values)
    y.grad.from_numpy(values)
    softmax.grad()
    np.testing.assert_allclose(x.grad.to_numpy(), values @ jacobian)


@everywhere
@pytest.mark.parametrize("make", [field, ndarray])
def test_all_pairs_and_a_stencil_in_time(make):
    start = np.random.default_rng(0).normal(size=300)
    u, loss = make([start, 0 * start]), make([0])

    @qd.kernel
    def step(u: qd.Tensor, loss: qd.Tensor, t: int):
        for i in range(1, 299):
            u[t + 1, i] = u[t, i - 1] * u[t, i + 1]
        for i in range(300):
            for j in range(300):
                if i != j:
                    loss[0] += (u[t + 1, i] - u[t + 1, j]) ** 2

    step(u, loss, 0)
    loss.grad.fill(1)
    step.grad(u, loss, 0)
    after = np.pad(start[:-2] * start[2:], 1)
    inner = 4 * (300 * after - after.sum())[1:-1]
    expected = np.pad(inner * start[2:], (0, 2)) + np.pad(inner * start[:-2], (2, 0))
    np.testing.assert_allclose(u.grad.to_numpy()[0], expected, atol=1e-8)


@everywhere
def test_iterations_that_store_one_element_count_once():
    x, y = field(3), field(np.zeros(2))

    @qd.kernel
    def spread():
        for i in range(100):
            y[i % 2] = x[None] ** 2

    y.grad.fill(1)
    spread.grad()
    assert x.grad[None] == 12


@everywhere
def test_recurrence_through_an_array():
    a, w = field([2, 0, 0, 0, 0, 0]), field(1.5)

    @qd.kernel
    def grow():
        qd.loop_config(serialize=True)
        for i in range(1, 6):
            a[i] = a[i - 1] * w[None]

    grow()
    a.grad[5] = 1
    grow.grad()
    assert (w.grad[None], a.grad[0]) == (2 * 5 * 1.5**4, 1.5**5)


@pytest.mark.qd(include=["cpu"], default_fp=qd.f64, cpu_max_num_threads=1)
def test_one_thread_keeps_a_parallel_loop_in_order():
    a, parent = field([2, 0, 0, 0]), qd.field(int, 4)
    parent.from_numpy(np.array([0, 0, 1, 2]))

    @qd.kernel
    def descend():
        for i in range(1, 4):
            a[i] = a[parent[i]] ** 2

    descend()
    a.grad[3] = 1
    descend.grad()
    assert a.grad[0] == 8 * 2**7


@on_cpu
def test_overwriting_what_is_not_needed():
    x, v = field([1, 2]), field([3, 4])

    @qd.kernel
    def step(dt: float):
        for i in x:
            v[i] *= 0.5
            x[i] = x[i] + dt * v[i]

    step(2.0)
    x.grad.fill(1)
    step.grad(2.0)
    assert (x.grad[0], v.grad[0]) == (1, 1)


@on_cpu
def test_a_parallel_recurrence_is_refused():
    x = field([1, 2, 3, 4])

    @qd.kernel
    def across():
        for i in range(1, 4):
            x[i] = x[i - 1] * 2

    with pytest.raises(qd.QuadrantsCompilationError, match="elements of 'x' that its other iterations write"):
        across.grad()


@on_cpu
def test_what_cannot_be_repeated_is_refused_only_if_needed():
    x, y, noise, count = field([1, 2]), field([0, 0]), qd.field(float, 2), qd.field(int, ())

    @qd.real_func
    def power(a: float, n: int) -> float:
        if n == 0:
            return 1.0
        return a * power(a, n - 1)

    @qd.kernel
    def run(case: qd.template()):
        for i in x:
            if qd.static(case == "random number"):
                y[i] = x[i] * qd.random()
            elif qd.static(case == "found in 'count'"):
                y[qd.atomic_add(count[None], 1)] = x[i]
            elif qd.static(case == "calls itself"):
                y[i] = power(x[i], i)
            else:
                noise[i] = qd.random()
                y[i] = 2 * x[i] + qd.random()

    for case in ("random number", "found in 'count'", "calls itself"):
        with pytest.raises(qd.QuadrantsCompilationError, match=case):
            run.grad(case)
    y.grad.fill(1)
    run.grad("added")
    assert (x.grad.to_numpy().tolist(), noise.to_numpy().tolist()) == ([2, 2], [0, 0])


@on_cpu
def test_constants_and_stop_grad():
    x, y, scratch = field([1, 2]), field([0, 0]), qd.field(float, 2)

    @qd.kernel
    def run():
        for i in x:
            scratch[i] = x[i] * 100
            y[i] += scratch[i] * x[i]
        for i in x:
            qd.stop_grad(x)
            y[i] += x[i] ** 2

    run()
    y.grad.fill(1)
    run.grad()
    assert x.grad.to_numpy().tolist() == [100, 200]


@on_cpu
def test_a_gradient_that_is_placed_later_is_noticed():
    particles, y = qd.Struct.field({"mass": float}, shape=2), field(0)

    @qd.kernel
    def total():
        for i in particles:
            y[None] += 3 * particles[i].mass

    y.grad.fill(1)
    total.grad()
    qd.root.lazy_grad()
    total.grad()
    assert particles.mass.grad.to_numpy().tolist() == [3, 3]


@on_cpu
def test_indices_are_checked():
    x, y = ndarray([1, 2, 3]), ndarray([0, 0, 0])

    @qd.kernel
    def shifted(x: Array, y: Array, by: int):
        for i in y:
            y[i] = x[i + by]

    with pytest.raises(IndexError, match=r"index 3 is out of bounds for axis 0 of 'x\.grad'"):
        shifted.grad(x, y, 1)


@dataclasses.dataclass
class State:
    x: Array
    grad: Array


@qd.data_oriented
class Model:
    def __init__(self, gain):
        self.gain = field(gain)

    @qd.kernel
    def apply(self, state: State, power: int = 2):
        for i in state.x:
            state.grad[i] += self.gain[None] * state.x[i] ** power


@everywhere
def test_methods_keywords_and_dataclasses():
    first, second, state = Model(2), Model(3), State(ndarray([1, 2]), ndarray([0, 0]))
    state.grad.grad.fill(1)
    reverse = first.apply.grad
    second.apply.grad(power=3, state=state)
    reverse(state)
    assert state.x.grad.to_numpy().tolist() == [4 + 9, 8 + 36]
    assert (first.gain.grad[None], second.gain.grad[None]) == (5, 9)
    assert isinstance(first.apply, types.MethodType) and first.apply == first.apply != second.apply
    assert pickle.loads(pickle.dumps(Model.apply.grad)) is Model.apply.grad
    with pytest.raises(NotImplementedError, match="again"):
        reverse.grad(state)


@pytest.mark.qd(include=["cpu"])
def test_gradient_kernels_get_lanes():
    x, y = field(np.zeros(1000), qd.f32), field(np.zeros(1000), qd.f32)

    @qd.kernel
    def iterate(n: int):
        for i in x:
            value = x[i]
            for _ in range(n):
                value = qd.sin(value)
            y[i] = value

    assert [loop.lanes > 1 for loop in iterate.grad.explain(5).loops if loop.depth == 0] == [True]


@everywhere
def test_a_gradient_kernel_can_be_exported(tmp_path):
    @qd.kernel
    def power(x: Array, y: Array, n: int):
        for i in x:
            value = 1.0
            for _ in range(n):
                value *= x[i]
            y[i] = value

    x, y = ndarray([1, 1.001]), ndarray([0, 0])
    qd.aot.export(tmp_path / "power.qdm", {"reverse": (power.grad, (x, y, 1))}, [state.program.runtime.target])
    y.grad.fill(1)
    qd.aot.load(tmp_path / "power.qdm")["reverse"](x, y, 3000)
    np.testing.assert_allclose(x.grad.to_numpy(), [3000, 3000 * 1.001**2999])
