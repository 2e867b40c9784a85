"""Upstream's internal names that existing programs use."""

import numpy as np
import pytest

import quadrants as qd
from quadrants import _kernels
from quadrants.lang import impl


@pytest.fixture
def postponed(monkeypatch):
    """Fills that wait for the next materialisation, as a program arranges them."""
    fills, materialize = [], impl.PyQuadrants.materialize

    def materialize_and_fill(runtime):
        materialize(runtime)
        while fills:
            field, value = fills.pop()
            field.fill(value)
        runtime.prog.synchronize()

    monkeypatch.setattr(impl.PyQuadrants, "materialize", materialize_and_fill)
    return fills


@qd.kernel
def only_element(field: qd.template()) -> int:
    return field[None]


def stored_over(field):
    field[None] = 7 + field[None] * 0
    return only_element(field)


@pytest.mark.parametrize(
    "read", [only_element, stored_over, lambda x: x[None], lambda x: x.to_numpy(), lambda x: x.to_torch().item()]
)
def test_materialize_runs_before_a_new_field_is_touched(qd_arch, postponed, read):
    for _ in range(2):
        field = qd.field(qd.i32, ())
        postponed.append((field, 7))
        assert read(field) == 7


@pytest.mark.qd(include=["cpu"])
def test_materialize_runs_before_a_new_field_is_viewed_or_stored_to(postponed):
    postponed.append((viewed := qd.field(qd.i32, ()), 7))
    assert np.from_dlpack(viewed) == 7
    postponed.append((stored := qd.field(qd.i32, ()), 7))
    stored[None] = 8
    assert only_element(stored) == 8


def test_reset_calls_clear(qd_arch, monkeypatch):
    cleared, clear, runtime = [], impl.PyQuadrants.clear, impl.get_runtime()
    monkeypatch.setattr(impl.PyQuadrants, "clear", lambda runtime: cleared.append(runtime) or clear(runtime))
    field = qd.field(qd.i32, ())
    qd.reset()
    assert cleared == [runtime]
    with pytest.raises(qd.QuadrantsRuntimeError, match="freed"):
        field[None]


@pytest.mark.qd(default_fp=qd.f64)
def test_default_types_of_the_runtime():
    @qd.kernel
    def width() -> int:
        return 32 if qd.static(qd.lang.impl.get_runtime().default_fp == qd.f32) else 64

    assert width() == 64 and impl.get_runtime().default_ip is qd.i32


def test_messages_can_be_redirected(qd_arch, monkeypatch, capfd):
    messages = []
    monkeypatch.setattr(qd._logging, "warn", messages.append)
    qd.cfg.random_seed = 5
    assert "pass it to qd.init" in messages[0] and not capfd.readouterr().err
    qd._logging._get_logging(qd._logging.WARN)("{plain} %s")
    assert "{plain} %s" in capfd.readouterr().err


def test_debug_flag_is_no_builtin():
    qd.lang._template_mapper.__builtins__["__debug__"] = False
    assert vars(__import__("builtins"))["__debug__"]


def test_lists_of_types():
    kinds = qd.types.primitive_types
    assert qd.f64 in kinds.real_types and qd.i32 not in kinds.real_types
    assert qd.u8 in kinds.integer_types and kinds.f32 is qd.f32


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_copies_into_the_callers_array(qd_arch, library):
    zeros = pytest.importorskip(library).zeros
    expected = np.arange(12, dtype=np.float32).reshape(4, 3)
    for copy, container, flags in [
        (_kernels.tensor_to_ext_arr, qd.field(qd.f32, (4, 3)), ()),
        (_kernels.matrix_to_ext_arr, qd.Vector.field(3, qd.f32, 4), (True,)),
        (_kernels.ndarray_to_ext_arr, qd.ndarray(qd.f32, (4, 3)), ()),
        (_kernels.ndarray_matrix_to_ext_arr, qd.Vector.ndarray(3, qd.f32, 4), (1, True)),
    ]:
        container.from_numpy(expected)
        copy(container, out := zeros((4, 3)), *flags)
        np.testing.assert_array_equal(out, expected)
