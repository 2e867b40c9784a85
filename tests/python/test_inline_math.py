"""The CPU's vector math functions, over every binade and at every width."""

import numpy as np
import pytest

import quadrants as qd
from number_tables import assert_identical, quiet_numpy, ulp_errors

Array = qd.types.ndarray()
FUNCTIONS = (np.exp, np.log, np.log2, np.sin, np.cos, np.tan, np.tanh)

pytestmark = quiet_numpy


@pytest.mark.parametrize("dtype, bits", [(np.float32, np.uint32), (np.float64, np.uint64)])
def test_accuracy_whatever_the_neighbours(cpu_variant, dtype, bits):
    @qd.kernel
    def apply(a: Array, out: Array):
        for i in a:
            for k, function in qd.static(enumerate((qd.exp, qd.log, qd.math.log2, qd.sin, qd.cos, qd.tan, qd.tanh))):
                out[k, i] = function(a[i])

    rng = np.random.default_rng(0)
    anything = rng.integers(0, np.iinfo(bits).max, 5000, bits).view(dtype)
    near_zeros = np.pi / 2 * rng.integers(0, 40_000, 2000)
    special = [0.0, -0.0, 1.0, 8.0, np.inf, -np.inf, np.nan, 88.72, 88.73, -103.9, 709.78, 709.79, -745.1]
    angles = np.geomspace(1, 1e16, 1000)
    a = np.concatenate([anything, near_zeros, angles, rng.uniform(-4, 4, 3000), special], dtype=dtype)
    out, shuffled = np.zeros((2, len(FUNCTIONS), len(a)), dtype)
    apply(a, out)
    for found, function in zip(out, FUNCTIONS, strict=True):
        assert ulp_errors(found, function(a.astype(np.longdouble))).max() <= 4, function
        assert_identical(found[a == 0], function(a[a == 0]))
    order = rng.permutation(len(a))
    apply(a[order], shuffled)
    assert_identical(shuffled, out[:, order])
