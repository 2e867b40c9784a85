"""Float operations that are exact over every exponent."""

import math

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd

Vectors = qd.types.ndarray(element_dim=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "default", [pytest.param(bits, marks=pytest.mark.qd(default_ip=ip)) for bits, ip in ((32, qd.i32), (64, qd.i64))]
)
def test_frexp(dtype, default):
    @qd.kernel
    def split(a: Vectors, mantissa: Vectors, exponent: Vectors):
        for i in a:
            mantissa[i], exponent[i] = qd.frexp(a[i])

    info = np.finfo(dtype)
    a = np.ldexp(dtype([1, -1.37]), np.arange(info.minexp - info.nmant, info.maxexp)[:, None])
    a = np.concatenate([a, dtype([[0, np.nan], [np.inf, -np.inf]])])
    mantissa, exponent = np.zeros_like(a), np.zeros(a.shape, np.int32)
    split(a, mantissa, exponent)
    expected = [math.frexp(x) for x in a.ravel()]
    np.testing.assert_array_equal(np.transpose([mantissa.ravel(), exponent.ravel()]), expected)


def test_frexp_of_a_host_number():
    assert qd.frexp(-12.0) == math.frexp(-12.0)


def test_frexp_refuses_integers():
    @qd.kernel
    def split(x: int):
        qd.frexp(x)

    with pytest.raises(qd.QuadrantsTypeError, match="frexp"):
        split(1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("divisor", [3.0, 0.1, 255.0])
def test_division_by_a_constant_is_not_a_multiplication(dtype, divisor):
    @qd.kernel
    def divide(a: qd.types.ndarray()):
        for i in a:
            a[i] = a[i] / divisor

    a = np.geomspace(np.finfo(dtype).smallest_subnormal, 1e30, 5000, dtype=dtype)
    expected = a / dtype(divisor)
    divide(a)
    np.testing.assert_array_equal(a, expected)
