"""A record of launches, and its reverse.

Each launch sums up the values that its reverse will read again, and the reverse fails if it finds others. That alone
makes a gradient right or refused. Saving an array before it is overwritten only turns refusals into results, so it is
enough to guess when that is worthwhile.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

from quadrants.ad.interception import Differentiator, clear, differentiating
from quadrants.ad.launches import Recorded, RecordingKernel, ValidatingKernel, identity_of
from quadrants.ad.snapshots import Snapshot, can_save
from quadrants.ad.views import TensorVersions, ViewWatch, clear_where
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.lang.kernel import Kernel
from quadrants.storage.allocation import Element, Grid, allocate
from quadrants.storage.containers import Container
from quadrants.storage.fields import whole_of
from quadrants.types.scalars import u32

_SUMS_AT_ONCE = 1024


def _refuse_recurrences(kernel: Kernel, arrays: list[tuple[Any, Any]]) -> None:
    """The reverse of a parallel loop is made for arrays that are distinct, or that meet only element for element."""
    if len({identity_of(array) for array, _ in arrays}) == len(arrays):
        return
    for (first, one), (second, other) in itertools.combinations(arrays, 2):
        is_shared = identity_of(first) == identity_of(second) and (one.written or other.written)
        if is_shared and not (one.elementwise and other.elementwise):
            raise QuadrantsRuntimeError(
                f"{kernel._source.heading()}an array that a parallel loop writes is passed twice, so the kernel cannot"
                " be reversed; write to another array"
            )


class Recorder(Differentiator):
    kind = "grad"

    def __init__(self, strict: bool = False) -> None:
        """If `strict`, nothing is saved, and no element with a gradient may change once it has been read."""
        self._strict, self._program = strict, state.require_program()
        self._undo: list[Snapshot | Callable[[], Any]] = []
        # These hold the arrays, so that their identities stay unique.
        self._needed: dict[int, Any] = {}
        self.written: dict[int, Any] = {}
        self._needs_all = False  # there is no telling what a hand-written reverse reads
        self._sums: Any = None
        self._sums_left = -1
        self._watch = ViewWatch()
        self._versions = TensorVersions()

    def _reserve_sums(self, count: int) -> tuple[Any, int]:
        if count > self._sums_left:
            self._sums_left = max(count, _SUMS_AT_ONCE)
            self._sums = allocate(Grid.of(self._sums_left), Element(u32))
        self._sums_left -= count
        return self._sums, self._sums_left

    def _is_needed(self, array: Any) -> bool:
        return not self._strict and (self._needs_all or identity_of(array) in self._needed)

    def is_computed(self, container: Container) -> bool:
        return container.has_grad() and (self._needs_all or id(whole_of(container)._storage) in self.written)

    def _end_chains_at_changes(self, is_wanted: Callable[[Container], bool]) -> None:
        for container, changed in self._watch.changes(is_wanted):
            self._undo.append(functools.partial(clear_where, container.grad, changed))

    def launch(self, kernel: Kernel, arguments: tuple[Any, ...]) -> Any:
        recorded: Recorded = kernel._derived(ValidatingKernel if self._strict else RecordingKernel)._specialize(
            arguments
        )
        found = recorded.fetch(arguments)
        arrays = list(recorded.arrays(found))
        _refuse_recurrences(kernel, arrays)
        touched = {identity_of(array) for array, _ in arrays}
        self._end_chains_at_changes(lambda each: id(each._storage) in touched)
        if any(self._versions.has_changed(array) for array, _ in arrays):
            raise QuadrantsRuntimeError(
                f"{kernel._source.heading()}PyTorch has changed a tensor in place since a kernel on this tape wrote it;"
                " make the change in a kernel, or use qd.ad.torch_function"
            )
        before, after = [], []
        # An array may be passed twice, to be read as one parameter and written as another.
        read_first = {identity_of(a) for a, use in arrays if use.read_first or (use.needed and not use.written)}
        for array, use in arrays:
            if use.written and can_save(array) and not self._strict:
                if identity_of(array) in read_first:
                    before.append(Snapshot(array))
                elif not use.moves_on and self._is_needed(array):
                    after.append(Snapshot(array))
        passed = *recorded.passed(found), *self._reserve_sums(recorded.checksums)
        self.note_launch(arrays, passed, recorded.forward)
        result = recorded.forward(*passed)
        self._undo += [*after, *([functools.partial(recorded.reverse, *passed)] if recorded.reverse else []), *before]
        self._needed |= {identity_of(array): array for array, use in arrays if use.needed}
        written = {identity_of(array): array for array, use in arrays if use.written}
        self.written |= written
        for array, use in arrays:
            self._versions.remember(array, use.written)
        self._watch.remember(lambda each: id(each._storage) in written and each.has_grad())
        return result

    def note_launch(self, arrays: list[tuple[Any, Any]], passed: tuple[Any, ...], forward: Callable[..., Any]) -> None:
        """For subclasses: `forward(*passed)` is about to run."""

    def before_host_write(self, container: Container, key: Any = ..., component: tuple[int, ...] = ()) -> None:
        whole = whole_of(container)._as_ndarray()
        if self._is_needed(whole):
            with differentiating(None):
                if key is ...:
                    self._undo.append(Snapshot(whole))
                else:
                    self._undo.append(_ElementSnapshot(whole, container, key))
        # Until a kernel has written it, the array is an input, and its gradient is for the user to read.
        if self.is_computed(container):
            self._undo.append(functools.partial(clear, container.grad, key, component))

    def call_replaced(self, call: Callable[[], Any], reverse: Callable[[], Any] | None) -> Any:
        self._end_chains_at_changes(lambda _: True)
        with differentiating(None):
            result = call()
        if reverse is not None:
            self._undo.append(reverse)
            self._needs_all = True
        self._watch.remember(self.is_computed)
        self._versions.remember_again()
        return result

    def run_backwards(self) -> None:
        """Afterwards, the arrays that had to be put back hold their last values again."""
        if state.program is not self._program:
            raise QuadrantsRuntimeError("the recorded kernels were freed by qd.reset() or qd.init()")
        self._end_chains_at_changes(lambda each: each._storage is not None)
        last: dict[int, Snapshot] = {}
        with differentiating(None):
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
