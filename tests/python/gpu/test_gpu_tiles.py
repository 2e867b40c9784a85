"""Register tiles, against NumPy."""

import dataclasses

import numpy as np
import pytest

import quadrants as qd
from quadrants.simt import Tile16x16, Tile32x32, block

pytestmark = pytest.mark.qd(include=qd.gpu)

Array = qd.types.ndarray()


@dataclasses.dataclass(frozen=True)
class Problem:
    matrices: qd.Tensor


@qd.func
def subtract_earlier_columns(tile: qd.template(), factor: qd.template(), i0, k0, n, size: qd.template()):
    for column in range(k0):
        tile -= qd.outer(factor[i0 : qd.min(i0 + size, n), column], factor[k0 : qd.min(k0 + size, n), column])


@qd.kernel
def factor_all(problem: Problem, n: qd.i32, Tile: qd.template(), dtype: qd.template()):
    size = qd.static(Tile.SIZE)
    qd.loop_config(block_dim=size)
    for thread in range(problem.matrices.shape[0] * size):
        batch, factor = thread // size, block.SharedArray((64, 65), dtype)
        for k0 in range(0, n, size):
            k1 = qd.min(k0 + size, n)
            diagonal = Tile.eye(dtype=dtype)
            diagonal[:] = problem.matrices[batch, k0:k1, k0:k1]
            subtract_earlier_columns(diagonal, factor, k0, k0, n, size)
            diagonal.cholesky_(1e-12)
            problem.matrices[batch, k0:k1, k0:k1] = diagonal
            for i0 in range(k1, n, size):
                i1 = qd.min(i0 + size, n)
                below = Tile.zeros(dtype=dtype)
                below[:] = problem.matrices[batch, i0:i1, k0:k1]
                subtract_earlier_columns(below, factor, i0, k0, n, size)
                diagonal.solve_triangular_(below)
                factor[i0:i1, k0:k1] = below
                problem.matrices[batch, i0:i1, k0:k1] = below


@pytest.mark.parametrize(
    ("Tile", "dtype", "backend"),
    [(Tile16x16, qd.f64, qd.Backend.FIELD), (Tile32x32, qd.f32, qd.Backend.NDARRAY)],
)
def test_blocked_cholesky(Tile, dtype, backend):
    roots = np.random.default_rng(0).normal(size=(2, 50, 50))
    given = (roots @ roots.transpose(0, 2, 1) + 50 * np.eye(50)).astype(dtype.numpy)
    problem = Problem(qd.tensor(dtype, given.shape, backend=backend))
    for n in (1, Tile.SIZE, 43):
        problem.matrices.from_numpy(given)
        factor_all(problem, n, Tile, dtype)
        expected = given.copy()
        expected[:, :n, :n] = np.linalg.cholesky(given[:, :n, :n])
        found = problem.matrices.to_numpy()
        found[:, :n, :n] = np.tril(found[:, :n, :n])
        np.testing.assert_allclose(found, expected, atol=200 * np.finfo(given.dtype).eps)


@qd.kernel
def copy(source: Array, target: Array, columns: Array, r0: qd.i32, r1: qd.i32, c0: qd.i32, c1: qd.i32):
    qd.loop_config(block_dim=32)
    for lane in range(32):
        held = qd.Struct(tile=Tile32x32.zeros())
        held.tile.eye_()
        held.tile[:] = source[r0:r1, c0:c1]
        twin = held.tile
        twin.r[31] += lane
        target[1:99, 2:99] = twin
        columns[lane] = source[r0:r1, 3]


def test_slices_are_clipped_and_leave_the_rest_alone():
    source = np.arange(40 * 20, dtype=np.float32).reshape(40, 20)
    for r0, r1, c0, c1 in [(0, 32, 0, 32), (30, 62, 15, 18), (2, 40, 19, 2**31 - 1), (5, 2, 0, 9), (50, 60, 30, 40)]:
        target, columns = np.full((30, 40), -1, np.float32), np.full(32, -1, np.float32)
        copy(source, target, columns, r0, r1, c0, c1)
        part, tile, expected = source[r0:r1, c0:c1][:32], np.eye(32), np.full_like(target, -1)
        tile[: part.shape[0], : part.shape[1]] = part
        tile[:, 31] += np.arange(32)
        expected[1:, 2:34] = tile[:29]
        np.testing.assert_array_equal(target, expected)
        np.testing.assert_array_equal(columns, np.pad(source[r0:r1, 3], (0, 32))[:32])
    with pytest.raises(IndexError, match="index -1 is out of bounds for axis 1"):
        copy(source, target, columns, 0, 4, -1, 4)


def test_each_pivot_is_floored_at_its_own_lanes_eps():
    @qd.kernel
    def factor(out: Array):
        qd.loop_config(block_dim=16)
        for lane in range(16):
            tile = Tile16x16.zeros()
            tile.cholesky_((lane + 1.0) ** 2)
            out[0:16, 0:16] = tile

    out = np.ones((16, 16), np.float32)
    factor(out)
    np.testing.assert_array_equal(out, np.diag(np.arange(1, 17)))


def test_a_subgroup_cannot_hold_several_tiles():
    @qd.kernel
    def fill(a: Array):
        for batch, _ in qd.ndrange(a.shape[0], 16):
            a[batch, 0:16, 0:16] = Tile16x16.eye()

    with pytest.raises(qd.QuadrantsCompilationError, match="needs block_dim=16, not 128"):
        fill(np.zeros((8, 16, 16), np.float32))


def test_misuse_is_refused_while_compiling():
    @qd.kernel
    def misuse(a: Array, case: qd.template()):
        qd.loop_config(block_dim=16)
        for i in range(16):
            tile = Tile16x16.eye()
            if qd.static(case == "a start and a stop"):
                tile[:] = a[:16, 0:16]
            elif qd.static(case == "only arithmetic"):
                tile += qd.outer(i, i)
            elif qd.static(case == "one use"):
                tile -= qd.outer(i, i) + qd.outer(i, i)
            elif qd.static(case == "only be assigned"):
                a[0:4, 0:4] = 1
            elif qd.static(case == "needs block_dim=32, not 16"):
                Tile32x32.zeros()
            elif qd.static(case == "of rank 3"):
                tile[:] = a[0, 0:4, 0:4]
            else:
                tile.solve_triangular_(tile, lower=False)

    a = np.zeros((16, 16), np.float32)
    for case in (
        "a start and a stop",
        "only arithmetic",
        "one use",
        "only be assigned",
        "needs block_dim=32, not 16",
        "of rank 3",
    ):
        with pytest.raises(qd.QuadrantsCompilationError, match=case):
            misuse(a, case)
    with pytest.raises(TypeError, match="only a lower triangle"):
        misuse(a, "upper")
    with pytest.raises(qd.QuadrantsSyntaxError, match="tiles need a GPU"):
        qd.compile(misuse, a, "upper", target="sse")
