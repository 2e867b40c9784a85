"""Movement, reductions and matrix products, alone and in random graphs, against NumPy."""

import random

import ml_dtypes
import numpy as np
import pytest

import quadrants as qd
from quadrants import ops

on_cpu = pytest.mark.qd(include=["cpu"])


def numbers(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).uniform(-2, 2, shape).astype(dtype)


def assert_close(actual, expected, tolerance=1e-5):
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def check(function, *args, tolerance=1e-5):
    """`function` takes the namespace, and then the arguments."""
    fused = qd.fuse(lambda *xs: function(ops, *xs))
    assert_close(fused(*args), function(np, *args), tolerance)
    return fused


def passes(fused, *args):
    return fused.explain(*args).count("written by pass")


@on_cpu
def test_slices_follow_python_for_every_bound():
    x = np.arange(5)
    fused = qd.fuse(lambda x, start, stop, step: x[start:stop:step])
    for step in (1, 2, -1, -3):
        for start in (None, *range(-7, 8)):
            for stop in (None, -7, -2, 0, 3, 5, 9):
                assert fused(x, start, stop, step).tolist() == x[start:stop:step].tolist()


@on_cpu
@pytest.mark.parametrize(
    "key", [np.s_[1], np.s_[-1, ..., None, ::-2], np.s_[None, :, 2, 1:3], np.s_[:, 9:], np.s_[0, 1, 2]]
)
def test_indexing_an_argument_and_a_result(key):
    check(lambda xp, x: x[key] + (x * x)[key], numbers(3, 4, 5))


@on_cpu
@pytest.mark.parametrize("width", [1, (0, 2), ((1, 0), (2, 3))])
def test_pad(width):
    check(lambda xp, x: xp.pad(x + 1, width, constant_values=7), numbers(3, 20))
    check(lambda xp, x: xp.pad(x, width), numbers(0, 3))


@on_cpu
def test_reshape_of_any_layout_is_one_pass():
    whole = numbers(6, 8, 5)
    for x in (whole[:, :4], whole[:3], whole[::-1, ::2], np.asfortranarray(whole[:3]), whole[:0]):
        fused = check(lambda xp, x: xp.reshape(x * 2, (-1, 10)) + xp.reshape(x, (-1, 10)), x)
        assert passes(fused, x) == 1


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), (0, 1)])
def test_reductions(qd_arch, axis):
    x = numbers(37, 3, 45)
    x[5, 1, 7] = np.nan
    names = ("sum", "max") if qd_arch != qd.cpu else ("sum", "mean", "min", "max", "std")
    results = qd.fuse(lambda x: [getattr(ops, name)(x, axis=axis) for name in names])
    for data in (x, np.nan_to_num(x) - 5):
        for name, actual in zip(names, results(data), strict=True):
            assert_close(actual, getattr(np, name)(data.astype(np.float64), axis=axis).astype(np.float32))


@on_cpu
def test_types_of_reductions():
    small = np.full((300, 2), 200, np.uint8)
    assert_close(ops.sum(small, axis=0), small.sum(axis=0))
    assert_close(ops.sum(small > 0), np.int64(600))
    assert_close(ops.mean(small, axis=1, keepdims=True), small.mean(axis=1, keepdims=True))
    assert_close(ops.prod(small[:3], axis=0), small[:3].prod(axis=0))
    assert_close(ops.max(np.array([-(2**62), -(2**62) - 1])), np.int64(-(2**62)), 0)
    assert ops.any(small > 200).item() is False and ops.all(small == 200, axis=0).tolist() == [True, True]
    assert_close(ops.mean(np.full(70000, 1000, np.float16)), np.float16(1000))


@on_cpu
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_long_sums_stay_accurate(axis):
    shape = (4_000_000, 2) if axis == 0 else (2, 4_000_000)
    total = ops.sum(np.full(shape, 0.1, np.float32), axis=axis)
    np.testing.assert_allclose(total, np.float64(np.float32(0.1)) * (8e6 if axis is None else 4e6), rtol=2e-6)


@on_cpu
def test_empty_reductions():
    x = numbers(0, 3)
    assert_close(ops.sum(x, axis=0), np.zeros(3, np.float32))
    assert np.isnan(ops.mean(x)) and ops.max(x, axis=1).shape == (0,)
    with pytest.raises(ValueError, match="empty along axis 0"):
        ops.max(x, axis=0)


def softmax(xp, x):
    grown = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return grown / xp.sum(grown, axis=-1, keepdims=True)


def layer_norm(xp, x, gain, bias):
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred**2, axis=-1, keepdims=True) + 1e-5) * gain + bias


def test_softmax_and_layer_norm_are_one_pass(qd_arch):
    for function, extras in ((softmax, 0), (layer_norm, 2)):
        fused = qd.fuse(lambda *xs: function(ops, *xs))
        for shape in ((5, 3, 300), (2, 67, 9), (1, 3, 1), (3, 2, 2100)):
            args = [numbers(*shape), *numbers(extras, shape[-1], seed=1)]
            assert_close(fused(*args), function(np, *args))
        assert passes(fused, *args) == 1


@on_cpu
def test_a_chain_and_its_reduction_are_one_pass():
    args = numbers(50, 40), numbers(40)
    for axis in (None, 1):
        assert passes(check(lambda xp, x, y: xp.sqrt(xp.sum(xp.tanh(x * y + 1) ** 2, axis=axis)), *args), *args) == 1


@on_cpu
def test_repeated_stencils_do_not_grow_exponentially():
    def smooth(xp, x):
        for _ in range(40):
            x = (x[1:] + x[:-1]) * 0.5
        return x

    assert passes(check(smooth, numbers(100)), numbers(100)) <= 20


