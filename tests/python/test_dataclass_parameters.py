"""Python dataclasses, tensors and optional values as the parameters of kernels and funcs."""

import dataclasses
import gc
import typing
import weakref

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd

Array = qd.types.ndarray()


@dataclasses.dataclass(frozen=True)
class Bodies:
    pos: Array
    grad: qd.types.NDArray[qd.f32, 1]
    gain: float
    spare: Array = None

    @property
    def count(self):
        return self.pos.shape[0]

    @qd.func
    def push(self, i):
        self.pos[i] += self.gain * self.grad[i]


@dataclasses.dataclass
class World:
    bodies: Bodies
    hits: qd.template()
    steps: int
    wind: qd.math.vec2
    label: str = "never passed"


def filled(values, dtype=qd.f32):
    array = qd.ndarray(dtype, len(values))
    array.from_numpy(np.array(values))
    return array


def world_of(n, gain=2.0):
    return World(Bodies(filled([0] * n), filled(range(n)), gain), qd.field(qd.i32, ()), 1, qd.math.vec2(0, 10))


@qd.func
def advance(i, bodies: Bodies):
    bodies.push(i)


@qd.func
def blow(world: World, i):
    pos = world.bodies.pos
    bodies = world.bodies
    pos[i] += world.wind.y
    advance(i, bodies=bodies)
    world.hits[None] += 1


@qd.kernel
def step(world: World):
    for i in range(world.bodies.count):
        for _ in range(world.steps):
            blow(world, i)


def test_members_at_any_depth():
    world = world_of(3)
    step(world)
    assert world.bodies.pos.to_numpy().tolist() == [10, 12, 14]
    assert world.hits[None] == 3


def test_members_are_read_at_each_launch():
    world = world_of(3)
    step(world)
    world.bodies, world.steps, world.wind = world_of(5, gain=1).bodies, 2, [0, 0.5]
    step(world=world)
    assert world.bodies.pos.to_numpy().tolist() == [1, 3, 5, 7, 9]
    assert len(step._specializations) == 1

    old, world.hits = world.hits, qd.field(qd.i32, ())
    step(world)
    assert (old[None], world.hits[None]) == (13, 10)


def test_untouched_members_are_not_looked_at():
    @qd.kernel
    def first(bodies: Bodies) -> qd.f32:
        if qd.static(False):
            return bodies.spare[1, 2, 3]
        return bodies.pos[0]

    assert first(Bodies(filled([4]), "no array", None, 5)) == 4
    assert first(Bodies(np.ones(1, np.float32), None, None)) == 1


def test_scalar_first_read_in_a_branch_is_valid_after_it():
    @qd.kernel
    def run(bodies: Bodies):
        for i in bodies.pos:
            if i == 0:
                bodies.pos[i] = bodies.gain
        for i in bodies.pos:
            bodies.pos[i] += bodies.gain

    bodies = world_of(2).bodies
    run(bodies)
    assert bodies.pos.to_numpy().tolist() == [4, 2]


def test_func_assigns_to_its_own_copy_of_a_member():
    @qd.func
    def gain_of(bodies: Bodies):
        return bodies.gain

    @qd.func
    def changed(world: World):
        if world.steps > 0:
            world.wind.x, world.bodies.gain = 100, 1000
            world.wind[1] += 10
        return world.wind.sum() + gain_of(world.bodies)

    @qd.kernel
    def run(world: World) -> tuple[qd.f32, qd.f32]:
        return changed(world), world.wind.sum() + world.bodies.gain

    assert run(world_of(1)) == (1120, 12)


def test_one_array_in_two_members():
    @qd.kernel
    def run(bodies: Bodies):
        for i in bodies.pos:
            bodies.pos[i] = 1
            bodies.grad[i] = 2
            bodies.pos[i] += 1

    both = filled([0, 0])
    run(Bodies(both, both, 0))
    assert both.to_numpy().tolist() == [3, 3]


def test_bounds_error_names_the_member():
    world = world_of(2)
    world.bodies = dataclasses.replace(world.bodies, grad=filled([1]))
    with pytest.raises(IndexError, match=r"'world\.bodies\.grad'"):
        step(world)
        qd.sync()


