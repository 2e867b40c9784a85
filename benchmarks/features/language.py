"""Structs, dataclass parameters and data-oriented classes."""

import dataclasses
import importlib.util
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Case = tuple[Callable[[], Any], Callable[[], Any]]

_programs = itertools.count()
_folder = tempfile.TemporaryDirectory()


def _particles(layout: str) -> Case:
    import quadrants as qd

    vec3 = qd.types.vector(3, qd.f32)

    @qd.dataclass
    class Particle:
        x: vec3
        v: vec3
        mass: qd.f32
        bounces: qd.i32

        @qd.func
        def advance(self, dt):
            self.v.y -= dt * self.mass
            self.x = self.x + dt * self.v
            if self.x.y < 0:
                self.v.y = abs(self.v.y)
                self.bounces = self.bounces + 1

    particles = Particle.field(shape=200_000, layout=qd.Layout[layout])

    @qd.kernel
    def start():
        for i in particles:
            particles[i] = Particle(x=vec3(0, i % 7, 0), v=vec3(1, 0, 0), mass=1 + i % 3)

    @qd.kernel
    def step():
        for i in particles:
            p = particles[i]
            p.advance(0.25)
            particles[i] = p

    def result() -> Any:
        start()
        step()
        return particles.x.to_numpy()

    start()
    return step, result


def _struct_call() -> Case:
    import quadrants as qd

    Settings = qd.types.struct(gravity=qd.types.vector(3, qd.f32), dt=qd.f32, steps=qd.i32)

    @qd.kernel
    def fall(settings: Settings) -> qd.f32:
        return settings.gravity.y * settings.dt * settings.steps

    settings = Settings([0, -8, 0], 0.5, 3)
    return lambda: fall(settings), lambda: np.array(fall(settings))


def _passed_primitives() -> Case:
    import quadrants as qd

    @qd.data_oriented(template_primitives=False)
    class Filter:
        def __init__(self) -> None:
            self.gain, self.count, self.values = 0.5, 16, qd.ndarray(qd.f32, 16)

        @qd.kernel
        def apply(self):
            for i in range(self.count):
                self.values[i] = self.gain * i

    made = Filter()
    return made.apply, made.values.to_numpy


def _solver_source(calls: int) -> str:
    """A solver whose state has 370 arrays, of which it uses 160, through `calls` inlined calls."""
    lines = ["import quadrants as qd", "def make(State, Part):"]
    for k in range(80):
        part, member = f"p{k % 5}", 2 * (k // 5)
        lines += [
            "    @qd.func",
            f"    def leaf{k}(i, gain, part: Part, enabled: qd.template()):",
            "        if qd.static(enabled):",
            f"            part.a{member}[i] = part.a{member + 1}[i] * gain + i",
            "        else:",
            "            part.a73[i, 0] = 0",
            "    @qd.func",
            f"    def stage{k}(i, state: State):",
            f"        leaf{k}(i, gain=0.5, part=state.{part}, enabled=True)",
        ]
    lines += ["    @qd.kernel", "    def step(state: State):", "        qd.loop_config(serialize=True)"]
    lines += ["        for i in range(state.p0.a0.shape[0]):"]
    lines += [f"            stage{k % 80}(i, state=state)" for k in range(calls // 2)]
    return "\n".join([*lines, "    return step", ""])


def _solver(calls: int) -> tuple[Callable[[], Any], Any]:
    """Return what makes a new kernel, and its argument."""
    import quadrants as qd

    Part = dataclasses.make_dataclass("Part", [(f"a{k}", qd.types.ndarray()) for k in range(74)], frozen=True)
    State = dataclasses.make_dataclass("State", [(f"p{k}", Part) for k in range(5)], frozen=True)
    path = Path(_folder.name) / f"solver{next(_programs)}.py"
    path.write_text(_solver_source(calls))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    state = State(*(Part(*(qd.ndarray(qd.f32, 2) for _ in range(74))) for _ in range(5)))
    return lambda: module.make(State, Part), state


def _solver_launch() -> Case:
    make, state = _solver(160)
    step = make()
    return lambda: step(state), state.p4.a30.to_numpy


def _solver_compile() -> Case:
    make, state = _solver(2000)
    return lambda: make()(state), state.p4.a30.to_numpy


CASES: dict[str, Callable[[], Case]] = {
    "struct field, AOS": lambda: _particles("AOS"),
    "struct field, SOA": lambda: _particles("SOA"),
    "struct argument": _struct_call,
    "template_primitives=False launch": _passed_primitives,
    "dataclass launch, 160 of 370 arrays": _solver_launch,
    "first call, 2,000 inlined calls": _solver_compile,
}
