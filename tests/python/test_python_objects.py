"""Python's protocols on what kernels use: properties, indexing, truth, comparison, copying and constants."""

import collections
import copy
import functools
import gc
import math
import pickle
import types
import weakref

import numpy as np
import pytest

import quadrants as qd

pytestmark = [pytest.mark.qd, pytest.mark.filterwarnings("ignore:.* is not a func:SyntaxWarning")]


def ndarray_of(*values):
    array = qd.ndarray(int, len(values))
    array.from_numpy(np.array(values))
    return array


@qd.dataclass
class Particle:
    mass: float

    @qd.func
    def doubled(self):
        return self.mass * 2


@qd.kernel
def successor(n: int) -> int:
    return n + 1


@qd.data_oriented
class Holder:
    @property
    def first(self):
        return self.array[0]

    @property
    def tail(self):
        return self.array[1:]

    @property
    def ticket(self):
        return qd.Vector([qd.atomic_add(self.array[0], 1)])

    def __getitem__(self, i):
        return self.array[i]

    def plain(self):
        return self.array[0]

    @qd.kernel
    def read(self) -> tuple[int, int, int, int]:
        return self.first, self.tail[0], self[1], self[self.array.shape[0] - 1]

    @qd.kernel
    def read_after_a_python_call(self) -> int:
        self.plain()
        return self.array[0]

    @qd.kernel
    def draw(self) -> int:
        number = self.ticket.sum()
        return number


def test_properties_and_getitem_follow_a_rebound_ndarray():
    holder = Holder()
    holder.array = ndarray_of(1, 2)
    assert holder.read() == (1, 2, 2, 2)
    old, holder.array = weakref.ref(holder.array), ndarray_of(3, 4)
    assert holder.read() == (3, 4, 4, 4)
    gc.collect()
    assert old() is None


def test_a_python_call_does_not_freeze_an_attribute():
    holder = Holder()
    for value in (1, 2):
        holder.array = ndarray_of(value)
        assert holder.read_after_a_python_call() == value


def test_a_property_has_its_effect_once():
    holder = Holder()
    holder.array = ndarray_of(0)
    assert (holder.draw(), holder.draw()) == (0, 1)


def test_the_arguments_of_a_partial_are_guarded():
    @qd.func
    def shifted(x, options: qd.template()):
        return x + options.shift

    options = types.SimpleNamespace()
    bound = functools.partial(shifted, options=options)

    @qd.kernel
    def run() -> int:
        return bound(1)

    for options.shift in (1, 5):
        assert run() == 1 + options.shift


def test_funcs_and_kernels_are_pickled_by_name_and_never_copied():
    particles = Particle.field(shape=1)
    particles[0].mass = 3
    restored, kernel = pickle.loads(pickle.dumps((particles, successor)))

    @qd.kernel
    def run() -> float:
        return restored[0].doubled()

    assert run() == 6
    assert kernel is successor
    assert copy.deepcopy([successor, Particle.doubled]) == [successor, Particle.doubled]


@pytest.mark.parametrize("mistake", range(6))
def test_a_forgotten_index_or_call_is_refused(mistake):
    flag = qd.field(int, ())

    @qd.kernel
    def run(a: int) -> int:
        if qd.static(mistake == 0):
            return flag == 0
        if qd.static(mistake == 1):
            return not flag
        if qd.static(mistake == 2):
            return flag and a
        if qd.static(mistake == 3):
            return 1 if flag else 2
        if qd.static(mistake == 4):
            return 1 if Particle() else 2
        return 1 if qd.Vector([a]).any else 2

    with pytest.raises(qd.QuadrantsTypeError, match=r"whole array|call it"):
        run(1)


def test_static_asks_whether_a_field_is_present():
    @qd.kernel
    def run(x: qd.template()) -> tuple[int, int, int]:
        return 1 if qd.static(x) else 0, qd.static(not x), 5 if qd.static(x) and 1 else 0

    assert (run(qd.field(int, 1)), run(None)) == ((1, 0, 5), (0, 1, 0))


