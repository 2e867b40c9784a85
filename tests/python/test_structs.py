"""Struct types and values."""

import copy
import pickle

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd

vec3 = qd.types.vector(3, qd.f32)
Box = qd.types.struct(min=vec3, max=vec3)


@qd.dataclass
class Ball:
    centre: vec3
    radius: qd.f32
    hits: qd.i32

    @qd.func
    def grow(self, by):
        self.radius += by
        return self.radius

    @qd.func
    def bounds(self):
        return Box(self.centre - self.radius, max=self.centre + self.radius)

    @qd.pyfunc
    def diameter(self):
        return 2 * self.radius

    @property
    def top(self):
        return self.centre.z + self.radius

    @staticmethod
    @qd.func
    def unit():
        return Ball(radius=1)


Scene = qd.types.struct(ball=Ball, open=qd.u1, count=qd.i64)


def test_host_values_convert_and_fill_with_zeros():
    ball = Ball([1, 2, 3], hits=2.9)
    assert ball.to_dict() == {"centre": [1, 2, 3], "radius": 0.0, "hits": 2}
    assert ball.keys == ["centre", "radius", "hits"]
    assert dict(ball.items)["hits"] == ball["hits"] == 2
    ball.radius = 2
    ball.centre.x = 7
    assert ball.diameter() == 4.0
    assert Scene(ball).ball.to_dict() == Ball(ball).to_dict() == Ball(ball.to_dict()).to_dict() == ball.to_dict()
    assert isinstance(ball, Ball)
    assert not isinstance(ball, Box)
    with pytest.raises(AttributeError, match="radios"):
        ball.radios = 1


def test_host_values_are_copied():
    scene = Scene(Ball(1, 2, 3))
    for other in (copy.copy(scene), copy.deepcopy(scene), Scene(scene)):
        other.ball.centre.x = 5
        assert scene.ball.centre.x == 1
    plain = qd.Struct(a=1, b={"c": [1.5, 2]})
    assert pickle.loads(pickle.dumps(plain)).to_dict() == {"a": 1, "b": {"c": [1.5, 2]}}


def test_view_writes_through():
    stored = {"keys": 1, "b": 2}
    view = qd.Struct.view(stored.get, stored.__setitem__, stored, {})
    view.keys, view["b"] = 5, 6
    assert (view.keys, view.b) == (5, 6)
    assert view.to_dict() == stored == {"keys": 5, "b": 6}


def test_arguments_and_results():
    @qd.kernel
    def step(scene: Scene) -> tuple[Scene, Box]:
        next = scene
        next.ball.grow(0.5)
        next.count += 1
        next.open = not scene.open
        return next, scene.ball.bounds()

    for count in (2**40, 1):
        scene, box = step(Scene(Ball([1, 2, 3], 1), count=count))
        assert scene.to_dict() == {
            "ball": {"centre": [1, 2, 3], "radius": 1.5, "hits": 0},
            "open": 1,
            "count": count + 1,
        }
        assert box.to_dict() == {"min": [0, 1, 2], "max": [2, 3, 4]}
    with pytest.raises(qd.QuadrantsRuntimeTypeError, match="scene"):
        step(Ball())


def test_funcs_copy_unless_by_reference():
    @qd.func
    def by_value(ball: Ball):
        ball.radius = 10

    @qd.func
    def by_reference(ball: qd.template()):
        ball.hits = 7

    @qd.kernel
    def run() -> vec3:
        ball = Ball.unit()
        other = ball
        by_value(ball)
        by_reference(ball)
        Ball.grow(ball, 2)
        return vec3(ball.radius, ball.hits, other.radius + Ball.unit().grow(4))

    assert run().to_list() == [3, 7, 6]


def test_choices_and_swaps():
    @qd.func
    def clipped(ball):
        for k in range(3):
            if ball.radius < k:
                return Ball(hits=k)
        return ball

    @qd.kernel
    def run(out: qd.types.ndarray()):
        for i in range(out.shape[0]):
            a, b = Ball(radius=i), Ball(radius=-1, hits=9)
            a, b = b, a
            c = clipped(b) if i != 1 else a
            out[i, 0], out[i, 1] = c.radius, c.hits

    out = np.zeros((4, 2), np.float32)
    run(out)
    assert out.tolist() == [[0, 1], [-1, 9], [2, 0], [3, 0]]


