"""Derivatives of the decompositions, at repeated values too, against finite differences of NumPy's."""

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.filterwarnings("ignore:function is not a func")
on_cpu = pytest.mark.qd(include=["cpu"], default_fp=qd.f64)


def rotation(n):
    q, _ = np.linalg.qr(np.random.default_rng(n).normal(size=(n, n)))
    return q * np.sign(np.linalg.det(q)) if n % 2 else q @ np.diag([np.linalg.det(q)] + [1] * (n - 1))


def matrices(n, symmetric=False):
    q = rotation(n)
    spectra = [np.linspace(2, 0.5, n), np.ones(n), [2] * (n - 1) + [0.7], [2] + [0.7] * (n - 1)]
    spectra += [1 + gap * np.arange(n) for gap in (1e-12, 1e-8, 1e-4)]
    return np.array([np.eye(n), *(q @ np.diag(each) @ (q.T if symmetric else q) for each in spectra)])


def check(function, on_host, inputs, dtype=qd.f64, tolerance=2e-6):
    n = inputs.shape[1]
    a, b = (qd.Matrix.field(n, n, dtype, len(inputs), needs_grad=True, needs_dual=True) for _ in range(2))
    direction, weights = np.random.default_rng(1).normal(size=(2, *inputs.shape))
    a.from_numpy(inputs)

    @qd.kernel
    def apply():
        for i in a:
            b[i] = function(a[i])

    slope = np.array([on_host(m + 1e-5 * d) - on_host(m - 1e-5 * d) for m, d in zip(inputs, direction, strict=True)])
    slope /= 2e-5
    with qd.ad.FwdMode(b, a, direction.ravel()):
        apply()
    np.testing.assert_allclose(b.to_numpy(), list(map(on_host, inputs)), atol=1e-12 if dtype is qd.f64 else 2e-5)
    np.testing.assert_allclose(b.dual.to_numpy(), slope, atol=tolerance)
    b.grad.from_numpy(weights)
    apply.grad()
    found = (a.grad.to_numpy() * direction).sum((1, 2))
    np.testing.assert_allclose(found, (slope * weights).sum((1, 2)), atol=3 * tolerance)


@qd.func
def log_stretch(A):
    U, S, V = qd.svd(A)
    for k in qd.static(range(A.n)):
        S[k, k] = qd.log(S[k, k] + 1)
    return U @ S @ V.transpose()


def log_stretch_on_host(m):
    u, s, vt = np.linalg.svd(m)
    return u * np.log(s + 1) @ vt


@pytest.mark.qd(default_fp=qd.f64)
def test_function_of_singular_values():
    check(log_stretch, log_stretch_on_host, matrices(3))


@pytest.mark.qd(include=["cpu"])
@pytest.mark.parametrize("n", [2, 3])
def test_function_of_singular_values_in_f32(n):
    check(log_stretch, log_stretch_on_host, matrices(n), qd.f32, 5e-3)


@on_cpu
@pytest.mark.parametrize("n", [2, 3])
def test_svd_of_singular_and_reflecting_matrices(n):
    def rebuilt(A):
        U, S, V = qd.svd(A)
        return U @ S @ V.transpose()

    check(rebuilt, lambda m: m, np.array([np.zeros((n, n)), np.ones((n, n)), -np.eye(n), np.eye(n)[::-1]]))


@on_cpu
@pytest.mark.parametrize("n", [2, 3])
def test_polar_decompose(n):
    def on_host(m):
        u, s, vt = np.linalg.svd(m)
        return u @ vt + 2 * vt.T * s @ vt

    def function(A):
        R, S = qd.polar_decompose(A)
        return R + 2 * S

    check(function, on_host, matrices(n))


@on_cpu
@pytest.mark.parametrize("n", [2, 3, 4])
def test_function_of_eigenvalues(n):
    def on_host(m):
        values, vectors = np.linalg.eigh((m + m.T) / 2)
        return vectors * np.sin(values) @ vectors.T

    def function(A):
        values, V = qd.sym_eig(A)
        return qd.Matrix([[V[i, j] * qd.sin(values[j]) for j in range(n)] for i in range(n)]) @ V.transpose()

    check(function, on_host, np.array([*matrices(n, True), np.zeros((n, n))]))


@on_cpu
def test_make_spd():
    def on_host(m):
        values, vectors = np.linalg.eigh((m + m.T) / 2)
        return vectors * values.clip(0) @ vectors.T

    check(qd.make_spd, on_host, np.array([*matrices(3, True), *(matrices(3, True) - 1.6 * np.eye(3))]))


@on_cpu
def test_solve_and_eig():
    check(
        lambda A: qd.solve(A, A[0, :] + 1).outer_product(qd.Vector([1, 2, 3])),
        lambda m: np.outer(np.linalg.solve(m, m[0] + 1), [1, 2, 3]),
        matrices(3),
    )

    def on_host(m):
        values = sorted(np.linalg.eigvals(m).astype(complex), key=lambda z: (-z.imag, -z.real))
        return np.array([[z.real, z.imag] for z in values])

    check(lambda A: qd.eig(A)[0], on_host, np.array([[[2.0, 1], [1, 2]], [[1, 2], [0, 3]], [[1, -2], [2, 1]]]))


