"""`qd.svd` and `qd.polar_decompose`."""

import itertools

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd

Matrices = qd.types.ndarray(element_dim=2)
# In units of the type's epsilon times the matrix's norm. The worst of a million matrices is about 10.
TOLERANCE = 16

each_size = pytest.mark.parametrize("n", [2, 3])
each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_count = pytest.mark.parametrize("count", [200, pytest.param(20_000, marks=pytest.mark.full)])


@qd.kernel
def svd(a: Matrices, u: Matrices, s: Matrices, v: Matrices):
    for i in a:
        u[i], s[i], v[i] = qd.svd(a[i])


@qd.kernel
def polar_decompose(a: Matrices, r: Matrices, s: Matrices):
    for i in a:
        r[i], s[i] = qd.polar_decompose(a[i])


def families(n, dtype, count):
    """Yield named batches of matrices, each of which defeats some simpler algorithm."""
    rng, info = np.random.default_rng(n), np.finfo(dtype)
    shape = (count, n, n)

    def with_values(values):
        left, right = np.linalg.qr(rng.normal(size=(2, *shape)))[0]
        return left * values[:, None, :] @ right * rng.choice([-1, 1], (count, 1, n))

    def small(*shape):
        return float(info.eps) ** rng.uniform(0, 1.3, shape)

    signs = [np.diag(d) for d in itertools.product([-1, 0, 1], repeat=n)]
    batches = {
        "signed permutations": [d[list(p)] for d in signs for p in itertools.permutations(range(n))],
        "random": rng.normal(size=shape),
        "small integers": rng.integers(-2, 3, shape),
        "ill-conditioned": with_values(small(count, n)),
        "repeated and zero values": with_values(rng.integers(0, 3, (count, n))),
        "clustered values": with_values(1 + small(count, n)),
        "nearly the identity": np.eye(n) + rng.normal(size=shape) * small(*shape),
        "graded entries": rng.normal(size=shape) * small(*shape) ** 3,
        "huge": rng.uniform(-1, 1, shape) * (float(info.max) / 4),
        "tiny": rng.uniform(-1, 1, shape) * (float(info.tiny) * 1000),
        "subnormal": rng.uniform(-1, 1, shape) * (float(info.tiny) / 1000),
    }
    for name, batch in batches.items():
        yield name, np.array(batch, dtype)


def transposed(a):
    return a.transpose(0, 2, 1)


def run(kernel, a, outputs):
    """Return a scaled copy of `a` with norm 1, the kernel's results in extended precision, and the scale."""
    results = [np.full_like(a, np.nan) for _ in range(outputs)]
    kernel(a, *results)
    wide = a.astype(np.longdouble)
    scale = np.maximum(np.sqrt((wide * wide).sum((1, 2), keepdims=True)), np.finfo(a.dtype).tiny)
    return wide / scale, [result.astype(np.longdouble) for result in results], scale


def assert_close(actual, expected, dtype, name):
    assert np.abs(actual - expected).max() <= TOLERANCE * np.finfo(dtype).eps, name


def determinant(a):
    return np.linalg.det(a.astype(np.float64))


@each_count
@each_type
@each_size
def test_svd(n, dtype, count):
    for name, batch in families(n, dtype, count):
        a, (u, s, v), scale = run(svd, batch, 3)
        s /= scale
        assert_close(u @ s @ transposed(v), a, dtype, name)
        assert_close(u @ transposed(u), np.eye(n), dtype, name)
        assert_close(v @ transposed(v), np.eye(n), dtype, name)
        assert (determinant(v) > 0).all(), name
        assert (s * (1 - np.eye(n)) == 0).all(), name

        values = s.diagonal(axis1=1, axis2=2)
        assert (values[:, :-1] >= abs(values[:, 1:])).all(), name
        if n == 2:
            assert (values >= 0).all(), name
        else:
            assert (determinant(u) > 0).all(), name


@each_count
@each_type
@each_size
def test_polar_decompose(n, dtype, count):
    for name, batch in families(n, dtype, count):
        a, (r, s), scale = run(polar_decompose, batch, 2)
        s /= scale
        assert_close(r @ s, a, dtype, name)
        assert_close(r @ transposed(r), np.eye(n), dtype, name)
        assert (s == transposed(s)).all(), name

        # Of the several such factorisations, only one leaves no negative eigenvalue, or just the least in size.
        values = np.linalg.eigvalsh(s.astype(np.float64))
        assert (values[:, : n - 1].sum(1) > -100 * np.finfo(dtype).eps).all(), name
        assert n == 2 or (determinant(r) > 0).all(), name


@each_size
def test_identity_and_zero_are_exact(n):
    a = np.array([np.eye(n), np.zeros((n, n))], np.float32)
    _, (u, s, v), _ = run(svd, a, 3)
    _, (r, p), _ = run(polar_decompose, a, 2)
    np.testing.assert_array_equal([s, p], [a, a])
    assert (np.array([u, v, r]) == np.eye(n)).all()


@each_size
@pytest.mark.filterwarnings("ignore:invalid value")
def test_nan_and_infinity_stay_in_their_own_matrix(n):
    a = np.tile(np.eye(n, dtype=np.float32), (4, 1, 1))
    a[1, 0, 1], a[2, n - 1, n - 1] = np.nan, np.inf
    _, (_, s, _), _ = run(svd, a, 3)
    assert np.isfinite(s).all((1, 2)).tolist() == [True, False, False, True]


@each_size
@pytest.mark.parametrize(
    "default, given, dt, result",
    [
        ("f32", "f64", None, "f64"),
        ("f32", "i32", None, "f32"),
        ("f32", "f32", "f64", "f64"),
        ("f64", "f32", None, "f64"),
        ("f64", "f64", "f32", "f32"),
    ],
)
def test_result_type_at_the_top_level_of_a_kernel(n, default, given, dt, result):
    qd.init(arch=qd.cfg.arch, default_fp=getattr(qd, default))
    given, dt = getattr(qd, given), dt and getattr(qd, dt)

    @qd.kernel
    def largest_value(a: Matrices) -> qd.f64:
        _, s, _ = qd.svd(a[0].cast(given), dt)
        return s[0, 0]

    a = np.array([[4.0, 1, 7], [-2, 3, 1], [5, 0, 2]])[None, :n, :n].copy()
    value = largest_value(a)
    assert value == pytest.approx(np.linalg.norm(a[0], 2), rel=1e-14 if result == "f64" else 2e-6)
    assert (value == float(np.float32(value))) == (result == "f32")


def test_svd_under_a_varying_condition():
    @qd.kernel
    def some_norms(a: Matrices, out: qd.types.ndarray()):
        for i in a:
            if i % 3:
                _, s, _ = qd.svd(a[i])
                out[i] = s[0, 0]

    a, out = np.random.default_rng(0).normal(size=(37, 3, 3)), np.zeros(37)
    some_norms(a, out)
    np.testing.assert_allclose(out, np.linalg.norm(a, 2, axis=(1, 2)) * (np.arange(37) % 3 != 0), rtol=1e-14)


@pytest.mark.parametrize("name", ["svd", "polar_decompose"])
@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (2, 3), (3,)])
def test_other_shapes_do_not_compile(name, shape):
    decompose = getattr(qd, name)

    @qd.kernel
    def call(a: qd.types.ndarray(element_dim=len(shape))):
        decompose(a[0])

    with pytest.raises(qd.QuadrantsCompilationError):
        call(np.ones((1, *shape), np.float32))
