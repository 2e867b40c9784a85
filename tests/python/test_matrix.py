"""Vectors and matrices, in kernels and on the host."""

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd

N = 19
Scalars = qd.types.ndarray()
Vectors = qd.types.ndarray(element_dim=1)
Matrices = qd.types.ndarray(element_dim=2)
ivec3 = qd.types.vector(3, qd.i32)
ivec4 = qd.types.vector(4, qd.i32)
imat3 = qd.types.matrix(3, 3, qd.i32)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def test_constructors():
    @qd.kernel
    def build(x: qd.i32, vectors: Vectors, matrices: Matrices):
        vectors[0] = qd.Vector([x, 0.5])
        vectors[1] = qd.Vector([x + 0.5, -1.5], dt=qd.i32)
        vectors[2] = qd.Vector.zero(qd.f32, 2)
        vectors[3] = qd.Vector.one(qd.i32, 2)
        vectors[4] = qd.Vector.unit(2, 1)
        vectors[5] = qd.one(vectors[0]) * 4 + qd.zero(vectors[0])
        a, b = qd.Vector([1, x]), qd.Vector([4, 5])
        matrices[0] = qd.Matrix.identity(qd.f32, 2)
        matrices[1] = qd.Matrix.diag(2, x)
        matrices[2] = qd.Matrix.rows([a, b])
        matrices[3] = qd.Matrix.cols([a, b])
        matrices[4] = qd.Matrix.one(qd.f32, 2, 2) - qd.Matrix.zero(qd.f32, 2, 2)

    vectors, matrices = np.full((6, 2), 9, np.float32), np.full((5, 2, 2), 9, np.float32)
    build(3, vectors, matrices)
    assert vectors.tolist() == [[3, 0.5], [3, -1], [0, 0], [1, 1], [0, 1], [4, 4]]
    assert matrices.reshape(5, 4).tolist() == [[1, 0, 0, 1], [3, 0, 0, 3], [1, 3, 4, 5], [1, 4, 3, 5], [1, 1, 1, 1]]


def test_calling_a_type_broadcasts_flattens_and_converts():
    mat2 = qd.types.matrix(2, 2, qd.i32)

    @qd.kernel
    def build(x: qd.f32, vectors: Vectors, matrices: Matrices):
        vectors[0] = ivec4(x)
        vectors[1] = ivec4(1, x, 3, 4)
        vectors[2] = ivec4(qd.Vector([x, 6.0]), [7, 8])
        matrices[0] = mat2(x)
        matrices[1] = mat2([1, x], [3, 4])
        matrices[2] = mat2(x, 0, 0, 1)

    vectors, matrices = np.zeros((3, 4), np.float32), np.zeros((3, 2, 2), np.float32)
    build(2.5, vectors, matrices)
    assert vectors.tolist() == [[2, 2, 2, 2], [1, 2, 3, 4], [2, 6, 7, 8]]
    assert matrices.reshape(3, 4).tolist() == [[2, 2, 2, 2], [1, 2, 3, 4], [2, 0, 0, 1]]


def test_shapes_are_static():
    @qd.kernel
    def shapes(x: qd.f32) -> qd.i32:
        v, m = qd.Vector([x, x, x]), qd.Matrix([[x, x, x], [x, x, x]])
        qd.static_assert(v.get_shape() == (3,) and m.get_shape() == (2, 3))
        return qd.static(1000 * len(v) + 100 * v.n + 10 * m.n + m.m)

    assert shapes(0.0) == 3323


def test_operators_act_per_element_and_broadcast_scalars():
    @qd.kernel
    def apply(a: Vectors, b: Vectors, out: Vectors):
        for i in a:
            u, v = a[i], b[i]
            out[0, i] = u * v - u / v
            out[1, i] = 2 - u * i
            out[2, i] = qd.max(u, v, 0.25) + abs(-u)
            out[3, i] = qd.select(u < v, u, 7)
            out[4, i] = qd.sin(u) + qd.floor(v) + u**2
            out[5, i] = u if i % 2 else v
            out[6, i] = (u * 3).cast(qd.i32) % 2 + (u > 0)

    a, b = normal(2, N, 3)
    out, i = np.zeros((7, N, 3)), np.arange(N)[:, None]
    apply(a, b, out)
    expected = [
        a * b - a / b,
        2 - a * i,
        np.maximum(np.maximum(a, b), 0.25) + abs(a),
        np.where(a < b, a, 7),
        np.sin(a) + np.floor(b) + a**2,
        np.where(i % 2, a, b),
        (a * 3).astype(int) % 2 + (a > 0),
    ]
    np.testing.assert_allclose(out, expected, atol=1e-12)


