"""A float sum in an inner loop of a parallel loop is as accurate as a blocked sum."""

import numpy as np
import pytest

import quadrants as qd

Array = qd.types.ndarray()


def check_sums(n):
    @qd.kernel
    def sums(a: Array, out: Array):
        for i in range(out.shape[1]):
            whole, ragged, nested, k, counted = 1.0, 0.0, 0.0, 0, 0.0
            for j in range(a.shape[0]):
                whole += a[j]
            for j in range(a.shape[0] // (i + 1)):
                ragged -= a[j]
            for row in range(a.shape[0] // 100):
                for j in range(100):
                    nested += a[100 * row + j]
            while k < i * i * 700:
                counted += 0.1
                k += 1
            out[0, i], out[1, i], out[2, i], out[3, i] = whole, ragged, nested, counted

    i, out = np.arange(5), np.zeros((4, 5), np.float32)
    sums(np.full(n, 0.1, np.float32), out)
    expected = np.broadcast_arrays(1 + 0.1 * n, -0.1 * (n // (i + 1)), 0.1 * n, 70.0 * i * i)
    np.testing.assert_allclose(out, expected, rtol=1e-5)


def test_at_each_width(cpu_variant):
    check_sums(2_000_000)


@pytest.mark.qd(include=[qd.gpu])
def test_on_a_gpu():
    check_sums(200_000)
