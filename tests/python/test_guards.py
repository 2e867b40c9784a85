"""A kernel is never stale, is not traced again without cause, and keeps nothing alive."""

import builtins
import collections
import dataclasses
import enum
import gc
import math
import types
import warnings
import weakref

import numpy as np
import pytest

import quadrants as qd

pytestmark = [pytest.mark.qd, pytest.mark.filterwarnings("ignore:.* is not a func:SyntaxWarning")]

SCALE = 2


class Traces:
    """Counts the traces of a kernel that calls it, since a Python call runs only while compiling."""

    count = 0

    def __call__(self):
        self.count += 1


@qd.data_oriented
class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: object

    def doubled(self):
        return 2 * self.value


class Slotted:
    __slots__ = ("unset", "value")

    def __init__(self, value):
        self.value = value

    def doubled(self):
        return 2 * self.value


Named = collections.namedtuple("Named", "value")
HOLDERS = [lambda value: Box(value=value), lambda value: types.SimpleNamespace(value=value), Frozen, Slotted, Named]
HOLDER_IDS = ["object", "namespace", "frozen", "slots", "namedtuple"]


def filled(value, make=qd.field, dtype=qd.i32, size=3):
    container = make(dtype, size)
    container.fill(value)
    return container


def is_freed(reference):
    gc.collect()
    return reference() is None


def test_global_read_by_a_func(monkeypatch):
    traces = Traces()

    @qd.func
    def scaled(x):
        return x * SCALE

    @qd.kernel
    def run() -> float:
        traces()
        return scaled(3)

    for value in (2, 5, 0.5, 2, 5):
        monkeypatch.setitem(globals(), "SCALE", value)
        assert run() == 3 * value
    assert traces.count == 3
    monkeypatch.delitem(globals(), "SCALE")
    with pytest.raises(qd.QuadrantsNameError, match="SCALE"):
        run()


def test_a_mutable_dataclass_that_is_compared_or_shown(capsys):
    Options = dataclasses.make_dataclass("Options", ["steps"])
    usual, given = Options(1), Options(1)

    @qd.kernel
    def is_usual(options: qd.template()) -> bool:
        return qd.static(options == usual)

    @qd.kernel
    def show(options: qd.template()):
        print(options)

    for given.steps in (1, 2, 1):
        capsys.readouterr()
        assert is_usual(given) == (given.steps == 1)
        show(given)
        qd.sync()
        assert capsys.readouterr().out == f"{given}\n"


def test_properties_of_enums_and_named_tuples(monkeypatch):
    class Unit(enum.Enum):
        METRE = 1
        scaled = property(lambda self: self.value * SCALE)

    class Pair(collections.namedtuple("Pair", "a b")):
        scaled = property(lambda self: self.b * SCALE)

    @qd.kernel
    def run(given: qd.template()) -> int:
        return given.scaled

    for value in (2, 5):
        monkeypatch.setitem(globals(), "SCALE", value)
        assert [run(each) for each in (Unit.METRE, Pair(0, 3), Pair(0, 4))] == [value, 3 * value, 4 * value]


def test_builtin_shadowed_later(monkeypatch):
    @qd.kernel
    def run(x: int) -> int:
        return min(x, 4)

    assert run(9) == 4
    monkeypatch.setitem(globals(), "min", qd.max)
    assert run(9) == 9
    monkeypatch.delitem(globals(), "min")
    assert run(9) == 4


def test_name_added_to_builtins(monkeypatch):
    @qd.kernel
    def run() -> int:
        return INJECTED + builtins.OTHER  # noqa: F821

    for a, b in (1, 10), (2, 10), (2, 20):
        monkeypatch.setattr(builtins, "INJECTED", a, raising=False)
        monkeypatch.setattr(builtins, "OTHER", b, raising=False)
        assert run() == a + b


def test_closure_cells_of_kernels_and_funcs():
    @qd.func
    def inner():
        return b

    @qd.kernel
    def run(given: qd.template()) -> int:
        return a + given()

    for a, b in (1, 10), (2, 10), (2, 20):
        assert run(inner) == a + b


