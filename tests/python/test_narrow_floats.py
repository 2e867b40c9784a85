"""f16, bf16 and FP8 in the rest of the language. test_conformance.py has their operators and casts."""

import collections
import math
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import quadrants as qd
from number_tables import (
    FP8,
    HALVES,
    NARROW,
    NUMPY,
    assert_identical,
    bits_of,
    cast,
    edge_values,
    evaluate,
    every_value,
    hard_values,
    quiet_numpy,
)

pytestmark = quiet_numpy

Array = qd.types.ndarray()
halves = pytest.mark.parametrize("name", HALVES)
narrow = pytest.mark.parametrize("name", NARROW)


def rounded(value, name):
    return float(cast(np.array([value], np.float64), name)[0])


def test_ml_dtypes_is_imported_only_when_needed():
    program = "import sys, quadrants as qd; qd.init(qd.cpu); qd.field(qd.f16, 3).to_numpy(); print(*sys.modules)"
    assert "ml_dtypes" not in subprocess.check_output([sys.executable, "-c", program], text=True).split()


@narrow
def test_type_objects(name):
    dtype = getattr(qd, name)
    assert dtype.numpy == NUMPY[name] and getattr(qd.types, NUMPY[name].name) is dtype
    assert qd.types.is_real(dtype) and qd.types.is_signed(dtype) and not qd.types.is_integral(dtype)
    assert dtype(0.3) == rounded(0.3, name)


@pytest.mark.qd(include=["cpu"])
@narrow
@pytest.mark.parametrize("source", ["f64", "i64"])
def test_arguments_round_once(name, source):
    dtype = getattr(qd, name)

    @qd.kernel
    def same(x: dtype) -> dtype:
        return x

    values = hard_values(source, 500)
    assert_identical(np.array([same(x) for x in values.tolist()]), cast(values, name).astype(np.float64))


@narrow
def test_arguments_results_and_arrays(qd_arch, name):
    dtype = getattr(qd, name)
    pair = qd.types.vector(2, dtype)

    @qd.kernel
    def exchange(x: dtype, wide: qd.f64, v: pair, rows: qd.types.ndarray(pair)) -> tuple[dtype, qd.f64, pair]:
        for i in rows:
            rows[i] = rows[i].yx if i % 2 else v
        return x, wide, rows[1]

    scalar = NUMPY[name].type
    rows = np.arange(80.0).astype(scalar).reshape(40, 2)[::-1]
    expected = np.where(np.arange(40)[:, None] % 2, rows[:, ::-1], np.array([0.5, -3], scalar))
    x, wide, row = exchange(scalar(-1.5), scalar(0.75), [0.5, scalar(-3)], rows)
    assert (x, wide, list(row)) == (-1.5, 0.75, expected[1].tolist())
    assert_identical(rows.copy(), expected)


@pytest.mark.qd(include=["cpu"])
def test_a_vector_argument_may_be_any_sequence_of_numbers():
    @qd.kernel
    def last(v: qd.types.vector(3, qd.f16)) -> qd.f32:
        return v[2]

    assert last(range(3)) == last(collections.deque([0, 1, 2.0])) == last(np.arange(3).astype(NUMPY["bf16"])) == 2
    for wrong in ("012", range(4), range(2**62), {0: 0, 1: 1, 2: 2}, 3):
        with pytest.raises((TypeError, ValueError)):
            last(wrong)


@pytest.mark.qd(include=["cpu"])
def test_one_kernel_tells_types_of_one_width_apart():
    @qd.kernel
    def first(x: Array) -> qd.f32:
        return x[0]

    for name in [*NARROW, "u8", "u16"] * 2:
        x = every_value(name)[0x35:]
        assert first(x) == float(x[0])
    with pytest.raises((TypeError, ValueError)):
        first(np.ones(2, ">f2"))


@narrow
def test_constants_round_once(qd_arch, name):
    dtype = getattr(qd, name)
    above_tie = 1 + float(ml_dtypes.finfo(NUMPY[name]).eps) / 2 + 2.0**-40
    constants = [above_tie, 0.1, -0.0, 1e-300, -1e300, math.nan, -math.inf, 3, 2**30 + 2**22 + 1, 2**60 + 2**52 + 1]

    @qd.kernel
    def store(out: Array):
        for k in qd.static(range(len(constants))):
            out[0, k] = constants[k]
            out[1, k] = qd.f64(dtype(constants[k]))

    out = np.zeros((2, len(constants)), NUMPY[name])
    store(out)
    assert_identical(out, np.array([[cast(np.array([x]), name)[0] for x in constants]] * 2))


