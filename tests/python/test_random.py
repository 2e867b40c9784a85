"""`qd.random` and `qd.randn`. Seeds are fixed, and the bounds are five or more standard errors wide."""

import math

import numpy as np
import pytest

import quadrants as qd

Array = qd.types.ndarray()
N = 100_003


@qd.kernel
def fill(out: Array, dtype: qd.template()):
    for i in out:
        out[i] = qd.random(dtype)


@qd.kernel
def fill_divergently(out: Array):
    for i, j in qd.ndrange(out.shape[0], out.shape[1]):
        while qd.random() < 0.6:
            out[i, j] ^= qd.random(qd.u32)
        if j % 3 == 0:
            out[i, j] += qd.random(qd.u32)


def draw(count=N):
    out = np.zeros(count)
    fill(out, qd.f64)
    return out


def draw_divergently():
    out = np.zeros((301, 37), np.uint32)
    fill_divergently(out)
    return out


def assert_uniform(samples):
    """The Kolmogorov-Smirnov test against [0, 1), at a significance of about one in a million."""
    assert np.abs(np.sort(samples) - np.linspace(0, 1, len(samples))).max() < 2.7 / math.sqrt(len(samples))


def assert_uncorrelated(a, b):
    assert abs(np.corrcoef(a, b)[0, 1]) < 5 / math.sqrt(len(a))


@pytest.mark.qd
@pytest.mark.parametrize("name", ["f32", "f64"])
def test_floats_are_uniform_in_the_unit_interval(name):
    out = np.zeros(N)
    fill(out, getattr(qd, name))
    assert 0 <= out.min() and out.max() < 1
    assert_uniform(out)
    assert (out == out.astype(np.float32)).all() == (name == "f32")


@pytest.mark.qd
@pytest.mark.parametrize("name", ["i8", "u16", "i32", "u32", "i64", "u64"])
def test_integers_use_every_bit(name):
    out = np.zeros(N, f"{name[0]}{int(name[1:]) // 8}")
    fill(out, getattr(qd, name))
    frequency = np.unpackbits(out.view(np.uint8).reshape(N, -1), axis=1).mean(0)
    assert np.abs(frequency - 0.5).max() < 2.5 / math.sqrt(N)


@pytest.mark.qd(default_fp=qd.f64)
def test_default_type_is_default_fp():
    @qd.kernel
    def sample() -> tuple[qd.f64, qd.f64]:
        return qd.random(), qd.randn()

    assert all(x != float(np.float32(x)) for x in sample())


@pytest.mark.qd
def test_draws_are_independent():
    @qd.func
    def sample():
        return qd.random()

    @qd.kernel
    def several(out: Array):
        for i in range(out.shape[1]):
            out[0, i] = sample()
            out[1, i] = sample()
            for k in range(2, 4):
                out[k, i] = qd.random()
        for i in range(out.shape[1]):
            out[4, i] = qd.random()

    first, second = np.zeros((2, 5, N))
    several(first)
    several(second)
    streams = [*first, *second]
    for k, stream in enumerate(streams):
        for other in streams[:k]:
            assert_uncorrelated(stream, other)
    for lag in [1, 4, 8, 16]:
        assert_uncorrelated(first[0, lag:], first[0, :-lag])
        assert_uncorrelated(first[0, lag:], first[1, :-lag])


@pytest.mark.qd
def test_serial_code_advances_the_stream():
    @qd.kernel
    def serial(out: Array):
        out[0] = qd.random(qd.f64)
        qd.loop_config(serialize=True)
        for i in range(1, out.shape[0] - 1):
            out[i] = qd.random(qd.f64)
        out[out.shape[0] - 1] = qd.random(qd.f64)

    out = np.zeros((2, 1000))
    serial(out[0])
    serial(out[1])
    assert len(np.unique(out)) == out.size


@pytest.mark.qd
def test_a_seed_repeats_and_another_differs():
    def sequence(seed):
        qd.init(arch=qd.cfg.arch, random_seed=seed)
        return np.concatenate([draw(1000), draw(1000)])

    np.testing.assert_array_equal(sequence(5), sequence(5))
    assert len(np.intersect1d(sequence(5), sequence(6))) == 0


@pytest.mark.qd
def test_numbers_do_not_depend_on_the_arch_or_the_thread_count():
    expected = draw(), draw_divergently()
    for threads in [1, 3]:
        qd.init(arch=qd.cpu, cpu_max_num_threads=threads)
        np.testing.assert_array_equal(draw(), expected[0])
        np.testing.assert_array_equal(draw_divergently(), expected[1])


@pytest.fixture(scope="module")
def numbers_on_the_default_cpu():
    # Module fixtures are set up first, so no variant is pinned yet.
    qd.init(arch=qd.cpu)
    numbers = draw(1001), draw_divergently()
    qd.reset()
    return numbers


def test_numbers_do_not_depend_on_the_vector_width(numbers_on_the_default_cpu, cpu_variant):
    np.testing.assert_array_equal(draw(1001), numbers_on_the_default_cpu[0])
    np.testing.assert_array_equal(draw_divergently(), numbers_on_the_default_cpu[1])


@pytest.mark.qd
@pytest.mark.parametrize("name", ["f32", "f64"])
def test_randn_is_standard_normal(name):
    @qd.kernel
    def fill_normal(out: Array, dtype: qd.template()):
        for i in out:
            out[i] = qd.randn(dtype)

    out = np.zeros(N)
    fill_normal(out, getattr(qd, name))
    assert_uniform([0.5 * math.erfc(-x / math.sqrt(2)) for x in out.tolist()])
    assert 3.5 < np.abs(out).max() < 7
    assert (out == out.astype(np.float32)).all() == (name == "f32")


@pytest.mark.qd
def test_randn_needs_a_float_type():
    @qd.kernel
    def sample() -> qd.i32:
        return qd.randn(qd.i32)

    with pytest.raises(qd.QuadrantsCompilationError):
        sample()