def test_attributes_of_modules_objects_and_classes():
    class Base:
        value = 1

    class Derived(Base):
        pass

    module = types.ModuleType("settings")
    module.holder = Derived()

    @qd.kernel
    def run() -> int:
        return module.holder.value * 10 + Derived.value

    assert run() == 11
    for target, value in (Base, 2), (Derived, 3), (module.holder, 4):
        target.value = value
        assert run() == module.holder.value * 10 + Derived.value
    module.holder = Box(value=5)
    assert run() == 53


def test_getattr_and_hasattr_are_reads():
    box = Box()

    @qd.kernel
    def run() -> int:
        return getattr(box, "a", 1) + 10 * hasattr(box, "b")

    assert run() == 1
    box.a = 2
    assert run() == 2
    box.b = None
    assert run() == 12
    del box.a
    assert run() == 11


def test_live_options_are_guarded():
    @qd.kernel
    def run() -> int:
        return qd.cfg.unrolling_limit

    for limit in 5, 6:
        qd.cfg.unrolling_limit = limit
        assert run() == limit


@pytest.mark.parametrize(
    "make, traced_once",
    [
        (lambda n: range(n), True),
        (lambda n: list(range(n)), True),
        (lambda n: np.arange(n), True),
        (lambda n: qd.ndrange(n), True),
        (lambda n: collections.deque(range(n)), True),
        (lambda n: (i for i in range(n)), False),
        (lambda n: dict(enumerate(range(n))).values(), False),
    ],
    ids=["range", "list", "numpy", "ndrange", "deque", "generator", "view"],
)
def test_property_that_makes_a_new_object(make, traced_once):
    traces = Traces()

    class Counted(Box):
        @property
        def items(self):
            return make(self.n)

        @qd.kernel
        def total(self) -> int:
            traces()
            result = 0
            for i in qd.static(self.items):
                result += i
            return result

    counted = Counted()
    for counted.n in 3, 3, 5:
        assert counted.total() == sum(range(counted.n))
    assert traces.count == (2 if traced_once else 3)


def test_property_that_makes_a_type_or_a_closure():
    class Maker(Box):
        @property
        def vector(self):
            return qd.types.vector(self.n, qd.i32)

        @qd.kernel
        def size(self) -> int:
            return self.vector(1).sum()

        @property
        def scale(self):
            n = self.n
            return lambda x: x * n

        @qd.kernel
        def scaled(self, x: int) -> int:
            return self.scale(x)

    maker = Maker()
    for maker.n in 2, 3:
        assert (maker.size(), maker.scaled(5)) == (maker.n, 5 * maker.n)


def test_property_that_computes_at_run_time():
    traces = Traces()

    class Reader(Box):
        @property
        def pair(self):
            return self.data[0], self.data[1] * self.scale

        @qd.kernel
        def run(self) -> int:
            traces()
            a, b = self.pair
            return a + b

    reader = Reader(data=filled(1), scale=10)
    assert reader.run() == 11
    reader.data.fill(2)
    assert (reader.run(), traces.count) == (22, 1)
    reader.scale = 100
    assert reader.run() == 202
    Reader.pair = property(lambda self: (3, 4))
    assert reader.run() == 7


@pytest.mark.parametrize("make", [list, np.array, qd.Vector, collections.deque, bytearray, collections.UserList])
def test_sequence_changed_in_place(make):
    values = make([1, 2, 3])

    @qd.kernel
    def one() -> int:
        return values[1]

    @qd.kernel
    def every() -> int:
        total = 0
        for value in qd.static(values):
            total += value
        return total

    assert (one(), every()) == (2, 6)
    values[1] = 20
    assert (one(), every()) == (20, 24)
    values = make([1, 20, 3, 4])
    assert (one(), every()) == (20, 28)


def test_nested_containers_changed_in_place():
    table = {"a": [1, Box(value=2)], "b": [3, Box(value=4)]}
    chosen = {"a", "b", "c"}

    @qd.kernel
    def run() -> int:
        total = 0
        for key, row in qd.static(table.items()):
            if qd.static(key in chosen):
                total += row[0] * row[1].value
        return total

    assert run() == 14
    table["a"][0] = 10
    assert run() == 32
    table["b"][1].value = 0
    assert run() == 20
    table["c"] = table.pop("b")
    table["c"][1] = Box(value=1)
    assert run() == 23
    chosen.remove("a")
    assert run() == 3


