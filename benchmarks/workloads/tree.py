"""A forest of decision trees: each sample walks from every root to a leaf."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, launching, njit, uniform

TREES, DEPTH, FEATURES = 16, 9, 8


def make_forest(n: int) -> list[np.ndarray]:
    """Each node's feature, threshold and first child, which is 0 for a leaf; the samples; and room for the scores."""
    nodes = np.arange(2 ** (DEPTH + 1) - 1)
    shape = (TREES, len(nodes))
    is_leaf = (nodes >= 2**DEPTH - 1) | ((nodes > 14) & (uniform(0, 1, shape) < 0.15))
    child = np.where(is_leaf, 0, 2 * nodes + 1).astype(np.int32)
    feature, threshold = uniform(0, FEATURES, shape, seed=1).astype(np.int32), uniform(0.2, 0.8, shape, seed=2)
    return [feature, threshold, child, uniform(0, 1, (n, FEATURES), seed=3), np.zeros(n, np.float32)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    ints, floats = qd.types.ndarray(qd.i32, 2), qd.types.ndarray(qd.f32, 2)

    @qd.kernel
    def predict(feature: ints, threshold: floats, child: ints, x: floats, score: qd.types.ndarray(qd.f32, 1)):
        for i in score:
            total = 0.0
            for t in range(child.shape[0]):
                node = 0
                while child[t, node] != 0:
                    node = child[t, node] + (1 if x[i, feature[t, node]] > threshold[t, node] else 0)
                total += threshold[t, node]
            score[i] = total

    return calling(predict, *make_forest(n))


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit(parallel)
    def predict(feature, threshold, child, x, score):
        for i in prange(len(score)):
            total = f32(0.0)
            for t in range(len(child)):
                node = np.uint32(0)
                while child[t, node] != 0:
                    node = np.uint32(child[t, node] + (x[i, np.uint32(feature[t, node])] > threshold[t, node]))
                total += threshold[t, node]
            score[i] = total

    return calling(predict, *make_forest(n))


def with_warp(n: int) -> Case:
    import warp as wp

    ints, floats = wp.array2d(dtype=int), wp.array2d(dtype=float)

    @wp.kernel(module="unique")
    def predict(feature: ints, threshold: floats, child: ints, x: floats, score: wp.array(dtype=float)):
        i = wp.tid()
        total = float(0.0)
        for t in range(child.shape[0]):
            node = int(0)
            while child[t, node] != 0:
                node = child[t, node] + wp.where(x[i, feature[t, node]] > threshold[t, node], 1, 0)
            total += threshold[t, node]
        score[i] = total

    return launching(predict, n, *make_forest(n))


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 512, "large": 1 << 15},
    unit="{n} samples",
    tolerance=Tolerance(1e-6),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
