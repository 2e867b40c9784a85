"""Runs one scene in this process, on whichever Quadrants it has, as the process at the other end of a socket asks."""

from __future__ import annotations

import contextlib
import itertools
import re
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import genesis as gs
import numpy as np

import quadrants as qd

STATUS = Path("/proc/self/status")


@qd.kernel
def any_kernel() -> None:
    pass


def memory(name: str) -> int:
    return 1024 * int(re.findall(rf"{name}:\s*(\d+)", STATUS.read_text())[0])


class KernelCalls:
    """Measures the outermost kernel calls. Up to the end of the first step, they do little but compile."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.peak = 0  # of the whole process, during any call
        self.own_peak = 0  # less what the process has gained outside the calls
        self._kept = 0
        self._is_inside = False

    def _measured(self, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._is_inside:
            return call(*args, **kwargs)
        self._is_inside = True
        STATUS.with_name("clear_refs").write_text("5")  # This resets VmHWM.
        before, start = memory("VmRSS"), time.perf_counter()
        result = call(*args, **kwargs)
        self.seconds += time.perf_counter() - start
        self.peak = max(self.peak, memory("VmHWM"))
        self.own_peak = max(self.own_peak, self._kept + memory("VmHWM") - before)
        self._kept += memory("VmRSS") - before
        self._is_inside = False
        return result

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        if hasattr(qd, "fuse"):  # Our kernels are native objects, whose calls Python cannot wrap.
            qd._core.intercept_launches(lambda k, args: NotImplemented if self._is_inside else self._measured(k, *args))
            yield
            qd._core.intercept_launches(None)
        else:
            kind = type(any_kernel._primal)
            call = kind.__call__
            kind.__call__ = lambda *args, **kwargs: self._measured(call, *args, **kwargs)
            yield
            kind.__call__ = call


class Worker:
    def build(self, scene: str, environments: int, **options: Any) -> dict[str, float]:
        gs.init(backend=gs.cpu, seed=0, logging_level="error", **options)
        from engine.scenes import SCENES

        calls, start = KernelCalls(), time.perf_counter()
        with calls.watching():
            self._simulation = SCENES[scene](environments)
            self._simulation.step(0)
        self._numbers = itertools.count(1)
        whole = time.perf_counter() - start
        return {"compiling": calls.seconds, "whole": whole, "peak": calls.peak, "own peak": calls.own_peak}

    def time_steps(self, count: int) -> float:
        start = time.perf_counter()
        for number in itertools.islice(self._numbers, count):
            self._simulation.step(number)
        return time.perf_counter() - start

    def observe(self) -> np.ndarray:
        return self._simulation.observe().detach().numpy().astype(np.float64)

    def trajectory(self) -> np.ndarray:
        states = []
        for number in itertools.islice(self._numbers, self._simulation.steps - 1):
            self._simulation.step(number)
            states.append(self.observe())
        return np.array(states)


if __name__ == "__main__":
    worker, connection = Worker(), Connection(int(sys.argv[1]))
    with contextlib.suppress(EOFError):
        while True:
            name, args, kwargs = connection.recv()
            connection.send(getattr(worker, name)(*args, **kwargs))
