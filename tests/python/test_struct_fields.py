"""Struct fields: their layouts, and their members as fields of their own."""

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd
layouts = pytest.mark.parametrize("layout", list(qd.Layout))

Inner = qd.types.struct(flag=qd.u1, weight=qd.f64)
Particle = qd.types.struct(tag=qd.i8, pos=qd.math.vec3, inner=Inner, turn=qd.types.matrix(2, 2, qd.i16))


def particles(n):
    counts = np.arange(n)
    return {
        "tag": (counts % 100).astype(np.int8),
        "pos": np.arange(3 * n, dtype=np.float32).reshape(n, 3),
        "inner": {"flag": counts % 3 == 0, "weight": counts / 7},
        "turn": (np.arange(4 * n) % 999).astype(np.int16).reshape(n, 2, 2),
    }


@layouts
@pytest.mark.parametrize("n", [5, 30_000])
def test_round_trip(layout, n):
    f, other = Particle.field(shape=n, layout=layout), Particle.field(shape=n)
    f.from_numpy(particles(n))
    other.copy_from(f)
    np.testing.assert_equal(f.to_numpy(), particles(n))
    np.testing.assert_equal(other.to_numpy(), particles(n))
    assert (type(f), f.shape, f.keys) == (qd.StructField, (n,), ["tag", "pos", "inner", "turn"])


def test_members_are_laid_out_as_in_c():
    cell = np.dtype([("tag", "i1"), ("pos", "3f4"), ("flag", "?"), ("weight", "f8"), ("turn", "(2,2)i2")], align=True)
    aos, soa = qd.field(Particle, 4), qd.field(Particle, 4, layout=qd.Layout.SOA)

    @qd.kernel
    def distance(a: qd.template(), i: int, b: qd.template(), j: int) -> qd.i64:
        return qd.get_addr(b, j) - qd.get_addr(a, i)

    assert distance(aos.tag, 0, aos.inner.weight, 3) == 3 * cell.itemsize + cell.fields["weight"][1]
    assert distance(aos.tag, 1, aos.turn, 1) == cell.fields["turn"][1]
    assert distance(soa.pos, 0, soa.pos, 1) == 12


def test_writing_a_member_leaves_the_others():
    f, expected = Particle.field(shape=9), particles(9)
    f.from_numpy(expected)
    f.pos.fill(0)
    f.inner.weight.from_numpy(np.arange(9))
    f.tag.copy_from(f.inner.weight)
    f.turn.fill([[1, 2], [3, 4]])
    expected["pos"][:], expected["turn"][:] = 0, [[1, 2], [3, 4]]
    expected["inner"]["weight"] = expected["tag"] = np.arange(9)
    np.testing.assert_equal(f.to_numpy(), expected)


@layouts
def test_elements_write_through(layout):
    f = Particle.field(shape=(2, 3), offset=(-1, 4), layout=layout)
    key = [0, 5]
    element = f[key]
    key[1] = 6
    element.pos.y = 2
    element.inner.weight = 0.5
    element.tag += 3
    f[-1, 4] = f[0, 5]
    f.turn[0, 5][1, 0] = 7
    assert f[-1, 4].to_dict() == {
        "tag": 3,
        "pos": [0, 2, 0],
        "inner": {"flag": False, "weight": 0.5},
        "turn": [[0, 0], [0, 0]],
    }
    assert (element.turn[1, 0], f.tag.to_numpy().tolist()) == (7, [[3, 0, 0], [0, 3, 0]])
    with pytest.raises(IndexError, match="index 1 "):
        f[1, 4]


def test_a_mistake_changes_nothing():
    f = qd.Struct.field({"a": int, "b": qd.math.vec2}, shape=2)
    for value in {"a": 1}, {"a": 1, "b": [1, 2, 3]}, {"a": 1, "b": 2, "c": 3}:
        with pytest.raises(ValueError, match=r"members|shape"):
            f[0] = value
    with pytest.raises(ValueError, match="shape"):
        f.from_numpy({"a": np.ones(2), "b": np.ones(2)})
    with pytest.raises(KeyError, match="'b'"):
        f.from_numpy({"a": np.ones(2)})
    with pytest.raises(TypeError, match="struct"):
        f.a.copy_from(f)
    with pytest.raises(AttributeError, match="replaced"):
        f.a = 1
    assert not f.a.to_numpy().any()


