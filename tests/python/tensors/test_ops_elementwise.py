"""The values and the types of elementwise qd.ops, against NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import quadrants as qd
from quadrants import ops

on_cpu = pytest.mark.qd(include=["cpu"])
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
TYPES = [np.bool_, *INTEGERS, np.float16, np.float32, np.float64]
SPECIALS = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.5, 1e-20, -1e-20, 1e-40, 88.0, 1e30, np.inf, -np.inf, np.nan]

EXACT_UNARY = "abs negative positive ceil floor trunc round sign signbit isnan isinf isfinite sqrt square reciprocal"
CLOSE_UNARY = "exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
EXACT_BINARY = "add subtract multiply divide floor_divide remainder copysign nextafter equal not_equal less "
EXACT_BINARY += "less_equal greater greater_equal logical_and logical_or logical_xor"
CLOSE_BINARY = "pow atan2 hypot maximum minimum"


def samples(dtype, seed=0):
    rng = np.random.default_rng(seed)
    wide = rng.standard_normal(300) * 10.0 ** rng.uniform(-6, 2.5, 300)
    return np.concatenate([SPECIALS, wide, rng.uniform(-1, 1, 300), 1 + np.abs(wide)]).astype(dtype)


def all_of(names):
    return qd.fuse(lambda *xs: {name: getattr(ops, name)(*xs) for name in names.split()})


def assert_same(actual, expected, label=""):
    assert actual.dtype == expected.dtype, label
    np.testing.assert_array_equal(actual, expected, err_msg=str(label))
    if expected.dtype.kind == "f":
        assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all(), label


def assert_within_ulps(actual, exact, ulps, label):
    expected = exact.astype(actual.dtype)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite], err_msg=label)
    errors = np.abs(actual[finite] - exact[finite]) / np.spacing(np.abs(expected[finite]))
    assert errors.max() <= ulps, label


def check_functions(dtype, exact_names, close_names, operands):
    with np.errstate(all="ignore"):
        for name, actual in all_of(exact_names)(*operands).items():
            assert_same(actual, getattr(np, name)(*operands), name)
        for name, actual in all_of(close_names)(*operands).items():
            assert actual.dtype == dtype
            assert_within_ulps(actual, getattr(np, name)(*(x.astype(np.longdouble) for x in operands)), 4, name)


def pairs(dtype):
    first, second = np.array(list(itertools.product(SPECIALS, SPECIALS))).astype(dtype).T
    return np.concatenate([first, samples(dtype, 1)]), np.concatenate([second, samples(dtype, 2)])


@on_cpu
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_functions(dtype):
    check_functions(dtype, EXACT_UNARY, CLOSE_UNARY, [samples(dtype)])
    check_functions(dtype, EXACT_BINARY, CLOSE_BINARY, pairs(dtype))


@pytest.mark.qd(include=[qd.gpu])
def test_float_functions_on_gpus():
    check_functions(np.float32, "round sign signbit", "expm1 log1p atan asinh", [samples(np.float32)])
    check_functions(np.float32, "remainder nextafter", "hypot maximum", pairs(np.float32))


@on_cpu
def test_logarithms_that_should_be_exact():
    powers = np.arange(-300, 301)
    np.testing.assert_array_equal(ops.log10(np.array([float(f"1e{n}") for n in powers])), powers)
    a, b = pairs(np.float64)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(ops.logaddexp(a, b), np.logaddexp(a, b), rtol=1e-13, atol=1e-15)


@on_cpu
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
def test_integer_functions(dtype):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    a, b = rng.integers(info.min, info.max, (2, 100), dtype, endpoint=True)
    b[b == 0], small = 1, rng.integers(0, 7, 100).astype(dtype)
    names = "add subtract multiply divide floor_divide remainder bitwise_and bitwise_or bitwise_xor maximum less"
    for name, actual in all_of(names)(a, b).items():
        assert_same(actual, getattr(np, name)(a, b), name)
    for name, actual in all_of("bitwise_left_shift bitwise_right_shift pow")(a, small).items():
        assert_same(actual, getattr(np, name)(a, small), name)
    for name, actual in all_of("abs negative bitwise_invert sign round isnan isfinite signbit")(a).items():
        assert_same(actual, getattr(np, name)(a), name)


def result_types(function, *args):
    """Recording alone tells the types, so nothing is compiled."""
    seen = []
    qd.fuse(lambda *xs: seen.extend(np.dtype(each.dtype) for each in function(*xs))).explain(*args)
    return seen


@on_cpu
def test_promotion_is_numpys():
    def results(a, b, xp=ops):
        return [a + b, a / b, xp.where(a > b, a, b), a * 2, a * 2.5, a + True, xp.sqrt(a), a * np.float32(2)]

    for first, second in itertools.product(TYPES, TYPES):
        a, b = np.ones(2, first), np.ones(2, second)
        assert result_types(results, a, b) == [each.dtype for each in results(a, b, np)], (first, second)


@on_cpu
def test_promotion_with_bfloat16():
    others = [np.float16, np.float32, np.int8, np.int16, np.int32]
    types = result_types(
        lambda x, *rest: [x + each for each in rest],
        np.ones(1, ml_dtypes.bfloat16),
        *(np.ones(1, each) for each in others),
    )
    assert types == [np.float32, np.float32, ml_dtypes.bfloat16, np.float32, np.float64]


@on_cpu
def test_python_scalars_keep_their_precision_until_they_meet_a_type():
    x = np.linspace(1, 2, 5)
    assert_same(ops.multiply(x, 0.1), x * 0.1)
    assert_same(ops.add(x.astype(np.float32), 10**30), x.astype(np.float32) + np.float32(1e30))
    assert_same(ops.add(np.zeros(2, np.uint64), 2**64 - 1), np.full(2, 2**64 - 1, np.uint64))


@on_cpu
def test_a_python_integer_must_fit_but_compares_by_value():
    x = np.array([0, 200, 255], np.uint8)
    assert_same(ops.add(x, 55), x + 55)
    with pytest.raises(qd.QuadrantsTypeError, match="300 does not fit u8"):
        ops.add(x, 300)
    for bound in (200, 300, -1):
        assert_same(ops.less(x, bound), x < bound)
    large, negative = np.array([2**63 + 1, 5], np.uint64), np.array([2**63 - 1, -1])
    assert ops.greater(large, negative).tolist() == [True, True]


@on_cpu
def test_truth_values():
    a, b = np.array([0, 0, 1, 1], bool), np.array([0, 1, 0, 1], bool)
    for name, actual in all_of("add multiply bitwise_xor maximum less")(a, b).items():
        assert_same(actual, getattr(np, name)(a, b), name)
    with pytest.raises(qd.QuadrantsTypeError, match="needs numbers"):
        ops.subtract(a, b)


def clipped(x, low, high):
    return np.minimum(np.maximum(x, low), high)


def clip_operands(types):
    x = np.array([[-3, -0.1, 0.3, 2.01, 70000, np.nan]] * 3)
    low, high = np.array([[-1.001], [np.nan], [5]]), np.array([2.001, 1, 0.1001, np.nan, 6e4, 1])
    with np.errstate(over="ignore"):
        return [each.astype(dtype) for each, dtype in zip((x, low, high), types, strict=True)]


def test_clip_on_every_mixture_of_f16_and_f32_in_any_order(qd_arch):
    mixtures = list(itertools.product([np.float16, np.float32], repeat=3))
    fused = qd.fuse(lambda x, low, high: ops.clip(x, low, high))
    for index in np.random.default_rng(0).permutation(3 * len(mixtures)) % len(mixtures):
        operands = clip_operands(mixtures[index])
        assert_same(fused(*operands), clipped(*operands), mixtures[index])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_clip_on_integers(qd_arch, dtype):
    info = np.iinfo(dtype)
    x = np.array([info.min, info.min + 1, 0, 7, info.max - 1, info.max], dtype)
    low, high = np.array([[info.min + 1], [info.max - 1]], dtype), np.array(info.max - 2, dtype)
    assert_same(ops.clip(x, low, high), clipped(x, low, high))


@on_cpu
def test_clip_with_missing_and_python_bounds():
    x = np.array([0, 9, 255], np.uint8)
    assert ops.clamp is ops.clip
    assert_same(ops.clip(x), x)
    assert_same(ops.clip(x, max=5), np.minimum(x, 5))
    assert_same(ops.clip(x, -4, 300), x)
    assert_same(ops.clip(x, 0.5, None), np.maximum(x, 0.5))


@on_cpu
def test_integer_division_by_zero_names_the_line_unless_it_is_masked():
    @qd.fuse
    def quotient(a, b):
        return a // b

    a, b = np.array([7, 8]), np.array([2, 0])
    with pytest.raises(ZeroDivisionError, match=r"(?s)test_ops_elementwise.py.*return a // b"):
        quotient(a, b)
    assert qd.fuse(lambda a, b: ops.where(b != 0, a // b, -1))(a, b).tolist() == [3, -1]
    shared = qd.fuse(lambda a, b, k: ops.where(b != 0, (a // b) * (a // b) + a % b + k, -1))
    assert shared(a, b, np.arange(4).reshape(2, 2)).tolist() == [[10, -1], [12, -1]]
    with pytest.raises(ZeroDivisionError):
        qd.fuse(lambda a, b: ops.where(b != 0, a // b, 0) + a // b)(a, b)

    @qd.fuse
    def nested(a, b):
        for _ in range(40):
            a = ops.where(b != 0, a // b, a + 1)
        return a

    assert nested(a, b).tolist() == [0, 48]


@on_cpu
def test_astype_takes_any_name_of_a_type():
    x = np.array([1.7, -300.0, np.nan], np.float32)
    for name in (qd.i8, np.int8, "int8", ops.int8):
        assert_same(ops.astype(x, name), np.array([1, -128, 0], np.int8))
    assert ops.astype(x, qd.f8e5m2).tobytes() == x.astype(ml_dtypes.float8_e5m2).tobytes()
    with pytest.raises(qd.QuadrantsTypeError, match="not a type"):
        ops.astype(x, np.complex64)