def test_products():
    @qd.kernel
    def multiply(a: Matrices, b: Matrices, v: Vectors, ab: Matrices, av: Vectors, vb: Vectors, vv: Scalars):
        for i in a:
            ab[i] = a[i] @ b[i]
            av[i] = a[i] @ v[i]
            vb[i] = v[i] @ b[i]
            vv[i] = v[i] @ v[i]

    a, b, v = normal(N, 2, 3), normal(N, 3, 4), normal(N, 3)
    ab, av, vb, vv = np.zeros((N, 2, 4)), np.zeros((N, 2)), np.zeros((N, 4)), np.zeros(N)
    multiply(a, b, v, ab, av, vb, vv)
    np.testing.assert_allclose(ab, a @ b, atol=1e-14)
    np.testing.assert_allclose(av, np.einsum("nij,nj->ni", a, v), atol=1e-14)
    np.testing.assert_allclose(vb, np.einsum("ni,nij->nj", v, b), atol=1e-14)
    np.testing.assert_allclose(vv, (v * v).sum(1), atol=1e-14)


def test_vector_methods():
    @qd.kernel
    def apply(a: Vectors, b: Vectors, scalars: Scalars, vectors: Vectors, outer: Matrices):
        for i in a:
            u, v = a[i], b[i]
            results = [u.dot(v), u.norm(), u.norm(0.5), u.norm_sqr(), u.norm_inv(0.5), u.xy.cross(v.xy)]
            for k in qd.static(range(len(results))):
                scalars[k, i] = results[k]
            vectors[0, i] = u.cross(v)
            vectors[1, i] = u.normalized()
            vectors[2, i] = u.normalized(0.5)
            outer[i] = u.outer_product(v.xy)

    a, b = normal(2, N, 3)
    scalars, vectors, outer = np.zeros((6, N)), np.zeros((3, N, 3)), np.zeros((N, 3, 2))
    apply(a, b, scalars, vectors, outer)
    square, cross = (a * a).sum(1), np.cross(a, b)
    norm = np.sqrt(square)
    expected = [(a * b).sum(1), norm, np.sqrt(square + 0.5), square, (square + 0.5) ** -0.5, cross[:, 2]]
    np.testing.assert_allclose(scalars, expected, atol=1e-14)
    np.testing.assert_allclose(vectors, [cross, a / norm[:, None], a / (norm[:, None] + 0.5)], atol=1e-14)
    np.testing.assert_array_equal(outer, a[:, :, None] * b[:, None, :2])


def test_matrix_methods():
    @qd.kernel
    def apply(a: Matrices, b: Matrices, scalars: Scalars):
        for i in a:
            m = a[i]
            results = [m.trace(), m.sum(), m.max(), m.min(), m.norm(), m.frobenius_inner(b[i])]
            tests = [(m > 1).any(), (m > -1).all(), any(m > 1), all(m > -1)]
            for k in qd.static(range(6)):
                scalars[k, i] = results[k]
            for k in qd.static(range(4)):
                scalars[6 + k, i] = tests[k]
            b[i] = m.transpose()
            a[i].fill(0.7)

    original, other = normal(2, N, 3, 3)
    a, b, scalars = original.copy(), other.copy(), np.zeros((10, N))
    apply(a, b, scalars)
    flat = original.reshape(N, 9)
    expected = [flat[:, ::4].sum(1), flat.sum(1), flat.max(1), flat.min(1), np.linalg.norm(flat, axis=1)]
    expected += [(original * other).sum((1, 2))] + [(flat > 1).any(1), (flat > -1).all(1)] * 2
    np.testing.assert_allclose(scalars, expected, atol=1e-14)
    np.testing.assert_array_equal(b, original.transpose(0, 2, 1))
    assert (a == 0.7).all()


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_determinant(n):
    @qd.kernel
    def determinant(a: Matrices, out: Scalars):
        for i in a:
            out[i] = a[i].determinant()

    a, out = normal(N, n, n), np.zeros(N)
    determinant(a, out)
    np.testing.assert_allclose(out, np.linalg.det(a), atol=1e-13)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, pytest.param(12, marks=pytest.mark.full)])
