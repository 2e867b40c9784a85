"""Variables and elements stay assignable through static lists and template parameters."""

import dataclasses

import pytest

import quadrants as qd

pytestmark = pytest.mark.qd


@qd.dataclass
class Counter:
    count: int

    @qd.func
    def bump(self):
        self.count += 1


@qd.func
def add_to(target: qd.template(), amount):
    target += amount


def test_a_static_loop_over_a_list_gives_its_variables():
    @qd.kernel
    def run() -> tuple[int, int, int, int]:
        a, b = 1, 2
        for each in qd.static([a, b]):
            each += 10
        vectors, counters = [qd.Vector([0, 0]), qd.Vector([0, 0])], [Counter(1), Counter(5)]
        for i, (vector, counter) in qd.static(enumerate(zip(vectors, counters, strict=True))):
            vector[0] = i + 3
            counter.bump()
        return a, b, vectors[1][0], counters[1].count

    assert run() == (11, 12, 4, 6)


def test_a_static_alias_of_a_list_sees_later_stores():
    @qd.kernel
    def run() -> tuple[int, int]:
        items, total = [1, 2, 3], 0
        alias = qd.static(items)
        for item in qd.static(items):
            items[2] = 10
            total += item
        return alias[2], total

    assert run() == (10, 13)


def test_references_pass_through_lists_stars_and_static_choices():
    x = qd.field(int, 2)

    @qd.func
    def set_first(items: qd.template()):
        items[0] = 5

    @qd.kernel
    def run(first: qd.template()) -> tuple[int, int]:
        a, pair = 1, [1, 2]
        set_first([a, 0])
        add_to(*pair)
        add_to(x[0] if qd.static(first) else x[1], 7)
        return a, pair[0]

    assert run(False) == (5, 3)
    assert x.to_numpy().tolist() == [0, 7]


def test_a_func_may_change_a_temporary():
    @qd.func
    def changed(counter: qd.template(), vector: qd.template()):
        counter.bump()
        vector[0] = 5
        return counter.count + vector.sum()

    @qd.kernel
    def run(a: int) -> int:
        return changed(Counter(a), qd.Vector([a, a]))

    assert run(1) == 8


def test_a_callable_object_takes_references():
    class Adder:
        @qd.func
        def __call__(self, target: qd.template()):
            target += self.amount

    adder = Adder()

    @qd.kernel
    def run() -> int:
        a = 1
        adder(a)
        return a

    for adder.amount in (2, 5):
        assert run() == 1 + adder.amount


def test_the_underscore_is_a_variable_until_it_gets_another_type():
    @qd.kernel
    def run(flag: int) -> int:
        _ = 1
        if flag:
            _ = 7
        result = _
        _, _ = (1, 2.5), qd.Vector([1, 2])
        return result

    assert (run(0), run(1)) == (1, 7)


def test_a_dataclass_property_sees_the_funcs_own_copy_of_a_member():
    @dataclasses.dataclass
    class State:
        _step: int
        _label: int

        @property
        def total(self):
            return self._step + self._label

    @qd.func
    def changed(state: State):
        state._step = 5
        return state.total

    @qd.kernel
    def run(state: State) -> tuple[int, int]:
        return changed(state), state.total

    assert run(State(70, 100)) == (105, 170)
