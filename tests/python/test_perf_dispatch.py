import gc
import types
import weakref

import numpy as np
import pytest

import quadrants as qd
from quadrants.lang import dispatch


class Race:
    """Two candidates whose calls move a clock of the test's own."""

    def __init__(self, monkeypatch, **options):
        self.now, self.calls = 0.0, []
        self.cost = {"a": lambda size: 2.0, "b": lambda size: 1.0}
        monkeypatch.setattr(dispatch, "time", types.SimpleNamespace(perf_counter=lambda: self.now))

        @qd.perf_dispatch(get_geometry_hash=lambda size: size, **options)
        def solve(size): ...

        @solve.register
        def a(size):
            return self.spend("a", size)

        @solve.register(is_compatible=lambda size: size != 0)
        def b(size):
            return self.spend("b", size)

        self.solve = solve

    def spend(self, name, size):
        self.now += self.cost[name](size)
        self.calls.append(name)
        return name

    def run(self, count, size=1):
        self.calls.clear()
        results = [self.solve(size) for _ in range(count)]
        assert results == self.calls
        return "".join(results)


def test_candidates_take_turns_and_the_fastest_stays(monkeypatch):
    assert Race(monkeypatch).run(8) == "abab" + "bbbb"
    assert Race(monkeypatch, first_warmup=2, active=2).run(10) == "abab" * 2 + "bb"


def test_untimed_calls_do_not_count_and_timed_ones_are_averaged(monkeypatch):
    race = Race(monkeypatch, active=2)
    costs = iter([100.0, 3.0, 0.5])
    race.cost["b"] = lambda size: next(costs, 1.0)
    assert race.run(7) == "ababab" + "b"


def test_each_geometry_has_its_own_winner(monkeypatch):
    race = Race(monkeypatch, first_warmup=0)
    race.cost["b"] = float
    assert [race.run(3, 1), race.run(3, 5), race.run(1, 1), race.run(3, 0)] == ["abb", "aba", "b", "aaa"]


@pytest.mark.parametrize(
    ("options", "served"),
    [
        ({}, 300),
        ({"repeat_after_count": 3}, 3),
        ({"repeat_after_seconds": 4.5}, 5),
        ({"repeat_after_count": 3, "repeat_after_seconds": 1.5}, 2),
        ({"repeat_after_count": 3, "repeat_after_seconds": 0}, 3),
    ],
)
def test_a_contest_recurs(monkeypatch, options, served):
    race = Race(monkeypatch, **options)
    assert race.run(4 + served) == "abab" + "b" * served
    race.cost["a"] = lambda size: 0.1
    assert race.run(4) == "ab" + "aa"


def test_zero_disables_the_repeat(monkeypatch):
    assert Race(monkeypatch, repeat_after_count=0).run(1000) == "abab" + "b" * 996


def test_a_winner_that_is_no_longer_compatible_is_not_called():
    allowed = {"a", "b", "c"}

    @qd.perf_dispatch(get_geometry_hash=lambda: 0)
    def pick(): ...

    for name in sorted(allowed):
        pick.register(is_compatible=lambda name=name: name in allowed)((lambda name: lambda: name)(name))
    allowed.remove([pick() for _ in range(8)][-1])
    assert {pick() for _ in range(8)} == allowed
    allowed.clear()
    with pytest.raises(qd.QuadrantsRuntimeError, match="pick has no candidate that is compatible"):
        pick()


def test_the_environment_pins_a_choice(monkeypatch):
    monkeypatch.setenv("QD_PERFDISPATCH_FORCE", "other:b, solve:a")
    assert Race(monkeypatch).run(6) == "aaaaaa"
    monkeypatch.setenv("QD_PERFDISPATCH_FORCE", "solve:c")
    with pytest.warns(RuntimeWarning, match="no compatible candidate named c, only a, b"):
        assert Race(monkeypatch).run(5) == "ababb"
    monkeypatch.setenv("QD_PERFDISPATCH_FORCE", "solve")
    with pytest.raises(ValueError, match="prototype:candidate"):
        Race(monkeypatch)


def test_mistakes(monkeypatch):
    with pytest.raises(qd.QuadrantsSyntaxError, match=r"same parameters as its prototype solve\(size\)"):
        Race(monkeypatch).solve.register(lambda count: None)
    with pytest.raises(ValueError, match="active must be an integer of at least 1"):
        Race(monkeypatch, active=0)


def test_a_geometry_keeps_no_argument_alive(monkeypatch):
    class Scene:
        pass

    race, scene = Race(monkeypatch), Scene()
    race.run(5, scene)
    alive = weakref.ref(scene)
    del scene
    gc.collect()
    assert alive() is None


def test_kernels_and_functions_compete(qd_arch):
    @qd.perf_dispatch(get_geometry_hash=lambda x, step: x.shape)
    def advance(x: qd.types.ndarray(qd.i32, 1), step: int): ...

    @advance.register
    @qd.kernel
    def in_parallel(x: qd.types.ndarray(qd.i32, 1), step: int):
        for i in x:
            x[i] += step

    @advance.register
    def in_halves(x, step):
        in_parallel(x, step // 2)
        in_parallel(x, step - step // 2)

    x = qd.ndarray(qd.i32, 10)
    for step in range(8):
        advance(x, step=step)
    np.testing.assert_array_equal(x.to_numpy(), np.full(10, sum(range(8))))
