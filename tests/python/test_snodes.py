"""Fields that are declared first and placed later, and the trees that place them."""

import gc
import threading
import weakref

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd


@qd.kernel
def nothing():
    pass


@qd.kernel
def number(x: qd.template(), over: qd.template()):
    for i, j in over:
        x[i, j] += 100 * i + j


def numbered(shape, offset=(0, 0)):
    i, j = np.indices(shape)
    return 100 * (i + offset[0]) + j + offset[1]


@pytest.mark.parametrize(
    "levels, shape, layout",
    [
        ([(qd.ij, (3, 5))], (3, 5), None),
        ([(qd.ij, 4)], (4, 4), None),
        ([(qd.j, 5), (qd.i, 3)], (3, 5), (1, 0)),
        ([(qd.axes(1, 0), (5, 3))], (3, 5), None),
        ([(qd.ij, (3, 2)), (qd.ij, (2, 9))], (6, 18), None),
        ([(qd.i, 2), (qd.j, 5), (qd.i, 3)], (6, 5), (1, 0)),
        ([(qd.axes(7), 2), (qd.k, 3)], (3, 2), (1, 0)),
    ],
)
def test_dense_trees(levels, shape, layout):
    x, y, node = qd.field(int), qd.field(qd.f64), qd.root
    for axes, extents in levels:
        node = node.dense(axes, extents)
    assert node.place(x, y) is node
    number(x, x)
    number(y, node)
    number(y, y.snode)
    assert (x.shape, y.shape, node.shape, x.layout) == (shape, shape, shape, layout)
    np.testing.assert_array_equal(x.to_numpy(), numbered(shape))
    np.testing.assert_array_equal(y.to_numpy(), 2 * numbered(shape))


def test_parents():
    x, plain, single = qd.field(int), qd.field(int, (2, 3)), qd.field(int)
    blocks = qd.root.dense(qd.ij, (2, 3))
    cells = blocks.dense(qd.ij, 4).place(x)
    qd.root.place(single)
    assert [x.parent(n) for n in range(5)] == [x.snode, cells, blocks, qd.root, None]
    assert (plain.parent().shape, plain.parent(2), single.shape, single.parent()) == ((2, 3), qd.root, (), qd.root)
    number(plain, blocks)
    np.testing.assert_array_equal(plain.to_numpy(), numbered((2, 3)))
    with pytest.raises(qd.QuadrantsCompilationError, match="root"):
        number(plain, qd.root)


def test_offsets_belong_to_the_field():
    x, y = qd.field(int), qd.field(int)
    node = qd.root.dense(qd.ij, (2, 3)).place(x, offset=(-1, 5)).place(y)
    number(x, x)
    number(y, node)
    np.testing.assert_array_equal(x.to_numpy(), numbered((2, 3), (-1, 5)))
    np.testing.assert_array_equal(y.to_numpy(), numbered((2, 3)))


def test_place_interleaves():
    x, v, s = qd.field(qd.f32), qd.Vector.field(2, qd.f32), qd.Struct.field({"a": qd.i32, "b": qd.i32})
    qd.root.dense(qd.i, 4).place(x, x.grad, [v, s])

    @qd.kernel
    def distances() -> qd.types.vector(5, qd.i64):
        addresses = [qd.get_addr(f, 0) for f in (x.grad, v, v.get_scalar_field(1), s.b)] + [qd.get_addr(x, [1])]
        return qd.Vector(addresses) - qd.get_addr(x, 0)

    assert distances().to_list() == [4, 8, 12, 20, 24]
    assert (s.shape, x.has_grad(), v.has_grad()) == ((4,), True, False)


def test_components_can_be_placed_one_by_one():
    v = qd.Vector.field(3, int)
    qd.root.dense(qd.i, 4).place(v.get_scalar_field(0))
    with pytest.raises(qd.QuadrantsRuntimeError, match="shape"):
        qd.root.dense(qd.i, 5).place(v.get_scalar_field(1))
    qd.root.dense(qd.i, 4).place(v.get_scalar_field(1), v.get_scalar_field(2))
    with pytest.raises(qd.QuadrantsRuntimeError, match="already"):
        qd.root.dense(qd.i, 4).place(v.get_scalar_field(1))
    v.fill([1, 2, 3])
    assert v.get_scalar_field(2).to_numpy().tolist() == [3] * 4


def test_lazy_gradients():
    inside, count, outside = qd.Vector.field(2, float), qd.field(int), qd.field(float, 3, offset=4)
    node = qd.root.dense(qd.i, 2)
    node.dense(qd.i, 2).place(inside, count)
    component = inside.get_scalar_field(1)
    with pytest.raises(qd.QuadrantsRuntimeError, match="needs_grad"):
        inside.grad[0]
    node.lazy_grad()
    component.grad[3] = 5
    assert (inside.has_grad(), inside.has_dual(), outside.has_grad(), count.grad) == (True, False, False, None)
    qd.root.lazy_grad()
    qd.root.lazy_dual()
    outside.dual[6] = 1
    assert (inside.grad[3].y, outside.has_grad(), outside.dual.to_numpy().tolist()) == (5, True, [0, 0, 1])