def test_wrong_arguments():
    class Derived(World):
        pass

    world = world_of(2)
    step(world)
    for wrong in (world.bodies, None, Derived(**vars(world)), dataclasses.replace(world, bodies=world)):
        with pytest.raises(qd.QuadrantsRuntimeError, match="needs a"):
            step(wrong)
    with pytest.raises(qd.QuadrantsRuntimeTypeError, match=r"world\.steps"):
        step(dataclasses.replace(world, steps=1.5))
    with pytest.raises(TypeError, match=r"world\.bodies\.grad"):
        step(dataclasses.replace(world, bodies=Bodies(filled([1]), filled([1], qd.i32), 1)))


def test_string_annotations_and_inheritance():
    @dataclasses.dataclass
    class Inner:
        values: "Array"

    @dataclasses.dataclass
    class Base:
        inner: "Inner"

    @dataclasses.dataclass
    class Outer(Base):
        at: "qd.i32"

    @qd.kernel
    def get(outer: Outer) -> qd.f32:
        return outer.inner.values[outer.at]

    assert get(Outer(Inner(filled([1, 7])), 1)) == 7


def test_arguments_are_not_kept_alive():
    world = world_of(2)
    step(world)
    qd.sync()
    references = [weakref.ref(each) for each in (world, world.bodies.pos, world.hits)]
    del world
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


@pytest.mark.qd(unrolling_limit=0)
def test_hundreds_of_members():
    Part = dataclasses.make_dataclass("Part", [(f"a{k}", Array) for k in range(84)], frozen=True)
    State = dataclasses.make_dataclass("State", [(f"p{k}", Part) for k in range(7)], frozen=True)

    @qd.kernel
    def run(state: State):
        for p, a in qd.static(qd.ndrange(7, 12)):
            getattr(getattr(state, f"p{p}"), f"a{7 * a}")[0] = 100 * p + a

    state = State(*(Part(*(qd.ndarray(qd.i32, 1) for _ in range(84))) for _ in range(7)))
    run(state)
    assert (state.p6.a77[0], state.p1.a7[0], state.p1.a8[0]) == (611, 101, 0)


@qd.func
def total(values: qd.Tensor):
    result = 0.0
    if qd.static(values is not None):
        for i in range(values.shape[0]):
            result += values[i]
    return result


def test_tensor_parameter_takes_every_kind():
    @qd.kernel
    def run(values: qd.Tensor) -> qd.f32:
        return total(values)

    kinds = [qd.field(qd.f32, 2), qd.ndarray(qd.f32, 3), qd.tensor(qd.f32, 4), qd.tensor(qd.f32, 5, backend=0)]
    for each in kinds:
        each.fill(1)
    assert [run(each) for each in 2 * [*kinds, None]] == 2 * [2, 3, 4, 5, 0]
    with pytest.raises(qd.QuadrantsRuntimeTypeError):
        run(3)


@pytest.mark.parametrize("backend", list(qd.Backend))
def test_wrappers_are_unwrapped_everywhere(backend):
    @dataclasses.dataclass
    class Holder:
        values: qd.Tensor

    @qd.data_oriented
    class Owner:
        @qd.kernel
        def run(self, holder: Holder, direct: Array if backend else qd.template()) -> qd.f32:
            for i in self.values:
                self.values[i] += self.listed[0][i].y
            return total(self.values) + total(holder.values) + direct[0]

    owner = Owner()
    for n in (2, 3):
        owner.values, owner.listed = (
            qd.tensor(qd.f32, n, backend=backend),
            [qd.Vector.tensor(2, qd.f32, n, backend=backend)],
        )
        owner.listed[0].fill(1)
        assert owner.run(Holder(owner.values), owner.values) == 2 * n + 1


@pytest.mark.parametrize("annotation", [qd.Tensor | None, typing.Optional[qd.Tensor], Array | None])  # noqa: UP045
def test_optional_arrays(annotation):
    @qd.kernel
    def run(values: annotation) -> qd.f32:
        return total(values)

    assert [run(each) for each in (None, filled([1, 2]), None)] == [0, 3, 0]


def test_view_as_a_member():
    @dataclasses.dataclass
    class Window:
        view: qd.BufferView[qd.f32]

    @qd.func
    def last(view: qd.BufferView):
        return view[view.size - 1]

    @qd.kernel
    def run(window: Window, n: int) -> qd.f32:
        return 10 * last(window.view) + last(window.view[:n])

    assert run(Window(filled(range(9))[2:6]), 2) == 53
