"""The FP8 rewrite: where it fires, where it must not, and that the result is right either way."""

import ctypes
import os
import random

import ml_dtypes
import numpy as np
import pytest

import quadrants as qd
from quadrants import ops
from simulator import Simulator

on_cpu = pytest.mark.qd(include=["cpu"])
E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
E4M3FNUZ, E5M2FNUZ = ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz
FAMILIES = {"ocp": (E4M3, E5M2), "fnuz": (E5M2FNUZ, E4M3FNUZ)}
M, K, N = 22, 35, 67


def fp8(*shape, dtype=E4M3, seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) * 3).astype(dtype)


def mask(*shape):
    return np.random.default_rng(len(shape)).random(shape) < 0.7


def check(function, *args, fires=True, tolerance=2e-6):
    """`function` takes the namespace, a widening function and the arguments. The reference is in f64."""
    fused = qd.fuse(lambda *xs: function(ops, lambda x: ops.astype(x, qd.f32), *xs))
    text = fused.explain(*args)
    assert ("scaled_gemm" in text) == fires, text
    with np.errstate(all="ignore"):
        expected = function(np, lambda x: x.astype(np.float64), *args)
    actual = fused(*args)
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=tolerance * size)
    return text


# Each gives an (M, K) operand from one of the shape beside it.
LOOKED_THROUGH = {
    "transpose": ((K, M), lambda xp, x, keep: x.T),
    "reshape": ((2, 11, 5, 7), lambda xp, x, keep: xp.reshape(x, (M, K))),
    "slice": ((M + 3, 2 * K), lambda xp, x, keep: x[2:-1, ::-2]),
    "broadcast": ((K,), lambda xp, x, keep: xp.broadcast_to(x, (M, K))),
    "copy": ((M, K), lambda xp, x, keep: xp.copy(x)),
    "pad": ((M - 3, K - 4), lambda xp, x, keep: xp.pad(x, ((1, 2), (4, 0)))),
    "where": ((M, K), lambda xp, x, keep: xp.where(keep, x, 0.0)),
    "where_left": ((M, K), lambda xp, x, keep: xp.where(keep[0], 0, x)),
    "where_broadcast": ((M, K), lambda xp, x, keep: xp.where(keep, x, xp.broadcast_to(np.float32(0), (M, K)))),
    "where_zeros_like": ((M, K), lambda xp, x, keep: xp.where(keep, xp.zeros_like(x), x)),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", LOOKED_THROUGH)
def test_each_operation_is_looked_through(qd_arch, name, family):
    shape, step = LOOKED_THROUGH[name]
    a, b = fp8(*shape, dtype=FAMILIES[family][0]), fp8(K, N, dtype=FAMILIES[family][1], seed=1)
    check(lambda xp, wide, a, b, keep, s, t: step(xp, wide(a) * s, keep) @ (wide(b) / t), a, b, mask(M, K), 0.3, 1.7)


def random_chain(rng, shape):
    """Return the steps, each a function of the namespace, the array and a large mask, and the shape that they give."""
    steps, probe, keep = [], np.zeros(shape), mask(400, 400)
    for _ in range(rng.randint(2, 6)):
        widths = [(rng.randrange(3), rng.randrange(3)) for _ in range(2)]
        start, stride = rng.randrange(2), rng.choice([1, -1, 2])
        step = rng.choice([
            lambda xp, x, keep: x.T,
            lambda xp, x, keep: xp.reshape(x, (x.shape[1], -1)),
            lambda xp, x, keep, start=start, stride=stride: x[start:, ::stride],
            lambda xp, x, keep: xp.broadcast_to(x[2], x.shape),
            lambda xp, x, keep: xp.copy(x),
            lambda xp, x, keep, widths=widths: xp.pad(x, widths),
            lambda xp, x, keep: xp.where(keep[: x.shape[0], : x.shape[1]], x, 0.0),
            lambda xp, x, keep: xp.where(keep[: x.shape[0], :1], 0.0, x),
        ])  # fmt: skip
        steps.append(step)
        probe = step(np, probe, keep)
    return steps, probe.shape


def check_random_chains(seed):
    rng = random.Random(seed)
    types, sides = rng.sample(FAMILIES["ocp" if seed % 2 else "fnuz"], 2), []
    for _ in range(2):
        shape = (rng.randint(50, 75), rng.randint(50, 75))
        steps, final = random_chain(rng, shape)
        scaling = rng.choice([lambda x, s: x * s, lambda x, s: s * x, lambda x, s: x / s, lambda x, s: x])
        sides.append((shape, steps, final, scaling, rng.randint(0, len(steps))))
    depth = min(sides[0][2][1], sides[1][2][0])

    def product(xp, wide, a, b, keep, scale):
        operands = []
        for x, (_, steps, _, scaling, position) in zip((a, b), sides, strict=True):
            x = wide(x)
            for index, step in enumerate([*steps, None]):
                x = scaling(x, scale) if index == position else x
                x = step(xp, x, keep) if step else x
            operands.append(x)
        return operands[0][:, :depth] @ operands[1][:depth]

    a, b = (fp8(*side[0], dtype=dtype, seed=seed) for side, dtype in zip(sides, types, strict=True))
    for scale in (0.37, np.inf):
        check(product, a, b, mask(400, 400), np.array(scale, np.float32))


@pytest.mark.parametrize("seed", range(4))
def test_random_chains(qd_arch, seed):
    check_random_chains(seed)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(4, 20))
