"""Classes with kernels as methods."""

import dataclasses
import enum
import warnings

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd


@qd.data_oriented
class Base:
    scale = 2

    def __init__(self, n):
        self.values = qd.ndarray(qd.f32, n)
        self.terms = [self.term, self.constant]
        self.__hidden = {"offset": 3}

    @qd.func
    def term(self, i):
        return i * self.scale

    @qd.func
    def constant(self, i):
        return self.__hidden["offset"] + self.successor(self.scaled(1))

    @staticmethod
    @qd.func
    def successor(i):
        return i + 1

    @classmethod
    @qd.func
    def scaled(cls, i):
        return cls.scale * i

    @property
    def weight(self):
        return self.scale * 10

    @qd.kernel
    def compute(self):
        for i in self.values:
            self.values[i] = self.weight
            for term in qd.static(self.terms):
                self.values[i] += term(i)

    @property
    @qd.kernel
    def total(self) -> qd.f32:
        result = 0.0
        for i in self.values:
            result += self.values[i]
        return result

    @staticmethod
    @qd.kernel
    def double(x: int) -> int:
        return 2 * x

    @classmethod
    @qd.kernel
    def class_scale(cls) -> int:
        return cls.scale


class Derived(Base):
    scale = 5

    @qd.func
    def term(self, i):
        return super().term(i) + 100

    @property
    def weight(self):
        return super().weight + 1000


def test_every_kind_of_method():
    base, derived = Base(2), Derived(2)
    base.compute()
    derived.compute()
    assert base.values.to_numpy().tolist() == [26, 28]
    assert derived.values.to_numpy().tolist() == [1159, 1164]
    assert (base.total, Base.double(2), derived.double(3)) == (54, 4, 6)
    assert (Base.class_scale(), derived.class_scale()) == (2, 5)


def test_super_sees_a_replaced_method(monkeypatch):
    @qd.func
    def term(self, i):
        return 0

    derived = Derived(2)
    derived.compute()
    monkeypatch.setattr(Base, "term", term)
    derived.compute()
    assert derived.values[1] == 1159


def test_rebound_ndarray_recompiles_only_for_a_new_type():
    base = Base(2)
    for dtype, n, count in [(qd.f32, 2, 1), (qd.f32, 4, 1), (qd.i32, 3, 2)]:
        base.values = qd.ndarray(dtype, n)
        base.compute()
        assert base.values[n - 1] == 24 + 2 * n
        assert len(Base.compute._specializations) == count


class Mode(enum.IntEnum):
    ADD = 1


@qd.data_oriented
class Limits:
    top = 100

    def __init__(self):
        self.low = 0


@qd.data_oriented(template_primitives=False)
class Tunable:
    rank = 2

    def __init__(self):
        self.gain, self.count, self.on, self.mode, self.limits = 0.5, 4, True, Mode.ADD, Limits()

    @qd.kernel
    def run(self) -> qd.f32:
        result = 0.0
        for _ in range(self.limits.low, self.count):
            if self.on:
                result += self.gain * qd.static(self.rank * self.mode * self.limits.top)
        return result + self.gain // 2

    @qd.kernel
    def unrolled(self):
        for _ in qd.static(range(self.count)):
            pass

    @qd.kernel
    def assign(self):
        self.count = 1


def test_primitives_can_be_passed_at_launch():
    tunable = Tunable()
    assert tunable.run() == 400
    tunable.gain, tunable.count, tunable.limits.low = 2.0, 7, 4
    assert tunable.run() == 1201
    tunable.on = False
    assert tunable.run() == 1
    assert len(Tunable.run._specializations) == 1
    tunable.count, tunable.on = 5.0, True
    assert tunable.run() == 401


def test_passed_primitives_are_not_static_or_writable():
    for method in (Tunable.unrolled, Tunable.assign):
        with pytest.raises(qd.QuadrantsSyntaxError, match="count"):
            method(Tunable())


def test_one_source_for_fields_and_ndarrays():
    """A solver's state is either a dataclass of ndarrays, or a data-oriented class of fields with a metaclass."""

    class Meta(type):
        pass

    @dataclasses.dataclass(frozen=True)
    class Arrays:
        x: qd.types.ndarray()

    @qd.data_oriented
    class Fields(metaclass=Meta):
        def __init__(self, x):
            self.x = x

    for annotation, state in [(Arrays, Arrays(qd.ndarray(int, 3))), (qd.template, Fields(qd.field(int, 3)))]:

        @qd.func
        def put(i, state: annotation):
            state.x[i] = i

        @qd.kernel(fastcache=True)
        def run(state: annotation):
            for i in range(state.x.shape[0]):
                put(i, state=state)

        run(state=state)
        assert state.x.to_numpy().tolist() == [0, 1, 2]


def test_foreign_functions_warn_outside_static():
    def helper(x):
        return 2 * x

    @qd.kernel
    def quiet(x: qd.f32) -> qd.f32:
        return qd.static(helper(np.cos(0.0))) + len([x]) + qd.sqrt(x)

    @qd.kernel
    def loud(x: qd.f32) -> qd.f32:
        return helper(x)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert quiet(4) == 5
    with pytest.warns(SyntaxWarning, match="helper") as caught:
        assert loud(4) == 8
    assert [warning.filename for warning in caught] == [__file__]
