"""Checkpoints, at which a launch can stop and later resume."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from quadrants.lang.exception import QuadrantsRuntimeError, QuadrantsSyntaxError

# The kernel takes the label to resume from as a last parameter of this name, and returns the label that yields.
PARAMETER = "from_checkpoint"
NO_CHECKPOINT = -(2**63)


def checkpoint(cp_id: int, yield_on: Any) -> AbstractContextManager[None]:
    """`with qd.checkpoint(label, yield_on=flag):` stops the launch after its body if `flag` is then not 0.

    `flag` is an i32 array of rank 0. `kernel.resume(*args, from_checkpoint=label)` goes on from the start of the body.
    """
    raise QuadrantsSyntaxError("qd.checkpoint(...) must follow `with` in a kernel")


@dataclasses.dataclass(frozen=True)
class GraphStatus:
    """How the launch of a kernel with checkpoints ended. `checkpoint` is the label of the one that yielded."""

    yielded: bool
    checkpoint: Any = None


@dataclasses.dataclass(frozen=True)
class StatusType:
    """The result type of such a kernel. It has the labels as they were given, by number."""

    labels: Mapping[int, Any]

    def status_of(self, number: int) -> GraphStatus:
        return GraphStatus(False) if number == NO_CHECKPOINT else GraphStatus(True, self.labels.get(number, number))


def number_to_resume(kernel: str, label: Any, known: Sequence[Any] | None = None) -> int:
    """Without `known`, the kernel itself refuses a label that it lacks."""
    number = operator.index(label) if hasattr(label, "__index__") else NO_CHECKPOINT
    if number == NO_CHECKPOINT or (known is not None and number not in known):
        choices = "" if known is None else f"; its labels are {list(known)}"
        raise QuadrantsRuntimeError(f"from_checkpoint={label!r} does not match any checkpoint of {kernel}{choices}")
    return number
