"""Conditions and values that are known while compiling, where they meet run-time ones."""

import pytest

import quadrants as qd

pytestmark = pytest.mark.qd

UP = qd.Vector([0.0, 1.0])


def test_scalar_arm_broadcasts_to_the_vector_not_chosen():
    @qd.kernel
    def run(v: qd.math.vec2, x: qd.f32) -> tuple[qd.math.vec2, qd.math.vec2]:
        a, b = 0 if qd.static(True) else v, UP if qd.static(False) else 2
        a.y += max(x)
        b.x += x
        return a, b

    assert [each.to_list() for each in run([1, 2], 0.5)] == [[0, 0.5], [2.5, 2]]


def test_loop_over_a_field_under_a_constant_condition():
    values = qd.field(qd.i32, 3)

    @qd.kernel
    def run(wanted: qd.template()):
        if wanted:
            for i in values:
                values[i] += i

    run(False)
    run(True)
    assert values.to_numpy().tolist() == [0, 1, 2]


def test_constants_print_as_run_time_values_do(capfd):
    @qd.kernel
    def run(n: qd.i32):
        print(True, (1, 2.5), {"n": n}, f"{True} {0.5}")

    run(3)
    qd.sync()
    assert capfd.readouterr().out.endswith("1 [1, 2.500000] {'n': 3} True 0.5\n")
