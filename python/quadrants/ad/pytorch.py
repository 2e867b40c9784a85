"""Kernels as functions of PyTorch's autograd."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from quadrants.ad.derivations import Access
from quadrants.ad.interception import differentiating
from quadrants.ad.recorder import Recorder
from quadrants.interop import pytorch
from quadrants.lang.kernel import Kernel
from quadrants.lang.listing import unbound


class _Call(Recorder):
    """One call. The kernel sees stand-ins for the tensors, so their own gradients are left to autograd."""

    is_whole_chain = False

    def __init__(self, kernel: Kernel, outputs: list[int], arguments: Sequence[Any], wanted: Sequence[bool]) -> None:
        super().__init__()
        self._name, self._outputs, self._arguments = kernel._source.name, outputs, list(arguments)
        for position, value in enumerate(arguments):
            if pytorch.is_tensor(value):
                stand_in = value.detach().clone() if position in outputs else value.detach()
                has_gradient = wanted[position] or (position in outputs and any(wanted) and value.is_floating_point())
                self._arguments[position] = stand_in.requires_grad_(has_gradient)
        with differentiating(None):
            self.launch(kernel, tuple(self._arguments))

    def note_launch(self, accesses: list[Access], passed: list[Any], forward: Callable[..., Any]) -> None:
        for tensor, use, *_ in accesses:
            if (
                use.written
                and pytorch.is_tensor(tensor)
                and all(tensor is not self._arguments[i] for i in self._outputs)
            ):
                raise ValueError(f"the kernel {self._name} writes to a tensor that is not listed in outputs")
        for tensor in filter(pytorch.is_tensor, passed):
            if tensor.requires_grad and all(tensor is not each for each in self._arguments):
                raise TypeError(f"a tensor that requires gradients must be an argument of {self._name} by itself")

    def results(self) -> tuple[Any, ...]:
        # The reverse may read the stand-ins, and the caller may write to what it is given.
        return tuple(self._arguments[position].detach().clone() for position in self._outputs)

    def gradients(self, seeds: Sequence[Any]) -> list[Any]:
        seed_at = dict(zip(self._outputs, seeds, strict=True))
        tensors = {i: each for i, each in enumerate(self._arguments) if pytorch.is_tensor(each) and each.requires_grad}
        for position, tensor in tensors.items():
            tensor.grad = tensor.new_zeros(tensor.shape)
            if position in seed_at:
                tensor.grad.copy_(seed_at[position])
        self.run_backwards()
        return [tensors[position].grad if position in tensors else None for position in range(len(self._arguments))]


@functools.cache
def _autograd_function() -> Any:
    torch = pytorch.require()

    class KernelFunction(torch.autograd.Function):  # type: ignore[name-defined,misc]
        @staticmethod
        def forward(context: Any, kernel: Kernel, outputs: list[int], *arguments: Any) -> tuple[Any, ...]:
            context.call = _Call(kernel, outputs, arguments, context.needs_input_grad[2:])
            return context.call.results()

        @staticmethod
        def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
            if torch.is_grad_enabled():
                raise NotImplementedError("the gradient of a kernel cannot be differentiated again")
            return None, None, *context.call.gradients(seeds)

    return KernelFunction


def torch_function(kernel: Any, outputs: Sequence[str | int]) -> Callable[..., Any]:
    """Return a function that takes the kernel's arguments, and that autograd can differentiate.

    `outputs` gives the names or positions of the parameters that the kernel writes. The kernel works on copies of those
    tensors, and the function returns the copies: one tensor, or a tuple of several.
    """
    kernel, bound = unbound(kernel, "torch_function")
    source = kernel._source
    names = source.names[len(bound) :]
    positions = []
    for output in [outputs] if isinstance(outputs, str) else outputs:
        if output not in names and output not in range(len(names)):
            raise ValueError(f"the kernel {source.name} has no parameter {output!r}")
        positions.append(len(bound) + (names.index(output) if isinstance(output, str) else output))
    if not positions or len(set(positions)) < len(positions):
        raise ValueError("outputs needs at least one parameter, and each only once")

    @functools.wraps(source.function)
    def call(*args: Any, **kwargs: Any) -> Any:
        arguments = source.bind((*bound, *args), kwargs)
        for position in positions:
            if not pytorch.is_tensor(arguments[position]):
                raise TypeError(f"the output '{source.names[position]}' of {source.name} needs a tensor to start from")
        results = _autograd_function().apply(kernel, positions, *arguments)
        return results if len(results) > 1 else results[0]

    return call
