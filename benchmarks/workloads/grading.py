"""Colour grading of an RGB u8 image: desaturation, then a curve from a table."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, launching, njit, uniform


def make_images(n: int) -> list[np.ndarray]:
    curve = (255 * np.linspace(0, 1, 256) ** 0.7).astype(np.uint8)
    return [uniform(0, 256, (n, n, 3)).astype(np.uint8), curve, np.zeros((n, n, 3), np.uint8)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    @qd.kernel
    def grade(image: qd.types.ndarray(qd.u8, 3), curve: qd.types.ndarray(qd.u8, 1), out: qd.types.ndarray(qd.u8, 3)):
        for i, j in qd.ndrange(image.shape[0], image.shape[1]):
            grey = (77 * int(image[i, j, 0]) + 150 * int(image[i, j, 1]) + 29 * int(image[i, j, 2])) >> 8
            for c in qd.static(range(3)):
                out[i, j, c] = curve[(3 * int(image[i, j, c]) + grey) >> 2]

    return calling(grade, *make_images(n))


def with_numba(n: int, parallel: bool) -> Case:
    from numba import prange

    @njit(parallel)
    def grade(image, curve, out):
        for i in prange(n):
            for j in range(n):
                grey = (77 * image[i, j, 0] + 150 * image[i, j, 1] + 29 * image[i, j, 2]) >> 8
                for c in range(3):
                    out[i, j, c] = curve[(3 * image[i, j, c] + grey) >> 2]

    return calling(grade, *make_images(n))


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def grade(image: wp.array3d(dtype=wp.uint8), curve: wp.array(dtype=wp.uint8), out: wp.array3d(dtype=wp.uint8)):
        i, j = wp.tid()
        grey = (77 * int(image[i, j, 0]) + 150 * int(image[i, j, 1]) + 29 * int(image[i, j, 2])) >> 8
        for c in range(3):
            out[i, j, c] = curve[(3 * int(image[i, j, c]) + grey) >> 2]

    return launching(grade, (n, n), *make_images(n))


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 100, "large": 1500},
    unit="{n} x {n} pixels",
    tolerance=Tolerance(0.0),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
