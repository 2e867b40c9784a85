"""`Tape(grad_check=...)`: compares gradients with finite differences, by running the recorded calls again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from quadrants.ad.derivations import Access
from quadrants.ad.recorder import Recorder
from quadrants.ad.snapshots import Snapshot, can_save, identity_of
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.storage.containers import Container
from quadrants.storage.fields import whole_of
from quadrants.storage.struct_fields import StructField
from quadrants.types.scalars import f64

_DIRECTIONS = 3


class CheckingRecorder(Recorder):
    def __init__(self, strict: bool, checked: Sequence[Container]) -> None:
        super().__init__(strict)
        for container in checked:
            if not isinstance(container, Container) or isinstance(container, StructField) or not container.has_grad():
                raise QuadrantsRuntimeError(f"grad_check needs fields or ndarrays with gradients, not {container!r}")
        self._checked = [(container, container.grad.to_numpy()) for container in checked]
        self._calls: list[Callable[[], Any]] = []
        live = [each for each in list(state.require_program().resources) if isinstance(each, Container)]
        views = [each._as_ndarray() for each in live if each._storage is not None and whole_of(each) is each]
        self._start = {identity_of(view): Snapshot(view) for view in views}

    def note_launch(self, accesses: list[Access], passed: list[Any], forward: Callable[..., Any]) -> None:
        for array, use, *_ in accesses:
            if use.written and can_save(array) and identity_of(array) not in self._start:
                self._start[identity_of(array)] = Snapshot(array)
        self._calls.append(functools.partial(forward, *passed))

    def before_host_write(self, container: Container, key: Any = ..., component: tuple[int, ...] = ()) -> None:
        raise QuadrantsRuntimeError("with grad_check, only kernels may write to arrays inside the tape")

    def call_replaced(self, call: Callable[[], Any], reverse: Callable[[], Any] | None) -> Any:
        self._calls.append(call)
        return super().call_replaced(call, reverse)

    def check(self, read_loss: Callable[[], float]) -> None:
        gradients = [container.grad.to_numpy() - earlier for container, earlier in self._checked]
        end = [Snapshot(snapshot.array) for snapshot in self._start.values()]
        try:
            for (container, _), gradient in zip(self._checked, gradients, strict=True):
                self._check_one(container, gradient, read_loss)
        finally:
            for snapshot in end:
                snapshot.restore()

    def _check_one(self, container: Container, gradient: np.ndarray, read_loss: Callable[[], float]) -> None:
        def loss_at(shift: np.ndarray) -> float:
            for snapshot in self._start.values():
                snapshot.restore()
            container.from_numpy(container.to_numpy() + shift)
            for call in self._calls:
                call()
            return read_loss()

        tolerance, steps = (
            (1e-5, 10.0 ** -np.arange(2, 9)) if container.dtype is f64 else (2e-2, 4.0 ** -np.arange(1, 8))
        )
        for direction in np.random.default_rng(0).standard_normal((_DIRECTIONS, *gradient.shape)):
            expected, size = (gradient * direction).sum(), np.abs(gradient * direction).sum()
            # No one step suits every problem, and a wrong gradient agrees with none.
            slopes = []
            for step in steps:
                slopes.append((loss_at(step * direction) - loss_at(-step * direction)) / (2 * step))
                if abs(slopes[-1] - expected) <= tolerance * (size + tolerance):
                    break
            else:
                raise AssertionError(
                    f"the gradient of {container._label()} gives the slope {expected:.8g} in a random direction, and "
                    f"finite differences give {np.median(slopes):.8g}"
                )
