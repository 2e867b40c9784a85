"""A call remembers where its attributes were and which arrays it had. Any change must still be seen."""

import dataclasses
import weakref

import numpy as np
import pytest

import quadrants as qd

Array = qd.types.ndarray()


def filled(*values):
    array = qd.ndarray(qd.i32, len(values))
    array.from_numpy(np.array(values))
    return array


def summing(**options):
    @dataclasses.dataclass(**options)
    class Part:
        unused: Array
        x: Array

    @dataclasses.dataclass(**options)
    class State:
        part: Part

    @qd.kernel
    def total(state: State) -> qd.i32:
        result = 0
        for i in state.part.x:
            result += state.part.x[i]
        return result

    def thrice(state):
        (result,) = {total(state) for _ in range(3)}
        return result

    return Part, State, thrice


@pytest.mark.parametrize("slots", [False, True])
def test_a_frozen_dataclass_that_is_changed_anyway(slots, qd_arch):
    Part, State, total = summing(frozen=True, slots=slots)
    state = State(Part(filled(0), filled(1, 2)))
    assert total(state) == 3
    for k in range(20):  # New arrays come to have the addresses of old ones.
        object.__setattr__(state.part, "x", None)
        object.__setattr__(state.part, "x", filled(*range(k + 2)))
        assert total(state) == sum(range(k + 2))
    object.__setattr__(state, "part", Part(filled(0), np.array([5, 6], np.int32)))
    assert total(state) == 11
    object.__delattr__(state.part, "x")
    with pytest.raises(qd.QuadrantsCompilationError):
        total(state)


def test_a_changed_dictionary_or_class(qd_arch):
    Part, State, total = summing()
    state = State(Part(filled(0), filled(1, 2)))
    assert total(state) == 3
    state.part.__dict__ = {"x": filled(4), "unused": filled(100)}
    assert total(state) == 4
    other = filled(9)
    Part.x = property(lambda self: other)
    assert total(state) == 9


def test_nothing_is_kept_alive(qd_arch):
    Part, State, total = summing(frozen=True)
    state = State(Part(filled(0), filled(1, 2)))
    assert total(state) == 3
    watched = [weakref.ref(each) for each in (state, state.part.x, state.part.x._storage)]
    del state
    assert [reference() for reference in watched] == [None] * 3


@qd.kernel
def copy(source: Array, target: Array):
    for i in target:
        target[i] = source[i]


def test_numpy_arrays_at_the_same_address(qd_arch):
    source, whole = np.arange(1, 9, dtype=np.int32), np.zeros(8, np.int32)
    for view in (slice(4), slice(4), slice(4), slice(0, 8, 2), slice(8), slice(8)):
        whole[:], expected = 0, np.zeros(8, np.int32)
        copy(source, whole[view])
        expected[view] = source[: len(expected[view])]
        assert whole.tolist() == expected.tolist()
    whole.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        copy(source, whole)


def test_a_guard_that_calls_the_same_kernel(qd_arch):
    @qd.data_oriented
    class Owner:
        meanwhile = None

        @property
        def one(self):
            if (other := self.meanwhile) is not None:
                self.meanwhile = None
                assert first(other, self) == 2
            return 1

    @qd.kernel
    def first(x: Array, owner: qd.template()) -> qd.i32:
        return x[0] * owner.one

    a, b, owner = filled(1), filled(2), Owner()
    assert [first(a, owner) for _ in range(3)] == [1, 1, 1]
    owner.meanwhile = b
    assert [first(a, owner), first(b, owner), first(a, owner)] == [1, 2, 1]
