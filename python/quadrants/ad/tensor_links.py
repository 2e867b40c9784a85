"""Finds tensors that depend on each other outside a tape's kernels.

Each tensor has a `.grad` of its own, so no gradient passes from a view to its base, or through PyTorch's operations.
"""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from quadrants.interop import pytorch
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.lang.kernel import Kernel


def _addresses_of(tensor: Any) -> np.ndarray:
    """Return an array that lies where the tensor does. It must not be read, since that may be on a GPU."""
    size = tensor.element_size()
    layout = {"shape": tuple(tensor.shape), "strides": tuple(size * each for each in tensor.stride())}
    interface = {"version": 3, "typestr": f"V{size}", "data": (tensor.data_ptr(), True), **layout}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))


class _Seen:
    def __init__(self, tensor: Any) -> None:
        self.tensor, self.is_written = tensor, False
        self._values, self._gradient = _addresses_of(tensor), _addresses_of(pytorch._gradient(tensor))

    def is_cut_off_from(self, other: _Seen) -> bool:
        return np.shares_memory(self._values, other._values) and not np.shares_memory(self._gradient, other._gradient)


class TensorLinks:
    def __init__(self) -> None:
        self._seen: dict[int, dict[int, _Seen]] = {}  # by storage, and then by tensor
        # Autograd numbers its nodes in order. For a written tensor's node, the first number after the write.
        self._written_at: dict[Any, int] = {}

    def require_unbroken(self, array: Any, is_written: bool, kernel: Kernel) -> None:
        """`kernel` is about to use `array`."""
        if not pytorch.is_tensor(array) or not array.requires_grad or array.numel() == 0:
            return
        views = self._seen.setdefault(array.untyped_storage()._cdata, {})
        if is_new := id(array) not in views:
            views[id(array)] = _Seen(array)
        seen = views[id(array)]
        is_first_write = is_written and not seen.is_written
        if not is_new and not is_first_write:
            return
        seen.is_written |= is_written
        if any((seen.is_written or other.is_written) and seen.is_cut_off_from(other) for other in views.values()):
            raise QuadrantsRuntimeError(
                f"{kernel._source.heading()}two tensors on this tape share memory that is written, but not their"
                " gradients; make each view once and pass that, or use qd.ad.torch_function"
            )
        if is_new and self._stems_from_a_write(array):
            raise QuadrantsRuntimeError(
                f"{kernel._source.heading()}PyTorch has computed a tensor from what a kernel on this tape wrote;"
                " compute it in a kernel, or use qd.ad.torch_function"
            )
        if is_first_write:
            autograd = pytorch.require().autograd
            self._written_at[autograd.graph.get_gradient_edge(array).node] = autograd._get_sequence_nr()

    def _stems_from_a_write(self, tensor: Any) -> bool:
        if not self._written_at:
            return False
        start, visited = min(self._written_at.values()), set()
        pending = [(tensor._base if tensor._is_view() else tensor).grad_fn]  # a view has been judged by its memory
        while pending:
            if (node := pending.pop()) is None or node in visited or node._sequence_nr() < start:
                continue
            visited.add(node)
            for source, _ in node.next_functions:
                if source in self._written_at and node._sequence_nr() >= self._written_at[source]:
                    return True
                pending.append(source)
        return False
