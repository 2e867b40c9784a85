"""Spring forces in a cloth: each edge gathers two vec3 positions, and scatters to two forces."""

from functools import partial

import numpy as np

from workload import Case, Kind, Tolerance, Workload, filled, launching, njit, uniform


def make_cloth(n: int) -> list[np.ndarray]:
    """Edges along the rows, columns and one diagonal; positions; and room for the forces."""
    ids = np.arange(n * n).reshape(n, n)
    edges = np.stack([[ids[:-1, :-1], other] for other in (ids[1:, :-1], ids[:-1, 1:], ids[1:, 1:])])
    x = np.stack([ids // n, ids % n, 0 * ids], axis=-1).reshape(-1, 3) + uniform(-0.2, 0.2, (n * n, 3))
    edges = edges.transpose(2, 3, 0, 1).reshape(-1, 2).astype(np.int32)
    return [edges, x.astype(np.float32), np.zeros((n * n, 3), np.float32)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    cloth = make_cloth(n)
    edges = filled(qd.Vector.field(2, qd.i32, shape=len(cloth[0])), cloth[0])
    x, force = filled(qd.Vector.field(3, qd.f32, shape=n * n), cloth[1]), qd.Vector.field(3, qd.f32, shape=n * n)

    @qd.kernel
    def pull():
        for i in force:
            force[i] = qd.Vector([0.0, 0.0, -1.0])
        for e in edges:
            a, b = edges[e]
            d = x[b] - x[a]
            tension = 50.0 * (1.0 - 1.0 / d.norm()) * d
            force[a] += tension
            force[b] -= tension

    return Case(pull, force.to_numpy)


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import get_num_threads, prange

    shares = get_num_threads() if parallel else 1

    # Numba has no atomics on the CPU, so each further thread has forces of its own.
    @njit(parallel)
    def pull(edges, x, forces):
        for t in prange(shares):
            force = forces[t]
            for i in range(len(x)):
                force[i, 0], force[i, 1], force[i, 2] = 0.0, 0.0, -1.0 / shares
            for e in range(t * len(edges) // shares, (t + 1) * len(edges) // shares):
                a, b = np.uint32(edges[np.uint32(e), 0]), np.uint32(edges[np.uint32(e), 1])
                d = x[b, 0] - x[a, 0], x[b, 1] - x[a, 1], x[b, 2] - x[a, 2]
                scale = f32(50.0) * (f32(1.0) - f32(1.0) / np.sqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]))
                for k in range(3):
                    force[a, k] += scale * d[k]
                    force[b, k] -= scale * d[k]
        for t in range(1, shares):
            for i in prange(len(x)):
                for k in range(3):
                    forces[0, i, k] += forces[t, i, k]

    forces = np.zeros((shares, n * n, 3), np.float32)
    return Case(partial(pull, *make_cloth(n)[:2], forces), forces[0].copy)


def with_warp(n: int) -> Case:
    import warp as wp

    @wp.kernel(module="unique")
    def pull(edges: wp.array(dtype=wp.vec2i), x: wp.array(dtype=wp.vec3), force: wp.array(dtype=wp.vec3)):
        edge = edges[wp.tid()]
        d = x[edge[1]] - x[edge[0]]
        tension = 50.0 * (1.0 - 1.0 / wp.length(d)) * d
        force[edge[0]] += tension
        force[edge[1]] -= tension

    cloth = make_cloth(n)
    case = launching(pull, len(cloth[0]), *cloth, clear=True)
    return Case(case.run, lambda: case.result() - np.float32([0, 0, 1]))


WORKLOAD = Workload(
    kind=Kind.MEMORY,
    sizes={"small": 48, "large": 512},
    unit="{n} x {n} vertices",
    tolerance=Tolerance(1e-5),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
