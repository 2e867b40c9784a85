"""What graphs and streams ask of the driver."""

import gc

import numpy as np
import pytest

import quadrants as qd
import test_checkpoints
from test_graphs import Array, count_down, nested, on_device, sums
from test_streams import both, scale_into, total

pytestmark = pytest.mark.qd(include=qd.gpu)


def count(sim, *parts):
    calls = sim.calls()
    sim.clear_calls()
    return [sum(part in call for call in calls) for part in parts]


@qd.kernel(graph=True)
def chain(x: Array, y: Array, step: qd.i32):
    for i in x:
        x[i] += 1
    for i in x:
        y[i] = y[i] * 10 + step


def test_a_graph_is_built_once_and_only_changed_nodes_are_updated(sim):
    x, y = qd.ndarray(qd.i32, 9), qd.ndarray(qd.i32, 9)
    sim.clear_calls()
    chain(x, y, 1)
    assert count(sim, "AddKernelNode", "Instantiate", "GraphLaunch") == [2, 1, 1]
    chain(x, y, 1)
    assert count(sim, "Graph", "LaunchKernel", "Synchronize") == [1, 0, 0]
    qd.sync()
    chain(x, y, 2)
    assert count(sim, "SetParams", "Instantiate", "GraphLaunch") == [1, 0, 1]
    chain(x, y, 3)
    chain(x, y, 2)
    assert count(sim, "Synchronize") == [0]
    assert (x[8], y[8]) == (5, 11232)


@pytest.mark.qd(include=qd.cuda)
def test_the_host_takes_no_part_in_a_loop_on_the_device(sim):
    x, rounds = qd.ndarray(qd.i32, 4), on_device(50)
    sim.clear_calls()
    count_down(x, rounds)
    assert count(sim, "GraphLaunch", "Synchronize", "Memcpy", "AddKernelNode") == [1, 0, 0, 3]
    assert x[3] == 150


@pytest.mark.qd(include=qd.cuda)
@pytest.mark.parametrize("settings", [{"version": 12020}, {"conditional_nodes": False}])
def test_the_host_loops_if_the_device_cannot(sim, settings):
    sim.configure(**settings)
    qd.init(qd.cuda)
    x, rounds = qd.ndarray(qd.i32, 4), on_device(50)
    sim.clear_calls()
    count_down(x, rounds)
    assert count(sim, "GraphLaunch", "AddNode") == [50, 0]
    assert x[3] == 150
    test_checkpoints.check(test_checkpoints.define())


@qd.kernel(graph=True)
def race(order: Array, seen: Array):
    with qd.graph.parallel_context():
        with qd.graph.parallel():
            order[0] = 1
        with qd.graph.parallel():
            seen[0] = order[0]


def test_nothing_orders_sections(sim):
    order, seen = on_device([0]), on_device([9])
    race(order, seen)
    assert (order[0], seen[0]) == (1, 0)


def test_a_failure_in_one_section_hangs_no_block_of_another(strict_barriers):
    with pytest.raises(qd.QuadrantsAssertionError, match=r"section 2$"):
        sums(on_device(np.arange(512)), qd.ndarray(qd.i32, 3), 3, 2300)
        qd.sync()


@pytest.mark.parametrize("waits", [False, True])
def test_a_missing_wait_shows(sim, waits):
    x, y, z = on_device([1]), on_device([0]), on_device([0])
    first, second, event = qd.create_stream(), qd.create_stream(), qd.create_event()
    scale_into(x, y, qd_stream=first)
    if waits:
        event.record(first)
        event.wait(second)
    scale_into(y, z, qd_stream=second)
    assert z[0] == (4 if waits else 0)


def test_memory_is_not_reused_while_a_stream_needs_it(sim):
    first, second = qd.create_stream(), qd.create_stream()
    source, ones, out = on_device([7] * 64), on_device([1] * 64), qd.ndarray(qd.i32, 64)
    scale_into(ones, out)
    address = source._storage.address
    scale_into(source, out, qd_stream=first)
    del source
    gc.collect()
    reused = qd.ndarray(qd.i32, 64)
    assert reused._storage.address == address and sim.pending() > 0
    scale_into(ones, reused, qd_stream=second)
    second.synchronize()
    assert (out[63], reused[63]) == (14, 2)


@pytest.mark.parametrize("ending", ["sync", "read", "event", "destroy", "drop", "reset"])
def test_no_failure_of_a_stream_is_lost(sim, ending):
    bad, streams, event = on_device([-1]), [qd.create_stream()], qd.create_event()
    scale_into(bad, bad, qd_stream=streams[0])
    endings = {
        "sync": qd.sync,
        "read": bad.to_numpy,
        "event": lambda: (event.record(streams[0]), event.synchronize()),
        "destroy": lambda: streams[0].destroy(),
        "drop": lambda: (streams.clear(), qd.sync()),
        "reset": qd.reset,
    }
    with pytest.raises(qd.QuadrantsAssertionError, match=r"negative at 0$"):
        endings[ending]()


def use_everything():
    x = on_device(range(8))
    nested(qd.ndarray(qd.i32, 8), on_device(2), on_device(0))
    stream, event = qd.create_stream(), qd.create_event()
    both(x, on_device(range(8)), qd.ndarray(qd.i32, 2), qd_stream=stream)
    event.record(stream)
    event.synchronize()
    return total(x, qd_stream=stream)


def test_everything_is_given_back(sim, idle, qd_arch):
    handles = sim.handles()
    qd.init(qd_arch)
    assert use_everything() == 36
    qd.reset()
    gc.collect()
    assert (sim.live(), sim.handles()) == (idle, handles)


def test_streams_that_come_and_go_leave_nothing_behind(sim):
    x, counts = on_device(range(8)), []
    for _ in range(20):
        with qd.create_stream() as stream:
            both(x, x, x, qd_stream=stream)
        counts.append((sim.live(), sim.handles()))
    assert counts[-1] == counts[2]


def test_a_failing_call_spoils_no_later_launch_of_a_graph(sim):
    log = qd.ndarray(qd.i32, 8)
    nested(log, on_device(1), on_device(0))
    for ordinal in range(1, 12):
        arguments = qd.ndarray(qd.i32, 8), on_device(3), on_device(0)
        sim.fail_call(ordinal, 999)
        with pytest.raises(qd.QuadrantsDeviceError):
            nested(*arguments)
            for _ in range(ordinal):
                qd.sync()
        nested(log, on_device(2), on_device(0))
        assert log.to_numpy().tolist()[:4] == [22, 21, 11, 99]