def test_inverse(n):
    @qd.kernel
    def invert(a: Matrices):
        for i in a:
            a[i] = a[i].inverse()

    a = normal(N, n, n)
    a[0] = np.eye(n)[::-1]  # needs pivoting
    inverse = a.copy()
    invert(inverse)
    np.testing.assert_allclose(inverse, np.linalg.inv(a), rtol=1e-9, atol=1e-11)


def test_assignment_copies():
    @qd.kernel
    def copies(a: Vectors) -> tuple[ivec3, ivec3]:
        first = a[0]
        second = first
        second[0] = 50
        a[0][1] = 60
        return first, second

    a = np.array([[1, 2, 3]], np.int32)
    assert [v.to_list() for v in copies(a)] == [[1, 2, 3], [50, 2, 3]]
    assert a.tolist() == [[1, 60, 3]]


def test_assignment_reads_the_whole_source_first():
    @qd.kernel
    def in_place(a: Matrices, v: Vectors):
        for i in a:
            a[i] = a[i] @ a[i].transpose()
            v[i].xyz = v[i].zxy
            v[i] += v[i].x

    a, v = np.arange(N * 4, dtype=np.int32).reshape(N, 2, 2), np.arange(N * 3, dtype=np.int32).reshape(N, 3)
    expected_a, expected_v = a @ a.transpose(0, 2, 1), v[:, [2, 0, 1]] + v[:, 2:]
    in_place(a, v)
    np.testing.assert_array_equal(a, expected_a)
    np.testing.assert_array_equal(v, expected_v)


def test_swizzles():
    @qd.kernel
    def swizzle(source: ivec4) -> tuple[ivec4, ivec3, ivec4, qd.i32]:
        v = source
        v.x = 10
        v.wy = source.xz
        v.b += 100
        x, y, z, w = source
        return source.wzxx, source.bgr, v, source.q * 1000 + x + y + z + w

    *vectors, scalar = swizzle(ivec4(1, 2, 3, 4))
    assert [v.to_list() for v in vectors] == [[4, 3, 1, 1], [3, 2, 1], [10, 3, 103, 1]]
    assert scalar == 4010


def test_slices():
    @qd.kernel
    def slices(source: imat3, k: qd.i32) -> tuple[ivec3, ivec3, qd.types.matrix(2, 2, qd.i32), imat3]:
        m = source
        m[0, :] = source[:, 2]
        m[1:, :2] = qd.Matrix([[-1, -2], [-3, -4]])
        v = source[1, :]
        v[::2] = qd.Vector([70, 80])
        return v, source[:, k], source[:2, 1:], m

    results = [value.to_list() for value in slices(imat3([[1, 2, 3], [4, 5, 6], [7, 8, 9]]), 1)]
    assert results == [[70, 5, 80], [2, 5, 8], [[2, 3], [5, 6]], [[3, 6, 9], [-1, -2, 6], [-3, -4, 9]]]


@pytest.mark.parametrize("length", [3, 40])
def test_run_time_indices_into_a_local_vector(length):
    @qd.kernel
    def histogram(out: Vectors):
        for i in out:
            counts = qd.Vector.zero(qd.i32, length)
            for k in range(i):
                counts[k * i % length] += counts[k % length] + 1
            out[i] = counts

    out, expected = np.zeros((2, N, length), np.int32)
    histogram(out)
    for i, counts in enumerate(expected):
        for k in range(i):
            counts[k * i % length] += counts[k % length] + 1
    np.testing.assert_array_equal(out, expected)


