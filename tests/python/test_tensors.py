"""Tensors on both backends."""

import itertools

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd
backends = pytest.mark.parametrize("backend", list(qd.Backend))


@qd.kernel
def number(t: qd.Tensor):
    for i, j, k in t:
        t[i, j, k] += 100 * i + 10 * j + k


@backends
def test_layouts_change_only_memory(backend):
    values = np.arange(24).reshape(2, 3, 4)
    for layout in itertools.permutations(range(3)):
        t = qd.tensor(qd.i32, (2, 3, 4), backend=backend, layout=layout)
        t.from_numpy(values)
        t[1, 2, 3] += 1000
        number(t)
        expected = values + np.tensordot([100, 10, 1], np.indices((2, 3, 4)), 1) + 1000 * (values == 23)
        np.testing.assert_array_equal(t.to_numpy(), expected)
        assert (t.shape, t.dtype, t.layout) == ((2, 3, 4), qd.i32, None if layout == (0, 1, 2) else layout)
        assert tuple(np.argsort(t._unwrap()._storage.strides)[::-1]) == layout
        assert t.to_numpy().flags.c_contiguous


@backends
def test_classes(backend):
    scalar = qd.tensor(float, 2, backend=backend, needs_grad=True)
    vector, column = qd.Vector.tensor(3, float, 2, backend=backend), qd.Matrix.tensor(3, 1, float, 2, backend=backend)
    assert list(map(type, (scalar, vector, column))) == [qd.Tensor, qd.VectorTensor, qd.MatrixTensor]
    assert (vector.element_shape, column.element_shape, column.to_numpy().shape) == ((3,), (3, 1), (2, 3, 1))
    assert isinstance(scalar._unwrap(), qd.Field if backend == qd.Backend.FIELD else qd.Ndarray)
    assert type(qd.wrap(vector._unwrap())) is qd.VectorTensor
    scalar.grad.fill(2)
    scalar.copy_from(scalar.grad)
    assert type(scalar.grad) is qd.Tensor and scalar.grad is scalar.grad and scalar.has_grad() and scalar[1] == 2


@backends
def test_captured_tensors(backend):
    @qd.data_oriented
    class Owner:
        def __init__(self):
            self.t = qd.tensor(float, 2, backend=backend, needs_grad=True)

        @qd.kernel
        def run(self):
            for i in self.t:
                self.t[i] += self.t.shape[0] + others[0][i]
                self.t.grad[i] = 1

    owner, others = Owner(), [qd.tensor(float, 3, backend=backend)]
    owner.run()
    first, owner.t = owner.t, qd.tensor(float, 3, backend=backend, needs_grad=True)
    others[0].fill(10)
    owner.run()
    assert (first.to_numpy().tolist(), owner.t.to_numpy().tolist(), owner.t.grad[2]) == ([2, 2], [13] * 3, 1)


def test_any_suitable_annotation():
    @qd.kernel
    def add(a: qd.types.ndarray(), f: qd.template()):
        for i in a:
            a[i] += f[i]

    a, f = qd.tensor(int, 2), qd.tensor(int, 2, backend=qd.Backend.FIELD)
    f.fill(3)
    add(a, f)
    assert a.to_numpy().tolist() == [3, 3]


def test_mistakes():
    for error, action in [
        (ValueError, lambda: qd.tensor(int, (2, 3), layout=(0, 0))),
        (ValueError, lambda: qd.tensor(int, (2, 3), layout=(0,))),
        (ValueError, lambda: qd.tensor(int, (2, 3), layout="ji")),
        (ValueError, lambda: qd.tensor(int, 2, backend="field")),
        (TypeError, lambda: qd.tensor(int, (2, 3), order="ji")),
        (TypeError, lambda: qd.Vector.tensor(2, int, (2, 3), layout=(1, 0))),
        (TypeError, lambda: qd.tensor(int, 2).copy_from(qd.tensor(int, 2, backend=qd.Backend.FIELD))),
        (TypeError, lambda: qd.wrap(np.zeros(2))),
        (TypeError, lambda: qd.wrap(qd.tensor(int, 2))),
        (TypeError, lambda: list(qd.tensor(int, 2))),
    ]:
        with pytest.raises(error):
            action()
