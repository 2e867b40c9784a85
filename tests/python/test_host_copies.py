"""The host's native paths: single elements, and copies large enough to be tiled and shared among threads."""

import itertools

import numpy as np
import pytest

import quadrants as qd


@pytest.mark.qd(include=["cpu"], cpu_max_num_threads=3)
@pytest.mark.parametrize("dtype", [qd.u8, qd.i16, qd.f32, qd.f64])
@pytest.mark.parametrize("shape, element", [((131, 1, 259), ()), ((70, 3, 131), (3,)), ((2, 900, 2), (2, 5))])
def test_every_pair_of_layouts(dtype, shape, element):
    kind = qd.types.MatrixType(element, dtype) if element else dtype
    values = np.random.default_rng(0).integers(0, 200, shape + element).astype(dtype.numpy)
    made = [qd.field(kind, shape, order, layout=layout) for order in ("ijk", "kji", "jki") for layout in qd.Layout]
    made.append(qd.Struct.field({"other": qd.u8, "own": kind}, shape=shape).own)
    for source, target in itertools.permutations(made, 2):
        source.from_numpy(values[::-1])
        target.fill(values[0, 0, 0])
        assert (target.to_numpy() == values[0, 0, 0]).all()
        target.copy_from(source)
        assert np.array_equal(target.to_numpy(), values[::-1])


@pytest.mark.qd(include=["cpu"], cpu_max_num_threads=3)
@pytest.mark.parametrize("order", ["ij", "ji"])
def test_threads_cover_every_element(order):
    x, values = qd.Vector.field(3, qd.i32, (5, 220_003), order=order), np.arange(15 * 220_003, dtype=np.int32)
    x.from_numpy(values.reshape(5, -1, 3))
    assert np.array_equal(x.to_numpy().ravel(), values)
    x.fill([1, 2, 3])
    assert (x.to_numpy(copy=False) == [1, 2, 3]).all()


@pytest.mark.qd(include=["cpu"])
def test_copies_that_bypass_the_cache():
    x = qd.Vector.ndarray(3, qd.u8, 23_000_001)
    values = np.resize(np.arange(251, dtype=np.uint8), 3 * x.shape[0] + 1)[1:].reshape(-1, 3)
    x.from_numpy(values)
    assert np.array_equal(x.to_numpy(), values)
    x.fill([1, 2, 3])
    assert x.to_numpy(copy=False).tobytes() == b"\1\2\3" * x.shape[0]


@pytest.mark.qd(include=["cpu"])
def test_copying_from_a_view_of_itself():
    x, values = qd.field(int, (200, 200)), np.arange(40_000).reshape(200, 200)
    x.from_numpy(values)
    x.from_numpy(x.to_numpy(copy=False).T)
    np.testing.assert_array_equal(x.to_numpy(), values.T)


@pytest.mark.parametrize("dtype", [qd.u1, qd.i8, qd.u32, qd.i64, qd.u64, qd.f16, qd.bf16, qd.f8e5m2, qd.f32, qd.f64])
def test_plain_and_numpy_indices_store_alike(qd_arch, dtype):
    x, v = qd.field(dtype, 2), qd.Matrix.field(1, 2, dtype, 2, layout=qd.Layout.SOA)
    u = qd.Vector.ndarray(3, dtype, 1)
    for value in True, 2, -1, 300, 2**40, 2**63, 0.1, -2.5, 1e30, float("inf"), np.float32(0.3), np.int8(-7):
        x[0] = x[np.int32(1)] = value
        v[0] = v[np.int32(1)] = [[value, value]]
        stored = x.to_numpy()
        assert stored[0] == stored[1] == x[0] == x[np.int32(0)] and type(x[0]) is type(x[np.int32(0)])
        assert (v.to_numpy() == stored[0]).all()
        u[0][0] = u[0].y = u[0][2:] = v[0][0, 1] = value
        assert u[0][0] == u[0].y == u[0].z == v[0][0, 1] == x[0]


@pytest.mark.parametrize("value", [None, "3", 1j, np.ma.array([1.0]), object()])
def test_only_real_numbers_are_stored(qd_arch, value):
    x = qd.field(float, 1)
    for store in lambda: x.__setitem__(0, value), lambda: x.fill(value), lambda: x.from_numpy(np.ravel(value)):
        with pytest.raises(TypeError, match="stored"):
            store()
    assert x[0] == 0


def test_conversions_out_saturate_as_in_kernels(qd_arch):
    x = qd.ndarray(qd.f32, 3)
    x.from_numpy([1e10, np.nan, -1.9])
    assert x.to_numpy(np.int8).tolist() == [127, 0, -1]


def test_ndarray_classes_can_be_called(qd_arch):
    made = qd.ScalarNdarray(qd.i8, (2,)), qd.VectorNdarray(3, qd.i8, (2,)), qd.MatrixNdarray(3, 4, qd.i8, (2,))
    assert [a.to_numpy().shape for a in made] == [(2,), (2, 3), (2, 3, 4)]
