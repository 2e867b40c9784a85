"""Shares a range among the CPU's threads, in long stretches that each keep their order."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from quadrants.lang import control, expr, ops
from quadrants.lang.expr import Expr

_MIN_LENGTH = 1 << 14
_WHOLE_THREAD = 2**31 - 1  # As a block's size, it keeps the iterations off the lanes of a vector.


class Chunks:
    """The cuts depend on `n` alone, so rounding does not depend on the number of threads.

    All chunks have one length, which lets a launch see that a short range needs no other thread. The last has the rest.
    """

    def __init__(self, n: Expr, most: int, group: int) -> None:
        self._n = n
        self.count = ops.min(ops.max(n // _MIN_LENGTH, 1), most)
        self._group, self._groups = group, n // group // self.count
        self._length = self._groups * group

    @contextlib.contextmanager
    def each(self, count: Any = None) -> Iterator[Expr]:
        with control.parallel_for(self.count if count is None else count, _WHOLE_THREAD) as chunk:
            yield chunk

    def _walk_the_rest(self, chunk: Expr, visit: Callable[[Expr], None]) -> None:
        with control.when(chunk == self.count - 1), control.serial_for(self.count * self._length, self._n) as i:
            visit(i)

    def walk(self, chunk: Expr, visit: Callable[[Expr], None]) -> None:
        """For a body that lanes can take."""
        with control.serial_for(0, self._length) as i:
            visit(chunk * self._length + i)
        self._walk_the_rest(chunk, visit)

    def walk_in_groups(self, chunk: Expr, visit: Callable[[list[Expr]], None]) -> None:
        with control.serial_for(0, self._groups) as group:
            first = (chunk * self._groups + group) * self._group
            visit([first + item for item in range(self._group)])
        self._walk_the_rest(chunk, lambda i: visit([i]))

    def last_where(self, chunk: Expr, holds: Callable[[Expr], Expr]) -> Expr:
        """Search backwards among the chunk's groups. The result is before the chunk if nothing is found."""
        found = control.variable((chunk + 1) * self._length - 1)
        with control.serial_for(0, self._length):
            control.break_if(holds(found.read()))
            expr.store(found, found - 1)
        return found.read()