def through_arrays(inputs):
    """Return a function of the singular values whose factors pass between kernels, and its arrays."""
    a, u, s, v, b = (qd.Matrix.field(2, 2, qd.f64, len(inputs), needs_grad=True, needs_dual=True) for _ in range(5))
    a.from_numpy(np.array(inputs))

    @qd.kernel
    def split():
        for i in a:
            u[i], s[i], v[i] = qd.svd(a[i])

    @qd.kernel
    def join():
        for i in a:
            b[i] = u[i] @ qd.log(s[i] + 1) @ v[i].transpose()

    return split, join, a, b


@pytest.mark.qd(default_fp=qd.f64)
def test_stored_factors_are_right_where_a_repeated_value_does_not_matter():
    m, weights = np.array([[2.0, 0.3], [0.1, 1]]), np.array([[1.0, 2], [3, 4]])
    split, join, a, b = through_arrays([m, np.eye(2)])
    split()
    b.grad[0] = weights
    join.grad()
    split.grad()
    steps = 1e-6 * np.eye(4).reshape(4, 2, 2)
    slopes = [((log_stretch_on_host(m + d) - log_stretch_on_host(m - d)) * weights).sum() / 2e-6 for d in steps]
    np.testing.assert_allclose(a.grad.to_numpy().reshape(2, 4), [slopes, [0] * 4], atol=1e-7)


@on_cpu
def test_stored_factors_of_a_repeated_value_are_refused():
    split, join, a, b = through_arrays([np.eye(2)])
    refusal = r"u\[i\], s\[i\], v\[i\] = qd.svd(.|\n)*repeated value"
    split()
    b.grad.fill(1)
    join.grad()
    with pytest.raises(qd.QuadrantsAssertionError, match=refusal):
        split.grad()
    with pytest.raises(qd.QuadrantsAssertionError, match=refusal), qd.ad.FwdMode(b, a, [0, 1, 0, 0]):
        split()


@on_cpu
def test_eigenvector_is_refused_only_if_its_own_value_repeats():
    a = qd.Matrix.field(3, 3, qd.f64, (), needs_grad=True)
    vector = qd.Vector.field(3, qd.f64, (), needs_grad=True)

    @qd.kernel
    def pick(column: int):
        _, V = qd.sym_eig(a[None])
        vector[None] = V[:, 0]
        if column != 0:
            vector[None] = [V[0, column], V[1, column], V[2, column]]

    a[None] = np.diag([1.0, 1, 3])
    pick(2)
    vector.grad[None] = [vector[None].z, 0, 0]
    pick.grad(2)
    np.testing.assert_allclose(a.grad[None].to_numpy(), [[0, 0, 0.25], [0, 0, 0], [0.25, 0, 0]], atol=1e-12)
    vector.grad.fill(1)
    with pytest.raises(qd.QuadrantsAssertionError, match="repeated value"):
        pick.grad(1)


@on_cpu
def test_repeated_values_through_branches_and_loops():
    count = qd.field(int, ())
    count[None] = 2

    @qd.func
    def function(A):
        U, S, V = qd.svd(A)
        for k in range(count[None]):
            S[k, k] = S[k, k] ** (count[None] + 1) if S[k, k] > 0 else 0.0
        if count[None] > 0:
            U, V = -U, -V
        return U @ S @ V.transpose()

    check(function, lambda m: m @ m.T @ m, matrices(2))


@on_cpu
def test_repeated_values_that_are_stored_and_read_again():
    a, s, b = (qd.Matrix.field(2, 2, qd.f64, 1, needs_grad=True) for _ in range(3))

    @qd.kernel
    def rebuild():
        for i in a:
            U, s[i], V = qd.svd(a[i])
            b[i] = U @ s[i] @ V.transpose()

    a[0], b.grad[0] = np.eye(2), [[1, 2], [3, 4]]
    rebuild()
    rebuild.grad()
    np.testing.assert_allclose(a.grad[0].to_numpy(), [[1, 2], [3, 4]], atol=1e-6)


def matrix_fields(count, n=2, dtype=qd.f64):
    return [qd.Matrix.field(n, n, dtype, len(matrices(n)), needs_grad=True, needs_dual=True) for _ in range(count)]


def check_on_tape(a, b, steps, on_host, tolerance=5e-6):
    """`steps` compute b from a, at repeated values too. Their results must be those that they have without a tape."""
    inputs, loss = matrices(a.n), qd.field(a.dtype, (), needs_grad=True)
    direction, weights = np.random.default_rng(1).normal(size=(2, *inputs.shape))
    w = qd.Matrix.field(a.n, a.n, a.dtype, len(inputs))
    w.from_numpy(weights)

    @qd.kernel
    def weigh():
        for i in b:
            loss[None] += (b[i] * w[i]).sum()

    a.from_numpy(inputs)
    with qd.ad.Tape(loss):
        for step in (*steps, weigh):
            step()
    slopes = [on_host(m + 1e-5 * d) - on_host(m - 1e-5 * d) for m, d in zip(inputs, direction, strict=True)]
    found = (a.grad.to_numpy() * direction).sum((1, 2))
    np.testing.assert_allclose(b.to_numpy(), list(map(on_host, inputs)), atol=1e-12 if a.dtype is qd.f64 else 2e-5)
    np.testing.assert_allclose(found, (slopes * weights).sum((1, 2)) / 2e-5, atol=tolerance)


