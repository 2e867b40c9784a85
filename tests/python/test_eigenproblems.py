"""`qd.sym_eig`, `qd.make_spd`, `qd.eig` and `qd.solve`."""

import itertools

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd

Matrices = qd.types.ndarray(element_dim=2)
Vectors = qd.types.ndarray(element_dim=1)

each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_count = pytest.mark.parametrize("count", [40, pytest.param(5000, marks=pytest.mark.full)])


def sizes(*quick, full=()):
    return pytest.mark.parametrize("n", [*quick, *[pytest.param(n, marks=pytest.mark.full) for n in full]])


@qd.kernel
def sym_eig(a: Matrices, values: Vectors, vectors: Matrices):
    for i in a:
        values[i], vectors[i] = qd.sym_eig(a[i])


@qd.kernel
def make_spd(a: Matrices, out: Matrices):
    for i in a:
        out[i] = qd.make_spd(a[i])


@qd.kernel
def eig(a: Matrices, values: Matrices, vectors: Matrices):
    for i in a:
        values[i], vectors[i] = qd.eig(a[i])


@qd.kernel
def solve(a: Matrices, b: Vectors, x: Vectors):
    for i in a:
        x[i] = qd.solve(a[i], b[i])


def eigenpairs(a):
    values, vectors = np.zeros(a.shape[:2], a.dtype), np.zeros_like(a)
    sym_eig(a, values, vectors)
    return values.astype(np.longdouble), vectors.astype(np.longdouble)


def complex_eigenpairs(a):
    values, vectors = np.zeros_like(a), np.zeros((len(a), 4, 2), a.dtype)
    eig(a, values, vectors)
    values, vectors = values.astype(np.longdouble), vectors.astype(np.longdouble)
    return values[..., 0] + 1j * values[..., 1], vectors[:, ::2] + 1j * vectors[:, 1::2]


def solution(a, b):
    x = np.zeros_like(b)
    solve(a, b, x)
    return x


def families(n, dtype, count):
    rng, info = np.random.default_rng(n), np.finfo(dtype)
    shape = (count, n, n)

    def with_values(values):
        q = np.linalg.qr(rng.normal(size=shape))[0]
        return q * values[:, None, :] @ q.mT

    def small(*shape):
        return float(info.eps) ** rng.uniform(0, 1.3, shape)

    batches = {
        "diagonal": np.eye(n) * rng.integers(-1, 3, (count, 1, n)),
        "random": rng.normal(size=shape),
        "small integers": rng.integers(-1, 2, shape),
        "ill-conditioned": with_values(small(count, n) * rng.choice([-1, 1], (count, n))),
        "repeated and zero values": with_values(rng.integers(-1, 2, (count, n))),
        "rank one": with_values(np.eye(n)[[0] * count]),
        "clustered values": with_values(1 + small(count, n)),
        "graded entries": rng.normal(size=shape) * small(*shape) ** 3,
        "huge": rng.uniform(-1, 1, shape) * (float(info.max) / (2 * n)),
        "tiny": rng.uniform(-1, 1, shape) * (float(info.tiny) * 1000),
        "subnormal": rng.uniform(-1, 1, shape) * (float(info.tiny) / 1000),
    }
    return [(name, np.array(batch, dtype)) for name, batch in batches.items()]


def symmetric_families(n, dtype, count):
    return [(name, np.triu(a) + np.triu(a, 1).mT) for name, a in families(n, dtype, count)]


def norm(a):
    wide = a.astype(np.longdouble)
    return np.maximum(np.sqrt((wide * wide).sum((1, 2), keepdims=True)), np.finfo(a.dtype).tiny)


def assert_small(error, a, name):
    assert np.abs(error).max() <= 4 * (a.shape[1] + 1) * np.finfo(a.dtype).eps, name


@each_count
@each_type
@sizes(2, 3, 4, 5, 6, full=range(7, 13))
def test_sym_eig(n, dtype, count):
    for name, a in symmetric_families(n, dtype, count):
        values, vectors = eigenpairs(a)
        assert (values[:, 1:] >= values[:, :-1]).all(), name
        assert_small(vectors.mT @ vectors - np.eye(n), a, name)
        assert_small((vectors * values[:, None, :] @ vectors.mT - a) / norm(a), a, name)