def test_order_of_a_dict():
    table = {1: None, 2: None}

    @qd.kernel
    def digits() -> int:
        number = 0
        for key in qd.static(table):
            number = 10 * number + key
        return number

    assert digits() == 12
    table[1] = table.pop(1)
    assert digits() == 21


def test_mutable_default_of_a_func():
    box, weights = Box(value=1), [10]

    @qd.func
    def read(holder=box, factors=weights):
        return holder.value * factors[0]

    @qd.kernel
    def run() -> int:
        return read()

    for box.value, weights[0] in (1, 10), (2, 10), (2, 7):
        assert run() == box.value * weights[0]


def test_only_what_is_read_is_guarded():
    traces, box, values, array = Traces(), Box(used=1, unused=1), [1, 2], np.zeros(4)

    @qd.kernel
    def run() -> int:
        traces()
        return box.used + values[0] + len(values) + array.shape[0] + (array is None)

    assert run() == 8
    box.unused, values[1], array[0] = 5, 5, 5
    values = list(values)
    assert (run(), traces.count) == (8, 1)
    values.append(0)
    assert run() == 9


def test_passing_an_object_on_does_not_guard_the_rest_of_it():
    traces, settings = Traces(), types.SimpleNamespace(scale=2)

    @qd.func
    def scale_of(given):
        alias = qd.static(given)
        return alias.scale

    @qd.kernel
    def run() -> int:
        traces()
        return scale_of(settings)

    for settings.frame in range(3):
        assert run() == 2
    settings.scale = 3
    assert (run(), traces.count) == (3, 2)


def test_too_many_captured_values_are_refused(monkeypatch):
    monkeypatch.setattr("quadrants.tracer.captures.MAX_STEPS", 100)
    values = list(range(200))

    @qd.kernel
    def run() -> int:
        return sum(values)

    with pytest.raises(qd.QuadrantsCompilationError, match="at most 100"):
        run()


def test_rebound_funcs_and_methods():
    @qd.func
    def one(self):
        return 1

    @qd.func
    def two(self):
        return 2

    class Owner(Box):
        method = one

        @qd.kernel
        def run(self) -> int:
            return 10 * free(0) + self.method()

    owner, free = Owner(), one
    assert owner.run() == 11
    free = two
    assert owner.run() == 21
    Owner.method = two
    assert owner.run() == 22
    owner.method = types.MethodType(one, owner)
    assert owner.run() == 21


def test_rebound_field_whose_address_is_reused():
    @qd.kernel
    def total() -> int:
        result = 0
        for i in data:
            result += data[i]
        return result

    for size in range(1, 6):
        data = None
        data = filled(size, size=size)
        assert total() == size * size


def test_ndarray_attribute_is_passed_at_launch():
    traces = Traces()

    class Owner(Box):
        @qd.kernel
        def total(self) -> float:
            traces()
            result = 0.0
            for i in range(self.data.shape[0]):
                result += self.data[i]
            return result

        @qd.kernel
        def is_real(self) -> bool:
            return self.data.dtype == qd.f32

    owner = Owner()
    for size in 2, 5:
        owner.data = filled(3, qd.ndarray, size=size)
        assert owner.total() == 3 * size
    assert (owner.is_real(), traces.count) == (False, 1)
    owner.data = filled(0.5, qd.ndarray, qd.f32)
    assert (owner.total(), owner.is_real()) == (1.5, True)


@pytest.mark.parametrize("hold", HOLDERS, ids=HOLDER_IDS)
def test_equal_template_values_of_other_types_are_told_apart(hold):
    class One(enum.IntEnum):
        ONE = 1

    values = [1, 1.0, True, One.ONE, np.float32(1), 0, 0.0, -0.0, False, None, "1", (1,), (1.0,), math.nan]
    names = [(type(value), repr(value)) for value in values]

    def position(value):
        return names.index((type(value), repr(value)))

    @qd.kernel
    def bare(value: qd.template()) -> int:
        return qd.static(position(value))

    @qd.kernel
    def held(holder: qd.template()) -> int:
        return qd.static(position(holder.value))

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [bare(value) for value in values * 2] == [*range(len(values))] * 2
        assert [held(hold(value)) for value in values] == [*range(len(values))]


