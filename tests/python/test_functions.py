"""Funcs, their ways of passing arguments, static evaluation and return values."""

import typing

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd

Array = qd.types.ndarray()
N = 37


def test_defaults_keywords_and_unpacking():
    @qd.func
    def digits(a, b=2, c=3):
        return 100 * a + 10 * b + c

    @qd.kernel
    def calls(x: qd.i32, out: Array):
        out[0] = digits(x)
        out[1] = digits(x, c=9)
        out[2] = digits(c=x, b=5, a=4)
        out[3] = digits(*[x, 7], **{"c": 8})

    out = np.zeros(4, np.int32)
    calls(out=out, x=1)
    assert out.tolist() == [123, 129, 451, 178]


def test_kernel_defaults():
    @qd.kernel
    def scale(x: qd.i32, factor: qd.i32 = 3) -> qd.i32:
        return x * factor

    assert (scale(2), scale(2, 5), scale(2, factor=7)) == (6, 10, 14)


def test_unannotated_arguments_are_copied():
    @qd.func
    def clobber(scalar, vector):
        scalar += 1
        vector[0] = 9
        return scalar + vector[0]

    @qd.kernel
    def call(a: Array) -> tuple[qd.i32, qd.i32]:
        v = qd.Vector([1, 2])
        return clobber(a[0], v), v[0]

    a = np.array([5], np.int32)
    assert tuple(call(a)) == (15, 1)
    assert a[0] == 5


def test_an_argument_is_evaluated_once_before_the_body():
    @qd.func
    def read_after_write(value, a: Array):
        a[0] = 100
        return value + value

    @qd.kernel
    def call(a: Array) -> tuple[qd.i32, qd.i32]:
        return read_after_write(a[0], a), read_after_write(qd.atomic_add(a[1], 1), a)

    a = np.array([3, 4], np.int32)
    assert tuple(call(a)) == (6, 8)
    assert a.tolist() == [100, 5]


def test_scalar_annotations_cast():
    @qd.func
    def truncate(x: qd.i32):
        return x

    @qd.func
    def narrow(x) -> qd.u8:
        return x

    @qd.func
    def untouched(x: typing.Any, y: "qd.i32"):
        return x + y

    @qd.kernel
    def call(x: qd.f32, n: qd.i32) -> tuple[qd.f32, qd.i32, qd.f32]:
        return truncate(x), narrow(n), untouched(x, x)

    assert tuple(call(2.75, 300)) == (2.0, 44, 4.75)


def test_vector_annotation_does_not_convert():
    @qd.func
    def first(v: qd.types.vector(2, qd.i32)):
        return v[0]

    @qd.kernel
    def call(x: qd.f32) -> qd.f32:
        return first(qd.Vector([x, x]))

    assert call(1.5) == 1.5


def test_template_arguments_are_references():
    @qd.func
    def bump(target: qd.template(), amount):
        if amount % 2:
            target += amount

    @qd.kernel
    def call(out: Array):
        for i in range(out.shape[1]):
            local = 100
            v = qd.Vector([0, 0, 0])
            bump(local, i)
            bump(v[i % 3], i)
            bump(out[2, i], i)
            out[0, i] = local
            out[1, i] = v[1]

    out = np.zeros((3, N), np.int32)
    call(out)
    i = np.arange(N)
    odd = i * (i % 2)
    np.testing.assert_array_equal(out, [100 + odd, odd * (i % 3 == 1), odd])


def test_references_can_be_passed_on_and_can_alias():
    @qd.func
    def swap(a: qd.template(), b: qd.template()):
        a, b = b, a

    @qd.func
    def order(a: qd.template(), b: qd.template()):
        if a > b:
            swap(a, b)

    @qd.func
    def write_then_read(a: qd.template(), b: qd.template()):
        a = a + 1
        return b

    @qd.kernel
    def call(x: qd.i32, y: qd.i32) -> tuple[qd.i32, qd.i32, qd.i32]:
        low, high, same = x, y, x
        order(low, high)
        return low, high, write_then_read(same, same)

    assert tuple(call(7, 2)) == (2, 7, 8)
    assert tuple(call(1, 2)) == (1, 2, 2)


