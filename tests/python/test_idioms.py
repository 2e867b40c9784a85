"""Corners of the language that everyday programs lean on."""

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd


def test_min_and_max_of_constants_promote():
    @qd.kernel
    def scaled() -> tuple[qd.f32, qd.f32]:
        x, y = max(1, 0.5), min(0, 0.5)
        x *= 0.5
        y += 0.25
        return x, y

    assert scaled() == (0.5, 0.25)


def test_static_conditional_promotes_its_arms():
    @qd.kernel
    def first(x: qd.f32, is_first: qd.template()) -> qd.f32:
        total = 0 if qd.static(is_first) else x
        total += 0.5
        return total

    assert (first(2, True), first(2, False)) == (0.5, 2.5)


def test_negative_float_added_to_an_unsigned_integer():
    @qd.kernel
    def lowered(x: qd.u32, step: qd.f32) -> qd.u32:
        y = x
        y += step
        return y

    assert lowered(5, -1) == 4


def test_slice_with_a_runtime_index_is_assignable():
    matrices = qd.Matrix.field(3, 3, qd.i32, shape=3)

    @qd.kernel
    def cross():
        for i in matrices:
            matrices[i][i, :] = qd.Vector([1, 2, 3])
            matrices[i][:, i].fill(7)

    cross()
    wanted = np.zeros((3, 3, 3), np.int32)
    for i in range(3):
        wanted[i, i, :], wanted[i, :, i] = [1, 2, 3], 7
    np.testing.assert_array_equal(matrices.to_numpy(), wanted)


def test_special_methods_can_be_funcs():
    @qd.data_oriented
    class Table:
        def __init__(self):
            self.values = qd.field(qd.f32, 4)
            self.values.from_numpy(np.arange(4))

        @qd.func
        def __getitem__(self, i):
            return self.values[i]

        @qd.func
        def __mul__(self, x):
            return self.values[3] * x

    table = Table()

    @qd.kernel
    def use(i: qd.i32) -> qd.f32:
        return table[i] + table * i

    assert use(2) == 2 + 3 * 2


def test_loop_index_can_be_changed_by_reference():
    out = qd.field(qd.i32, (4, 3))

    @qd.func
    def flip(I: qd.template()):
        I[0] = 3 - I[0]

    @qd.kernel
    def number():
        for I in qd.grouped(out):
            row = I[0]
            flip(I)
            out[I] = row

    number()
    assert out.to_numpy().tolist() == [[row] * 3 for row in (3, 2, 1, 0)]


def test_str_of_a_runtime_value_prints_the_value(capsys):
    @qd.kernel
    def show(n: qd.i32):
        print("n = " + str(n))

    capsys.readouterr()
    show(12)
    assert capsys.readouterr().out == "n = 12\n"


def test_numpy_scalar_on_the_left_and_numpy_function():
    half = np.float32(0.5)

    @qd.kernel
    def halve(x: qd.f32) -> qd.f32:
        return half * x

    @qd.kernel
    def sine(x: qd.f32) -> qd.f32:
        return np.sin(x)

    assert halve(3) == 1.5
    with pytest.raises(qd.QuadrantsCompilationError, match="qd.sqrt"):
        sine(1)


def test_value_cannot_escape_its_branch_through_a_list():
    @qd.kernel
    def leak(n: qd.i32) -> qd.i32:
        kept = []
        if n > 0:
            kept.append(n * 2)
        return kept[0]

    with pytest.raises(qd.QuadrantsSyntaxError, match="has ended"):
        leak(1)


def test_property_with_an_effect_runs_once():
    @qd.data_oriented
    class Tickets:
        def __init__(self):
            self.issued = qd.field(qd.i32, ())

        @property
        def next(self):
            return qd.atomic_add(self.issued[None], 1)

        @qd.kernel
        def take(self) -> qd.i32:
            return self.next

    tickets = Tickets()
    assert [tickets.take() for _ in range(3)] == [0, 1, 2]


def test_iteration_count_beyond_64_bits_does_not_wrap_to_nothing():
    @qd.kernel
    def endless(n: qd.i32) -> qd.i32:
        count = 0
        for i, j, k in qd.ndrange(n, n, n):
            assert i + j + k < 0
            count += 1
        return count

    with pytest.raises(AssertionError):
        endless(2**22)


def test_deprecated_names_say_what_replaces_them():
    for owner, name in ((qd.algorithms, "parallel_sort"), (qd.simt.subgroup, "barrier"), (qd.simt.block, "mem_sync")):
        with pytest.raises(AttributeError, match=r"deprecated.*; (use|call) "):
            getattr(owner, name)
