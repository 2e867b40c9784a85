"""Blocks of threads: their size, indices, shared arrays and barriers."""

import numpy as np
import pytest

import quadrants as qd
from quadrants.simt import block, grid

pytestmark = pytest.mark.qd(include=qd.gpu)

Array = qd.types.ndarray()


@pytest.mark.parametrize("size", [1, 16, 96, 1024])
def test_iteration_runs_as_its_thread_of_a_block(size, simulator):
    @qd.kernel
    def describe(out: Array):
        qd.loop_config(block_dim=size)
        for i in range(out.shape[0]):
            first = block.SharedArray(1, qd.i32)
            if block.thread_idx() == 0:
                first[0] = i
            block.sync()
            out[i, 0] = block.thread_idx()
            out[i, 1] = block.global_thread_idx()
            out[i, 2] = first[0]

    i = np.arange(3 * size + 5)
    out = np.full((len(i), 3), -1, np.int32)
    describe(out)
    np.testing.assert_array_equal(out.T, [i % size, i, i - i % size])
    if simulator:
        launch = simulator.launches()[-1]
        assert (launch.block, launch.grid) == (size, -(-len(i) // size))


@pytest.mark.parametrize("size", [0, -32, 1025, 2048])
def test_impossible_block_size(size):
    @qd.kernel
    def fill(out: Array):
        qd.loop_config(block_dim=size)
        for i in out:
            out[i] = 1

    with pytest.raises(qd.QuadrantsCompilationError, match=rf"block.*{size}$"):
        fill(np.zeros(4, np.int32))


@pytest.mark.qd(default_gpu_block_dim=64)
def test_block_size_applies_to_one_loop_and_has_a_default():
    @qd.kernel
    def threads(out: Array):
        qd.loop_config(block_dim=32)
        for i in range(200):
            out[0, i] = block.thread_idx()
        for i in range(200):
            out[1, i] = block.thread_idx()

    out = np.zeros((2, 200), np.int32)
    threads(out)
    np.testing.assert_array_equal(out, np.arange(200) % [[32], [64]])


def test_loop_that_must_run_in_order_keeps_its_thread_indices():
    @qd.kernel
    def accumulate(a: Array):
        qd.loop_config(block_dim=96)
        for i in range(1, 301):
            a[i] = a[i - 1] + block.thread_idx() + 100 * block.global_thread_idx()

    a, position = np.zeros(301, np.int32), np.arange(300)
    with pytest.warns(RuntimeWarning, match="runs serially"):
        accumulate(a)
    np.testing.assert_array_equal(a[1:], np.cumsum(position % 96 + 100 * position))


def test_global_index_counts_from_zero_with_the_last_axis_fastest():
    @qd.kernel
    def positions(out: Array):
        for i, j in qd.ndrange((-2, 5), (10, 41)):
            out[i + 2, j - 10] = qd.global_thread_idx()

    out = np.zeros((7, 31), np.int32)
    positions(out)
    np.testing.assert_array_equal(out.ravel(), np.arange(out.size))


@pytest.mark.usefixtures("strict_barriers")
def test_shared_arrays_of_scalars_vectors_and_matrices_are_separate():
    @qd.kernel
    def mirror(narrow: Array, wide: Array, vectors: Array, matrices: Array):
        qd.loop_config(block_dim=96)
        for i in range(192):
            a = block.SharedArray(97, qd.i8)
            b = block.SharedArray((12, 8), qd.f64)
            c = block.SharedArray((96,), qd.math.vec3)
            d = block.SharedArray(96, qd.types.matrix(2, 3, qd.i16))
            t = block.thread_idx()
            a[t] = qd.i8(i - 100)
            b[t // 8, t % 8] = qd.f64(i) / 3
            c[t] = qd.Vector([i, 2 * i, 0])
            c[t].z = 3 * i
            d[t] = qd.Matrix([[i, 1, 2], [3, 4, -i]], qd.i16)
            block.sync()
            u = 95 - t
            narrow[i], wide[i] = a[u], b[u // 8, u % 8]
            for k in range(3):
                vectors[i, k] = c[u][k]
                matrices[i, 0, k], matrices[i, 1, k] = d[u][0, k], d[u][1, k]

    outputs = np.zeros(192, np.int8), np.zeros(192), np.zeros((192, 3), np.float32), np.zeros((192, 2, 3), np.int16)
    mirror(*outputs)
    other = np.arange(192).reshape(2, 96)[:, ::-1].ravel()
    expected = other - 100, other / 3, np.outer(other, [1, 2, 3]), [[[i, 1, 2], [3, 4, -i]] for i in other]
    for actual, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


@qd.kernel
def mirror_through_shared(out: Array, words: qd.template()):
    qd.loop_config(block_dim=256)
    for i in range(512):
        tile = block.SharedArray(words, qd.i32)
        for k in range(block.thread_idx(), words, 256):
            tile[k] = k + i // 256
        block.sync()
        for k in range(block.thread_idx(), words, 256):
            out[i // 256, k] = tile[words - 1 - k]


def test_shared_array_over_48_kib():
    words = 63 * 256
    out = np.zeros((2, words), np.int32)
    mirror_through_shared(out, words)
    np.testing.assert_array_equal(out, np.arange(words)[::-1] + [[0], [1]])


def test_shared_array_too_large_for_the_device():
    out = np.zeros((2, 256), np.int32)
    with pytest.raises(qd.QuadrantsRuntimeError, match=r"mirror_through_shared needs 4\d{5} bytes of shared memory"):
        mirror_through_shared(out, 100_000)
    with pytest.raises(qd.QuadrantsCompilationError, match="fits no GPU"):
        mirror_through_shared(out, 2**30)
    mirror_through_shared(out, 256)
    assert out[1, 0] == 256


@pytest.mark.parametrize("name", ["i8", "u16", "i32", "u64", "f32", "f64"])
@pytest.mark.qd(check_out_of_bound=False)
def test_atomics_on_shared_arrays(name, simulator):
    dtype = getattr(qd, name)

    # Nothing here can fail, so the array is all the shared memory, and a narrow one ends inside a word.
    @qd.kernel
    def tally(values: Array, out: Array):
        qd.loop_config(block_dim=96)
        for i in range(192):
            cells = block.SharedArray(5, dtype)
            t = block.thread_idx()
            if t < 5:
                cells[t] = dtype(5)
            block.sync()
            qd.atomic_min(cells[0], values[i])
            qd.atomic_max(cells[1], values[i])
            if t % 32 == 0:
                cells[2] *= dtype(2)
            cells[3 + t % 2] += dtype(1)
            block.sync()
            if t < 5:
                out[i // 96, t] = cells[t]

    values = np.random.default_rng(0).integers(1, 100, (2, 96)).astype(dtype.numpy)
    out = np.zeros((2, 5), values.dtype)
    tally(values.ravel(), out)
    assert out.tolist() == [[min(5, row.min()), row.max(), 40, 53, 53] for row in values]
    if simulator:
        assert simulator.launches()[-1].shared_bytes == -(-out[0].nbytes // 4) * 4


def test_shared_counter_gives_each_thread_its_own_slot():
    @qd.kernel
    def claim(out: Array):
        qd.loop_config(block_dim=128)
        for i in out:
            counter = block.SharedArray(1, qd.i32)
            if block.thread_idx() == 0:
                counter[0] = 0
            block.sync()
            out[i] = qd.atomic_add(counter[0], 1)

    out = np.zeros(512, np.int32)
    claim(out)
    assert np.sort(out.reshape(4, 128)).tolist() == [list(range(128))] * 4


@pytest.mark.usefixtures("strict_barriers")
def test_whole_blocks_continue_ahead_of_barriers(many):
    @qd.kernel
    def mirror_some(n: Array, out: Array):
        qd.loop_config(block_dim=64)
        for i in range(n[0]):
            if i // 64 % 3 == 1:
                continue
            tile = block.SharedArray(64, qd.i32)
            tile[block.thread_idx()] = i
            block.sync()
            if i // 64 % 5 == 2:
                continue
            block.sync()
            out[i] = tile[63 - block.thread_idx()]

    out, i = np.full(many, -1, np.int32), np.arange(many)
    mirror_some(np.int32([many]), out)
    np.testing.assert_array_equal(out, np.where((i // 64 % 3 == 1) | (i // 64 % 5 == 2), -1, i ^ 63))


@pytest.mark.usefixtures("strict_barriers")
def test_tiled_matrix_product():
    @qd.kernel
    def multiply(a: Array, b: Array, c: Array):
        qd.loop_config(block_dim=64)
        for tile_row, tile_column, y, x in qd.ndrange((c.shape[0] + 7) // 8, (c.shape[1] + 7) // 8, 8, 8):
            left, right = block.SharedArray((8, 8), qd.f32), block.SharedArray((8, 8), qd.f32)
            row, column, total = 8 * tile_row + y, 8 * tile_column + x, 0.0
            for start in range(0, a.shape[1], 8):
                left[y, x] = a[row, start + x] if row < a.shape[0] and start + x < a.shape[1] else 0.0
                right[y, x] = b[start + y, column] if start + y < b.shape[0] and column < b.shape[1] else 0.0
                block.sync()
                for k in qd.static(range(8)):
                    total += left[y, k] * right[k, x]
                block.sync()
            if row < c.shape[0] and column < c.shape[1]:
                c[row, column] = total

    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 10, shape).astype(np.float32) for shape in [(21, 35), (35, 13)])
    c = np.zeros((21, 13), np.float32)
    multiply(a, b, c)
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.usefixtures("strict_barriers")
def test_prefix_sums_in_a_func_that_is_called_twice():
    @qd.func
    def scan(value):
        tile = block.SharedArray(256, qd.i32)
        t, distance = block.thread_idx(), 1
        tile[t] = value
        while distance < 256:
            block.sync()
            before = tile[t - distance] if t >= distance else 0
            block.sync()
            tile[t] += before
            distance *= 2
        return tile[t]

    @qd.kernel
    def scan_twice(a: Array):
        qd.loop_config(block_dim=256)
        for i in a:
            a[i] = scan(scan(a[i]))

    a = np.random.default_rng(0).integers(-9, 10, (3, 256), np.int32)
    expected = a.cumsum(axis=1).cumsum(axis=1)
    scan_twice(a.ravel())
    np.testing.assert_array_equal(a, expected)


def test_last_block_to_finish_sees_what_the_others_wrote_before_a_fence():
    @qd.kernel
    def total(parts: Array, state: Array):
        qd.loop_config(block_dim=32)
        for i in range(32 * parts.shape[0]):
            if block.thread_idx() == 0:
                parts[i // 32] = i
                block.mem_fence()
                grid.mem_fence()
                if qd.atomic_add(state[0], 1) == parts.shape[0] - 1:
                    grid.mem_fence()
                    result = 0
                    for k in range(parts.shape[0]):
                        result += qd.volatile_load(parts[k])
                    state[1] = result

    state = np.zeros(2, np.int32)
    total(np.zeros(300, np.int32), state)
    assert state.tolist() == [300, 32 * sum(range(300))]


def test_shared_array_needs_a_static_shape():
    @qd.kernel
    def declare(n: qd.i32):
        for _ in range(n):
            qd.simt.block.SharedArray(n, qd.f32)

    with pytest.raises(qd.QuadrantsTypeError, match="known only at run time"):
        declare(4)


def test_shared_array_is_refused_outside_a_parallel_loop():
    @qd.kernel
    def misplaced():
        block.SharedArray(4, qd.i32)

    with pytest.raises(qd.QuadrantsSyntaxError, match="inside the parallel loop"):
        misplaced()
