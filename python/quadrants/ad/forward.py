"""`qd.ad.FwdMode`."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from quadrants.ad.interception import Differentiator, clear, differentiating, require_outermost
from quadrants.ad.kernels import ForwardKernel
from quadrants.ad.tape import bare, clear_derivatives
from quadrants.ad.views import ViewWatch, clear_where
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.lang.kernel import Kernel
from quadrants.storage.containers import Container, Field
from quadrants.storage.fields import whole_of
from quadrants.storage.struct_fields import StructField


class FwdMode(Differentiator):
    """In a `with` block, launches also compute `.dual`: the derivative when `param` moves in the direction `seed`.

    `seed` has a number for each of `param`'s, and may be left out if there is only one. With `clear_gradients`,
    entering zeroes the duals of all fields. Leaving zeroes that of `param`, unless it is among `loss`.
    """

    kind = "dual"

    def __init__(
        self, loss: Any, param: Any, seed: Sequence[float] | None = None, clear_gradients: bool = True
    ) -> None:
        self.loss = [bare(each) for each in (loss if isinstance(loss, (list, tuple)) else [loss])]
        self.param, self.seed, self.clear_gradients = bare(param), seed, clear_gradients
        self._context = contextlib.ExitStack()

    def __enter__(self) -> FwdMode:
        require_outermost("qd.ad.FwdMode")
        for field in (*self.loss, self.param):
            if not isinstance(field, Field) or isinstance(field, StructField):
                raise QuadrantsRuntimeError(f"forward mode needs fields of floats as loss and param, not {field!r}")
            if not field.has_dual():
                raise QuadrantsRuntimeError(f"{field._label()} has no dual; use needs_dual=True or lazy_dual()")
        shape = self.param.shape + self.param.element_shape
        seed = np.asarray(1.0 if self.seed is None else self.seed, np.float64)
        if seed.size != math.prod(shape):
            given = "none" if self.seed is None else seed.size
            raise QuadrantsRuntimeError(f"param has {math.prod(shape)} numbers, so the seed needs as many, not {given}")
        if self.clear_gradients:
            clear_derivatives("dual")
        self.param.dual.from_numpy(seed.reshape(shape))
        self._watch = ViewWatch()
        self._input: int | None = id(whole_of(self.param)._storage)  # until a kernel writes it
        self._context.enter_context(differentiating(self))
        return self

    def __exit__(self, *_: Any) -> None:
        self._context.close()
        if self.param not in self.loss and self.param.has_dual():
            self.param.dual.fill(0)

    def launch(self, kernel: Kernel, arguments: tuple[Any, ...]) -> Any:
        for container, changed in self._watch.changes(self.is_computed):
            clear_where(container.dual, changed)
        forward = kernel._derived(ForwardKernel)
        if self._input in forward._specialize(arguments).written:
            self._input = None
        result = forward(*arguments)
        self._watch.remember(self.is_computed)
        return result

    def is_computed(self, container: Container) -> bool:
        return id(whole_of(container)._storage) != self._input and container.has_dual()

    def before_host_write(self, container: Container, key: Any = ..., component: tuple[int, ...] = ()) -> None:
        if self.is_computed(container):
            with differentiating(None):
                clear(container.dual, key, component)

    def call_replaced(self, call: Callable[[], Any], reverse: Callable[[], Any] | None) -> Any:
        with differentiating(None if reverse is None else self):
            return call()
