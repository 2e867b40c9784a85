"""Streams, events and `stream_parallel`, as they behave on every arch."""

import numpy as np
import pytest

import quadrants as qd
from test_graphs import Array, count_down, on_device


@qd.kernel
def scale_into(x: Array, y: Array, factor: qd.i32 = 2):
    for i in x:
        assert x[i] >= 0, f"negative at {i}"
        y[i] = x[i] * factor


@qd.kernel
def total(x: Array) -> qd.i32:
    result = 0
    for i in x:
        result += x[i]
    return result


def test_an_event_orders_two_streams(qd_arch):
    x, y, z = on_device(range(300)), qd.ndarray(qd.i32, 300), qd.ndarray(qd.i32, 300)
    with qd.create_stream() as first, qd.create_stream() as second, qd.create_event() as done:
        assert (first.handle != 0, done.handle != 0) == (qd_arch != qd.cpu,) * 2
        done.wait(second)  # It has not been recorded, and so holds nothing up.
        scale_into(x, y, qd_stream=first)
        done.record(qd_stream=first)
        done.wait(qd_stream=second)
        scale_into(y, y=z, factor=3, qd_stream=second)
        assert total(z, qd_stream=second) == 6 * sum(range(300))
        done.record()
        done.synchronize()


def test_the_default_stream_is_ordered_with_the_others(qd_arch):
    x, y, host = qd.ndarray(qd.i32, 50), qd.ndarray(qd.i32, 50), np.zeros(50, np.int32)
    stream = qd.create_stream()
    x.fill(1)
    scale_into(x, y, qd_stream=stream)
    scale_into(y, x, 3, qd_stream=None)
    scale_into(x, y, 5, qd_stream=stream)
    assert y[7] == 30
    scale_into(y, host, qd_stream=stream)
    np.testing.assert_array_equal(host, 60)


def test_one_of_two_streams_fails(qd_arch):
    good, bad, out = on_device(range(300)), on_device([1, 2, -1]), qd.ndarray(qd.i32, 300)
    first, second = qd.create_stream(), qd.create_stream()
    scale_into(good, out, qd_stream=second)
    with pytest.raises(qd.QuadrantsAssertionError, match=r"negative at 2$"):
        scale_into(bad, bad, 1, qd_stream=first)
        scale_into(out, out, qd_stream=second)
        second.synchronize()
        first.synchronize()
    assert out[5] == (10 if qd_arch == qd.cpu else 20)
    assert total(good, qd_stream=first) == sum(range(300))


@qd.kernel
def both(x: Array, y: Array, sums: Array):
    """Each block is a sequence."""
    with qd.stream_parallel():
        for i in x:
            x[i] += 1
        sum_x = 0
        for i in x:
            sum_x += x[i]
        sums[0] = sum_x
    with qd.stream_parallel():
        sum_y = 0
        for i in y:
            sum_y += y[i] * 2
        sums[1] = sum_y


def test_parallel_blocks_are_joined(qd_arch):
    x, y, sums = on_device(range(500)), on_device(range(700)), qd.ndarray(qd.i32, 2)
    for calls, stream in enumerate([None, qd.create_stream()], 1):
        both(x, y, sums, qd_stream=stream)
        assert total(sums, qd_stream=stream) == sum(range(500)) + 500 * calls + 2 * sum(range(700))


def test_mistakes(qd_arch):
    x, stream = qd.ndarray(qd.f32, 3, needs_grad=True), qd.create_stream()
    with pytest.raises(RuntimeError, match="qd_stream cannot be combined with graph=True"):
        count_down(x, on_device(1), qd_stream=stream)
    with pytest.raises(RuntimeError, match="qd_stream cannot be combined with autodiff"):
        scale_into.grad(x, x, qd_stream=stream)
    loss = qd.field(qd.f32, (), needs_grad=True)
    with pytest.raises(RuntimeError, match="qd_stream cannot be combined with a tape"), qd.ad.Tape(loss):
        scale_into(x, x, qd_stream=stream)
    with pytest.raises(TypeError, match=r"qd_stream must come from qd\.create_stream"):
        scale_into(x, x, qd_stream=0)
    stream.destroy()
    stream.destroy()
    with pytest.raises(RuntimeError, match="this stream has been destroyed"):
        scale_into(x, x, qd_stream=stream)
    event = qd.create_event()
    qd.init(qd_arch)
    with pytest.raises(RuntimeError, match="this event has been destroyed"):
        event.record()