def test_run_time_indices_into_matrices_and_elements():
    @qd.kernel
    def move(a: Matrices):
        for i in a:
            m = a[i]
            m[i % 2, i % 3] = -1
            a[i][1 - i % 2, (i + 1) % 3] = m[0, i % 3] + m.sum()

    a = np.arange(N * 6, dtype=np.int32).reshape(N, 2, 3)
    expected = a.copy()
    move(a)
    for i, element in enumerate(expected):
        m = element.copy()
        m[i % 2, i % 3] = -1
        element[1 - i % 2, (i + 1) % 3] = m[0, i % 3] + m.sum()
    np.testing.assert_array_equal(a, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("element", [(2,), (3,), (4,), (5,), (2, 2), (3, 3)])
def test_masked_whole_element_access(element, dtype):
    Elements = qd.types.ndarray(element_dim=len(element))

    @qd.kernel
    def copy(source: Elements, target: Elements):
        for i in range(1, source.shape[0] - 1):
            if i % 5 != 2:
                target[i] = source[i + 1]

    source = np.random.default_rng(0).integers(1, 200, (37, *element)).astype(dtype)
    target, expected = np.zeros_like(source), np.zeros_like(source)
    copy(source, target)
    written = np.array([i for i in range(1, 36) if i % 5 != 2])
    expected[written] = source[written + 1]
    np.testing.assert_array_equal(target, expected)


def test_host_vectors_as_constants_in_a_kernel():
    gravity, turn = qd.Vector([0, -10, 1]), qd.Matrix([[0, -1, 0], [1, 0, 0], [0, 0, 1]])

    @qd.kernel
    def apply(v: ivec3, k: qd.i32) -> ivec3:
        result = gravity
        result[0] = 5
        return turn @ (gravity + v) + result * k

    assert apply(ivec3(1, 2, 3), 2).to_list() == [18, -19, 6]
    assert gravity.to_list() == [0, -10, 1]


def test_host_vector_arithmetic():
    a, b = normal(2, 3)
    u, v = qd.Vector(a.tolist()), qd.Vector(b.tolist())
    np.testing.assert_allclose((2 * u - v / 4 + u * v).to_numpy(), 2 * a - b / 4 + a * b)
    np.testing.assert_allclose(u.cross(v).to_numpy(), np.cross(a, b))
    np.testing.assert_allclose(u.normalized().to_numpy(), a / np.linalg.norm(a))
    np.testing.assert_allclose(qd.sin(u).to_numpy(), np.sin(a))
    np.testing.assert_allclose([u.dot(v), u.norm(), u.sum(), u.max()], [a @ b, np.linalg.norm(a), a.sum(), a.max()])


def test_host_matrix_arithmetic():
    a, b = normal(3, 3), normal(3)
    m, v = qd.Matrix(a.tolist()), qd.Vector(b.tolist())
    np.testing.assert_allclose((m @ m.transpose()).to_numpy(), a @ a.T)
    np.testing.assert_allclose((m @ v).to_numpy(), a @ b)
    np.testing.assert_allclose(m.inverse().to_numpy(), np.linalg.inv(a))
    np.testing.assert_allclose([m.determinant(), m.trace()], [np.linalg.det(a), a.trace()])
    assert (m.n, m.m, len(v)) == (3, 3, 3)


def test_host_access():
    v, m = qd.Vector([1, 2, 3]), qd.Matrix([[1, 2], [3, 4]])
    v[0] = 7
    v.z = 9
    m[1, 0] = 8
    assert (v.to_list(), v.zx.to_list(), v.y, list(v)) == ([7, 2, 9], [9, 7], 2, [7, 2, 9])
    assert m.to_list() == [[1, 2], [8, 4]]


def test_a_host_store_that_drops_a_fraction_warns(qd_arch, capfd):
    qd.lang.matrix._warn_of_truncation.cache_clear()  # These lines have warned on the arch before.
    whole, typed, field = qd.Matrix([[1, 2], [3, 4]]), qd.Matrix([[1, 2]], qd.i32), qd.Matrix.field(2, 2, qd.i32, 1)
    field[0] = [[1.0, 2.0], [3.0, 4.0]]
    whole[1, :] = [0.5, 1.5]
    assert whole.to_list() == [[1, 2], [0.5, 1.5]] and capfd.readouterr().err == ""
    for _ in range(3):
        typed[0, :] = [0.5, 1.5]
        field[0][0, :] = [7.5, 8.5]
    assert (typed.to_list(), field[0].to_list()) == ([[0, 1]], [[7, 8], [3, 4]])
    assert capfd.readouterr().err.count("a float is truncated") == 2