PRODUCTS = [((70, 33), (33, 67)), ((1, 300), (300, 19)), ((5,), (5,)), ((9,), (2, 9, 4))]
PRODUCTS += [((3, 9, 20), (20,)), ((2, 1, 5, 7), (3, 7, 2)), ((4, 0), (0, 3)), ((0, 2), (2, 3))]


@pytest.mark.parametrize("shapes", PRODUCTS, ids=str)
def test_matmul(qd_arch, shapes):
    a, b = numbers(*shapes[0]), numbers(*shapes[1], seed=1)
    assert_close(ops.matmul(a, b), (a.astype(np.float64) @ b).astype(np.float32), 1e-4)


@on_cpu
@pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16, np.int8, np.int64, np.bool_])
def test_matmul_types(dtype):
    a, b = (numbers(*shape, seed=shape[0]).round().astype(dtype) for shape in ((9, 21), (21, 18)))
    product = ops.matmul(a, b)
    assert product.dtype == dtype
    np.testing.assert_array_equal(
        product, (a.astype(np.float64) @ b.astype(np.float64)).astype(dtype) if dtype != np.bool_ else a @ b
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "cpu_variant", [("avx512", None), ("avx2", None), ("sse", None)], indirect=True, ids=lambda each: each[0]
)
def test_matmul_of_every_layout_and_tile(cpu_variant, dtype):
    layouts = [np.asarray, np.asfortranarray, lambda x: np.repeat(x, 2, axis=-1)[::-1, ::2][::-1]]
    for m, k, n in ((1, 530, 1100), (13, 40, 35), (1100, 270, 530), (31, 7, 2)):
        a, b = numbers(m, k, dtype=dtype).round(), numbers(k, n, dtype=dtype, seed=1).round()
        for first in layouts:
            for second in layouts:
                np.testing.assert_array_equal(ops.matmul(first(a), second(b)), a @ b)


def test_matmul_gives_the_same_bits_for_any_number_of_threads():
    a, b, results = numbers(301, 700), numbers(700, 290, seed=1), []
    for threads in (1, 2):
        qd.init(qd.cpu, cpu_max_num_threads=threads)
        results.append(ops.matmul(a, b).tobytes())
    qd.reset()
    assert results[0] == results[1]


def test_attention(qd_arch):
    def attention(xp, q, k, v):
        return softmax(xp, q @ k.mT / q.shape[-1] ** 0.5) @ v

    args = [numbers(2, 11, 8, seed=seed) for seed in range(3)]
    assert passes(check(attention, *args), *args) == 3


def random_step(rng, x, others):
    """Return a function of the namespace, an array like `x`, and the arrays so far."""
    axis, rank = rng.randrange(max(x.ndim, 1)), x.ndim
    steps = [
        lambda xp, x, _: xp.tanh(x) * 2,
        lambda xp, x, _: xp.where(x > 0.3, x, -0.5),
        lambda xp, x, _: x[..., None],
    ]
    for index, other in enumerate(others):
        if all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], other.shape[::-1], strict=False)):
            steps += [lambda xp, x, xs, index=index: x * 0.5 - xs[index]]
    if rank:
        order, keep, name = rng.sample(range(rank), rank), rng.random() < 0.7, rng.choice(["mean", "max", "min"])
        axes = rng.choice([axis, -1, -1, None, tuple(order[:2])])
        cut = (slice(None),) * axis + (rng.choice([slice(None, None, -1), slice(None, None, 2), 0, slice(-2, None)]),)
        widths = [(rng.randrange(2), rng.randrange(2)) for _ in range(rank)]
        steps += [
            lambda xp, x, _: xp.permute_dims(x, order),
            lambda xp, x, _: x[cut],
            lambda xp, x, _: xp.pad(x, widths, constant_values=0.25),
            lambda xp, x, _: xp.reshape(x, (-1, x.shape[axis])),
            lambda xp, x, _: getattr(xp, name)(x, axis=axes, keepdims=keep),
            lambda xp, x, _: x - xp.mean(x, axis=axes, keepdims=True),
            lambda xp, x, _: softmax(xp, x),
            lambda xp, x, _: xp.broadcast_to(x, (2, *x.shape)),
        ]
    if rank > 1 and x.shape[-2] < 40:
        steps += [lambda xp, x, _: x @ x.mT / x.shape[-1]]
    return rng.choice(steps)


def check_random_graph(seed):
    rng = random.Random(seed)
    shape = [rng.choice([1, 2, 5, 19]) for _ in range(rng.randint(1, 3))]
    args = [numbers(*shape[start:], dtype=np.float64, seed=seed + start) for start in (0, rng.randrange(len(shape)))]
    values, steps = list(args), []
    while len(steps) < 8:
        source = rng.choice([len(values) - 1] * 4 + [rng.randrange(len(values))])
        result = np.asarray((step := random_step(rng, values[source], values))(np, values[source], values))
        if result.ndim <= 5 and result.size < 4000:
            steps.append((step, source))
            values.append(result)
    extra = rng.randrange(len(values))

    def run(xp, *xs):
        xs = list(xs)
        for step, source in steps:
            xs.append(step(xp, xs[source], xs))
        return xs[-1], xs[extra]

    fused = qd.fuse(lambda *xs: run(ops, *xs))
    for inputs in (args, [np.asfortranarray(each[::-1]) for each in args]):
        for actual, expected in zip(fused(*inputs), run(np, *inputs), strict=True):
            assert_close(actual, expected, 1e-9)


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(seed, marks=on_cpu) for seed in range(5, 20))])
def test_random_graphs(qd_arch, seed):
    check_random_graph(seed)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(20, 60))
def test_more_random_graphs(qd_arch, seed):
    check_random_graph(seed)
