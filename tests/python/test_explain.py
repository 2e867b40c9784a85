"""`kernel.explain`."""

import inspect

import numpy as np
import pytest

import quadrants as qd

Array = qd.types.ndarray()


@pytest.fixture
def eight_lanes(monkeypatch):
    monkeypatch.delenv("QD_ARCH", raising=False)
    monkeypatch.setenv("QD_CPU_LANES", "8")
    qd.init()
    yield
    qd.reset()


def line_of(function, text):
    lines, first = inspect.getsourcelines(function.__wrapped__)
    return first + next(number for number, line in enumerate(lines) if text in line)


def floats(n=64):
    return np.zeros(n, np.float32)


@qd.func
def looked_up(table: qd.template(), key):
    return table[key]


@qd.kernel
def permute(keys: Array, table: Array, out: Array, bins: Array):
    for i in keys:
        key = keys[i]
        out[key] = looked_up(table, key)
        bins[100 // key] += 1
        assert key != 7


def test_gathers_scatters_and_checks_have_their_lines(eight_lanes):
    out = floats()
    found = permute.explain(np.zeros(64, np.int32), floats() + 1, out, bins=floats())
    (loop,) = found.loops
    assert (loop.kind, loop.lanes, loop.file, loop.line) == ("parallel", 8, __file__, line_of(permute, "for i"))
    assert [(each.subject, each.line) for each in loop.gathers] == [("table", line_of(looked_up, "table[key]"))]
    assert [(each.subject, each.line) for each in loop.scatters] == [
        ("out", line_of(permute, "out[key]")),
        ("bins", line_of(permute, "bins[100")),
    ]
    checks = {(each.subject, each.line) for each in loop.checks}
    assert checks >= {("division", line_of(permute, "bins[100")), ("assertion", line_of(permute, "assert"))}
    assert ("bounds", line_of(permute, "out[key]")) in checks and ("bounds", line_of(permute, "keys[i]")) not in checks
    assert all(each.reason for each in loop.gathers + loop.scatters + loop.checks)
    assert f"test_explain.py:{loop.gathers[0].line}: gather from 'table'" in str(found)
    assert not out.any()


def test_it_follows_the_arguments_layout(eight_lanes):
    @qd.kernel
    def double(x: Array):
        for i in x:
            x[i] = 2 * x[i]

    (dense,), (strided,) = double.explain(floats()).loops, double.explain(floats()[::2]).loops
    assert dense.gathers == dense.scatters == dense.checks == ()
    assert [each.subject for each in strided.gathers + strided.scatters] == ["x", "x"]


def test_what_only_edges_pay_for_says_so(eight_lanes):
    @qd.kernel
    def smooth(x: Array, out: Array):
        for i in x:
            out[i] += x[max(i - 1, 0)] + x[min(i + 1, x.shape[0] - 1)]

    (loop,) = smooth.explain(floats(), floats()).loops
    assert loop.checks and all(each.only_at_edges for each in loop.checks + loop.gathers)


@pytest.mark.filterwarnings("error")
def test_one_lane_has_its_reason(eight_lanes):
    @qd.kernel
    def slow(x: Array):
        for i in x:
            print(x[i])
        for i in range(1, x.shape[0]):
            x[i] = x[i - 1] + 1
        while x[0] > 1:
            x[0] = x[0] / 2

    loops = [loop for loop in slow.explain(floats()).loops if loop.kind != "none"]
    assert [(loop.kind, loop.lanes) for loop in loops] == [("parallel", 1), ("parallel", 1), ("serial", 1)]
    assert "prints" in loops[0].reason and "depend" in loops[1].reason and "rounds" in loops[2].reason


def test_inner_and_serial_loops(eight_lanes):
    @qd.kernel
    def sums(x: Array, out: Array):
        for i in out:
            total = 0.0
            for j in range(x.shape[0]):
                total += x[j] * i
            out[i] = total
        qd.loop_config(serialize=True)
        for k in range(x.shape[0]):
            x[k] = k

    loops = [(loop.kind, loop.depth, loop.lanes) for loop in sums.explain(floats(), floats()).loops]
    assert loops == [("parallel", 0, 8), ("inner", 1, 8), ("serial", 0, 8)]


def test_each_stage_has_a_time_on_each_arch(qd_arch):
    found = permute.explain(np.zeros(64, np.int32), floats(), floats(), floats())
    stages = list(found.seconds)
    assert stages[0] == "trace" and "promote_locals" in stages and stages[-2:] == ["emit_llvm", "machine_code"]
    assert all(seconds >= 0 for seconds in found.seconds.values()) and found.loops[0].checks
    assert str(found).startswith(f"kernel permute for {found.target}\n")


def test_methods_and_mistakes(eight_lanes):
    @qd.data_oriented
    class Filler:
        @qd.kernel
        def fill(self, x: Array):
            for i in x:
                x[i] = 1

    filler = Filler()
    assert filler.fill.explain(floats()).loops == Filler.fill.explain(filler, x=floats()).loops
    assert filler.fill.explain(x=floats()).loops[0].lanes == 8
    with pytest.raises(qd.QuadrantsSyntaxError, match="missing"):
        permute.explain(floats())


@pytest.mark.parametrize("checked", [True, False])
def test_walks_down_a_tree_share_their_waits_for_loads(checked):
    qd.init(arch=qd.cpu, check_out_of_bound=checked)
    ints, reals = qd.types.ndarray(qd.i32, 1), qd.types.ndarray(qd.f32, 1)

    @qd.kernel
    def descend(child: ints, feature: ints, threshold: reals, x: qd.types.ndarray(qd.f32, 2), leaves: ints):
        for i in leaves:
            node = 0
            while child[node] != 0:
                node = child[node] + (1 if x[i, feature[node]] > threshold[node] else 0)
            leaves[i] = node

    child, feature, leaves = np.zeros((3, 64), np.int32)
    assert descend.explain(child, feature, floats(), floats().reshape(8, 8), leaves).loops[0].lanes > 1