def test_launching_needs_every_field_placed():
    late = qd.field(float, name="late", needs_grad=True)
    for touch in nothing, lambda: late[0], lambda: late.shape, late.to_numpy:
        with pytest.raises(qd.QuadrantsRuntimeError, match="'late' is not placed"):
            touch()
    (other := qd.field(int, 2)).fill(3)
    qd.root.dense(qd.i, 2).place(late)
    with pytest.raises(qd.QuadrantsRuntimeError, match=r"'late\.grad' is not placed"):
        nothing()
    qd.root.lazy_grad()
    qd.field(int)  # dropped at once
    nothing()
    assert other[1] == 3


def test_another_thread_may_be_declaring():
    held = []
    thread = threading.Thread(target=lambda: held.append(qd.field(int)))
    thread.start()
    thread.join()
    assert nothing() is None


def test_builders():
    builder, x, kept = qd.FieldsBuilder(), qd.field(int), qd.field(int, (1, 2))
    node = builder.dense(qd.ij, (1, 2)).place(x)
    with pytest.raises(RuntimeError, match="finalize"):
        number(x, x)
    tree = builder.finalize()
    for late in builder.finalize, lambda: node.dense(qd.i, 2), node.lazy_grad:
        with pytest.raises(qd.QuadrantsRuntimeError, match="finalized"):
            late()
    number(x, x)
    assert x.to_numpy().tolist() == [[0, 1]]
    storage = weakref.ref(x._storage)
    tree.destroy()
    assert storage() is None
    for touch in lambda: number(x, x), lambda: x[0, 0], tree.destroy:
        with pytest.raises(qd.QuadrantsRuntimeError, match="destroyed"):
            touch()
    number(kept, kept)
    assert kept[0, 1] == 1


def test_dropped_fields_are_freed_without_the_collector():
    gc.disable()
    try:
        v, s = qd.Vector.field(2, float, needs_grad=True), qd.Struct.field({"a": float}, shape=(1, 1), needs_grad=True)
        qd.root.dense(qd.ij, 1).place(v).lazy_grad()
        number(v.get_scalar_field(0), v.snode)
        number(s.a, s)
        storages = [weakref.ref(f._storage) for f in (v, v.grad, s.a, s.grad.a)]
        del v, s
        assert [storage() for storage in storages] == [None] * 4
    finally:
        gc.enable()


def test_mistakes(qd_arch):
    x, placed = qd.field(int), qd.field(int, 2)
    node = qd.root.dense(qd.i, 2**20)
    for error, message, action in [
        (qd.QuadrantsRuntimeError, "extent", lambda: node.dense(qd.j, 0)),
        (qd.QuadrantsRuntimeError, "extent", lambda: node.dense(qd.i, 2**11)),
        (qd.QuadrantsRuntimeError, "one extent each", lambda: node.dense(qd.ij, (1, 2, 3))),
        (qd.QuadrantsRuntimeError, "numbered", lambda: qd.axes(12)),
        (qd.QuadrantsTypeError, "axes", lambda: node.dense(0, 2)),
        (qd.QuadrantsTypeError, "no gradient", lambda: node.place(x, x.grad)),
        (qd.QuadrantsRuntimeError, "already", lambda: node.place(x, placed)),
        (qd.QuadrantsRuntimeError, "already", lambda: node.place(x, x)),
        (qd.QuadrantsSyntaxError, "offset", lambda: node.place(x, offset=(1, 2))),
        (qd.QuadrantsRuntimeError, "parent", lambda: placed.snode.place(x)),
        (NotImplementedError, "sparse", lambda: node.pointer(qd.i, 2)),
        (NotImplementedError, "sparse", lambda: qd.root.bitmasked(qd.i, 2)),
        (NotImplementedError, "sparse", lambda: qd.root.dynamic(qd.i, 2)),
        (NotImplementedError, "quantised", lambda: qd.root.quant_array(qd.i, 2, max_num_bits=32)),
    ]:
        with pytest.raises(error, match=message):
            action()
    qd.init(qd_arch)
    with pytest.raises(qd.QuadrantsRuntimeError, match="reset"):
        qd.root.place(x)
    nothing()


def test_rescale_index():
    coarse, fine = qd.root.dense(qd.ij, (2, 12)), qd.field(int, (8, 4))

    @qd.kernel
    def rescaled(i: int, j: int) -> qd.math.ivec2:
        return qd.rescale_index(fine, coarse, [i, j])

    assert rescaled(7, 3).to_list() == qd.rescale_index(fine, coarse, qd.Vector([7, 3])).to_list() == [1, 9]
