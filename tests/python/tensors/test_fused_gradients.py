"""Fused functions under PyTorch's autograd, against finite differences."""

import numpy as np
import pytest

import quadrants as qd
from quadrants import ops

torch = pytest.importorskip("torch")
on_cpu = pytest.mark.qd(include=["cpu"])


def leaf(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).uniform(0.2, 0.9, shape)).requires_grad_()


def softmax(x):
    grown = ops.exp(x - ops.max(x, axis=-1, keepdims=True))
    return grown / ops.sum(grown, axis=-1, keepdims=True)


SMOOTH = "sqrt rsqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh atanh reciprocal"
FUNCTIONS = {
    "unary": lambda x, y: (
        sum(getattr(ops, name)(x) * (i + 1) for i, name in enumerate(SMOOTH.split())) + ops.acosh(y + 1)
    ),
    "binary": lambda x, y: (x**y - x / y + ops.atan2(x, y) + ops.hypot(x, y) + ops.logaddexp(x, y), 3 * x % y, x**2),
    "choices": lambda x, y: (
        ops.where(x > 0.5, ops.sqrt(x - 0.5), y) + ops.clip(x, y * 0.8, 0.8) + abs(x - 0.6) + x // y
    ),
    "slices": lambda x, y: (x[1:, ::-2] * y[::2], x[-1, 1::3], x[:, 5:] * 2, x[::-1, 3:0:-3]),
    "movement": lambda x, y: ops.pad(ops.reshape(x.T, (2, -1)), ((1, 0), (2, 1)), constant_values=y[0]) ** 3,
    "reductions": lambda x, y: (ops.std(x * y, axis=0), ops.min(x), ops.prod(x - ops.asarray([0, 0, 0, 0]), axis=1)),
    "attention": lambda x, y: softmax(ops.broadcast_to(x, (2, 3, 4)) @ (x * y).T) @ x @ y,
    "unused": lambda x, y: (x, ops.astype(x > 0.5, qd.i32)),
}


@pytest.mark.parametrize(
    "name", [name if name in ("choices", "attention") else pytest.param(name, marks=on_cpu) for name in FUNCTIONS]
)
def test_gradcheck(qd_arch, name):
    assert torch.autograd.gradcheck(qd.fuse(FUNCTIONS[name]), (leaf(3, 4), leaf(4, seed=1)))


@on_cpu
def test_points_where_a_formula_switches():
    fused = qd.fuse(
        lambda x, y: (
            ops.sinh(x) + ops.asinh(x) + ops.atanh(x) + ops.expm1(x) + ops.log1p(x) + ops.cosh(x),
            ops.log10(x + 10),
            ops.logaddexp(x, y),
            ops.prod(x[:1] * y + x[0]),
            ops.prod(ops.pad(x[:1], (0, 2), constant_values=3)),
        )
    )
    x, y = (torch.tensor([0.0, -0.0], dtype=torch.float64, requires_grad=True) for _ in range(2))
    assert torch.autograd.gradcheck(fused, (x, y))


@on_cpu
def test_a_captured_parameter_and_an_eager_operation():
    layer = torch.nn.Linear(4, 2)
    fused = qd.fuse(lambda x, scale: {"out": ops.tanh(x @ layer.weight.T + layer.bias) * scale})
    for rows in (3, 50):
        x = torch.rand(rows, 4)
        actual = torch.autograd.grad(ops.sum(fused(x, 0.5)["out"]), layer.parameters())
        torch.testing.assert_close(actual, torch.autograd.grad((layer(x).tanh() * 0.5).sum(), layer.parameters()))


@on_cpu
def test_a_warm_call_is_never_silently_detached():
    x = leaf(3).half().detach().requires_grad_()
    with torch.no_grad():
        assert not ops.square(x).requires_grad
    ops.square(x).sum().backward()
    assert x.grad.equal(2 * x)


@on_cpu
def test_an_input_that_changes_before_backward_is_refused():
    for other, change in ((torch.ones(3), torch.Tensor.zero_), (np.ones(3), lambda array: array.fill(0))):
        result = ops.multiply(leaf(3), other).sum()
        change(other)
        with pytest.raises(RuntimeError, match="modified by an inplace|has changed"):
            result.backward()
    with pytest.raises(ValueError, match="must be a tensor too"):
        ops.add(leaf(3), qd.ndarray(qd.f64, 3))


@on_cpu
def test_a_tape_refuses_what_it_would_miss():
    x, loss = qd.field(qd.f32, 3, needs_grad=True), qd.field(qd.f32, (), needs_grad=True)
    ops.exp(x)
    for argument in (x, leaf(3)):
        with pytest.raises(qd.QuadrantsRuntimeError, match="cannot be differentiated by a Tape"), qd.ad.Tape(loss):
            ops.exp(argument)
    with qd.ad.Tape(loss):
        assert ops.exp(qd.field(qd.f32, 3)).to_numpy().tolist() == [1, 1, 1]
