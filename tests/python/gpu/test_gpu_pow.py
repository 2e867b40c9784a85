"""`pow` meets one tolerance on every arch, the CPU too, however its exponent is given."""

import numpy as np
import pytest

import quadrants as qd

pytestmark = [pytest.mark.qd, pytest.mark.parametrize("dtype", [np.float32, np.float64])]

Array = qd.types.ndarray()
TOLERANCE = 3  # ULP


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def assert_is_power(actual, base, exponent):
    """The reference is C's `powl`, which has 11 bits more than an f64."""
    base, exponent = np.broadcast_arrays(base, exponent)
    exact = np.power(base.astype(np.longdouble), exponent.astype(np.longdouble))
    rounded = exact.astype(actual.dtype)
    is_close = np.abs(actual - exact) <= TOLERANCE * np.spacing(np.abs(rounded)).astype(np.longdouble)
    is_right = (is_close | (actual == rounded)) & (np.signbit(actual) == np.signbit(rounded))
    wrong = ~np.where(np.isnan(rounded), np.isnan(actual), is_right)
    assert not wrong.any(), np.column_stack([base[wrong], exponent[wrong], actual[wrong], rounded[wrong]])[:5]


@qd.kernel
def power(base: Array, exponent: Array, out: Array):
    for i in out:
        out[i] = base[i] ** exponent[i]


def powers(base, exponent):
    out = np.zeros_like(base)
    power(base, exponent, out)
    return out


# exp2(y * log2(x)) is worst where the result is near either end of the range.
@pytest.mark.parametrize("samples", [5000, pytest.param(500_000, marks=pytest.mark.full)])
def test_results_across_the_whole_range(dtype, samples):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    least, most = info.minexp - info.nmant, info.maxexp
    near_one = 1 + rng.choice([-1, 1], samples) * 2 ** rng.uniform(-info.nmant, -1, samples)
    base = np.concatenate([near_one, rng.uniform(0.5, 2, samples), 2 ** rng.uniform(least, most, samples)])
    base = base.astype(dtype)
    exponent = (rng.uniform(least - 2, most + 2, len(base)) / np.log2(base)).astype(dtype)
    assert_is_power(powers(base, exponent), base, exponent)
    assert_is_power(powers(-base, np.rint(exponent)), -base, np.rint(exponent))


def test_special_cases_of_c_are_exact(dtype):
    inf, nan, info = np.inf, np.nan, np.finfo(dtype)
    odd, even = 2.0 ** (info.nmant + 1) - 1, 2.0 ** (info.nmant + 1)
    cases = [(x, zero, 1) for x in (nan, inf, -inf, 0, -2) for zero in (0.0, -0.0)]
    cases += [(1, y, 1) for y in (nan, inf, -inf, 0.5, info.max)]
    cases += [(-1, inf, 1), (-1, -inf, 1), (-1, odd, -1), (-1, even, 1), (-1, info.max, 1), (-1, nan, nan)]
    cases += [(0.0, -3, inf), (-0.0, -3, -inf), (-0.0, -2, inf), (-0.0, -0.5, inf), (-0.0, -inf, inf)]
    cases += [(0.0, 3, 0.0), (-0.0, 3, -0.0), (-0.0, 2, 0.0), (-0.0, 0.5, 0.0), (-0.0, inf, 0.0)]
    cases += [(x, -inf, inf) for x in (0.5, -0.5)] + [(x, inf, 0.0) for x in (0.5, -0.5)]
    cases += [(x, -inf, 0.0) for x in (2, -2)] + [(x, inf, inf) for x in (2, -2)]
    cases += [(-inf, -3, -0.0), (-inf, -2, 0.0), (-inf, 3, -inf), (-inf, 2, inf), (-inf, 0.5, inf)]
    cases += [(inf, -0.5, 0.0), (inf, 0.5, inf), (-2, 0.5, nan), (-2, info.tiny, nan), (nan, 1, nan), (2, nan, nan)]
    cases += [(-2, odd, -inf), (-2, -odd, -0.0), (-2, even, inf), (2, -info.max, 0.0)]
    base, exponent, expected = np.array(cases, dtype).T.copy()
    actual = powers(base, exponent)
    assert [*zip(cases, map(str, actual), strict=True)] == [*zip(cases, map(str, expected), strict=True)]


def bases(dtype):
    rng = np.random.default_rng(0)
    special = [0, 1, np.inf, np.nan, np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max]
    wide = 2 ** rng.uniform(-1, 1, 2000) ** 3 * 2 ** rng.uniform(np.finfo(dtype).minexp, np.finfo(dtype).maxexp, 2000)
    positive = np.concatenate([special, rng.uniform(0.2, 5, 2000), rng.uniform(0.99, 1.01, 500), wide]).astype(dtype)
    return np.concatenate([positive, -positive])


# A compiler is tempted to rewrite these. Small integers may become multiplications, which have their own error.
def test_constant_exponents_and_bases(dtype):
    exponents = [0.5, -0.5, 1.5, -1.0, -2.0, 0.0, 2.0, 3.0, 4.0, 7.0, 50.0, 50, 8001, -51]

    @qd.kernel
    def constants(x: Array, out: Array):
        for i in x:
            for k in qd.static(range(len(exponents))):
                out[k, i] = x[i] ** exponents[k]
            out[len(exponents), i] = 2.0 ** x[i]
            out[len(exponents) + 1, i] = 10.0 ** (7 * x[i])

    x = bases(dtype)
    out = np.zeros((len(exponents) + 2, len(x)), dtype)
    constants(x, out)
    for exponent, actual in zip(exponents, out, strict=False):
        assert_is_power(actual, x, exponent)
    assert_is_power(out[-2], 2, x)
    assert_is_power(out[-1], 10, 7 * x)


def test_integer_exponents(dtype):
    x = bases(dtype)
    exponent = np.random.default_rng(1).integers(-60, 60, len(x), np.int32)
    assert_is_power(powers(x, exponent), x, exponent)
    # An f32 cannot tell whether these are odd.
    x, exponent = np.array([-1, -1, -2], dtype), np.int32([2**31 - 1, -(2**31), -(2**31) + 1])
    assert_is_power(powers(x, exponent), x, exponent)