@pytest.mark.qd(exclude=["amdgpu"])  # It is slow to compile there, and the full run has it.
def test_sym_eig_of_the_largest_size():
    a = np.random.default_rng(0).normal(size=(3, 12, 12))
    np.testing.assert_allclose(eigenpairs(a + a.mT)[0], np.linalg.eigvalsh(a + a.mT), atol=1e-13)


def test_graded_matrix_keeps_its_small_eigenvalues():
    grades = np.array([1e-5, 1, 1e-2])
    a = (np.array([[2, 1, 0.5], [1, 3, -1], [0.5, -1, 2]]) * grades * grades[:, None]).astype(np.float32)[None]
    np.testing.assert_allclose(eigenpairs(a)[0], np.linalg.eigvalsh(a.astype(np.float64)), rtol=1e-5)


def test_result_does_not_depend_on_the_neighbouring_lanes():
    a = np.concatenate([batch for _, batch in symmetric_families(4, np.float32, 3)])
    together = eigenpairs(a)[1]
    np.testing.assert_array_equal(together, [eigenpairs(each[None])[1][0] for each in a])


def test_asymmetric_matrix_stands_for_its_symmetric_part():
    a = np.random.default_rng(0).normal(size=(5, 3, 3))
    np.testing.assert_allclose(eigenpairs(a)[0], np.linalg.eigvalsh((a + a.mT) / 2), atol=1e-14)


@each_count
@each_type
@sizes(1, 2, 3, 6, full=(4, 5, 9, 12))
def test_make_spd(n, dtype, count):
    for name, a in symmetric_families(n, dtype, count):
        out = np.zeros_like(a)
        make_spd(a, out)
        values, vectors = np.linalg.eigh((a / norm(a)).astype(np.float64))
        assert_small((out / norm(a) - vectors * np.maximum(values, 0)[:, None, :] @ vectors.mT) / 2, a, name)
        assert (out == out.mT).all(), name
        if name == "clustered values":
            np.testing.assert_array_equal(out, a)


@each_count
@each_type
def test_eig(dtype, count):
    every_small = np.array(list(itertools.product(range(-2, 3), repeat=4)), dtype).reshape(-1, 2, 2)
    for name, a in [*families(2, dtype, count), ("every small matrix", every_small)]:
        values, vectors = complex_eigenpairs(a)
        assert_small(np.linalg.norm(vectors, axis=1) - 1, a, name)
        assert_small((a @ vectors - vectors * values[:, None, :]) / norm(a), a, name)
        assert_small((values.sum(1) - a.trace(axis1=1, axis2=2)) / norm(a)[:, 0, 0], a, name)
        assert (values[:, 0].real >= values[:, 1].real).all() and (values[:, 0].imag >= 0).all(), name


@pytest.mark.parametrize(
    "a, values, vectors",
    [
        ([[2, 0], [0, 2]], [2, 2], [[1, 0], [0, 1]]),
        ([[1e-9, 0], [0, 1e9]], [1e9, 1e-9], [[0, -1], [1, 0]]),
        ([[1, 1], [0, 1]], [1, 1], [[1, -1], [0, 0]]),
        ([[0, -1], [1, 0]], [1j, -1j], np.array([[1j, -1j], [1, 1]]) / 2**0.5),
        ([[0, 2**100], [2**-98, 0]], [2, -2], [[1, -1], [0, 0]]),
    ],
)
def test_eig_of_special_matrices(a, values, vectors):
    actual_values, actual_vectors = complex_eigenpairs(np.array([a], np.float32))
    np.testing.assert_allclose(actual_values[0], values, rtol=2e-7)
    np.testing.assert_allclose(actual_vectors[0], vectors, atol=2e-7)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("place", [(0, 0), (1, 0)])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_bad_entry_spoils_only_its_own_result(bad, place):
    for n in 2, 3:
        a = np.tile(np.eye(n, dtype=np.float32), (3, 1, 1))
        a[1][place] = bad
        out = np.zeros_like(a)
        make_spd(a, out)
        for result in [eigenpairs(a)[0], out[:, 0]] + ([complex_eigenpairs(a)[0]] if n == 2 else []):
            assert np.isnan(result).all(1).tolist() == [False, True, False]


