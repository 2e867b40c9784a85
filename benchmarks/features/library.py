"""The decompositions and `qd.math.fns`, each on a batch of independent inputs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

COUNT = 1 << 15

Case = tuple[Callable[[], None], Callable[[], np.ndarray]]


def _decomposition(name: str, n: int, dtype: type = np.float32) -> Case:
    import quadrants as qd

    real = qd.f64 if dtype is np.float64 else qd.f32

    # The results are those that do not depend on the signs of eigenvectors, but need all of the work.
    @qd.kernel
    def decompose(a: qd.types.ndarray(), out: qd.types.ndarray()):
        for i in a:
            if qd.static(name == "sym_eig"):
                values, vectors = qd.sym_eig(a[i], real)
                out[i] = (vectors * vectors) @ values + values
            elif qd.static(name == "make_spd"):
                out[i] = qd.make_spd(a[i], real) @ qd.Vector.one(real, n)
            elif qd.static(name == "eig"):
                values, vectors = qd.eig(a[i], real)
                out[i] = values[:, 0] + values[:, 1] + abs(vectors[2, :])
            else:
                out[i] = qd.solve(a[i], qd.Vector.one(real, n), real)

    data = np.random.default_rng(0).normal(size=(COUNT, n, n))
    if name in ("sym_eig", "make_spd"):
        data = data + data.transpose(0, 2, 1)
    elif name == "solve":
        data = (data + 8 * np.eye(n))[:, ::-1]
    a: Any = qd.Matrix.ndarray(n, n, real, COUNT)
    out: Any = qd.Vector.ndarray(n, real, COUNT)
    a.from_numpy(data.astype(dtype))
    return lambda: decompose(a, out), out.to_numpy


def _fns() -> Case:
    import quadrants as qd

    @qd.kernel
    def find(masks: qd.types.ndarray(), out: qd.types.ndarray()):
        for i in masks:
            out[i] = qd.math.fns(masks[i], qd.cast(i & 31, qd.u32), (i >> 5 & 7) - 3)

    masks = np.random.default_rng(0).integers(0, 2**32, 16 * COUNT, np.uint32)
    out = np.zeros_like(masks)
    return lambda: find(masks, out), out.copy


CASES: dict[str, Callable[[], Case]] = {
    **{f"sym_eig {n}x{n}": functools.partial(_decomposition, "sym_eig", n) for n in (2, 3, 4, 6)},
    "sym_eig 3x3 f64": functools.partial(_decomposition, "sym_eig", 3, np.float64),
    # Upstream takes minutes to compile the larger sizes.
    "make_spd 3x3": functools.partial(_decomposition, "make_spd", 3),
    "eig 2x2": functools.partial(_decomposition, "eig", 2),
    **{f"solve {n}x{n}": functools.partial(_decomposition, "solve", n) for n in (2, 3)},
    "fns": _fns,
}
