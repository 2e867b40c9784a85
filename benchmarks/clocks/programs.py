"""The programs whose calls and compiles are timed. Each imports its own compiler, since a process has only one."""

import dataclasses
import importlib.util
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PARTS = 4
TABLE_ROWS = 750


class Program(NamedTuple):
    call: Callable[[], object]
    result: Callable[[], Any]
    make_twin: Callable[[], Callable[[], object]] | None = None  # the same call with other arrays


def _uniform(*shape: int, seed: int = 0) -> np.ndarray:
    """Evenly spread values. Importing `numpy.random` would take as long as a small compile."""
    return ((np.arange(np.prod(shape)) + 0.5 * seed) * 0.6180339887 % 1).astype(np.float32).reshape(shape)


def _imported(lines: list[str], folder: Path) -> Any:
    path = folder / "generated.py"
    path.write_text("\n".join([*lines, ""]))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def _adding(kernel: Callable[..., object], n: int) -> Program:
    out = np.zeros(n, np.float32)
    return Program(partial(kernel, _uniform(n), _uniform(n, seed=1), out), out.copy, lambda: _adding(kernel, n).call)


def add(n: int, folder: Path) -> Program:
    import quadrants as qd

    @qd.kernel(fastcache=True)
    def add(a: qd.types.ndarray(qd.f32, 1), b: qd.types.ndarray(qd.f32, 1), out: qd.types.ndarray(qd.f32, 1)):
        for i in out:
            out[i] = a[i] + b[i]

    return _adding(add, n)


def add_with_numba(n: int, folder: Path) -> Program:
    import numba

    @numba.njit(fastmath=True, error_model="numpy")
    def add(a, b, out):
        for i in range(len(out)):
            out[i] = a[i] + b[i]

    return _adding(add, n)


def nested_state(arrays: int, folder: Path) -> Program:
    """A kernel that uses every one of that many ndarrays, which lie in frozen dataclasses inside another.

    It takes no float, which would make upstream's call several times slower.
    """
    import quadrants as qd

    members = arrays // PARTS
    annotation = qd.types.ndarray(qd.f32, 1)
    part_class = dataclasses.make_dataclass("Part", [(f"a{k}", annotation) for k in range(members)], frozen=True)
    state_class = dataclasses.make_dataclass("State", [(f"p{k}", part_class) for k in range(PARTS)], frozen=True)
    lines = ["import quadrants as qd", "def make(State, Part):", "    @qd.func", "    def advance(i, part: Part):"]
    lines += [f"        part.a{k}[i] = part.a{k + 1}[i] * 0.5 + {k}" for k in range(0, members, 2)]
    lines += ["    @qd.kernel(fastcache=True)", "    def step(state: State):"]
    lines += ["        qd.loop_config(serialize=True)", "        for i in range(state.p0.a0.shape[0]):"]
    lines += [f"            advance(i, state.p{k})" for k in range(PARTS)]
    step = _imported([*lines, "    return step"], folder).make(state_class, part_class)

    def filled(seed: int) -> Any:
        array = qd.ndarray(qd.f32, 2)
        array.from_numpy(_uniform(2, seed=seed))
        return array

    def program() -> Program:
        state = state_class(*(part_class(*map(filled, range(members))) for _ in range(PARTS)))
        return Program(partial(step, state), getattr(state.p3, f"a{members - 2}").to_numpy, lambda: program().call)

    return program()


def solver(solves: int, folder: Path) -> Program:
    """A sweep over the contacts of each environment, with a 3x3 solve inlined for each contact that is active."""
    import quadrants as qd

    array = qd.types.ndarray

    @qd.func
    def impulse(normal, stiffness, velocity):
        mass = qd.Matrix.identity(qd.f32, 3) * (2 + stiffness) + normal.outer_product(normal)
        return qd.solve(mass, normal * stiffness - velocity, qd.f32)

    @qd.kernel(fastcache=True)
    def sweep(count: qd.template(), depth: array(qd.f32, 2), normals: array(qd.f32, 3), out: array(qd.f32, 2)):
        for env in range(out.shape[0]):
            velocity = qd.Vector([0.0, 0.0, -1.0])
            for k in qd.static(range(count)):
                if depth[env, k] > 0.5:
                    normal = qd.Vector([normals[env, k, 0], normals[env, k, 1], normals[env, k, 2]])
                    velocity += impulse(normal, depth[env, k], velocity)
            for axis in qd.static(range(3)):
                out[env, axis] = velocity[axis]

    out = np.zeros((64, 3), np.float32)
    return Program(partial(sweep, solves, _uniform(64, solves), _uniform(64, solves, 3, seed=1), out), out.copy)


def statements(count: int, folder: Path) -> Program:
    """That many inlined statements, ten to a func, with loads, checks, a branch and an early return."""
    import quadrants as qd

    @qd.func
    def relax(x: qd.template(), i, k: qd.template(), value):
        weight = x[i, k % 61]
        gap = weight - value
        if abs(gap) < 0.01:
            return value
        step = gap * 0.25
        if step > 0.1:
            step = 0.1 + qd.sqrt(step) / (k + 9)
        moved = value + step
        moved = min(moved, 2.0)
        return moved

    @qd.kernel
    def chain(calls: qd.template(), x: qd.types.ndarray(qd.f32, 2), out: qd.types.ndarray(qd.f32, 1)):
        for i in out:
            value = 0.0
            for k in qd.static(range(calls)):
                value = relax(x, i, k, value)
            out[i] = value

    out = np.zeros(64, np.float32)
    return Program(partial(chain, count // 10, _uniform(64, 61), out), out.copy)


def early_returns(count: int, folder: Path) -> Program:
    """That many inlined statements, from a func that is a table of 750 float literals."""
    lines = ["import quadrants as qd", "@qd.func", "def look_up(x):"]
    for k in range(TABLE_ROWS):
        lines += [f"    if x < {(k + 1) / TABLE_ROWS}:", f"        return {k * k % 97 / 97}"]
    lines += ["    return 0.0", "@qd.kernel", "def table(x: qd.types.ndarray(), out: qd.types.ndarray()):"]
    lines += ["    for i in out:", "        value = x[i]"]
    lines += ["        value = look_up(value)"] * (count // (2 * TABLE_ROWS)) + ["        out[i] = value"]
    out = np.zeros(64, np.float32)
    return Program(partial(_imported(lines, folder).table, _uniform(64), out), out.copy)