@each_count
@each_type
@sizes(2, 3)
def test_solve_whatever_the_scale_of_rows_and_columns(n, dtype, count):
    rng, info = np.random.default_rng(n), np.finfo(dtype)
    permutations = [np.eye(n)[list(p)] for p in itertools.permutations(range(n))]
    plain = np.concatenate([rng.normal(size=(count, n, n)), permutations]).astype(dtype)
    right = rng.normal(size=plain.shape[:2]).astype(dtype)
    scales = 2.0 ** rng.integers(info.minexp + 30, info.maxexp - 10, right.shape)
    for rows in np.ones_like(scales), scales:
        a = (plain * rows[:, :, None]).astype(dtype)
        x = solution(a, (right * rows).astype(dtype)).astype(np.longdouble)
        residual = (plain @ x[..., None])[..., 0] - right
        assert_small(residual / (norm(plain)[:, 0] * np.abs(x).max(1, keepdims=True)), a, "rows")
    columns = 2.0 ** np.array([-60, -50, 40][-n:])
    a = np.array([[4, 1, 2], [1, 5, -1], [2, 0, 6]])[:n, :n]
    x = solution((a * columns).astype(dtype)[None], a.sum(1).astype(dtype)[None])
    np.testing.assert_allclose(x[0] * columns, 1, rtol=1e-6)


SINGULAR = [[[0, 0], [0, 0]], [[1, 2], [3, 6]], [[0.1, 0.7], [0.1, 0.7]], [[1, 2, 3], [4, 5, 6], [7, 8, 9]]]


@pytest.mark.parametrize("rows", SINGULAR)
def test_singular_system_fails_an_assertion(rows):
    a, b = np.array([rows], np.float32), np.ones((1, len(rows)), np.float32)
    with pytest.raises(qd.QuadrantsAssertionError, match=r"singular") as caught:
        solution(a, b)
    assert "qd.solve(a[i], b[i])" in str(caught.value)
    qd.init(qd.cfg.arch, assertions=False)
    assert not np.isfinite(solution(a, b)).all()


@pytest.mark.parametrize(
    "default, given, dt, result",
    [
        ("f32", "i32", None, "f32"),
        ("f32", "f16", None, "f32"),
        ("f32", "bf16", "f16", "f16"),
        ("f64", "f32", "f32", "f32"),
    ],
)
def test_result_type_at_the_top_level_of_a_kernel(default, given, dt, result):
    qd.init(qd.cfg.arch, default_fp=getattr(qd, default), default_ip=qd.i64 if default == "f64" else qd.i32)
    given, dt, result = getattr(qd, given), dt and getattr(qd, dt), getattr(qd, result)

    @qd.kernel
    def summary(x: int) -> qd.types.vector(5, qd.f64):
        A = qd.Matrix([[x, 1, 0], [1, x, 0], [0, 0, -1]], given)
        parts = [
            qd.sym_eig(A, dt)[0][2],
            qd.make_spd(A, dt)[0, 1],
            qd.eig(A[:2, :2], dt)[0][1, 0],
            qd.solve(A, qd.Vector([8, 0, 0]), dt)[0],
            qd.svd(A, dt)[1][0, 0],
        ]
        qd.static_assert(all([part.dtype == result for part in parts]))
        return parts

    np.testing.assert_allclose(summary(3).to_numpy(), [4, 1, 2, 3, 4], rtol=1e-6)


@pytest.mark.parametrize(
    "name, shapes",
    [
        ("eig", [(3, 3)]),
        ("sym_eig", [(13, 13)]),
        ("sym_eig", [(2, 3)]),
        ("make_spd", [(3,)]),
        ("solve", [(4, 4), (4,)]),
        ("solve", [(3, 3), (2,)]),
    ],
)
def test_other_shapes_do_not_compile(name, shapes):
    @qd.kernel
    def call():
        getattr(qd, name)(*[qd.Matrix.one(float, *shape) for shape in shapes])

    with pytest.raises(qd.QuadrantsCompilationError, match=f"{name} needs"):
        call()


def test_decompositions_are_for_kernels_only():
    with pytest.raises(AssertionError, match="inside a kernel"):
        qd.sym_eig(qd.Matrix([[1.0, 0], [0, 1]]))
