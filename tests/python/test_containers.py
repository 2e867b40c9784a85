"""Fields and ndarrays on the host: access, layouts and lifetime."""

import gc

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd
both = pytest.mark.parametrize("make", [qd.field, qd.ndarray])


@both
@pytest.mark.parametrize("name", "u1 i8 i16 i32 i64 u8 u16 u32 u64 f32 f64".split())
def test_storage_starts_zeroed_and_holds_extreme_values(make, name):
    dtype = np.dtype("?" if name == "u1" else f"{name[0]}{int(name[1:]) // 8}")
    largest = True if name == "u1" else float(np.finfo(dtype).max) if name[0] == "f" else np.iinfo(dtype).max
    a, expected = make(getattr(qd, name), (2, 3)), np.zeros((2, 3), dtype)
    assert (a.shape, a.dtype) == ((2, 3), getattr(qd, name))
    a[1, 2] = expected[1, 2] = largest
    assert a[1, 2] == largest
    np.testing.assert_array_equal(a.to_numpy(), expected, strict=True)


def test_classes():
    for made, kind, base in [
        (qd.field(float, 1), qd.ScalarField, qd.Field),
        (qd.Vector.field(2, float, 1), qd.MatrixField, qd.Field),
        (qd.math.mat2.field(shape=1), qd.MatrixField, qd.Field),
        (qd.ndarray(float, 1), qd.ScalarNdarray, qd.Ndarray),
        (qd.Vector.ndarray(2, float, 1), qd.VectorNdarray, qd.Ndarray),
        (qd.Matrix.ndarray(2, 3, float, 1), qd.MatrixNdarray, qd.Ndarray),
    ]:
        assert isinstance(made, kind) and isinstance(made, base) and made.dtype == qd.f32
    assert (made.n, made.m, made.element_shape) == (2, 3, (2, 3))


@both
def test_index_forms(make):
    scalar, grid = make(int, ()), make(int, (2, 3))
    scalar[None] = 4
    grid[np.int8(1), 2] = 5
    assert [scalar[()], grid[1, 2], grid[[1, 2]], grid[qd.Vector([1, 2])]] == [4, 5, 5, 5]


@both
@pytest.mark.parametrize(
    "key, error",
    [((2, 0), IndexError), ((0, -1), IndexError), (0, IndexError), ((0, 0, 0), IndexError)]
    + [((0.5, 0), TypeError), ((slice(None), 0), TypeError)],
)
def test_bad_indices(make, key, error):
    a = make(int, (2, 3))
    with pytest.raises(error):
        a[key]
    with pytest.raises(error):
        a[key] = 1
    assert not a.to_numpy().any()


@both
def test_iteration_is_refused(make):
    with pytest.raises(TypeError, match="to_numpy"):
        list(make(int, 2))


@both
@pytest.mark.parametrize("shape", [0, (2, -1), 2**31, (1,) * 13, (2**31 - 1,) * 2, (2**30,) * 3])
def test_impossible_shapes(make, shape):
    with pytest.raises((qd.QuadrantsRuntimeError, MemoryError)):
        make(qd.f32, shape)


@both
def test_vector_elements_write_through(make):
    a = make(qd.math.vec3, 2)
    a.fill([1, 2, 3])
    a[0][1] = 5
    a[1].z = 6
    a[1] += 1
    assert a.to_numpy().tolist() == [[1, 5, 3], [2, 3, 7]]
    with pytest.raises(ValueError, match="shape"):
        a[0] = [1, 2]


@both
def test_stores_convert_as_in_kernels(make):
    precise, narrow = make(qd.f64, 1), make(qd.i8, 4)
    precise.fill(0.7)
    narrow.from_numpy(np.array([-2.9, 1e9, -np.inf, np.nan]))
    assert (precise[0], narrow.to_numpy().tolist()) == (0.7, [-2, 127, -128, 0])


@both
def test_copies_are_independent(make):
    a, b, values = make(int, (2, 3)), make(float, (2, 3)), np.arange(6).reshape(3, 2).T
    a.from_numpy(values)
    b.copy_from(a)
    copy = a.to_numpy()
    a.fill(9)
    assert copy.tolist() == b.to_numpy().tolist() == values.tolist()
    assert a.to_numpy(dtype=np.float64).dtype == np.float64
    with pytest.raises(ValueError, match="shape"):
        a.from_numpy(values.T)
    with pytest.raises(ValueError, match="copy"):
        a.to_numpy(dtype=np.float64, copy=False)


@pytest.mark.parametrize(
    "order, layout, strides",
    [
        ("ij", qd.Layout.AOS, (19 * 2, 2, 1)),
        ("ji", qd.Layout.AOS, (2, 3 * 2, 1)),
        ("ij", qd.Layout.SOA, (19, 1, 3 * 19)),
        ("ji", qd.Layout.SOA, (1, 3, 3 * 19)),
    ],
)
def test_layout_changes_only_memory(order, layout, strides):
    a = qd.Vector.field(2, qd.i32, (3, 19), order=order, layout=layout)

    @qd.kernel
    def number():
        for i, j in a:
            a[i, j] += qd.Vector([i, j])

    values = np.arange(3 * 19 * 2).reshape(3, 19, 2)
    a.from_numpy(values)
    number()
    np.testing.assert_array_equal(a.to_numpy(), values + np.moveaxis(np.indices((3, 19)), 0, -1))
    assert a._storage.strides == tuple(4 * stride for stride in strides)


@pytest.mark.parametrize("order", ["i", "ii", "ik", "ijk"])
def test_bad_order(order):
    with pytest.raises(qd.QuadrantsSyntaxError, match="order"):
        qd.field(int, (2, 3), order=order)


@both
@pytest.mark.qd(include=["cpu"])
def test_view_outlives_its_container_and_a_reset(make):
    a = make(qd.i32, 1 << 18)
    view = a.to_numpy(copy=False)
    a.fill(7)
    del a
    qd.reset()
    gc.collect()
    assert (view == 7).all()


@both
def test_elements_cannot_be_touched_after_a_reset(make, qd_arch):
    held = [old := make(int, 2)]

    @qd.kernel
    def first(touch: qd.template()) -> int:
        return held[0][0] if qd.static(touch) else 3

    assert first(True) == 0
    qd.init(qd_arch)
    for touch in lambda: old[0], lambda: old.fill(1), old.to_numpy, lambda: first(True):
        with pytest.raises(qd.QuadrantsRuntimeError, match="reset"):
            touch()
    assert first(False) == 3
    assert (old.shape, old.dtype) == ((None, None) if make is qd.ndarray else ((2,), qd.i32))
    held[0] = old = make(int, 2)
    old[0] = 4
    assert first(True) == 4


def test_freed_ndarray_can_be_passed_unused(qd_arch):
    @qd.func
    def first(a: qd.types.ndarray()):
        return a[0]

    @qd.kernel
    def run(a: qd.types.ndarray(), touch: qd.template()) -> int:
        if qd.static(touch):
            return first(a)
        return 3

    old = qd.ndarray(int, 2)
    qd.init(qd_arch)
    assert run(old, False) == 3
    with pytest.raises(qd.QuadrantsRuntimeError, match="reset"):
        run(old, True)
    new = qd.ndarray(int, 2)
    assert (run(new, False), run(new, True)) == (3, 0)
    with pytest.raises(qd.QuadrantsRuntimeTypeError):
        run("text", False)


@both
def test_allocation_needs_init(make):
    qd.reset()
    with pytest.raises(qd.QuadrantsRuntimeError, match="init"):
        make(int, 1)
