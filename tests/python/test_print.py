"""`print` inside kernels."""

import math

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd


@pytest.fixture
def printed(capsys):
    """Call a kernel and return what that call printed."""

    def run(kernel, *arguments):
        capsys.readouterr()
        kernel(*arguments)
        return capsys.readouterr().out

    return run


def test_default_formats(printed):
    @qd.kernel
    def show(n: qd.i32, x: qd.f32, y: qd.f64):
        print("values:", n, x, y, n > 0, n < 0)

    assert printed(show, -7, 1.5, 0.1) == "values: -7 1.500000 0.100000000000 0 1\n"


def test_integer_extremes(printed):
    @qd.kernel
    def show(a: qd.i8, b: qd.u8, c: qd.i16, d: qd.u16, e: qd.i32, f: qd.u32, g: qd.i64, h: qd.u64):
        print(a, b, c, d, e, f, g, h)

    values = [-128, 255, -(2**15), 2**16 - 1, -(2**31), 2**32 - 1, -(2**63), 2**64 - 1]
    assert printed(show, *values).split() == [str(value) for value in values]


def test_special_floats(printed):
    @qd.kernel
    def show(x: qd.f32):
        print(x)

    outputs = [printed(show, x) for x in (math.inf, -math.inf, math.nan, -0.0)]
    assert outputs == ["inf\n", "-inf\n", "nan\n", "-0.000000\n"]


def test_vectors_and_matrices(printed):
    @qd.kernel
    def show(n: qd.i32):
        print(qd.Vector([n, 0.5]), qd.Matrix([[n, 2], [3, 4]]))

    assert printed(show, 1) == "[1.000000, 0.500000] [[1, 2], [3, 4]]\n"


def test_sep_and_end(printed):
    @qd.kernel
    def show(n: qd.i32):
        print(n, n + 1, "x", sep=", ", end=";")
        print(n, n, sep="")
        print()

    assert printed(show, 1) == "1, 2, x;11\n\n"


def test_f_strings(printed):
    label = "step"

    @qd.kernel
    def show(n: qd.i32, x: qd.f32):
        print(f"{label} {n}: {x:.2f} {x:.3e} {n:04d} {n:x} {qd.Vector([x, -x]):.1f} {{{n + 1}}}")

    assert printed(show, 26, 12.5) == "step 26: 12.50 1.250e+01 0026 1a [12.5, -12.5] {27}\n"


def test_str_format(printed):
    @qd.kernel
    def show(n: qd.i32, x: qd.f32):
        print("{} and {:.1f}".format(n, x))
        print("{1} before {0}, {name:.2f}".format(n, n + 1, name=x))

    assert printed(show, 3, 0.5) == "3 and 0.5\n4 before 3, 0.50\n"


def test_text_is_not_a_format(printed):
    @qd.kernel
    def show(n: qd.i32):
        print("100%d %s {} {0} \\ π", n)

    assert printed(show, 1) == "100%d %s {} {0} \\ π 1\n"


def test_only_active_lanes_print(printed):
    @qd.kernel
    def show(a: qd.types.ndarray()):
        for i in a:
            if i % 5 == 1:
                print(i, a[i])
                print("uniform")

    lines = printed(show, np.arange(37, dtype=np.int32) * 2).splitlines()
    assert sorted(lines) == sorted([f"{i} {2 * i}" for i in range(1, 37, 5)] + ["uniform"] * 8)


def test_lines_from_several_threads_stay_whole(printed):
    @qd.kernel
    def show(n: qd.i32):
        for i in range(n):
            print("line", i, "of", n)

    assert sorted(printed(show, 20_000).splitlines()) == sorted(f"line {i} of 20000" for i in range(20_000))


def test_stages_and_serial_loops_print_in_order(printed):
    @qd.kernel
    def show():
        print("start")
        qd.loop_config(serialize=True)
        for i in range(20):
            print(i)
            print(-i - 1)
        print("end")

    assert printed(show).split() == ["start", *(str(k) for i in range(20) for k in (i, -i - 1)), "end"]


def test_output_before_a_failure_is_kept(capsys):
    @qd.kernel
    def show(n: qd.i32):
        print("before")
        assert n > 0
        print("after")

    capsys.readouterr()
    with pytest.raises(qd.QuadrantsAssertionError):
        show(0)
        qd.sync()
    assert capsys.readouterr().out == "before\n"


def test_static_print_acts_only_while_compiling(printed):
    @qd.kernel
    def show():
        qd.static_print("compiling", (1, 2))

    assert printed(show) == "compiling (1, 2)\n"
    assert printed(show) == ""