def test_more_random_chains(qd_arch, seed):
    check_random_chains(seed)


@pytest.mark.parametrize("dtype", [E4M3, E5M2, E4M3FNUZ, E5M2FNUZ, np.float16, ml_dtypes.bfloat16])
@on_cpu
def test_packing_widens_every_code(dtype):
    size = np.dtype(dtype).itemsize
    codes = np.arange(256**size, dtype=f"u{size}").view(dtype)
    fused = qd.fuse(lambda a, b: ops.astype(a, qd.f32) @ ops.astype(b, qd.f32))
    ones = np.ones((1, 2), dtype)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(fused(ones.T, codes[None])[0], codes.astype(np.float32))
        np.testing.assert_array_equal(fused(codes[:, None], ones)[:, 1], codes.astype(np.float32))


NOT_LOOKED_THROUGH = {
    "where_one": (lambda xp, x, keep, y: xp.where(keep, x * 0.5, 1.0), "neither of its arms"),
    "where_one_left": (lambda xp, x, keep, y: xp.where(keep, 1.0, x * 0.5), "neither of its arms"),
    "where_before_scale": (lambda xp, x, keep, y: xp.where(keep, x, 2.0) * 0.5, "neither of its arms"),
    "where_array": (lambda xp, x, keep, y: xp.where(keep, x * 0.5, y), "neither of its arms"),
    "pad_one": (lambda xp, x, keep, y: xp.pad(x[:, 2:] * 0.5, ((0, 0), (1, 1)), constant_values=1), "does not pad"),
    "scale_along_k": (lambda xp, x, keep, y: x * y[0], "not a scalar"),
    "divide_along_k": (lambda xp, x, keep, y: x / y[0], "not a scalar"),
    "scalar_over_array": (lambda xp, x, keep, y: 2.0 / xp.where(keep, x, 0.0), "not a scalar"),
    "never_fp8": (lambda xp, x, keep, y: y * 0.5, "not an FP8 array"),
    "shifted": (lambda xp, x, keep, y: x + 1, "not an FP8 array"),
    "truncated": (lambda xp, x, keep, y: xp.astype(xp.astype(x, np.int8), np.float32), "not an FP8 array"),
}


@pytest.mark.parametrize("name", NOT_LOOKED_THROUGH)
def test_it_does_not_fire(qd_arch, name):
    step, reason = NOT_LOOKED_THROUGH[name]
    a, b, other = fp8(M, K), fp8(K, N, seed=1), np.random.default_rng(0).uniform(1, 2, (M, K)).astype(np.float32)
    text = check(
        lambda xp, wide, a, b, keep, y: step(xp, wide(a), keep, y) @ wide(b), a, b, mask(M, K), other, fires=False
    )
    assert reason in text


@on_cpu
def test_an_argument_that_happens_to_be_zero_is_not_the_constant_zero():
    fused = qd.fuse(lambda a, b, keep, other: ops.where(keep, a.astype(qd.f32), other) @ b.astype(qd.f32))
    a, b, keep = fp8(M, K), fp8(K, N), mask(M, K)
    assert "scaled_gemm" not in fused.explain(a, b, keep, 0.0)
    for other in (0.0, 3.0):
        expected = np.where(keep, a.astype(np.float64), other) @ b.astype(np.float64)
        np.testing.assert_allclose(fused(a, b, keep, other), expected, atol=1e-3)


@pytest.mark.qd(include=["cpu"], fast_math=False)
def test_it_needs_fast_math():
    assert "fast_math" in check(lambda xp, wide, a, b: (wide(a) * 0.3) @ wide(b), fp8(M, K), fp8(K, N), fires=False)


def masked(xp, wide, a, b, keep, s, t):
    return xp.where(keep, wide(a) * s, 0.0) @ (wide(b) / t)


def test_a_masked_nan_stays_masked_for_any_scale(qd_arch):
    a, b, keep = fp8(M, K), fp8(K, N, seed=1), mask(M, K)
    keep[3] = False
    a[~keep] = np.nan
    for scales in ((0.5, 2.0), (0.0, 2.0), (np.nan, 2.0), (np.inf, 2.0), (1.0, 0.0), (1.0, np.inf), (1e25, 1e25)):
        check(masked, a, b, keep, *map(np.float32, scales))


