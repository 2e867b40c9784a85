"""Calls with PyTorch tensors, and conversions between containers and tensors."""

import functools

CALLS = 1000
LARGE = 1 << 24


def _call(make):
    import torch

    import quadrants as qd

    array = qd.types.ndarray(qd.f32, 1)

    @qd.kernel
    def add(a: array, b: array, out: array):
        for i in out:
            out[i] = a[i] + b[i]

    a, b, out = (make(torch, torch.arange(16.0)) for _ in range(3))

    def run():
        for _ in range(CALLS):
            add(a, b, out)

    return run, lambda: out.detach().numpy()


def _subclass(torch, tensor):
    return tensor.as_subclass(type("Subclass", (torch.Tensor,), {}))


def _conversion(convert, size):
    import torch

    import quadrants as qd

    field, tensor = qd.field(qd.f32, size), torch.arange(float(size))
    field.from_torch(tensor)

    def run():
        for _ in range(1 if size == LARGE else CALLS):
            convert(torch, field, tensor)

    return run, lambda: field.to_torch().numpy()


_CONVERSIONS = {
    "to_torch": lambda torch, field, tensor: field.to_torch(),
    "from_torch": lambda torch, field, tensor: field.from_torch(tensor),
}
_VIEWS = {
    "to_torch_view": lambda torch, field, tensor: field.to_torch(copy=False),
    "to_dlpack": lambda torch, field, tensor: field.to_dlpack(),
}

CASES = {
    "call_with_tensors": functools.partial(_call, lambda torch, tensor: tensor),
    "call_with_parameters": functools.partial(_call, lambda torch, tensor: torch.nn.Parameter(tensor)),
    "call_with_tensor_subclasses": functools.partial(_call, _subclass),
    **{f"{name}_64MiB": functools.partial(_conversion, convert, LARGE) for name, convert in _CONVERSIONS.items()},
    **{name: functools.partial(_conversion, convert, 16) for name, convert in (_CONVERSIONS | _VIEWS).items()},
}
