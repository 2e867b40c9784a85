"""`qd.ad.Tape`."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

from quadrants.ad.checking import CheckingRecorder
from quadrants.ad.interception import differentiating, require_outermost
from quadrants.ad.recorder import Recorder
from quadrants.interop import pytorch
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.storage.containers import Container, Field
from quadrants.storage.fields import whole_of
from quadrants.storage.struct_fields import StructField
from quadrants.storage.tensors import Tensor


def bare(array: Any) -> Any:
    return array._impl if isinstance(array, Tensor) else array


def clear_derivatives(kind: str) -> None:
    for field in list(state.require_program().resources):
        if isinstance(field, Field) and not isinstance(field, StructField) and whole_of(field) is field:
            derivative = getattr(field, kind)
            if derivative is not None and derivative._storage is not None:
                derivative.fill(0)


def clear_all_gradients() -> None:
    """Zero the gradient of every field."""
    with differentiating(None):
        clear_derivatives("grad")


def _require_loss(loss: Any) -> None:
    if pytorch.is_tensor(loss):
        is_single, has_gradient = loss.numel() == 1, loss.requires_grad
    elif isinstance(loss, Container) and not isinstance(loss, StructField):
        is_single = loss.shape == () if isinstance(loss, Field) else math.prod(loss.shape) == 1
        is_single, has_gradient = is_single and not loss.element_shape, loss.has_grad()
    else:
        raise QuadrantsRuntimeError(f"the loss of a tape must be a field, an ndarray or a tensor, not {loss!r}")
    if not is_single:
        raise QuadrantsRuntimeError("the loss of a tape must be a field of rank 0, or an array of one number")
    if not has_gradient:
        raise QuadrantsRuntimeError("the loss of a tape has no gradient; use needs_grad=True or requires_grad=True")


class Tape:
    """Records the launches in a `with` block, and on leaving it adds the derivatives of `loss` into the gradients.

    Entering zeroes the loss, and for a field's, with `clear_gradients`, the gradients of all fields. With `validation`,
    overwriting any element with a gradient that has been read is an error. `grad_check` lists arrays whose gradients
    are compared with finite differences.
    """

    def __init__(
        self,
        loss: Any = None,
        clear_gradients: bool = True,
        validation: bool = False,
        grad_check: Sequence[Any] | None = None,
    ) -> None:
        self.loss, self.clear_gradients, self.validation = bare(loss), clear_gradients, validation
        self._checked = [bare(array) for array in grad_check or ()]
        self._recorder: Recorder | None = None
        self._entered = False
        self._context = contextlib.ExitStack()

    def __enter__(self) -> Tape:
        require_outermost("qd.ad.Tape")
        if self._entered:
            raise AssertionError("a tape can be used only once")
        _require_loss(loss := self.loss)
        self._entered = True
        if isinstance(loss, Container):
            if self.clear_gradients and isinstance(loss, Field):
                clear_all_gradients()
            loss.fill(0)
        else:
            loss.detach().zero_()
        self._recorder = (
            CheckingRecorder(self.validation, self._checked) if self._checked else Recorder(self.validation)
        )
        self._context.enter_context(differentiating(self._recorder))
        return self

    def __exit__(self, error: Any, *_: Any) -> None:
        self._context.close()
        recorder, self._recorder, loss = self._recorder, None, self.loss
        if error is not None or recorder is None:
            return
        if isinstance(loss, Container):
            loss.grad.fill(1)
        else:
            pytorch._gradient(loss).fill_(1)
        recorder.run_backwards()
        if isinstance(recorder, CheckingRecorder):
            recorder.check(lambda: (loss.to_numpy() if isinstance(loss, Container) else loss).item())