def test_funcs_and_dtypes_as_arguments():
    @qd.func
    def square(x):
        return x * x

    @qd.func
    def twice(f: qd.template(), x, dtype):
        return qd.cast(f(f(x)), dtype)

    @qd.kernel
    def call(f: qd.template(), x: qd.f32) -> qd.f32:
        return twice(f, x, qd.i32)

    assert call(square, 1.5) == int(1.5**4)


def test_containers_pass_by_reference():
    field = qd.field(qd.i32, N)

    @qd.func
    def copy_doubled(source: qd.template(), target: qd.types.ndarray(qd.i32, 1)):
        for i in source:
            target[i] = 2 * source[i]

    @qd.kernel
    def call(out: Array):
        for i in field:
            field[i] = i
        # A loop over a container is only legal at the top level, so this shows that the call is transparent.
        copy_doubled(field, out)

    out = np.zeros(N, np.int32)
    call(out)
    assert out.tolist() == list(range(0, 2 * N, 2))


def test_recursion_that_ends_statically():
    @qd.func
    def power(x, n: qd.template()):
        if qd.static(n == 0):
            return 1
        else:
            return x * power(x, n - 1)

    @qd.kernel
    def call(x: qd.i32, n: qd.template()) -> qd.i32:
        return power(x, n)

    assert [call(3, n) for n in (0, 1, 7)] == [1, 3, 3**7]


def test_return_inside_branches_and_loops():
    def smallest_factor(n):
        if n < 2:
            return -1
        for k in range(2, n):
            j = k
            while j * k <= n:
                if j * k == n:
                    return k
                j += 1
        return n

    inlined = qd.func(smallest_factor)

    @qd.kernel
    def call(out: Array):
        for i in out:
            # The caller's loop must go on after the callee has left its own.
            for k in range(3):
                out[i] += inlined(i + k)

    out = np.zeros(N, np.int32)
    call(out)
    assert out.tolist() == [sum(smallest_factor(i + k) for k in range(3)) for i in range(N)]


def test_early_return_skips_later_effects():
    @qd.func
    def mark(out: Array, i):
        if i % 3 == 0:
            return
        out[i] += 1

    @qd.kernel
    def call(out: Array):
        for i in out:
            mark(out, i)
            out[i] += 10

    out = np.zeros(N, np.int32)
    call(out)
    assert out.tolist() == [10 + (i % 3 != 0) for i in range(N)]


def test_early_return_of_tuples_and_vectors():
    @qd.func
    def split(i):
        if i % 2:
            return i, qd.Vector([1, i])
        else:
            return -i, qd.Vector([i, 2])

    @qd.kernel
    def call(out: Array):
        for i in range(out.shape[0]):
            scalar, vector = split(i)
            out[i, 0] = scalar
            out[i, 1], out[i, 2] = vector

    out = np.zeros((N, 3), np.int32)
    call(out)
    assert out.tolist() == [[i, 1, i] if i % 2 else [-i, i, 2] for i in range(N)]


def test_pyfunc_runs_on_both_sides():
    @qd.pyfunc
    def triangle(n):
        total = 0
        k = 0
        while k <= n:
            total += k
            k += 1
        return total

    @qd.kernel
    def call(n: qd.i32) -> qd.i32:
        return triangle(n)

    assert triangle(10) == call(10) == 55


def test_func_methods():
    class Line:
        def __init__(self, slope):
            self.slope = slope

        @qd.func
        def at(self, x):
            return self.slope * x + 1

    shallow, steep = Line(2), Line(10)

    @qd.kernel
    def call(x: qd.i32) -> qd.i32:
        return steep.at(shallow.at(x))

    assert call(3) == 71


def test_dead_static_branches_and_uncalled_funcs_may_hold_anything():
    @qd.func
    def unsupported():
        raise ValueError

    @qd.kernel
    def call(broken: qd.template()) -> qd.i32:
        if qd.static(broken):
            unsupported()
            return undefined  # noqa: F821
        return 4

    assert call(False) == 4