def test_the_epilogue_is_in_the_same_pass(qd_arch):
    def layer(xp, wide, a, b, bias):
        return xp.clip(xp.maximum((wide(a) * 0.25) @ (wide(b) * 0.5) + bias, 0), None, 6.0) * 4

    a, b = (fp8(*shape).astype(np.float32).round().astype(E4M3) for shape in ((2, M, K), (K, N)))
    bias = np.arange(N, dtype=np.float32) / 8
    fused = qd.fuse(lambda *xs: ops.astype(layer(ops, lambda x: x.astype(qd.f32), *xs), qd.f8e4m3fn))
    text = fused.explain(a, b, bias)
    assert "scaled_gemm" in text and text.count("written by pass") == 1
    assert fused(a, b, bias).tobytes() == layer(np, lambda x: x.astype(np.float64), a, b, bias).astype(E4M3).tobytes()


@on_cpu
def test_two_layers_with_a_scale_that_is_computed():
    def network(xp, wide, x, w1, w2):
        hidden = xp.maximum(wide(x) @ (wide(w1) * 0.125), 0)
        scale = 2.0 ** xp.ceil(xp.log2(xp.max(hidden) / 448))
        return (wide(xp.astype(hidden / scale, E4M3)) * scale) @ wide(w2)

    whole = [fp8(*shape).astype(np.float32).round().astype(E4M3) for shape in ((M, K), (K, N), (N, 5))]
    assert check(network, *whole).count("scaled_gemm") == 2


@on_cpu
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 2e-3), (ml_dtypes.bfloat16, 2e-2), (np.float64, 1e-14)])
def test_widening_to_other_types(dtype, tolerance):
    def product(xp, wide, a, b):
        return (xp.astype(a, dtype if xp is ops else np.float64) * 0.125) @ xp.astype(
            b, dtype if xp is ops else np.float64
        )

    check(product, fp8(M, K), fp8(K, N), tolerance=tolerance)


@on_cpu
@pytest.mark.parametrize("shapes", [((K,), (K, N)), ((M, K), (K,)), ((K,), (K,)), ((M, 1), (1, N))], ids=str)
def test_vectors(shapes):
    check(
        lambda xp, wide, a, b, s: (wide(a) * s) @ wide(b), fp8(*shapes[0]), fp8(*shapes[1]), np.full(1, 0.5, np.float32)
    )


class Counts(ctypes.Structure):
    _fields_ = [("products", ctypes.c_int), ("live_objects", ctypes.c_int), ("next_status", ctypes.c_int)]


@pytest.fixture
def library(qd_arch, monkeypatch, tmp_path):
    """The counters of the stand-in for cuBLASLt, on a device that has FP8 tensor cores. None on hardware."""
    if not qd_arch.device_name().startswith("Simulated"):
        yield None
        return
    monkeypatch.setenv("QD_GPU_DUMP_DIR", str(tmp_path))
    qd.reset()
    (simulator := Simulator("cuda")).configure(arch="sm_90")
    qd.init(qd_arch, enable_fallback=False)
    find = ctypes.CDLL(os.environ["QD_CUBLASLT"]).qd_sim_cublaslt_counts
    find.restype = ctypes.POINTER(Counts)
    yield find().contents
    simulator.reset()


def on_device(array):
    made = qd.ndarray(qd.f8e4m3fn if array.dtype == E4M3 else qd.f8e5m2, array.shape)
    made.from_numpy(array)
    return made


@pytest.mark.qd(include=["cuda"])
@pytest.mark.parametrize(
    ("depth", "columns", "types", "start", "is_taken"),
    [
        (48, 32, (E4M3, E4M3), 0, True),
        (48, 32, (E5M2, E4M3), 16, True),
        (48, 32, (E5M2, E5M2), 0, False),
        (40, 32, (E4M3, E4M3), 0, False),
        (48, 30, (E4M3, E4M3), 0, False),
        (48, 32, (E4M3, E4M3), 3, False),
    ],
)
def test_cublaslt_takes_what_meets_its_constraints(library, depth, columns, types, start, is_taken):
    @qd.fuse
    def layer(x, w, scale, start, depth):
        return ops.maximum((x[:, start : start + depth].astype(qd.f32) * scale) @ w.astype(qd.f32).T, 0)

    x, w = fp8(M, 64, dtype=types[0]), fp8(columns, depth, dtype=types[1], seed=1)
    expected = np.maximum(x[:, start : start + depth].astype(np.float64) * 0.5 @ w.astype(np.float64).T, 0)
    before = library and library.products
    # The second round is one that the library declines.
    for status in (0, 15):
        if library:
            library.next_status = status if is_taken else 0
        actual = layer(on_device(x), on_device(w), 0.5, start, depth).to_numpy()
        np.testing.assert_allclose(actual, expected, atol=1e-3 * expected.max())
    qd.reset()
    assert not library or (library.products - before, library.live_objects) == (is_taken, 0)
