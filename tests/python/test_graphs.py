"""`graph=True`, `do_while` and parallel sections."""

import dataclasses
import signal
import threading

import numpy as np
import pytest

import quadrants as qd
from quadrants.lang import state

Array = qd.types.ndarray()
Flag = qd.types.ndarray(qd.i32, ndim=0)


def on_device(values, dtype=qd.i32):
    values = np.asarray(values, dtype.numpy)
    array = qd.ndarray(dtype, values.shape)
    array.from_numpy(values)
    return array


def smoothing(graph):
    @qd.kernel(graph=graph)
    def smooth(x: Array, y: Array, shift: qd.i32):
        for i in x:
            y[i] = x[i] + x[(i + 1) % x.shape[0]]
        for i in x:
            x[i] = y[(i + shift) % x.shape[0]] % 1000 + (qd.random(qd.i32) & 7)

    return smooth


def test_a_graph_changes_no_result_while_its_arguments_change(qd_arch):
    results = []
    for graph in (False, True):
        qd.init(qd_arch, random_seed=3)
        smooth = smoothing(graph)
        pairs = [(on_device(np.arange(n)), on_device(np.zeros(n))) for n in (5, 700, 5)]
        for shift in range(8):
            smooth(*pairs[shift % 3], shift // 2)
        results.append(np.concatenate([x.to_numpy() for x, _ in pairs]))
    np.testing.assert_array_equal(*results)


@qd.kernel(graph=True)
def count_down(x: Array, rounds: Flag):
    while qd.graph.do_while(rounds):
        for i in x:
            x[i] += i
        rounds[()] = qd.max(rounds[()] - 1, 0)


def test_the_body_runs_at_least_once(qd_arch):
    for rounds, size in [(0, 3), (1, 300), (7, 300), (100, 2), (4, 0)]:
        x, flag = np.zeros(size, np.int32), on_device(rounds)
        count_down(x, flag)
        np.testing.assert_array_equal(x, np.arange(size) * max(rounds, 1))
        assert flag[None] == 0


def test_any_value_but_zero_repeats_and_a_flag_may_be_on_the_host(qd_arch):
    @qd.kernel(graph=True)
    def shift_out(bits: Flag) -> qd.i32:
        rounds = 0
        while qd.graph_do_while(condition=bits):
            bits[None] <<= 4
            rounds += 1
        return rounds

    assert shift_out(np.array(-256, np.int32)) == 6


@qd.func
def total_of(x: Array):
    total = 0
    for i in x:
        total += x[i]
    return total


def test_variables_last_from_round_to_round_and_loops_stay_parallel(qd_arch):
    @qd.kernel(graph=True)
    def grow(x: Array, again: Flag, limit: qd.i32) -> tuple[qd.i32, qd.i32]:
        history, step = qd.Vector([0, 0]), 1
        fixed = x[0] * 2
        while qd.graph.do_while(again):
            for i in x:
                x[i] += step + fixed
            history = qd.Vector([history[1], total_of(x)])
            step *= 2
            again[()] = history[1] < limit
        return history[0], history[1]

    x, totals, step = np.arange(1, 201), [0], 1
    while totals[-1] < 90_000:
        x, step = x + step + 2, step * 2
        totals.append(x.sum())
    arguments = on_device(np.arange(1, 201)), on_device(0), 90_000
    assert grow(*arguments) == tuple(totals[-2:])
    assert [loop.kind for loop in grow.explain(*arguments).loops if loop.kind != "none"] == ["parallel"] * 2


@qd.kernel(graph=True)
def nested(log: Array, outer: Flag, inner: Flag):
    at = 0
    while qd.graph.do_while(outer):
        inner[()] = outer[()]
        while qd.graph.do_while(inner):
            for _ in range(1):
                log[at] = 10 * outer[()] + inner[()]
            at += 1
            inner[()] -= 1
        outer[()] -= 1
    while qd.graph.do_while(inner):
        log[at] = 99


def test_loops_nest_and_follow_each_other(qd_arch):
    for _ in range(2):
        log = qd.ndarray(qd.i32, 8)
        nested(log, on_device(3), on_device(0))
        assert log.to_numpy().tolist() == [33, 32, 31, 22, 21, 11, 99, 0]


@pytest.mark.filterwarnings("error")
def test_a_loop_of_one_iteration_is_no_race(qd_arch):
    @qd.kernel(graph=True)
    def tripled(left: Flag) -> qd.i32:
        product = 1
        while qd.graph.do_while(left):
            for _ in range(1):
                left[()] = left[()] - 1
            for _ in range(1):
                product = product * 3
        return product

    assert tripled(on_device(4)) == 81


def test_a_flag_may_be_a_member_or_a_field(qd_arch):
    @dataclasses.dataclass
    class State:
        left: Flag

    @qd.data_oriented
    class Solver:
        def __init__(self):
            self.left, self.field = on_device(2), qd.field(qd.i32, ())

        @qd.kernel(graph=True)
        def run(self, state: State) -> qd.i32:
            rounds = 0
            for flag in qd.static([self.left, state.left, self.field]):
                while qd.graph.do_while(flag):
                    flag[None] -= 1
                    rounds += 1
            return rounds

    solver = Solver()
    solver.field[None] = 40
    assert solver.run(State(on_device(300))) == 342


def test_algorithms_run_in_a_loop(qd_arch):
    @qd.kernel(graph=True)
    def stir(keys: Array, spare: Array, scratch: Array, left: Flag):
        while qd.graph.do_while(left):
            for i in keys:
                keys[i] = (keys[i] * 37 + i) % 1001
            qd.algorithms.sort(keys, spare, keys, spare, scratch, keys.shape[0], qd.i32, False, 32, 2)
            left[()] -= 1

    expected = np.arange(300)
    keys, scratch = on_device(expected), qd.ndarray(qd.u32, qd.algorithms.sort_scratch_slots(300, 2))
    stir(keys, qd.ndarray(qd.i32, 300), scratch, on_device(3))
    for _ in range(3):
        expected = np.sort((expected * 37 + np.arange(300)) % 1001)
    np.testing.assert_array_equal(keys.to_numpy(), expected)


def test_each_round_draws_other_numbers(qd_arch):
    @qd.kernel(graph=True)
    def draw(out: Array, left: Flag):
        while qd.graph.do_while(left):
            left[()] -= 1
            out[left[()], 0] = qd.random(qd.i64)
            for i in range(1, 20):
                out[left[()], i] = qd.random(qd.i64)

    out = qd.ndarray(qd.i64, (10, 20))
    draw(out, on_device(10))
    assert len(np.unique(out.to_numpy())) == 200


def test_a_failure_ends_the_loop_and_keeps_its_output(qd_arch, capsys):
    @qd.kernel(graph=True)
    def endless(x: Array, rounds: Flag, last: qd.i32):
        while qd.graph.do_while(rounds):
            print(rounds[()])
            for i in x:
                assert rounds[()] < last or i != 5, f"round {rounds[()]}"
            rounds[()] += 1

    for last in (3, 2):
        rounds = on_device(1)
        with pytest.raises(qd.QuadrantsAssertionError, match=f"round {last}$"):
            endless(qd.ndarray(qd.i32, 300), rounds, last)
        assert rounds[None] == last
        assert capsys.readouterr().out.split() == [str(n) for n in range(1, last + 1)]


def test_a_failure_in_a_graph_cancels_the_rest(qd_arch):
    @qd.kernel(graph=True)
    def two_steps(x: Array, at: qd.i32):
        for i in range(2):
            x[i + at] = 1
        for i in x:
            x[i] += 10

    x = qd.ndarray(qd.i32, 4)
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        two_steps(x, 3)
        qd.sync()
    assert x.to_numpy().max() <= 1
    x.fill(0)
    two_steps(x, 1)
    assert x.to_numpy().tolist() == [10, 11, 11, 10]


@pytest.mark.qd(include=[qd.cpu, qd.amdgpu])
def test_ctrl_c_ends_a_loop_that_the_host_steers(request):
    @qd.kernel(graph=True)
    def spin(flag: Flag):
        while qd.graph.do_while(flag):
            pass

    spin(on_device(0))
    flag = on_device(1)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # It is ignored in a background job.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        spin(flag)
    timer.join()
    spin(on_device(0))


@qd.kernel(graph=True)
def sums(x: Array, out: Array, count: qd.template(), culprit: qd.i32):
    scale = x[1]
    with qd.graph.parallel_context():
        for k in qd.static(range(count)):
            if qd.static(k != 1):
                with qd.graph.parallel():
                    total = 0
                    for i in x:
                        assert k * 1000 + i != culprit, f"section {k}"
                        total += x[i] * (scale + k)
                    out[k] = total
    for i in out:
        out[i] += 1


@pytest.mark.parametrize("count", [3, 18])
def test_sections_join(qd_arch, count):
    x, out = on_device(np.arange(600)), qd.ndarray(qd.i32, count)
    with pytest.raises(qd.QuadrantsAssertionError, match=r"section 2$"):
        sums(x, out, count, 2300)
        qd.sync()
    out.fill(0)
    sums(x, out, count, -1)
    assert out.to_numpy().tolist() == [1 if k == 1 else np.arange(600).sum() * (1 + k) + 1 for k in range(count)]


def test_sections_that_share_a_variable_run_in_order(qd_arch):
    @qd.kernel(graph=True)
    def shared(x: Array, left: Flag) -> qd.i32:
        digits = x[0]
        while qd.graph.do_while(left):
            with qd.graph.parallel_context():
                with qd.graph.parallel():
                    digits = digits * 10 + 1
                with qd.graph.parallel():
                    digits = digits * 10 + 2
            left[()] -= 1
        return digits

    assert shared(on_device([7]), on_device(2)) == 71212


def test_a_graph_with_sections_is_differentiated(qd_arch):
    @qd.kernel(graph=True)
    def powers(x: Array, y: Array):
        with qd.graph.parallel_context():
            with qd.graph.parallel():
                y[0] = x[0] ** 2
            with qd.graph.parallel():
                y[1] = x[0] ** 3

    x, y = qd.ndarray(qd.f32, 1, needs_grad=True), qd.ndarray(qd.f32, 2, needs_grad=True)
    x.fill(2)
    y.grad.fill(1)
    powers.grad(x, y)
    assert x.grad[0] == 2 * 2 + 3 * 2**2
    with pytest.raises(qd.QuadrantsSyntaxError, match="a do_while cannot be differentiated"):
        count_down.grad(x, on_device(1))


def test_a_module_holds_the_loops(qd_arch, tmp_path):
    arguments = qd.ndarray(qd.i32, 8), on_device(2), on_device(0)
    qd.aot.export(tmp_path / "loops.qdm", {"nested": (nested, arguments)}, state.program.runtime.target)
    qd.aot.load(tmp_path / "loops.qdm")["nested"](*arguments)
    assert arguments[0].to_numpy().tolist() == [22, 21, 11, 99, 0, 0, 0, 0]


def test_both_caches_keep_the_loops(caching):
    def run(graph):
        @qd.kernel(graph=graph, fastcache=True)
        def double(x: Array, left: Flag):
            while qd.graph.do_while(left):
                for i in x:
                    x[i] *= 2
                left[()] -= 1

        qd.init(qd.cpu)
        x = on_device([1, 3])
        double(x, on_device(4))
        assert x.to_numpy().tolist() == [16, 48]
        return double.src_ll_cache_observations.cache_loaded, double.fe_ll_cache_observations.cache_hit

    assert [run(True), run(True)] == [(False, False), (True, True)]
    with pytest.raises(qd.QuadrantsSyntaxError, match="needs @qd.kernel.graph=True"):
        run(False)


LOOP = "while qd.graph.do_while(flag):"
CONTEXT, SECTION = "with qd.graph.parallel_context():", "with qd.graph.parallel():"
CHECKPOINT, STREAM = "with qd.checkpoint(1, yield_on=flag):", "with qd.stream_parallel():"
GRAPH, BOTH = "graph=True", "graph=True, checkpoints=True"
# The options, the message, and the lines. Each that ends in a colon holds the rest, and `<` goes back to the top.
MISTAKES = [
    ("", "needs @qd.kernel(graph=True)", [LOOP, "pass"]),
    ("", "needs @qd.kernel(graph=True)", [CONTEXT, SECTION, "pass"]),
    (GRAPH, "cannot be inside a run-time branch or loop", ["for i in x:", LOOP, "pass"]),
    (GRAPH, "cannot be inside a run-time branch or loop", ["if x[0]:", LOOP, "pass"]),
    (GRAPH, "must be a whole i32 array of rank 0", ["while qd.graph.do_while(x):", "pass"]),
    (GRAPH, "must be a whole i32 array of rank 0", ["while qd.graph.do_while(flag[()]):", "pass"]),
    (GRAPH, "missing a required argument", ["while qd.graph.do_while():", "pass"]),
    (GRAPH, "must be the whole condition", ["while qd.graph.do_while(flag) and x[0]:", "pass"]),
    (GRAPH, "`break` cannot leave a do_while", [LOOP, "if x[0]:", "break"]),
    (GRAPH, "`return` cannot leave a do_while", [LOOP, "return"]),
    (GRAPH, "holds only `with qd.graph.parallel():`", [CONTEXT, "x[0] = 1"]),
    (GRAPH, "must be inside a parallel context", [SECTION, "pass"]),
    (GRAPH, "cannot be inside a parallel section", [CONTEXT, SECTION, LOOP, "pass"]),
    (GRAPH, "cannot be inside a parallel section", [CONTEXT, SECTION, CONTEXT, "pass"]),
    (BOTH, "cannot be inside a parallel section", [CONTEXT, SECTION, CHECKPOINT, "pass"]),
    (GRAPH, "takes one item, and no `as`", ["with qd.graph.parallel_context() as c:", "pass"]),
    (GRAPH, "needs @qd.kernel(graph=True, checkpoints=True)", [CHECKPOINT, "pass"]),
    ("checkpoints=True", "needs graph=True", [CHECKPOINT, "pass"]),
    (BOTH, "cannot be inside another", [CHECKPOINT, CHECKPOINT.replace("1", "2"), "pass"]),
    (BOTH, "has the label 1 already", [CHECKPOINT, "pass", "<", CHECKPOINT, "pass"]),
    (BOTH, "holds only loops and calls", [CHECKPOINT, "x[0] = 1"]),
    (BOTH, "missing a required argument: 'yield_on'", ["with qd.checkpoint(1):", "pass"]),
    (BOTH, "label must be a static", [CHECKPOINT.replace("1", "x[0]"), "pass"]),
    (
        BOTH,
        "the variable 'n' is set in code that a resumed launch skips",
        ["n = 0", "for i in x:", "x[i] = 1", "n += 1", "<", CHECKPOINT, "for i in x:", "x[i] = n"],
    ),
    ("", "no other statements at its top level", [STREAM, "pass", "<", "x[0] = 1"]),
    ("", "cannot be inside a parallel section", [STREAM, STREAM, "pass"]),
    (GRAPH, "cannot be used with graph=True", [STREAM, "pass"]),
]


@pytest.mark.parametrize(("options", "message", "lines"), MISTAKES)
def test_mistakes(tmp_path, options, message, lines):
    text, depth = f"@qd.kernel({options})\ndef wrong(x: Array, flag: Flag):\n", 1
    for line in lines:
        text += "" if line == "<" else "    " * depth + line + "\n"
        depth = 1 if line == "<" else depth + line.endswith(":")
    (path := tmp_path / "wrong.py").write_text(text)
    qd.init(qd.cpu)
    with pytest.raises(qd.QuadrantsSyntaxError) as error:
        exec(compile(text, path, "exec"), names := dict(globals()))
        names["wrong"](on_device([0]), on_device(0))
    assert message in str(error.value) and 'wrong.py", line' in str(error.value)
