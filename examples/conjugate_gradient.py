"""Solve Poisson's equation by conjugate gradients, in one launch: the device itself decides when to stop."""

import argparse

import numpy as np

import quadrants as qd

Grid = qd.types.ndarray(qd.f64, ndim=2)


@qd.func
def negative_laplacian(u: Grid, i, j):
    """Five points, with zeros beyond the edges."""
    result = 4 * u[i, j]
    for di, dj in qd.static([(-1, 0), (1, 0), (0, -1), (0, 1)]):
        if 0 <= i + di < u.shape[0] and 0 <= j + dj < u.shape[1]:
            result -= u[i + di, j + dj]
    return result


@qd.kernel(graph=True)
def solve(
    b: Grid, x: Grid, r: Grid, p: Grid, ap: Grid, going: qd.types.ndarray(qd.i32, ndim=0), tolerance: qd.f64, limit: int
) -> int:
    """Return the number of rounds. Every `for` is parallel, and the variables last from one round to the next."""
    rr = 0.0
    for i, j in b:
        x[i, j] = 0
        r[i, j] = p[i, j] = b[i, j]
        rr += b[i, j] ** 2
    goal, rounds = tolerance**2 * rr, 0

    while qd.graph.do_while(going):
        pap = 0.0
        for i, j in p:
            ap[i, j] = negative_laplacian(p, i, j)
            pap += p[i, j] * ap[i, j]
        alpha, next_rr = rr / pap, 0.0
        for i, j in x:
            x[i, j] += alpha * p[i, j]
            r[i, j] -= alpha * ap[i, j]
            next_rr += r[i, j] ** 2
        beta, rr = next_rr / rr, next_rr
        rounds += 1
        going[()] = rr > goal and rounds < limit
        for i, j in p:
            p[i, j] = r[i, j] + beta * p[i, j]
    return rounds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="cpu", choices=["cpu", "cuda", "amdgpu"])
    parser.add_argument("--size", type=int, default=256, help="points along each side")
    parser.add_argument("--tolerance", type=float, default=1e-10, help="of the residual, relative to the first")
    args = parser.parse_args()
    if args.size < 1:
        parser.error("--size must be at least 1")
    qd.init(getattr(qd, args.arch), default_fp=qd.f64, enable_fallback=False)

    # The right-hand side is made from a known answer.
    answer = np.random.default_rng(0).normal(size=(args.size, args.size))
    padded = np.pad(answer, 1)
    b, x, r, p, ap = (qd.ndarray(qd.f64, answer.shape) for _ in range(5))
    b.from_numpy(4 * answer - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:])

    rounds = solve(b, x, r, p, ap, qd.ndarray(qd.i32, ()), args.tolerance, answer.size)
    print(f"rounds: {rounds}")
    print(f"largest error: {np.abs(x.to_numpy() - answer).max():.12f}")


if __name__ == "__main__":
    main()