def test_shapes_compare_at_run_time():
    @qd.kernel
    def run(a: qd.types.ndarray(), b: qd.types.ndarray()) -> tuple[int, int]:
        return a.shape == b.shape, a.shape != b.shape

    a = np.zeros((2, 3))
    assert [run(a, np.zeros(shape)) for shape in ((2, 3), (2, 4), (2,))] == [(1, 0), (0, 1), (0, 1)]


def test_constants_follow_the_rules_of_the_language():
    byte, word = np.uint8(200), np.int32(100_000)

    @qd.kernel
    def run() -> tuple[int, qd.i64, float]:
        return byte + byte, word * word, max(math.nan, 1.0)

    @qd.kernel
    def divide() -> int:
        return qd.raw_div(7, 0)

    assert run() == (400, 10**10, 1.0)
    with pytest.raises(qd.QuadrantsCompilationError, match="by zero"):
        divide()


def test_multiplying_in_place_keeps_the_range_of_the_factor():
    x, product = qd.field(qd.f16, 40), qd.field(qd.f16, ())
    x.fill(2.0**-10)
    product.fill(2.0**-10)

    @qd.kernel
    def run(scale: float) -> float:
        for i in x:
            x[i] *= scale
            if i < 12:
                product[None] *= 2.0
        local = qd.f16(1024.0)
        local *= 2.0**-30
        return local

    assert run(65536.0) == 2.0**-20
    assert (x.to_numpy() == 64).all()
    assert product[None] == 4


def test_loop_config_skips_the_loops_of_the_library():
    @qd.kernel
    def run() -> int:
        count = 0
        qd.loop_config(serialize=True)
        for _ in range(int(qd.sym_eig(qd.Matrix.identity(float, 4))[0].sum() + 0.5)):
            count += 1
            if count == 2:
                break
        return count

    assert run() == 2


@pytest.mark.parametrize(("dtype", "scale"), [(qd.u8, 50), (qd.i32, 100_000), (qd.f16, 100)])
def test_host_arithmetic_on_elements_does_not_overflow(dtype, scale):
    x = qd.Vector.field(2, dtype, (1, 1), "ji")
    x[0, 0] = [3 * scale, 4 * scale]
    assert x[0, 0].norm() == 5 * scale
    assert (x[0, 0] * 1000)[1] == 4000 * scale


def test_host_vectors_keep_what_is_stored_in_them():
    transposed, swizzled = qd.Matrix([[1, 2], [3, 4]]).transpose(), qd.Vector([1, 2, 3]).xy
    transposed[0, 0] = swizzled.x = 0.5
    assert transposed[0, 0] == swizzled.x == 0.5
    large, x = [2**63 + 1, 1], qd.Vector.ndarray(2, qd.u64, 1)
    x[0] = large
    assert x[0].to_list() == qd.Vector(large, qd.u64).to_list() == large


def test_named_tuples_and_dicts_come_out_of_run_time_branches():
    Hit = collections.namedtuple("Hit", "distance index")

    @qd.func
    def nearest(n):
        if n > 1:
            return Hit(n * 2, 1), {"steps": n + 1}
        return Hit(n, 2), {"steps": 0}

    @qd.kernel
    def run(n: int) -> tuple[int, int, int]:
        hit, counts = nearest(n)
        return hit.distance, hit.index, counts["steps"]

    assert (run(3), run(1)) == ((6, 1, 4), (1, 2, 0))


def test_pythons_messages_use_the_names_of_the_language():
    @qd.kernel
    def run(a: qd.types.ndarray()) -> int:
        return a + 1

    with pytest.raises(qd.QuadrantsTypeError, match="'ndarray' and 'int'"):
        run(ndarray_of(1))


def test_multiplying_in_place_by_a_large_integer():
    @qd.kernel
    def run() -> tuple[qd.u64, float]:
        digest, size = qd.u64(3), 0.5
        digest *= 0x100000001B3
        size *= 2**40
        return digest, size

    assert run() == (3 * 0x100000001B3, 2.0**39)


def test_static_compares_a_field_with_a_number():
    @qd.kernel
    def run(x: qd.template()) -> int:
        return qd.static(x == 0)

    assert (run(0), run(qd.field(int, 1))) == (1, 0)
