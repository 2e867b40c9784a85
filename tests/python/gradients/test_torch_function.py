"""Tensors in gradient kernels, and kernels in autograd."""

import pytest

import quadrants as qd

torch = pytest.importorskip("torch")
Array = qd.types.ndarray()


@qd.kernel
def simulate(x: Array, k: Array, steps: int, path: Array, energy: Array):
    for i in x:
        position, speed = x[i], 0.0
        for _ in range(steps):
            speed -= 0.1 * k[0] * qd.sin(position)
            position += 0.1 * speed
            if position < -0.5:
                break
        path[i] = position * path[i]
        energy[None] += speed**2


def inputs():
    x, k, path = (torch.tensor(each, dtype=torch.float64) for each in ([0.3, 1.0, 2.0], [4.0], [1.0, 2.0, 3.0]))
    return x.requires_grad_(), k.requires_grad_(), path.requires_grad_(), torch.zeros((), dtype=torch.float64)


@pytest.mark.qd(default_fp=qd.f64)
def test_gradcheck():
    function = qd.ad.torch_function(simulate, outputs=["path", "energy"])
    assert torch.autograd.gradcheck(lambda x, k, p, e: function(x * 1, k, 12, p, energy=e), inputs(), nondet_tol=1e-12)


@pytest.mark.qd(include=["cpu"], default_fp=qd.f64)
def test_chained_calls_and_the_same_tensor_twice():
    @qd.kernel
    def multiply(a: Array, b: Array, out: Array):
        for i in out:
            out[i] = a[i] * b[i]

    function, (x, *_) = qd.ad.torch_function(multiply, outputs=[2]), inputs()
    blank = torch.zeros_like(x)
    function(function(x, x, blank).mul_(2), x, blank).sum().backward()
    assert torch.allclose(x.grad, 6 * x**2) and not blank.any()


@pytest.mark.qd(include=["cpu"], default_fp=qd.f64)
def test_mistakes():
    x, k, path, energy = inputs()
    with pytest.raises(ValueError, match="no parameter 'y'"):
        qd.ad.torch_function(simulate, outputs=["y"])
    with pytest.raises(ValueError, match="not listed in outputs"):
        qd.ad.torch_function(simulate, outputs=["path"])(x, k, 3, path, energy)
    function = qd.ad.torch_function(simulate, outputs=["path", "energy"])
    with pytest.raises(NotImplementedError, match="again"):
        torch.autograd.grad(function(x, k, 3, path, energy)[1], x, create_graph=True)
    _, result = function(x, k, 3, path, energy)
    k.detach().add_(1)
    with pytest.raises(qd.QuadrantsAssertionError, match="values of 'k'"):
        result.backward()


@pytest.mark.qd(default_fp=qd.f64)
def test_tensors_by_hand_and_on_a_tape():
    @qd.kernel
    def cubes(x: Array, loss: Array):
        for i in x:
            loss[0] += x[i] ** 3

    x, loss, *_ = inputs()
    with qd.ad.Tape(loss):
        cubes(x, loss)
    cubes.grad(x, loss)
    assert torch.allclose(x.grad, 6 * x**2) and torch.allclose(loss, (x**3).sum())


@pytest.mark.qd(include=["cpu"])
def test_tape_refuses_a_change_in_place_between_launches():
    @qd.kernel
    def add(source: qd.types.ndarray(), to: qd.types.ndarray()):
        for i in source:
            to[i] += source[i]

    x, y, loss = (torch.ones(1, requires_grad=True) for _ in range(3))
    first, second = (half.requires_grad_() for half in torch.zeros(2).split(1))
    with qd.ad.Tape(loss):
        add(x, first)
        add(x, second)
        qd.ad.no_grad(add)(x, second)
        add(first, loss)
    assert x.grad.item() == 1
    with pytest.raises(qd.QuadrantsRuntimeError, match="changed a tensor in place"), qd.ad.Tape(loss):
        add(x, y)
        y.detach().zero_()
        add(y, loss)
    for write in (lambda: y.data.add_(1), lambda: y.detach().numpy().fill(7)):
        with pytest.raises(qd.QuadrantsRuntimeError, match="changed a tensor in place"), qd.ad.Tape(loss):
            add(x, y)
            write()
            add(y, loss)


@pytest.mark.qd(include=["cpu"])
def test_tape_refuses_a_chain_that_runs_through_pytorch():
    @qd.kernel
    def add(source: Array, to: Array):
        for i in source:
            to[i] += source[i]

    x, y, loss = (torch.ones(1, requires_grad=True) for _ in range(3))
    table = torch.ones(1, 2, requires_grad=True)
    with pytest.raises(qd.QuadrantsRuntimeError, match="share memory"), qd.ad.Tape(loss):
        add(x, table[:, 0])
        add(table[:, 0], loss)
    for use, message in (lambda: y.view(-1), "share memory"), (lambda: (2 * y).sin()[:1], "PyTorch has computed"):
        with pytest.raises(qd.QuadrantsRuntimeError, match=message), qd.ad.Tape(loss):
            add(x, y)
            add(use(), loss)

    x, y = (torch.ones(2, requires_grad=True) for _ in range(2))
    table, earlier, loss = torch.ones(2, 2, requires_grad=True), 2 * y, torch.ones(1, requires_grad=True)
    table.grad = torch.zeros(2, 2)

    def column(k):
        view = table[:, k]
        view.grad = table.grad[:, k]
        return view

    @qd.kernel
    def total(source: Array, loss: Array):
        for i in source:
            loss[0] += source[i]

    with qd.ad.Tape(loss):
        add(x, y)
        add(y, column(0))
        add(earlier, column(0))
        add(column(0), column(1))
        total(column(1), loss)
    assert x.grad.tolist() == [1, 1]