@halves
def test_each_operation_rounds_and_none_is_simplified_wrongly(qd_arch, name):
    dtype, other = getattr(qd, name), HALVES[name == "f16"]
    x = np.concatenate([edge_values(name), every_value(name)[::97]])
    tiny, k = NUMPY[name].type(2.0**-20), NUMPY[name].type(0.3)
    wide = x.astype(np.float64)
    cases = [
        (lambda x: x * x + x, x * x + x),
        (lambda x: x / dtype(2.0**-20), x / tiny),
        (lambda x: x + dtype(0.3) * dtype(0.3), x + k * k),
        (lambda x: x * 0.1, x.astype(np.float32) * np.float32(0.1)),
        (lambda x: x * 3, cast(wide * 3, name)),
        (lambda x: x**2, cast(wide**2, name)),
        (lambda x: x + qd.cast(x, getattr(qd, other)), x.astype(np.float32) + x.astype(NUMPY[other]).astype("f4")),
        (lambda x: qd.cast(qd.cast(x, getattr(qd, other)), dtype), x.astype(NUMPY[other]).astype(x.dtype)),
        (lambda x: qd.bit_cast(x, getattr(qd, other)), x.view(NUMPY[other])),
    ]
    results = evaluate([case[0] for case in cases], [case[1].dtype for case in cases], [x])
    for actual, (_, expected) in zip(results, cases, strict=True):
        assert_identical(actual, expected)


@halves
def test_a_power_is_rounded_once(qd_arch, name):
    x = np.linspace(0.8, 1.3, 100).astype(NUMPY[name])
    for actual, power in zip(evaluate([lambda x: x**31, lambda x: x**-9], [x.dtype] * 2, [x]), (31, -9), strict=True):
        exact = x.astype(np.float64) ** power
        assert (abs(bits_of(actual).astype(int) - bits_of(cast(exact, name))) <= 1).all()


@narrow
def test_bit_cast_and_copies_keep_every_bit(qd_arch, name):
    dtype, x = getattr(qd, name), every_value(name)[::-1][:: 1 if name in FP8 else 37].copy()
    word = qd.u8 if name in FP8 else qd.u16
    functions = [lambda x, bits: qd.bit_cast(x, word), lambda x, bits: qd.bit_cast(bits, dtype), lambda x, bits: x]
    results = evaluate(functions, [word.numpy, x.dtype, x.dtype], [x, bits_of(x)])
    assert [result.tobytes() for result in results] == [x.tobytes()] * 3


def check_reductions(name, count):
    dtype = getattr(qd, name)

    @qd.kernel
    def reduce(x: Array, factors: Array, out: Array) -> dtype:
        total = dtype(0)
        for i in x:
            total += x[i]
            out[0] -= x[i]
            out[1] *= factors[i]
            qd.atomic_min(out[2], x[i])
            qd.atomic_max(out[3], x[i])
        return total

    x = (np.arange(count) % 7 / 4 + 0.25).astype(NUMPY[name])
    # Neither type could count this far, and this product overflows f16 on the way.
    factors = np.ones_like(x)
    factors[:4] = [1024, 1024, 2**-10, 3 / 1024]
    out = np.array([61440, 2, np.nan, -1], x.dtype)
    exact = x.astype(np.float64).sum()
    assert reduce(x, factors, out) == rounded(exact, name)
    assert out.tolist() == [rounded(61440 - exact, name), 6, 0.25, 1.75]


@halves
@pytest.mark.parametrize("count", [5001, 70_001])
def test_reductions_round_once(qd_arch, name, count):
    check_reductions(name, count)


@halves
def test_reductions_at_each_width(cpu_variant, name):
    check_reductions(name, 50_001)


@halves
@pytest.mark.parametrize("fast_math", [True, False])
def test_a_serial_sum_is_wide_only_under_fast_math(qd_arch, name, fast_math):
    qd.init(qd_arch, fast_math=fast_math)
    dtype = getattr(qd, name)

    @qd.kernel
    def sums(x: Array, out: Array, running: Array):
        for i in range(x.shape[0]):
            local, seen = dtype(0), dtype(0)
            for j in range(x.shape[1]):
                if j % 4:
                    local += x[i, j]
                out[1, i] -= x[i, j]
                seen += x[i, j]
                running[i, j] = seen
            out[0, i] = local

    x, out = np.ones((3, 5000), NUMPY[name]), np.zeros((2, 3), NUMPY[name])
    running = np.zeros_like(x)
    sums(x, out, running)
    stalls_at = 2048 if name == "f16" else 256
    expected = [rounded(3750, name), rounded(-5000, name)] if fast_math else [stalls_at, -stalls_at]
    assert out.T.tolist() == [expected] * 3
    # A sum whose steps are seen is rounded at each.
    assert running.tolist() == [np.minimum(np.arange(1, 5001), stalls_at).tolist()] * 3


