"""Promotion, literals, mixed operands and accuracy. test_conformance.py has each operator and cast on each type."""

import enum
import itertools
import math
import operator

import numpy as np
import pytest

import quadrants as qd
from number_tables import (
    INTEGERS,
    NUMPY,
    assert_identical,
    combinations,
    edge_values,
    evaluate,
    promoted,
    quiet_numpy,
    ulp_errors,
    wrap,
)

pytestmark = [pytest.mark.qd, quiet_numpy]

FLOATS = ["f32", "f64"]
Array = qd.types.ndarray()


@pytest.mark.parametrize("name", INTEGERS)
def test_division_by_constants(name):
    dtype = getattr(qd, name)
    divisors = [1, 2, 3, 8, 100] + ([-1, -2, -7] if name[0] == "i" else [])

    @qd.kernel
    def divide(a: Array, out: Array):
        for i in a:
            for k in qd.static(range(len(divisors))):
                out[k, 0, i] = a[i] // dtype(divisors[k])
                out[k, 1, i] = a[i] % dtype(divisors[k])

    a = edge_values(name)
    out = np.zeros((len(divisors), 2, len(a)), a.dtype)
    divide(a, out)
    for d, (quotients, remainders) in zip(divisors, out, strict=True):
        np.testing.assert_array_equal(quotients, wrap([x // d for x in a.tolist()], name))
        np.testing.assert_array_equal(remainders, wrap([x % d for x in a.tolist()], name))


@pytest.mark.parametrize("name", INTEGERS)
def test_shifts_keep_the_left_type_and_saturate_the_count(name):
    @qd.kernel
    def shift(a: Array, count: Array, out: Array):
        for i in a:
            out[0, i] = a[i] << count[i]
            out[1, i] = a[i] >> count[i]
            out[2, i] = qd.bit_shr(a[i], count[i])

    bits = int(name[1:])
    a, count = combinations(edge_values(name), np.array([0, 1, 5, bits - 1, bits, bits + 1, 100, 256, 257], np.int32))
    out = np.zeros((3, len(a)), np.int64)
    shift(a, count, out)
    pairs = list(zip(a.tolist(), count.tolist(), strict=True))
    expected = [[x << c for x, c in pairs], [x >> c for x, c in pairs], [x % 2**bits >> c for x, c in pairs]]
    np.testing.assert_array_equal(out, [wrap(row, name).astype(np.int64) for row in expected])


@pytest.mark.parametrize(
    "left, right",
    [("i8", "u8"), ("i32", "u32"), ("u64", "i64"), ("i8", "u64"), ("u16", "i32")],
)
def test_comparisons_go_by_value(left, right):
    @qd.kernel
    def compare(a: Array, b: Array, out: Array):
        for i in a:
            results = [a[i] < b[i], a[i] <= b[i], a[i] == b[i], a[i] != b[i], a[i] >= b[i], a[i] > b[i]]
            for k in qd.static(range(6)):
                out[k, i] = results[k]

    a, b = combinations(edge_values(left), edge_values(right))
    out = np.zeros((6, len(a)), np.int32)
    compare(a, b, out)
    operators = [operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt]
    np.testing.assert_array_equal(out, [list(map(op, a.tolist(), b.tolist())) for op in operators])


@pytest.mark.parametrize("name", ["i8", "i32", "i64", "u32"])
def test_integer_power(name):
    @qd.kernel
    def power(a: Array, b: Array, out: Array):
        for i in a:
            out[0, i] = a[i] ** b[i]
            out[1, i] = a[i] ** 3

    a, b = combinations(edge_values(name), np.array([0, 1, 2, 5, 31, 100], NUMPY[name]))
    out = np.zeros((2, len(a)), a.dtype)
    power(a, b, out)
    np.testing.assert_array_equal(out[0], wrap(map(pow, a.tolist(), b.tolist()), name))
    np.testing.assert_array_equal(out[1], wrap([x**3 for x in a.tolist()], name))


@pytest.mark.parametrize("name", ["f16", "bf16", *FLOATS])
def test_simplifications_keep_special_values(name):
    x = edge_values(name)
    functions = [lambda x: x - x, lambda x: x * 0, lambda x: x + 0, lambda x: x / x, lambda x: 0 - x]
    for actual, function in zip(evaluate(functions, [x.dtype] * len(functions), [x]), functions, strict=True):
        assert_identical(actual, function(x).astype(x.dtype))


@pytest.mark.parametrize("name", FLOATS)
def test_max_of_many_operands_skips_nan(name):
    a, b = combinations(edge_values(name), edge_values(name))
    assert_identical(*evaluate([lambda a, b: qd.max(a, 2, b)], [a.dtype], [a, b]), np.fmax(np.fmax(a, 2), b))


@pytest.mark.qd(fast_math=False)
@pytest.mark.parametrize("name", FLOATS)
def test_strict_math_matches_numpy_bit_for_bit(name):
    @qd.kernel
    def formula(a: Array, b: Array, c: Array, out: Array):
        for i in a:
            out[i] = (a[i] * b[i] + c[i]) / qd.sqrt(a[i] * a[i] + 0.1) - b[i] * c[i]

    a, b, c = np.random.default_rng(0).normal(size=(3, 1001)).astype(NUMPY[name])
    out = np.zeros_like(a)
    formula(a, b, c, out)
    np.testing.assert_array_equal(out, (a * b + c) / np.sqrt(a * a + 0.1) - b * c)


def test_fast_math_does_not_reassociate():
    @qd.kernel
    def absorb(x: qd.f32, y: qd.f32) -> qd.f32:
        return (x + y) - y

    assert absorb(1.0, 1e10) == 0.0


def test_rounding_to_an_integer_type():
    @qd.kernel
    def rounded(x: qd.f32) -> tuple[qd.i32, qd.i32, qd.i32]:
        return qd.floor(x, qd.i32) >> 1, qd.ceil(x, dtype=int) >> 1, qd.round(x, qd.i64) >> 1

    assert tuple(rounded(-4.5)) == (-5 >> 1, -4 >> 1, -5 >> 1)


@pytest.mark.parametrize("name", FLOATS)
def test_frexp(name):
    @qd.kernel
    def split(a: Array, mantissa: Array, exponent: Array):
        for i in a:
            mantissa[i], exponent[i] = qd.frexp(a[i])

    a = edge_values(name)
    a = a[np.isfinite(a)]
    mantissa, exponent = np.zeros_like(a), np.zeros(len(a), np.int32)
    split(a, mantissa, exponent)
    assert_identical(mantissa, np.frexp(a)[0])
    np.testing.assert_array_equal(exponent, np.frexp(a)[1])


@pytest.mark.qd(unrolling_limit=0)
def test_promotion_table():
    pairs = list(itertools.product([*INTEGERS, "f16", "bf16", *FLOATS], repeat=2))
    dtypes = [(getattr(qd, a), getattr(qd, b), getattr(qd, promoted(a, b))) for a, b in pairs]

    @qd.kernel
    def check(x: qd.i32, correct: Array):
        for k in qd.static(range(len(dtypes))):
            total = qd.cast(x, dtypes[k][0]) + qd.cast(x, dtypes[k][1])
            correct[k] = qd.static(total.dtype == dtypes[k][2])

    correct = np.zeros(len(pairs), np.int32)
    check(1, correct)
    assert [pair for pair, ok in zip(pairs, correct, strict=True) if not ok] == []


def test_literals_are_not_weak():
    @qd.kernel
    def add(x: qd.i8) -> tuple[qd.i32, qd.i32]:
        return x + 100, x + qd.i8(100)

    assert tuple(add(100)) == (200, 200 - 256)


@pytest.mark.parametrize("default_fp", FLOATS)
def test_true_division_of_integers_gives_default_fp(default_fp):
    qd.init(arch=qd.cfg.arch, default_fp=getattr(qd, default_fp))

    @qd.kernel
    def divide(a: qd.i64, b: qd.i32) -> qd.f64:
        return a / b

    assert divide(1, 3) == float(NUMPY[default_fp].type(1 / 3))


@pytest.mark.qd(default_fp=qd.f64, default_ip=qd.i64)
def test_defaults_type_literals_and_builtin_annotations():
    @qd.kernel
    def compute(x: qd.f32, n: int) -> tuple[float, int]:
        one = 1
        return x * 0.1, (one << 40) + n

    assert tuple(compute(3.0, 2**50)) == (3.0 * 0.1, 2**40 + 2**50)


def test_constants_keep_full_precision_until_they_meet_a_type():
    @qd.kernel
    def compute(x: qd.f64, out: Array):
        out[0] = x * 0.1
        out[1] = 0.7
        out[2] = qd.f64(0.1)
        out[3] = x * (1 / 3)
        out[4] = qd.cast(math.pi, qd.f64)
        out[5] = (2**70 + 5) % 2**35
        single = 0.1
        out[6] = single

    out = np.zeros(7)
    compute(3.0, out)
    assert out.tolist() == [3.0 * 0.1, 0.7, 0.1, 3.0 * (1 / 3), math.pi, 5, float(np.float32(0.1))]


def test_large_integer_constants():
    @qd.kernel
    def compute(x: qd.u64, y: qd.u32) -> tuple[qd.u64, qd.u32, qd.u32, qd.i64, qd.f32]:
        return x * 0x9E3779B97F4A7C15, y ^ 0xFFFFFFFF, qd.u32(0xFFFFFFFF), qd.i64(-(2**63)), qd.f32(1)

    assert tuple(compute(3, 5)) == (3 * 0x9E3779B97F4A7C15 % 2**64, 2**32 - 6, 2**32 - 1, -(2**63), 1.0)


def test_numpy_scalars_and_enum_members_are_constants():
    class Mode(enum.IntEnum):
        FAST = 3

    small, half = np.int8(100), np.float64(0.5)

    @qd.kernel
    def compute(x: qd.i8) -> qd.f32:
        return (x + small + Mode.FAST) * half

    assert compute(100) == 101.5


def test_a_variable_keeps_its_first_type():
    @qd.kernel
    def store(x: qd.f32, n: qd.i32) -> tuple[qd.f32, qd.i32, qd.f64]:
        whole = 0
        whole = x
        narrow: qd.u8 = 0
        narrow += n
        wide: qd.f64 = 0.1
        return whole, narrow, wide

    assert tuple(store(-2.75, 300)) == (-2.0, 300 - 256, 0.1)


def test_augmented_assignments():
    def steps(x):
        return (((((((x + 5 - 2) * 7 // 2) % 50) ** 2 << 3) >> 1) & 0xFFC) | 1) ^ 0x55

    @qd.kernel
    def compute(start: qd.i32) -> tuple[qd.i32, qd.f32]:
        x = start
        x += 5
        x -= 2
        x *= 7
        x //= 2
        x %= 50
        x **= 2
        x <<= 3
        x >>= 1
        x &= 0xFFC
        x |= 1
        x ^= 0x55
        y = 3.0
        y /= 4
        return x, y

    assert tuple(compute(-14)) == (steps(-14), 0.75)


@pytest.mark.parametrize("source, target", [("f32", "u32"), ("i32", "f32"), ("f64", "i64"), ("i8", "u8")])
def test_bit_cast(source, target):
    dtype = getattr(qd, target)

    @qd.kernel
    def reinterpret(a: Array, out: Array):
        for i in a:
            out[i] = qd.bit_cast(a[i], dtype)

    a = edge_values(source)
    out = np.zeros(len(a), NUMPY[target])
    reinterpret(a, out)
    assert out.tobytes() == a.tobytes()


def test_folded_constants_agree_with_run_time_values():
    @qd.func
    def edge_cases(lowest, minus_one, width, huge, out: qd.types.ndarray(), row):
        out[row, 0] = lowest // minus_one
        out[row, 1] = lowest % minus_one
        out[row, 2] = lowest + minus_one
        out[row, 3] = minus_one << width
        out[row, 4] = lowest >> width
        out[row, 5] = qd.cast(huge, qd.i32)
        out[row, 6] = minus_one < qd.cast(width, qd.u32)
        out[row, 7] = minus_one // width
        out[row, 8] = minus_one % width

    @qd.kernel
    def both(lowest: qd.i32, minus_one: qd.i32, width: qd.i32, huge: qd.f32, out: Array):
        edge_cases(lowest, minus_one, width, huge, out, 0)
        edge_cases(qd.i32(-(2**31)), qd.i32(-1), qd.i32(32), qd.f32(1e20), out, 1)

    out = np.zeros((2, 9), np.int64)
    both(-(2**31), -1, 32, 1e20, out)
    assert out.tolist() == [[-(2**31), 0, 2**31 - 1, 0, -1, 2**31 - 1, 1, -1, 31]] * 2


def test_logical_operators_yield_the_deciding_operand():
    @qd.kernel
    def logic(a: qd.i32, b: qd.i32) -> tuple[qd.i32, qd.i32, qd.i32, qd.i32, qd.i32]:
        return a and b, a or b, not a, 0 <= a < b <= 7, (a > 0) ^ (b > 0)

    for a, b in itertools.product([0, 2, -3], [0, 5, 9]):
        assert tuple(logic(a, b)) == (a and b, a or b, not a, 0 <= a < b <= 7, (a > 0) ^ (b > 0))


@pytest.mark.qd(short_circuit_operators=False)
def test_logical_operators_can_be_bitwise():
    @qd.kernel
    def logic(a: qd.i32, b: qd.i32) -> tuple[qd.i32, qd.i32]:
        return a and b, a or b

    assert tuple(logic(6, 3)) == (6 & 3, 6 | 3)


def test_conditional_expression_and_select_promote_their_arms():
    @qd.kernel
    def choose(c: qd.i32, n: qd.i32) -> tuple[qd.f32, qd.f32]:
        return n if c else 0.5, qd.select(c, n, 0.5)

    assert tuple(choose(0, 3)) == (0.5, 0.5)
    assert tuple(choose(2, 3)) == (3.0, 3.0)


# Name: reference, and the intervals to sample.
ELEMENTARY = {
    "sin": (np.sin, [(-7, 7), (-1e4, 1e4), (-1e30, 1e30)]),
    "cos": (np.cos, [(-7, 7), (-1e4, 1e4), (-1e30, 1e30)]),
    "tan": (np.tan, [(-7, 7), (-1e4, 1e4), (-1e30, 1e30)]),
    "asin": (np.arcsin, [(-1, 1), (0.999, 1), (-1e-4, 1e-4)]),
    "acos": (np.arccos, [(-1, 1), (0.999, 1), (-1, -0.999)]),
    "tanh": (np.tanh, [(-1e-3, 1e-3), (-1, 1), (-30, 30)]),
    "exp": (np.exp, [(-1, 1), (-104, 89), (-746, 710)]),
    "log": (np.log, [(0.99, 1.01), (0, 1e-38), (0, 1e30)]),
    "sqrt": (np.sqrt, [(0, 4), (0, 1e-38), (0, 1e30)]),
    "rsqrt": (lambda x: 1 / np.sqrt(x), [(0, 4), (0, 1e-38), (0, 1e30)]),
}


@pytest.mark.parametrize("samples", [500, pytest.param(300_000, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("function_name", ELEMENTARY)
def test_elementary_functions_are_within_four_ulp(function_name, name, samples):
    function = getattr(qd, function_name)

    @qd.kernel
    def apply(a: Array, out: Array):
        for i in a:
            out[i] = function(a[i])

    reference, intervals = ELEMENTARY[function_name]
    rng = np.random.default_rng(0)
    a = np.concatenate([edge_values(name), *(rng.uniform(*span, samples).astype(NUMPY[name]) for span in intervals)])
    out = np.zeros_like(a)
    apply(a, out)
    assert ulp_errors(out, reference(a.astype(np.longdouble))).max() <= 4
    assert_identical(out[a == 0], reference(a[a == 0]))


@pytest.mark.parametrize("name", FLOATS)
def test_pow_and_atan2_accuracy_and_special_cases(name):
    @qd.kernel
    def apply(a: Array, b: Array, out: Array):
        for i in a:
            out[0, i] = a[i] ** b[i]
            out[1, i] = qd.atan2(a[i], b[i])

    rng = np.random.default_rng(0)
    a, b = combinations(edge_values(name), edge_values(name))
    a = np.concatenate([a, rng.uniform(0, 10, 1000), rng.uniform(0.99, 1.01, 1000)]).astype(NUMPY[name])
    b = np.concatenate([b, rng.uniform(-30, 30, 1000), rng.uniform(-8000, 8000, 1000)]).astype(NUMPY[name])
    out = np.zeros((2, len(a)), a.dtype)
    apply(a, b, out)
    a, b = a.astype(np.longdouble), b.astype(np.longdouble)
    assert ulp_errors(out[0], a**b).max() <= 3
    assert ulp_errors(out[1], np.arctan2(a, b)).max() <= 4


def test_float_to_an_integer_power():
    @qd.kernel
    def power(x: qd.f64, n: qd.i32) -> tuple[qd.f64, qd.f64, qd.f64, qd.f64]:
        return x**n, x**3, x**-2, x**0

    assert tuple(power(-1.1, -5)) == pytest.approx((-(1.1**-5), -(1.1**3), 1.1**-2, 1.0), rel=1e-15)


@pytest.mark.parametrize("name, integer", [("f32", "i32"), ("f32", "u32"), ("f32", "i64"), ("f64", "i64")])
def test_float_to_an_integer_power_that_it_cannot_hold(name, integer):
    eps, limits = np.finfo(NUMPY[name]).eps, np.iinfo(NUMPY[integer])
    bases = np.concatenate([edge_values(name), 1 + eps * np.array([-0.5, -1, 1, -3], eps.dtype), [eps / 2 - 1]])
    large = [(int(2 / eps) << shift) + 2 ** (shift) - 1 for shift in (1, 4, 6)]
    exponents = wrap([0, 1, -3, *large, *(-e for e in large), limits.min + 1, limits.max], integer)
    x, n = combinations(bases, exponents)
    (actual,) = evaluate([operator.pow], [x.dtype], [x, n])
    assert ulp_errors(actual, x.astype(np.longdouble) ** n.astype(np.longdouble)).max() <= 3


def test_sqrt_exp_and_log_convert_integers():
    @qd.kernel
    def apply(n: qd.i32) -> tuple[qd.f32, qd.f32, qd.f32]:
        return qd.sqrt(n), qd.exp(n), qd.log(n)

    assert tuple(apply(2)) == pytest.approx((math.sqrt(2), math.exp(2), math.log(2)), rel=1e-6)


def test_functions_work_on_host_numbers():
    assert qd.sin(0.5) == pytest.approx(math.sin(0.5), rel=1e-15)
    assert qd.atan2(1.0, -2.0) == pytest.approx(math.atan2(1.0, -2.0), rel=1e-15)
    assert (qd.sqrt(9), qd.rsqrt(4.0), qd.abs(-3), qd.pow(2, 5)) == (3, 0.5, 3, 32)
    assert (qd.min(3, 1, 2), qd.max(3, 4.5), qd.floor(-1.5), qd.ceil(-1.5), qd.round(2.5)) == (1, 4.5, -2, -1, 3)