@layouts
def test_kernels(layout):
    f, expected = Particle.field(shape=70, layout=layout), particles(70)
    f.from_numpy(expected)

    @qd.kernel
    def step():
        for i in f:
            if f[i].inner.flag:
                f[i].pos += f.tag[i]
            f[i % 2].inner.weight += 1
            f[i].turn[0, 1] += 1

    step()
    expected["pos"] += (expected["tag"] * expected["inner"]["flag"])[:, None]
    expected["turn"][:, 0, 1] += 1
    found = f.to_numpy()
    np.testing.assert_allclose(found["inner"].pop("weight") - expected["inner"].pop("weight"), [35] * 2 + [0] * 68)
    np.testing.assert_equal(found, expected)


def test_fill():
    pair = qd.types.struct(a=qd.i32, b=qd.math.vec2)
    f = pair.field(shape=3, offset=2)

    @qd.kernel
    def fill(x: int, whole: qd.template()):
        f.fill(pair(x, [x + 1, x + 2]) if qd.static(whole) else x)

    for action, a, b in [
        (lambda: f.fill(2), 2, [2, 2]),
        (lambda: f.fill(pair(1, [2, 3])), 1, [2, 3]),
        (lambda: fill(4, False), 4, [4, 4]),
        (lambda: fill(4, True), 4, [5, 6]),
    ]:
        action()
        np.testing.assert_equal(f.to_numpy(), {"a": [a] * 3, "b": [b] * 3})


def test_gradients():
    f = qd.Struct.field({"x": float, "v": qd.math.vec2}, shape=2, needs_grad=True)

    @qd.kernel
    def write():
        f.grad[1].v = [1, 2]
        f.x.grad[0] = 3

    write()
    assert f.grad.x is f.x.grad and f.has_grad() and not f.has_dual()
    np.testing.assert_equal(f.grad.to_numpy(), {"x": [3, 0], "v": [[0, 0], [1, 2]]})
    assert not f.v.to_numpy().any()
    with pytest.raises(qd.QuadrantsRuntimeError, match="needs_grad"):
        Particle.field(shape=2, needs_grad=True)


def test_members_may_be_named_like_attributes():
    names = "grad parent name fill layout snode n dtype to_numpy shape keys".split()
    inner = qd.types.struct(**dict.fromkeys(names, float))
    f = qd.Struct.field({"inner": inner}, shape=2, needs_grad=True)

    @qd.kernel
    def write():
        for i in f:
            f.inner.parent[i] = f[i].inner.shape + f.inner.grad[i]

    f.fill(2)
    write()
    assert f.to_numpy()["inner"]["parent"].tolist() == [4, 4]
    assert (f.inner.shape, f.inner.keys, f.has_grad()) == ((2,), names, True)


def test_bounds_errors_name_the_member():
    bodies = Particle.field(shape=2)

    @qd.kernel
    def read(i: int) -> qd.f64:
        return bodies[i].inner.weight

    with pytest.raises(IndexError, match=r"'bodies\.inner\.weight'"):
        read(2)


def test_ndarrays_hold_no_structs():
    with pytest.raises(qd.QuadrantsRuntimeError, match="struct"):
        qd.ndarray(Particle, 2)


@pytest.mark.qd(include=["cpu"])
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_members_swap_through_their_own_views(library):
    pytest.importorskip(library)
    pairs = qd.Struct.field({"a": qd.i32, "b": qd.i32}, shape=3, layout=qd.Layout.SOA)
    pairs.from_numpy({"a": np.array([1, 2, 3]), "b": np.array([4, 5, 6])})
    views = getattr(pairs, f"to_{library}")(copy=False)
    getattr(pairs, f"from_{library}")({"a": views["b"], "b": views["a"]})
    assert (pairs.a.to_numpy().tolist(), pairs.b.to_numpy().tolist()) == ([4, 5, 6], [1, 2, 3])