@halves
def test_atomics(qd_arch, name):
    @qd.kernel
    def update(x: Array, bins: Array, counter: Array, tickets: Array):
        for i in x:
            bins[0, i % 5] += x[i]
            qd.atomic_min(bins[1, i % 5], -x[i])
            qd.atomic_max(bins[2, i % 5], x[i])
            bins[3, i % 5] *= -1
            tickets[i] = qd.atomic_add(counter[1], 1)

    tiny = every_value(name)[1]
    x = np.full(245, tiny)
    bins, counter, tickets = np.zeros((4, 5), x.dtype), np.zeros(3, x.dtype), np.zeros_like(x)
    bins[3] = 3
    update(x, bins, counter, tickets)
    assert bins.T.tolist() == [[49 * float(tiny), -float(tiny), float(tiny), -3]] * 5
    assert sorted(tickets.tolist()) == list(range(245)) and counter.tolist() == [0, 245, 0]


@pytest.mark.qd(exclude=["cpu"])
@halves
def test_atomics_on_a_shared_array(name):
    dtype = getattr(qd, name)

    @qd.kernel
    def count(out: Array):
        qd.loop_config(block_dim=96)
        for i in range(96):
            bins = qd.simt.block.SharedArray((3,), dtype)
            if i < 3:
                bins[i] = i
            qd.simt.block.sync()
            bins[i % 3] += 0.5
            qd.simt.block.sync()
            out[i] = bins[i % 3]

    out = np.zeros(96, NUMPY[name])
    count(out)
    assert out.tolist() == [16, 17, 18] * 32


@halves
def test_a_large_scatter(qd_arch, name):
    @qd.kernel
    def count(keys: Array, bins: Array):
        for i in keys:
            bins[keys[i]] += 1

    keys, bins = np.arange(60_000, dtype=np.int32) * 7 % 300, np.ones(300, NUMPY[name])
    count(keys, bins)
    assert bins.tolist() == [201] * 300


@pytest.mark.qd(include=["cpu"])
@pytest.mark.parametrize("name", FP8)
def test_fp8_needs_a_cast_before_arithmetic(name):
    @qd.kernel
    def scale(x: Array):
        x[0] = x[0] * 2.0

    @qd.kernel
    def accumulate(x: Array):
        x[0] += 1

    @qd.kernel
    def with_a_cast(x: Array):
        x[0] = qd.f32(x[0]) * 2.0
        x[1] = qd.atomic_exchange(x[0], 0.5)

    x = np.ones(2, NUMPY[name])
    for kernel, line in ((scale, r"x.0. \* 2"), (accumulate, r"x.0. \+= 1")):
        with pytest.raises(qd.QuadrantsTypeError, match=f"(?s){line}.*{name}.*cast it"):
            kernel(x)
    with_a_cast(x)
    assert x.tolist() == [0.5, 2]


@narrow
def test_random_is_uniform_and_below_one(qd_arch, name):
    dtype = getattr(qd, name)

    @qd.kernel
    def draw(out: Array):
        for i in out:
            out[i] = qd.random(dtype)

    out = np.zeros(40_000, NUMPY[name])
    draw(out)
    steps = {"f16": 2048, "bf16": 256}.get(name, 16 if "e4m3" in name else 8)
    assert set(out.tolist()) == {k / steps for k in range(steps)}
    assert out.astype(np.float64).mean() == pytest.approx(0.5 - 0.5 / steps, abs=0.01)


@narrow
def test_print_and_assert(qd_arch, name, capfd):
    @qd.kernel
    def show(x: Array):
        print(x[0], f"{x[1]:.2f}", qd.Vector([x[0], x[2]]))
        assert qd.f32(x[0]) > 0, f"got {x[0]:.1f}"

    with pytest.raises(qd.QuadrantsAssertionError, match="got -1.5"):
        show(np.array([-1.5, 0.25, np.nan], NUMPY[name]))
        qd.sync()
    assert "-1.500000 0.25 [-1.500000, nan]\n" in capfd.readouterr().out


@halves
def test_the_library_takes_16_bit_floats(qd_arch, name, capfd):
    dtype, half = getattr(qd, name), NUMPY[name].type(0.5)

    @qd.kernel
    def use(x: Array, out: Array):
        for i in x:
            out[0, i], out[1, i] = qd.frexp(x[i])
            out[2, i] = qd.math.isnan(x[i])
            out[3, i] = qd.math.isinf(x[i])
            x[i] = qd.randn(dtype) * half

    x = edge_values(name)
    wide, out = x.astype(np.float64), np.zeros((4, len(x)))
    use(x, out)
    np.testing.assert_array_equal(out, [*np.frexp(wide), np.isnan(wide), np.isinf(wide)])
    assert 0.2 < x.astype(np.float64).std() < 1
    assert "truncated" not in "".join(capfd.readouterr())
