"""A 3x3 Gaussian blur of a u8 image, with clamped edges."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, launching, njit, uniform


def make_images(n: int) -> list[np.ndarray]:
    return [uniform(0, 256, (n, n)).astype(np.uint8), np.zeros((n, n), np.uint8)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    @qd.kernel
    def blur(image: qd.types.ndarray(qd.u8, 2), out: qd.types.ndarray(qd.u8, 2)):
        for i, j in out:
            total = 0
            for di, dj in qd.static(qd.ndrange((-1, 2), (-1, 2))):
                y = min(max(i + di, 0), image.shape[0] - 1)
                x = min(max(j + dj, 0), image.shape[1] - 1)
                total += (2 - abs(di)) * (2 - abs(dj)) * qd.cast(image[y, x], qd.i32)
            out[i, j] = qd.cast(total // 16, qd.u8)

    return calling(blur, *make_images(n))


def with_numba(n: int, parallel: bool) -> Case:
    from numba import prange

    @njit(parallel)
    def blur(image, out):
        for i in prange(n):
            for j in range(n):
                total = 0
                for di in range(-1, 2):
                    for dj in range(-1, 2):
                        y, x = min(max(i + di, 0), n - 1), min(max(j + dj, 0), n - 1)
                        total += (2 - abs(di)) * (2 - abs(dj)) * image[y, x]
                out[i, j] = total // 16

    return calling(blur, *make_images(n))


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def blur(image: wp.array2d(dtype=wp.uint8), out: wp.array2d(dtype=wp.uint8)):
        i, j = wp.tid()
        total = int(0)
        for di in range(-1, 2):
            for dj in range(-1, 2):
                y, x = wp.clamp(i + di, 0, image.shape[0] - 1), wp.clamp(j + dj, 0, image.shape[1] - 1)
                total += (2 - wp.abs(di)) * (2 - wp.abs(dj)) * int(image[y, x])
        out[i, j] = wp.uint8(total // 16)

    return launching(blur, (n, n), *make_images(n))


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 128, "large": 2000},
    unit="{n} x {n} pixels",
    tolerance=Tolerance(0.0),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