def test_static_return_ends_compilation():
    @qd.func
    def first_or_zero(values: qd.template()):
        if qd.static(len(values) == 0):
            return 0
        return values[0]

    @qd.kernel
    def call(values: qd.template()) -> qd.i32:
        return first_or_zero(values)

    assert (call(()), call((6, 7))) == (0, 6)


def test_is_and_in_on_static_values():
    @qd.func
    def offset(x, amount: qd.template()):
        if qd.static(amount is None):
            return x
        return x + amount

    @qd.kernel
    def call(x: qd.i32, amount: qd.template()) -> qd.i32:
        result = offset(x, amount)
        if qd.static(amount is not None and amount in (1, 2)):
            result *= 10
        return result

    assert [call(5, amount) for amount in (None, 2, 3)] == [5, 70, 8]


def test_static_aliases_and_containers():
    weights = {"near": 2, "far": 30}

    @qd.kernel
    def call(x: qd.i32, a: Array) -> qd.i32:
        size, alias = qd.static(3, a)
        squares = [(x + k) ** 2 for k in range(size) if k != 1]
        table = {"first": squares[0], "last": squares[-1]}
        alias[0] = len(squares) + len(a.shape)
        return table["first"] * weights["near"] + table["last"] * weights["far"]

    a = np.zeros(1, np.int32)
    assert call(2, a) == 4 * 2 + 16 * 30
    assert a[0] == 3


def test_python_calls_run_while_compiling():
    @qd.kernel
    def call() -> qd.f64:
        qd.static_assert(sorted([2, 1]) == [1, 2])
        return qd.static(float(np.cos(0.5)))

    assert call() == np.cos(0.5)


def test_globals_are_read_when_compiling_not_when_decorating():
    @qd.kernel
    def call() -> qd.i32:
        return defined_later(2)

    @qd.func
    def defined_later(x):
        return x + 1

    assert call() == 3


def test_kernel_returns_are_cast():
    @qd.kernel
    def as_integer(x: qd.f32) -> qd.i32:
        return x

    @qd.kernel
    def as_bool(x: qd.f32) -> bool:
        return x > 0

    @qd.kernel
    def nothing() -> None:
        pass

    assert as_integer(-2.9) == -2
    assert isinstance(as_integer(1.0), int)
    assert (as_bool(1.0), as_bool(-1.0)) == (1, 0)
    assert nothing() is None


@pytest.mark.parametrize(
    "annotation",
    [tuple[qd.u64, qd.f64, qd.i8], typing.Tuple[qd.u64, qd.f64, qd.i8], (qd.u64, qd.f64, qd.i8)],  # noqa: UP006
    ids=["tuple", "typing", "bare"],
)
def test_kernel_returns_several_values(annotation):
    @qd.kernel
    def echo(a: qd.u64, b: qd.f64, c: qd.i8) -> annotation:
        return a, b, c

    assert tuple(echo(2**64 - 1, 0.1, -128)) == (2**64 - 1, 0.1, -128)


def test_kernel_returns_vectors_and_matrices():
    @qd.kernel
    def build(x: qd.i32) -> tuple[qd.types.vector(2, qd.f32), qd.types.matrix(2, 3, qd.i32)]:
        return qd.Vector([x, -x]), qd.Matrix([[x, 2, 3], [4, 5, 6]])

    vector, matrix = build(1)
    assert vector.to_list() == [1.0, -1.0]
    assert matrix.to_list() == [[1, 2, 3], [4, 5, 6]]


def test_code_grows_linearly_with_early_returns():
    @qd.func
    def find(x, count: qd.template()):
        for k in qd.static(range(count)):
            if x == k * k:
                return k
        return -1

    @qd.kernel
    def root(x: int, count: qd.template()) -> int:
        return find(x, count)

    qd.cfg.unrolling_limit = 0
    assert (root(49, 100), root(50, 100)) == (7, -1)
    few, many = (qd.compile(root, 0, count, target="avx2").ir.count("\n") for count in (50, 200))
    assert many < 5 * few
