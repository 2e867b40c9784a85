"""Loops that stay in native code, and the cost of choosing between implementations."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

ROUNDS = 1000

Case = tuple[Callable[[], None], Callable[[], np.ndarray]]


def _do_while(size: int) -> Case:
    import quadrants as qd

    @qd.kernel(graph=True)
    def advance(x: qd.types.ndarray(qd.i32, ndim=1), left: qd.types.ndarray(qd.i32, ndim=0)):
        for i in x:
            x[i] = i
        for _ in range(1):
            left[()] = ROUNDS
        while qd.graph.do_while(left):
            for i in x:
                x[i] = (x[i] * 5 + 1) & 0xFFFF
            for _ in range(1):
                left[()] -= 1

    x: Any = qd.ndarray(qd.i32, size)
    left = qd.ndarray(qd.i32, ())
    return lambda: advance(x, left), x.to_numpy


def _dispatch() -> Case:
    import quadrants as qd

    @qd.perf_dispatch(get_geometry_hash=lambda x: hash(x.shape))
    def number(x): ...

    @number.register
    @qd.kernel
    def upwards(x: qd.types.ndarray(qd.i32, ndim=1)):
        for i in x:
            x[i] = i

    @number.register
    @qd.kernel
    def downwards(x: qd.types.ndarray(qd.i32, ndim=1)):
        for i in x:
            x[x.shape[0] - 1 - i] = x.shape[0] - 1 - i

    x: Any = qd.ndarray(qd.i32, 16)

    def call_often() -> None:
        for _ in range(ROUNDS):
            number(x)

    return call_often, x.to_numpy


CASES = {
    "do_while, 1,000 rounds of 16 elements": functools.partial(_do_while, 16),
    "do_while, 1,000 rounds of 1,000 elements": functools.partial(_do_while, 1000),
    "perf_dispatch, 1,000 calls of a tiny kernel": _dispatch,
}
