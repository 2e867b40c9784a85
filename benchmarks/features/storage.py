"""Host access, whole copies, and kernels over each kind of layout."""

import functools

import numpy as np

ACCESSES = 2000
LARGE = 1 << 26  # f32s in 256 MiB


def _container(kind, shape):
    import quadrants as qd

    struct = qd.types.struct(pos=qd.math.vec3, vel=qd.math.vec3, mass=qd.f32)
    return {
        "field": lambda: qd.field(qd.f32, shape),
        "ndarray": lambda: qd.ndarray(qd.f32, shape),
        "tensor": lambda: qd.tensor(qd.f32, shape),
        "transposed": lambda: qd.field(qd.f32, shape, order="ji"),
        "vectors": lambda: qd.Vector.field(3, qd.f32, shape),
        "soa_vectors": lambda: qd.Vector.field(3, qd.f32, shape, layout=qd.Layout.SOA),
        "structs": lambda: struct.field(shape=shape),
        "soa_structs": lambda: struct.field(shape=shape, layout=qd.Layout.SOA),
    }[kind]()


def host_access(kind, shape, access):
    x = _container(kind, shape)

    def run():
        for i in range(ACCESSES):
            access(x, i)

    return run, (x.mass if kind == "structs" else x).to_numpy


def _store(x, key, value):
    x[key] = value


def whole_copy(operation, kind, shape):
    x = _container(kind, shape)
    values = np.ones_like(x.to_numpy())
    if operation == "copy_from":
        (other := _container(kind, shape)).from_numpy(values)
    run = {
        "from_numpy": lambda: x.from_numpy(values),
        "to_numpy": x.to_numpy,
        "fill": lambda: x.fill([1, 2, 3] if "vectors" in kind else 2),
        "copy_from": lambda: x.copy_from(other),
    }[operation]
    return run, lambda: x.to_numpy().ravel()[::4099]


def numpy_copy(into_new):
    """NumPy alone, on both sides: the speed that the copies above are held to."""
    values, existing = np.ones(LARGE, np.float32), np.ones(LARGE, np.float32)
    return values.copy if into_new else lambda: np.copyto(existing, values), lambda: existing[::4099]


def particles(kind):
    import quadrants as qd

    f = _container(kind, 1 << 16)
    f.mass.fill(2)

    @qd.kernel
    def step():
        for i in f:
            f[i].vel = (qd.Vector([0.0, 1.0, 0.0]) - f[i].pos) / f[i].mass
            f[i].pos += f[i].vel

    def result():
        f.pos.fill(3)
        step()
        return f.pos.to_numpy()

    return step, result


def stencil(layout):
    import quadrants as qd

    n, low = 1024, -512 if layout == "offset" else 0
    a, b = qd.field(qd.f32), qd.field(qd.f32)
    for f in a, b:
        if layout == "blocked":
            qd.root.dense(qd.ij, n // 8).dense(qd.ij, 8).place(f)
        elif layout == "transposed":
            qd.root.dense(qd.j, n).dense(qd.i, n).place(f)
        else:
            qd.root.dense(qd.ij, n).place(f, offset=(low, low))
    a.from_numpy(np.random.default_rng(0).random((n, n), np.float32))

    @qd.kernel
    def blur():
        for i, j in b:
            if low < i < low + n - 1 and low < j < low + n - 1:
                b[i, j] = a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]

    return blur, b.to_numpy


def buffer_view():
    import quadrants as qd

    a, b = qd.ndarray(qd.f32, 1 << 18), qd.ndarray(qd.f32, 1 << 18)
    a.fill(3)

    @qd.kernel
    def scale(to: qd.BufferView[qd.f32], source: qd.BufferView[qd.f32]):
        for i in range(to.size):
            to[i] = 2 * source[i] + 1

    return functools.partial(scale, b[5:], a[:-5]), b.to_numpy


_ACCESSES = {
    "read_field": ("field", ACCESSES, lambda x, i: x[i]),
    "read_ndarray": ("ndarray", (2, ACCESSES), lambda x, i: x[1, i]),
    "read_tensor": ("tensor", ACCESSES, lambda x, i: x[i]),
    "read_rank_0": ("field", (), lambda x, i: x[None]),
    "read_vector": ("vectors", ACCESSES, lambda x, i: x[i]),
    "read_component": ("vectors", ACCESSES, lambda x, i: x[i][1]),
    "read_swizzle": ("vectors", ACCESSES, lambda x, i: x[i].y),
    "read_member": ("structs", ACCESSES, lambda x, i: x[i].mass),
    "write_field": ("field", ACCESSES, lambda x, i: _store(x, i, 0.5)),
    "write_ndarray": ("ndarray", (2, ACCESSES), lambda x, i: _store(x, (1, i), i)),
    "write_vector": ("vectors", ACCESSES, lambda x, i: _store(x, i, [1.0, 2.0, i])),
    "write_component": ("vectors", ACCESSES, lambda x, i: _store(x[i], 1, 0.5)),
    "write_member": ("structs", ACCESSES, lambda x, i: setattr(x[i], "mass", 0.5)),
}
_LARGE_SHAPES = {"field": LARGE, "transposed": (1 << 13, 1 << 13), "vectors": LARGE // 3, "soa_vectors": LARGE // 3}

CASES = {
    **{f"host_{name}": functools.partial(host_access, *case) for name, case in _ACCESSES.items()},
    **{
        f"{operation}_{kind}": functools.partial(whole_copy, operation, kind, shape)
        for operation in ("from_numpy", "to_numpy", "fill", "copy_from")
        for kind, shape in _LARGE_SHAPES.items()
    },
    "numpy_copyto": functools.partial(numpy_copy, False),
    "numpy_copy_new": functools.partial(numpy_copy, True),
    **{f"step_{kind}": functools.partial(particles, kind) for kind in ("structs", "soa_structs")},
    **{
        f"stencil_{layout}": functools.partial(stencil, layout)
        for layout in ("plain", "offset", "transposed", "blocked")
    },
    "buffer_view": buffer_view,
}