@qd.func
def log_of_diagonal(S):
    return qd.Matrix([[qd.log(S[i, i] + 1) if i == j else 0.0 for j in range(S.n)] for i in range(S.n)])


def check_stored_factors(n, dtype, tolerance):
    a, u, s, v, logs, b = matrix_fields(6, n, dtype)

    @qd.kernel
    def split():
        for i in a:
            u[i], s[i], v[i] = qd.svd(a[i], dtype)

    @qd.kernel
    def take_logs():
        for i in a:
            logs[i] = log_of_diagonal(s[i])

    @qd.kernel
    def join():
        for i in a:
            b[i] = u[i] @ logs[i] @ v[i].transpose() + s[i].determinant() * u[i] @ v[i].transpose()

    def on_host(m):
        left, values, right = np.linalg.svd(m)
        return log_stretch_on_host(m) + values.prod() * left @ right

    check_on_tape(a, b, [split, take_logs, join], on_host, tolerance)


@pytest.mark.qd(default_fp=qd.f64)
def test_a_tape_follows_stored_factors():
    check_stored_factors(2, qd.f64, 1e-5)


@pytest.mark.qd(include=["cpu"])
def test_a_tape_follows_stored_factors_in_f32():
    check_stored_factors(3, qd.f32, 5e-2)


@on_cpu
@pytest.mark.parametrize("in_one_kernel", [False, True])
def test_values_that_meet_their_vectors_again(in_one_kernel):
    a, s, b = matrix_fields(3)

    @qd.kernel
    def run(stores: qd.template(), joins: qd.template()):
        for i in a:
            U, S, V = qd.svd(a[i])
            if stores and a[i][0, 0] < 100:
                s[i] = S
            if qd.static(joins):
                b[i] = U @ log_of_diagonal(s[i]) @ V.transpose()

    steps = [lambda: run(True, True)] if in_one_kernel else [lambda: run(True, False), lambda: run(False, True)]
    check_on_tape(a, b, steps, log_stretch_on_host)
    b.grad[0] = [[0, 1], [1, 0]]
    with pytest.raises(qd.QuadrantsAssertionError, match="repeated value"):
        run.grad(in_one_kernel, True)
    with pytest.raises(qd.QuadrantsAssertionError, match="repeated value"), qd.ad.FwdMode(b, a, np.ones(32)):
        run(in_one_kernel, True)


@on_cpu
def test_a_parameter_with_a_gradient_may_scale_all_vectors():
    gain = qd.field(float, (), needs_grad=True, needs_dual=True)
    gain[None] = 3

    @qd.func
    def function(A):
        U, S, V = qd.svd(A)
        return U @ (gain[None] * log_of_diagonal(S)) @ V.transpose()

    check(function, lambda m: 3 * log_stretch_on_host(m), matrices(2))


@on_cpu
def test_a_reverse_by_hand_may_replace_the_decomposition_but_not_only_what_follows():
    split, join, a, b = through_arrays([np.eye(2)])
    loss, calls = qd.field(float, (), needs_grad=True), []

    @qd.kernel
    def measure():
        loss[None] += b[0][0, 1]

    def replaced(kernel, reverse):
        function = qd.ad.grad_replaced(lambda: kernel())
        qd.ad.grad_for(function)(reverse)
        return function

    with qd.ad.Tape(loss):
        for step in replaced(split, lambda: calls.append(None)), join, measure:
            step()
    assert len(calls) == 1
    with pytest.raises(RuntimeError, match="repeated value"), qd.ad.Tape(loss):
        for step in split, replaced(join, join.grad), measure:
            step()


@on_cpu
@pytest.mark.parametrize("how", ["element", "entry", "component", "view"])
def test_the_host_may_replace_stored_values(how):
    (a, u, s, v), loss = matrix_fields(4), qd.field(float, (), needs_grad=True)

    @qd.kernel
    def split():
        for i in a:
            u[i], s[i], v[i] = qd.svd(a[i])

    @qd.kernel
    def measure():
        loss[None] += (u[0] @ s[0] @ v[0].transpose())[0, 1]

    a.fill(np.eye(2))
    with qd.ad.Tape(loss):
        split()
        for k in range(2):
            if how == "element":
                s[0] = 2 * np.eye(2)
            elif how == "entry":
                s[0][k, k] = 2
            elif how == "component":
                s.get_scalar_field(k, k).fill(2)
            else:
                s.to_numpy(copy=False)[0, k, k] = 2
        measure()
    # That is twice the rotation, which turns at half the antisymmetric part.
    np.testing.assert_allclose(a.grad.to_numpy()[0], [[0, 1], [-1, 0]], atol=1e-6)