@pytest.mark.parametrize("hold", [Frozen, Slotted])
def test_method_of_a_template_that_is_known_by_value(hold):
    traces = Traces()

    @qd.kernel
    def run(holder: qd.template()) -> int:
        traces()
        return holder.doubled()

    assert [run(hold(value)) for value in (1, 2, 1, 2)] == [2, 4, 2, 4]
    assert traces.count == 2


def test_method_of_a_list_subclass_belongs_to_its_instance():
    class Tagged(list):
        def read(self):
            return self.tag

    @qd.kernel
    def run(tagged: qd.template()) -> int:
        return tagged.read()

    a, b = Tagged(), Tagged()
    a.tag, b.tag = 1, 2
    assert (run(a), run(b)) == (1, 2)


@pytest.mark.parametrize("make", [qd.field, qd.ndarray])
def test_two_paths_to_one_container(make):
    first, second = filled(0, make), filled(0, make)
    box = Box(a=first)

    @qd.kernel
    def run() -> int:
        box.a[0] = 1
        box.b[0] = 2
        return box.a[0]

    for box.b in first, second, first:
        assert run() == (2 if box.b is first else 1)


def test_two_paths_to_one_list():
    a = b = [1]

    @qd.kernel
    def run() -> int:
        return 100 * (a is b) + 10 * a[0] + b[0]

    assert run() == 111
    b = [2]
    assert run() == 12
    b = [1]
    assert run() == 11
    a = b = [1]
    assert run() == 111


def test_identity_of_captured_ndarrays():
    a, other = qd.ndarray(int, 1), qd.ndarray(int, 1)

    @qd.kernel
    def same() -> bool:
        return a is b

    for b in other, a, other:
        assert same() == (a is b)


@pytest.mark.parametrize("make", [lambda n: [n], filled], ids=["number", "field"])
def test_repeated_recompiling_warns_once(make):
    @qd.kernel
    def run() -> int:
        return changing[0]

    with pytest.warns(RuntimeWarning, match="changing") as caught:
        for n in range(20):
            changing = make(n)
            assert run() == n
    assert [warning.filename for warning in caught] == [__file__]
    assert len(run._specializations) < 10


@pytest.mark.parametrize("hold", HOLDERS, ids=HOLDER_IDS)
def test_dropped_template_field_is_freed(hold):
    @qd.kernel
    def first(holder: qd.template()) -> int:
        return holder.value[0]

    data = filled(4)
    assert first(hold(data)) == 4
    storage = weakref.ref(data._storage)
    del data
    assert is_freed(storage)


@pytest.mark.parametrize("hold", HOLDERS, ids=HOLDER_IDS)
def test_object_that_refers_to_itself_is_freed(hold):
    class Owner(Box):
        def __init__(self):
            @qd.func
            def read():
                return self.data[0]

            super().__init__(read=read, data=filled(4), back=hold(self))

        @qd.kernel
        def run(self) -> int:
            return self.read() + self.back.value.data[0]

    owner = Owner()
    assert owner.run() == 8
    references = weakref.ref(owner), weakref.ref(owner.data._storage)
    del owner
    assert all(map(is_freed, references))


def test_arguments_and_dropped_kernels_are_freed():
    def make():
        data = filled(4)

        @qd.kernel
        def run(a: qd.types.ndarray(), b: qd.types.ndarray()) -> int:
            return data[0] + a[0] + b[0]

        return run, weakref.ref(data._storage)

    run, storage = make()
    a, b = np.ones(1, np.int32), filled(2, qd.ndarray)
    assert run(a, b) == 7
    references = weakref.ref(a), weakref.ref(b._storage)
    del a, b
    assert all(map(is_freed, references))
    kernel = weakref.ref(run)
    del run
    assert is_freed(kernel) and is_freed(storage)


def test_failed_trace_is_not_remembered_and_keeps_nothing():
    @qd.kernel
    def run(box: qd.template(), out: qd.types.ndarray()):
        out[0] = 1
        out[1] = box.value

    box, out = Box(), np.zeros(2, np.int32)
    for _ in range(2):
        with pytest.raises(qd.QuadrantsCompilationError, match="value"):
            run(box, out)
    assert out.tolist() == [0, 0]
    box.value = 2
    run(box, out)
    assert out.tolist() == [1, 2]
    reference = weakref.ref(box)
    del box
    assert is_freed(reference)
