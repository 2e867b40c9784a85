"""Proof of work in miniature: each key is rehashed until the low bits of its hash are zero."""

import numpy as np

from intrinsics import native
from workload import Case, Kind, Tolerance, Workload, calling, launching, njit

FIRST, SECOND = 0x7FEB352D, 0x2C1B3C6D
LOW_BITS, MAX_ROUNDS = 63, 32


def make_keys(n: int) -> list[np.ndarray]:
    return [np.arange(1, n + 1, dtype=np.uint32), np.zeros(n, np.uint32)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    @qd.kernel
    def search(keys: qd.types.ndarray(qd.u32, 1), out: qd.types.ndarray(qd.u32, 1)):
        for i in keys:
            h = keys[i]
            for _ in range(MAX_ROUNDS):
                h = (h ^ (h >> 16)) * qd.u32(FIRST)
                h = (h ^ (h >> 15)) * qd.u32(SECOND)
                if h & LOW_BITS == 0:
                    break
            out[i] = h

    return calling(search, *make_keys(n))


def with_numba(n: int, parallel: bool) -> Case:
    from numba import prange

    @njit(parallel)
    def search(keys, out):
        for i in prange(len(keys)):
            h = keys[i]
            for _ in range(MAX_ROUNDS):
                h = np.uint32((h ^ (h >> 16)) * FIRST)
                h = np.uint32((h ^ (h >> 15)) * SECOND)
                if h & LOW_BITS == 0:
                    break
            out[i] = h

    return calling(search, *make_keys(n))


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def search(rounds: int, keys: wp.array(dtype=wp.uint32), out: wp.array(dtype=wp.uint32)):
        h = keys[wp.tid()]
        for _ in range(rounds):
            h = (h ^ (h >> wp.uint32(16))) * wp.uint32(FIRST)
            h = (h ^ (h >> wp.uint32(15))) * wp.uint32(SECOND)
            if h & wp.uint32(LOW_BITS) == 0:
                break
        out[wp.tid()] = h

    return launching(search, n, MAX_ROUNDS, *make_keys(n))


WORKLOAD = Workload(
    kind=Kind.COMPUTE,
    sizes={"small": 1 << 12, "large": 1 << 19},
    unit="{n} keys",
    tolerance=Tolerance(0.0),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
    intrinsics=lambda n: native("hashing", n, *make_keys(n)),
)
