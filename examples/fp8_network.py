"""Fit a two-layer network to a spiral, store it in FP8, and run it as two fused matrix products."""

import argparse

import numpy as np

import quadrants as qd
from quadrants import ops

CLASSES = 3
LARGEST_FP8 = 448.0


@qd.fuse
def quantise(x):
    """Return `x` in FP8, and the scale that restores it."""
    scale = ops.max(abs(x)) / LARGEST_FP8
    return ops.astype(x / scale, qd.f8e4m3fn), scale


def restored(quantised):
    data, scale = quantised
    return ops.astype(data, qd.f32) * scale


@qd.fuse
def network(x, w1, b1, hidden_scale, w2):
    """Both products read FP8. The bias, the clipped ReLU and the rescale happen as the first one finishes."""
    hidden = ops.clip(restored(x) @ restored(w1) + b1, 0.0, hidden_scale * LARGEST_FP8)
    hidden = ops.astype(hidden / hidden_scale, qd.f8e4m3fn)
    return restored((hidden, hidden_scale)) @ restored(w2)


def spiral(rng, count):
    labels, radius = rng.integers(CLASSES, size=count), rng.uniform(0.1, 1, count)
    angle = 2 * np.pi * labels / CLASSES + 4 * radius + rng.normal(0, 0.15, count)
    return (radius * np.array([np.cos(angle), np.sin(angle)])).T.astype(np.float32), labels


def fit(rng, points, labels, width):
    """The first layer is random, and the second is fitted by ridge regression."""
    w1, b1 = rng.standard_normal((2, width), np.float32), rng.uniform(-1, 1, width).astype(np.float32)
    hidden = np.maximum(points @ w1 + b1, 0)
    w2 = np.linalg.solve(hidden.T @ hidden + 3 * np.eye(width), hidden.T @ np.eye(CLASSES)[labels])
    return w1, b1, float(hidden.max()), w2.astype(np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="cpu", choices=["cpu", "cuda", "amdgpu"])
    parser.add_argument("--points", type=int, default=3000)
    parser.add_argument("--width", type=int, default=256)
    args = parser.parse_args()
    qd.init(getattr(qd, args.arch), enable_fallback=False)

    rng = np.random.default_rng(0)
    w1, b1, largest_hidden, w2 = fit(rng, *spiral(rng, args.points), args.width)
    points, labels = spiral(rng, args.points)
    arguments = quantise(points), quantise(w1), b1, largest_hidden / LARGEST_FP8, quantise(w2)
    print(network.explain(*arguments))
    for name, scores in (("f32", np.maximum(points @ w1 + b1, 0) @ w2), ("FP8", network(*arguments))):
        print(f"accuracy in {name}: {np.mean(scores.argmax(axis=1) == labels):.3f}")


if __name__ == "__main__":
    main()
