"""Checkpoints: yielding, and resuming."""

import enum

import numpy as np
import pytest

import quadrants as qd
from quadrants import algorithms
from quadrants.lang import state
from test_graphs import Array, Flag, on_device


class Step(enum.IntEnum):
    FIRST = 5
    INNER = -1
    LAST = 0


@qd.func
def note(log: Array, number):
    """Append to a list whose length is its first element."""
    log[0] += 1
    log[log[0]] = number


@qd.func
def note_in_loop(log: Array, number):
    for _ in range(1):
        note(log, number)


def define(**options):
    @qd.kernel(graph=True, checkpoints=True, **options)
    def pipeline(log: Array, rounds: Flag, first: Flag, inner: Flag, last: Flag):
        note(log, 1)
        note_in_loop(log, 2)
        with qd.checkpoint(Step.FIRST, yield_on=first):
            note_in_loop(log, 3)
        while qd.graph.do_while(rounds):
            qd.loop_config(serialize=True)
            for _ in range(1):
                note(log, 4)
            with qd.checkpoint(Step.INNER, yield_on=inner):
                note_in_loop(log, 5)
            rounds[()] -= 1
            note_in_loop(log, 6)
        with qd.checkpoint(cp_id=Step.LAST, yield_on=last):
            note_in_loop(log, 7)
        note(log, 8)

    return pipeline


def run(launch, raised=None, **keywords):
    log, flags = qd.ndarray(qd.i32, 20), [on_device(3 * (step is raised)) for step in Step]
    status = launch(log, on_device(2), *flags, **keywords)
    assert [flag[None] for flag in flags] == [3 * (step is raised) for step in Step]
    assert status.yielded == (status.checkpoint is not None)
    return "".join(map(str, log.to_numpy()[1 : log[0] + 1])), status.checkpoint


def check(pipeline):
    assert run(pipeline) == ("12345645678", None)
    assert run(pipeline, Step.FIRST) == ("123", Step.FIRST)
    assert run(pipeline, Step.INNER) == ("12345", Step.INNER)
    assert run(pipeline, Step.LAST) == ("1234564567", Step.LAST)
    assert run(pipeline.resume, from_checkpoint=Step.FIRST) == ("1345645678", None)
    assert run(pipeline.resume, Step.FIRST, from_checkpoint=Step.INNER) == ("15645678", None)
    assert run(pipeline.resume, Step.INNER, from_checkpoint=-1) == ("15", Step.INNER)
    assert run(pipeline.resume, Step.INNER, from_checkpoint=Step.LAST) == ("178", None)
    for label in (6, None, "FIRST", 2**70):
        with pytest.raises(RuntimeError, match="checkpoint"):
            run(pipeline.resume, from_checkpoint=label)


def test_a_launch_yields_and_resumes(qd_arch):
    check(pipeline := define())
    assert run(pipeline, Step.LAST)[1] is Step.LAST


def test_a_module_holds_the_checkpoints(qd_arch, tmp_path):
    example = qd.ndarray(qd.i32, 20), *(on_device(0) for _ in range(4))
    qd.aot.export(tmp_path / "steps.qdm", {"pipeline": (define(), example)}, state.program.runtime.target)
    check(qd.aot.load(tmp_path / "steps.qdm")["pipeline"])


def test_the_caches_keep_the_labels(caching):
    for is_cached in (False, True):
        qd.init(qd.cpu)
        assert run(pipeline := define(fastcache=True), Step.INNER)[1] is Step.INNER
        assert pipeline.src_ll_cache_observations.cache_loaded == is_cached
        check(pipeline)


def test_a_buffer_grows_until_the_results_fit(qd_arch):
    @qd.data_oriented
    class Collector:
        def __init__(self):
            self.count, self.overflow, self.found = on_device(0), on_device(0), qd.ndarray(qd.i32, 4)

        @qd.kernel(graph=True, checkpoints=True)
        def collect(self, x: Array, least: qd.i32 = 30):
            for i in x:
                x[i] += 10
            largest = 0
            for i in x:
                qd.atomic_max(largest, x[i])
            self.count[()] = 0
            with qd.checkpoint(0, yield_on=self.overflow):
                for i in x:
                    if x[i] >= least:
                        at = qd.atomic_add(self.count[()], 1)
                        if at < self.found.shape[0]:
                            self.found[at] = largest - x[i]
                        else:
                            self.overflow[()] = 1

    collector, x = Collector(), on_device(range(36))
    status = collector.collect(x)
    while status.yielded:
        collector.found, collector.overflow[None] = qd.ndarray(qd.i32, 2 * collector.found.shape[0]), 0
        status = collector.collect.resume(x, from_checkpoint=status.checkpoint)
    assert status == qd.GraphStatus(False)
    assert sorted(collector.found.to_numpy()) == list(range(16))


def test_a_skipped_check_does_not_stand_for_a_later_one(qd_arch):
    @qd.kernel(graph=True, checkpoints=True)
    def twice(x: Array, at: qd.i32, flag: Flag):
        with qd.checkpoint(0, yield_on=flag):
            note(x, x[at])
        with qd.checkpoint(1, yield_on=flag):
            note(x, x[at])

    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        twice.resume(qd.ndarray(qd.i32, 4), 9, on_device(0), from_checkpoint=1)


def test_a_resumed_launch_skips_earlier_algorithms_whole(qd_arch):
    @qd.kernel(graph=True, checkpoints=True)
    def summarise(x: Array, spare: Array, total: Array, least: Array, scratch: Array, flag: Flag):
        algorithms.sort(x, spare, None, None, scratch, 3, qd.i32, False, 32, 1)
        algorithms.reduce_add(x, total, scratch, 3, qd.i32, 1)
        with qd.graph.parallel_context():
            with qd.graph.parallel():
                algorithms.reduce_min(x, least, scratch, 3, qd.i32, 1)
        with qd.checkpoint(0, yield_on=flag):
            algorithms.exclusive_scan_add(x, x, scratch, 3, qd.i32, 1)

    x, spare, total, least = (np.int32([7, -2, 4]) for _ in range(4))
    arrays = x, spare, total, least, np.empty(algorithms.sort_scratch_slots(3), np.uint32)
    assert summarise(*arrays, on_device(1)).yielded
    assert x.tolist() == [0, -2, 2]
    x[2] = -9
    assert not summarise.resume(*arrays, on_device(0), from_checkpoint=0).yielded
    assert (x.tolist(), total[0], least[0]) == ([0, 0, -2], 9, -2)


def test_the_label_cannot_be_passed_to_a_plain_call():
    qd.init(qd.cpu)
    with pytest.raises(qd.QuadrantsSyntaxError, match="unexpected keyword argument 'from_checkpoint'"):
        run(define(), from_checkpoint=0)
