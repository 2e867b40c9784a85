"""`qd.graph`: the statements of a `@qd.kernel(graph=True)` that loop on the device, or let work overlap."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

from quadrants.lang.exception import QuadrantsSyntaxError

__all__ = ["do_while", "parallel", "parallel_context"]


def do_while(condition: Any) -> bool:
    """`while qd.graph.do_while(flag):` runs its body once, and again for as long as the flag is then not 0.

    The flag is an i32 array of rank 0. The loops in the body stay parallel.
    """
    raise QuadrantsSyntaxError("qd.graph.do_while(flag) must be the whole condition of a `while` in a kernel")


def parallel_context() -> AbstractContextManager[None]:
    """`with qd.graph.parallel_context():` holds sections that may overlap. They have all finished at its end."""
    raise QuadrantsSyntaxError("qd.graph.parallel_context() must follow `with` in a kernel")


def parallel() -> AbstractContextManager[None]:
    """`with qd.graph.parallel():` is one section of a parallel context. Its statements run in order."""
    raise QuadrantsSyntaxError("qd.graph.parallel() must follow `with` in a kernel")