def test_members_of_a_shared_local_reduce():
    @qd.kernel
    def run() -> qd.types.struct(total=qd.i32, top=qd.i32):
        s = qd.Struct(total=0, top=0)
        for i in range(1000):
            s.total += i
            qd.atomic_max(s.top, i % 77)
        return s

    assert run().to_dict() == {"total": 499500, "top": 76}


def test_members_may_have_any_name():
    names = "keys items read to_dict field view methods entries min x".split()
    Odd = qd.types.struct(**dict.fromkeys(names, qd.i32))

    @qd.kernel
    def run(odd: Odd) -> Odd:
        made = odd
        made.read += odd.keys + odd.items + odd.to_dict + odd.field + odd.view + odd.methods + odd.entries + odd["min"]
        return made

    assert run(Odd(*range(10))).read == sum(range(9))


def test_captured_struct_is_guarded():
    ball = Ball(radius=1)

    @qd.kernel
    def run() -> qd.f32:
        local = ball
        return local.centre.y + ball.diameter()

    assert run() == 2
    ball.radius = 2
    assert run() == 4
    ball.centre.y = 1
    assert run() == 5


def test_properties():
    ball = Ball(radius=1)

    @qd.kernel
    def run() -> qd.f32:
        return ball.top + Ball(10, 20).top

    assert (ball.top, run()) == (1, 31)
    ball.centre.z = 2
    assert run() == 33


def test_print(capfd):
    @qd.kernel
    def run():
        s = qd.Struct(a=1, b=qd.Struct(c=[0.5, 1]))
        print(s, f"{s.b}")

    run()
    qd.sync()
    assert capfd.readouterr().out.endswith("{'a': 1, 'b': {'c': [0.500000, 1.000000]}} {'c': [0.500000, 1.000000]}\n")


def test_unpacked_vector():
    Row = qd.types.struct(r=qd.types.vector(4, qd.f32, unpacked=True))

    @qd.kernel
    def run(whole: qd.template()) -> qd.f32:
        row = Row()
        for k in qd.static(range(4)):
            row.r[k] += k
        if qd.static(whole):
            row.r = row.r * 2
        other = row
        return other.r[3] + other.r[1]

    assert run(False) == 4
    with pytest.raises(qd.QuadrantsSyntaxError, match="unpacked"):
        run(True)
    with pytest.raises(qd.QuadrantsSyntaxError, match="unpacked"):
        Row.members["r"](0)


def test_bad_definitions_are_refused():
    with pytest.raises(qd.QuadrantsSyntaxError, match="default"):

        @qd.dataclass
        class WithDefault:
            a: qd.f32 = 1

    with pytest.raises(qd.QuadrantsSyntaxError, match="'a'"):
        qd.types.struct(a=str)


@pytest.mark.parametrize("layout", list(qd.Layout))
def test_elements_of_fields(layout):
    balls, scenes = Ball.field(3, layout=layout), Scene.field(shape=(2, 2), layout=layout)

    @qd.func
    def hit(ball: qd.template()):
        ball.hits += 1

    @qd.kernel
    def run():
        for i in balls:
            balls[i] = Ball(i, 1)
            if i > 0:
                hit(balls[i])
            balls[i].grow(i)
            balls.centre[i].z = 7
        balls[0], balls[1] = balls[1], balls[0]
        for index in qd.grouped(scenes):
            scenes[index].ball = balls[index.sum()]
            qd.atomic_add(scenes[0, 0].count, scenes[index].ball.hits)

    run()
    assert scenes[0, 0].to_dict() == {"ball": {"centre": [1, 1, 7], "radius": 2, "hits": 1}, "open": 0, "count": 2}
    assert scenes[1, 1].ball.diameter() == 6


def test_only_touched_members_are_passed():
    wide = qd.Struct.field({f"m{k}": qd.f32 for k in range(50)}, shape=4, layout=qd.Layout.SOA)

    @qd.kernel
    def run():
        for i in range(4):
            wide[i].m7 = wide[i].m9 + 1

    run()
    assert wide[3].m7 == 1
    assert "m9" in (text := qd.compile(run).ir) and "m8" not in text
