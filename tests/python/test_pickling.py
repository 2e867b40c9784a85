"""Pickles and copies of containers."""

import base64
import copy
import pickle

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd
copiers = pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "pickle"]
)

FORMAT_1 = """
gASVXAMAAAAAAAB9lCiMB25kYXJyYXmUjBpxdWFkcmFudHMuc3RvcmFnZS5waWNrbGluZ5SMB3Jlc3RvcmWUk5R9lCiMB3ZlcnNpb26USwGMBGtpbmSU
aAGMBHR5cGWUfZQojAVkdHlwZZSMA2Y2NJSMBXNoYXBllEsCSwGGlHVoDEsChZSMBW9yZGVylEsAhZSMBm9mZnNldJRLAIWUjAZsYXlvdXSUjANBT1OU
jARuYW1llIwAlIwEZGF0YZRdlH2UKIwFdmFsdWWUQyCamZmZmZm5PwAAAAAAAACAAAAAAAAA8H8BAAAAAAAAAJSMBGdyYWSUQyAAAAAAAAAIQAAAAAAA
AAhAAAAAAAAACEAAAAAAAAAIQJR1YXWFlFKUjAVmaWVsZJRoBH2UKGgGSwFoB2ggaAh9lChoCowDaTE2lGgMSwKFlHVoDEsCSwOGlGgPSwFLAIaUaBFK
/////0sChpRoE4wDU09BlGgVjAh2ZWxvY2l0eZRoF12UfZRoGkMYAAABAAIAAwAEAAUABgAHAAgACQAKAAsAlHNhdYWUUpSMBnN0cnVjdJRoBH2UKGgG
SwFoB2ggaAh9lCiMB21lbWJlcnOUfZQojAJvbpR9lChoCowCdTGUaAwpdYwFaW5uZXKUfZQoaDJ9lCiMAXiUfZQoaAqMBGJmMTaUaAwpdYwBeZR9lCho
CowDdTY0lGgMKXV1jAdtZXRob2RzlH2UdXVoQH2UdWgMKWgPKWgRKWgTaBRoFWgWaBddlCh9lGgaQwEBlHN9lGgaQwLAP5RzfZRoGkMI//////////+U
c2V1hZRSlIwGdGVuc29ylIwJcXVhZHJhbnRzlIwEd3JhcJSTlGgEfZQoaAZLAWgHaAFoCH2UKGgKjANmMzKUaAwpdWgMSwJLA4aUaA9LAUsAhpRoEUsA
SwCGlGgTaBRoFWgWaBddlH2UaBpDGAAAAAAAAIA/AAAAQAAAQEAAAIBAAACgQJRzYXWFlFKUhZRSlIwEbGluZZRoBH2UKGgGSwFoB2gBaAh9lChoCowC
dTiUaAwpdWgMSwOFlGgPSwCFlGgRaBJoE2gUaBVoFmgXXZR9lGgaQwMHCAmUc2F1hZRSlIwEdmlld5RoTYwKQnVmZmVyVmlld5STlGhnSwFLAoeUUpR1
Lg==
"""


def samples():
    """What FORMAT_1 was made from. Neither may change."""
    ndarray = qd.Matrix.ndarray(2, 1, qd.f64, 2, needs_grad=True)
    ndarray.from_numpy(np.array([[[0.1], [-0.0]], [[np.inf], [5e-324]]]))
    ndarray.grad.fill(3)
    field = qd.Vector.field(2, qd.i16, (2, 3), order="ji", offset=(-1, 2), layout=qd.Layout.SOA, name="velocity")
    field.from_numpy(np.arange(12).reshape(2, 3, 2))
    struct = qd.Struct.field({"on": qd.u1, "inner": qd.types.struct(x=qd.bf16, y=qd.u64)}, shape=())
    struct[None] = {"on": True, "inner": {"x": 1.5, "y": 2**64 - 1}}
    tensor = qd.tensor(qd.f32, (2, 3), layout=(1, 0))
    tensor.from_numpy(np.arange(6).reshape(2, 3))
    line = qd.ndarray(qd.u8, 3)
    line.from_numpy(np.array([7, 8, 9]))
    return {"ndarray": ndarray, "field": field, "struct": struct, "tensor": tensor, "line": line, "view": line[1:]}


def assert_like_samples(found):
    expected = samples()
    for name in "ndarray", "field", "struct", "tensor", "line":
        a, b = found[name], expected[name]
        assert (type(a), a.shape, a.dtype, a.layout) == (type(b), b.shape, b.dtype, b.layout)
        np.testing.assert_equal(a.to_numpy(), b.to_numpy())
    field, view = found["field"], found["view"]
    assert (field.name, field[0, 4].to_list(), field._storage.strides) == ("velocity", [10, 11], (2, 4, 12))
    assert found["ndarray"].grad[1].to_list() == [[3], [3]]
    assert (view.offset, view.size, view.get_ndarray()) == (1, 2, found["line"])


def test_stored_pickles_still_open():
    assert_like_samples(pickle.loads(base64.b64decode(FORMAT_1)))


@copiers
def test_clones_are_equal_and_independent(clone):
    originals = samples()
    clones = clone(originals)
    for name in "ndarray", "field", "struct", "tensor", "line":
        originals[name].fill(0)
    assert_like_samples(clones)


@copiers
def test_parts_become_fields_of_their_own(clone):
    f = qd.Struct.field({"a": float, "v": qd.math.vec2}, shape=2, needs_dual=True)
    f.v.fill([1, 2])
    f.v.dual.fill([3, 4])
    component = clone(f.v.get_scalar_field(1))
    f.fill(0)
    assert (component[1], component.dual[1], component.has_grad()) == (2, 4, False)


def test_a_pickle_outlives_a_reset(qd_arch):
    old = samples()
    data = pickle.dumps(old)
    qd.init(qd_arch, default_fp=qd.f64)
    assert_like_samples(pickle.loads(data))
    with pytest.raises(qd.QuadrantsRuntimeError, match="reset"):
        pickle.dumps(old["line"])


def test_a_later_format_is_refused():
    restore, (record,) = qd.ndarray(int, 1).__reduce__()
    with pytest.raises(qd.QuadrantsRuntimeError, match="format 99"):
        restore({**record, "version": 99})
