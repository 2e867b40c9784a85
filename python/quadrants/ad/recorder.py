"""A record of launches, and its reverse.

Each launch sums up the values that its reverse will read again, and the reverse fails if it finds others. That
makes a gradient right or refused, whoever writes. Where the tape sees a write coming, it saves that part of the array.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from quadrants.ad.companions import CompanionStore
from quadrants.ad.derivations import Access
from quadrants.ad.interception import Differentiator, clear, differentiating
from quadrants.ad.launches import Recorded, RecordingKernel, ValidatingKernel
from quadrants.ad.snapshots import Box, Snapshot, boxes_meet, can_save, hull, identity_of
from quadrants.ad.tensor_links import TensorLinks
from quadrants.ad.views import TensorWatch, ViewWatch, clear_where
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.lang.kernel import Kernel
from quadrants.storage.allocation import Element, Grid, allocate
from quadrants.storage.containers import Container
from quadrants.storage.fields import whole_of
from quadrants.types.scalars import u32

_SUMS_AT_ONCE = 1024


class Recorder(Differentiator):
    kind = "grad"
    is_whole_chain = True  # or else other code goes on from its outputs

    def __init__(self, strict: bool = False) -> None:
        """If `strict`, nothing is saved, and no element with a gradient may change once it has been read."""
        self._strict, self._program = strict, state.require_program()
        self._undo: list[Snapshot | Callable[[], Any]] = []
        # These hold the arrays, so that their identities stay unique.
        self._needed: dict[int, tuple[Any, Box]] = {}
        self.written: dict[int, Any] = {}
        self._needs_all = False  # there is no telling what a hand-written reverse reads
        self._sums: Any = None
        self._sums_left = -1
        self._companions = CompanionStore()
        self._watch = ViewWatch()
        self._tensors = TensorWatch()
        self._links = TensorLinks()

    def _reserve_sums(self, count: int) -> tuple[Any, int]:
        if count > self._sums_left:
            self._sums_left = max(count, _SUMS_AT_ONCE)
            self._sums = allocate(Grid.of(self._sums_left), Element(u32))
        self._sums_left -= count
        return self._sums, self._sums_left

    def _is_needed(self, array: Any, box: Box = ()) -> bool:
        needed = self._needed.get(identity_of(array))
        return not self._strict and (self._needs_all or (needed is not None and boxes_meet(needed[1], box)))

    def is_computed(self, container: Container) -> bool:
        return container.has_grad() and (self._needs_all or id(whole_of(container)._storage) in self.written)

    def _end_chains_at_changes(self, is_wanted: Callable[[Container], bool]) -> None:
        for container, changed in self._watch.changes(is_wanted):
            self._undo.append(functools.partial(clear_where, container.grad, changed))
            for companion in self._companions.all_of(container._as_ndarray()):
                clear_where(companion, changed)

    def launch(self, kernel: Kernel, arguments: tuple[Any, ...]) -> Any:
        recorded: Recorded = kernel._derived(ValidatingKernel if self._strict else RecordingKernel)._specialize(
            arguments
        )
        parameters = recorded.parameters
        passed, arrays = parameters.fetch(arguments)
        companions = self._companions.among(arrays) if self.is_whole_chain else None
        derivation = recorded.derivation(companions, parameters.repeats_among(arrays))
        passed += self._reserve_sums(derivation.checksums)
        for (number, factor), own in derivation.companions.items():
            element = parameters.companion_element(number, factor)
            arrays[own] = self._companions.of(arrays[number], factor, element, parameters.ranks[number])
            passed.append(arrays[own]._storage)
        accesses = derivation.accesses(passed, arrays)
        touched = {identity_of(each.array) for each in accesses}
        self._end_chains_at_changes(lambda each: id(each._storage) in touched)
        if any(self._tensors.has_changed(each.array) for each in accesses):
            raise QuadrantsRuntimeError(
                f"{kernel._source.heading()}PyTorch has changed a tensor in place since a kernel on this tape wrote it;"
                " make the change in a kernel, or use qd.ad.torch_function"
            )
        for each in accesses if self.is_whole_chain else ():
            self._links.require_unbroken(each.array, each.use.written, kernel)
        before, after = ([], []) if self._strict else self._snapshots_for(accesses)
        self.note_launch(accesses, passed, derivation.forward)
        result = derivation.forward(*passed)
        self._undo += [*after, functools.partial(derivation.reverse, passed, accesses), *before]
        for each in accesses:
            if each.use.needed:
                _, box = self._needed.get(identity_of(each.array), (None, each.reads))
                self._needed[identity_of(each.array)] = each.array, hull(box, each.reads)
            if self.is_whole_chain:
                self._tensors.remember(each.array, each.use.written)
        written = {identity_of(each.array): each.array for each in accesses if each.use.written}
        self.written |= written
        self._watch.remember(lambda each: id(each._storage) in written and each.has_grad())
        return result

    def _snapshots_for(self, accesses: list[Access]) -> tuple[list[Snapshot], list[Snapshot]]:
        """Return those to put back before a launch is reversed, and after."""
        before, after = [], []
        for array, use, reads, writes, doubt in accesses:
            if not use.written or not can_save(array):
                continue
            if doubt:
                before.append(Snapshot(array, hull(reads, writes)))
            elif use.read_first and boxes_meet(reads, writes):
                before.append(Snapshot(array, writes))
            elif self._is_needed(array, writes):
                after.append(Snapshot(array, writes))
        return before, after

    def note_launch(self, accesses: list[Access], passed: list[Any], forward: Callable[..., Any]) -> None:
        """For subclasses: `forward(*passed)` is about to run."""

    def before_host_write(self, container: Container, key: Any = ..., component: tuple[int, ...] = ()) -> None:
        whole = whole_of(container)._as_ndarray()
        if self._is_needed(whole):
            with differentiating(None):
                if key is ...:
                    self._undo.append(Snapshot(whole))
                else:
                    self._undo.append(_ElementSnapshot(whole, container, key))
        self._companions.forget(container, key, component)
        # Until a kernel has written it, the array is an input, and its gradient is for the user to read.
        if self.is_computed(container):
            self._undo.append(functools.partial(clear, container.grad, key, component))

    def call_replaced(self, call: Callable[[], Any], reverse: Callable[[], Any] | None) -> Any:
        self._end_chains_at_changes(lambda _: True)
        with differentiating(None):
            result = call()
        if reverse is not None:
            self._undo.append(functools.partial(self._companions.run_by_hand, reverse))
            self._needs_all = True
        self._watch.remember(self.is_computed)
        self._tensors.remember_again()
        return result

    def run_backwards(self) -> None:
        """Afterwards, the arrays that had to be put back hold their last values again."""
        if state.program is not self._program:
            raise QuadrantsRuntimeError("the recorded kernels were freed by qd.reset() or qd.init()")
        self._end_chains_at_changes(lambda each: each._storage is not None)
        last: dict[int, Snapshot] = {}
        with differentiating(None):
            self._companions.require_unseeded()
            try:
                for entry in reversed(self._undo):
                    if not isinstance(entry, Snapshot):
                        entry()
                        continue
                    if identity_of(entry.array) not in last:
                        last[identity_of(entry.array)] = Snapshot(entry.array)
                    entry.restore()
                self._program.finish_launches()
            finally:
                for snapshot in last.values():
                    snapshot.restore()


class _ElementSnapshot(Snapshot):
    def __init__(self, whole: Any, container: Container, key: Any) -> None:
        value = container[key]
        self.array, self._container, self._key = whole, container, key
        self._copy = value.to_list() if container.element_shape else value

    def restore(self) -> None:
        self._container[self._key] = self._copy
