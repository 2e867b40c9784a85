"""Makes a call of a fused function one node of PyTorch's autograd graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from quadrants.fusion.arrays import refuse_to_differentiate
from quadrants.fusion.calls import Call
from quadrants.interop import pytorch
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsArgumentError, QuadrantsRuntimeError

Runner = Callable[[Call], Any]


def is_needed(call: Call) -> bool:
    wants = any(pytorch.is_tensor(each.value) and each.value.requires_grad for each in call.recording.inputs)
    return wants and bool(call.outputs) and pytorch.require().is_grad_enabled()


@functools.cache
def _function() -> Any:
    autograd = pytorch.require().autograd

    def forward(context: Any, call: Call, run: Runner, *arrays: Any) -> Any:
        context.save_for_backward(*filter(pytorch.is_tensor, arrays))
        # PyTorch notices a change only to its own.
        context.others = [(each, each.tobytes()) for each in arrays if isinstance(each, np.ndarray)]
        context.call, context.run = call, run
        context.set_materialize_grads(False)
        outputs = run(call.flattened(call.outputs))
        context.mark_non_differentiable(*(each for each in outputs if not each.is_floating_point()))
        return outputs

    def backward(context: Any, *seeds: Any) -> Any:
        context.saved_tensors  # noqa: B018 - this raises if one has been changed in place.
        if any(array.tobytes() != contents for array, contents in context.others):
            raise QuadrantsRuntimeError("a NumPy array that a fused function read has changed before backward()")
        needs = context.needs_input_grad[2:]
        call = context.call.reversed([None if each is None else each.resolve_neg() for each in seeds], needs)
        gradients = iter(context.run(call))
        return None, None, *(next(gradients) if is_wanted else None for is_wanted in needs)

    members = {"forward": forward, "backward": autograd.function.once_differentiable(backward)}
    return type("Fused", (autograd.Function,), {name: staticmethod(each) for name, each in members.items()})


def apply(call: Call, run: Runner) -> Any:
    if state.thread.differentiator is not None:
        refuse_to_differentiate()
    inputs = call.recording.inputs
    for each in inputs:
        if not pytorch.is_tensor(each.value) and not isinstance(each.value, np.ndarray):
            raise QuadrantsArgumentError(f"beside a tensor that requires gradients, {each.name} must be a tensor too")
    return call.assembled(_function().apply(call, run, *(each.value for each in inputs)))
