"""arch=qd.python. `./dev test --arch python` also runs the tests of the language there."""

import bdb
import concurrent.futures
import dataclasses
import gc
import os
import subprocess
import sys
import textwrap
import traceback
import tracemalloc

import numpy as np
import pytest

import quadrants as qd

Array = qd.types.ndarray()
Pair = qd.types.struct(count=qd.i32, at=qd.math.vec2)


@pytest.fixture(autouse=True)
def stepping(monkeypatch):
    monkeypatch.delenv("QD_ARCH", raising=False)
    qd.init(qd.python, enable_fallback=False)
    yield
    qd.reset()


@pytest.fixture
def stops(monkeypatch):
    """The function and the variables at each breakpoint()."""
    seen = []
    monkeypatch.setattr(
        sys, "breakpointhook", lambda: seen.append((sys._getframe(1).f_code.co_name, dict(sys._getframe(1).f_locals)))
    )
    return seen


@qd.func
def bump(value: qd.template(), by):
    value += by
    if by > 1:
        breakpoint()
        return value
    return 0.5


@qd.kernel
def walk(x: Array) -> qd.f32:
    total = 0.0
    pair = Pair(1, [2, 3])
    for i in x:
        total += bump(pair.count, x[i])
    breakpoint()
    return total


def test_breakpoints_see_plain_variables(stops):
    x = np.array([1, 2], np.int32)
    assert walk(x) == 4.5
    (inner, of_func), (outer, of_kernel) = stops
    assert (inner, of_func["value"], of_func["by"]) == ("bump", 4, 2)
    assert (outer, of_kernel["i"], of_kernel["pair"].count, of_kernel["pair"].at.to_list()) == ("walk", 1, 4, [2, 3])
    assert repr(of_kernel["total"]) == repr(np.float32(4.5)) and of_kernel["x"] is x


def test_a_tracer_sees_the_users_lines_and_no_others(stops):
    lines, first = [], bump.__wrapped__.__code__.co_firstlineno

    def tracer(frame, event, _):
        if lines or frame.f_code.co_name == "walk":
            lines.append((frame.f_code.co_name, event, frame.f_lineno - first))
            return tracer

    previous = sys.gettrace()
    sys.settrace(tracer)
    try:
        walk(np.array([1], np.int32))
    finally:
        sys.settrace(previous)
    inside = lines[: lines.index(("walk", "line", 15))]
    assert [line for _, event, line in inside if event == "line"] == [11, 12, 13, 14, 2, 3, 6, 13]
    assert {name for name, _, _ in inside} == {"walk", "bump"}


def test_pdb_steps_prints_and_stops_on_a_condition(tmp_path):
    source = """
    import quadrants as qd
    qd.init(qd.python)
    grid = qd.field(qd.i32, 4)

    @qd.func
    def square(n):
        return n * n

    @qd.kernel
    def fill():
        breakpoint()
        for i in grid:
            grid[i] = square(i + 1)

    fill()
    """
    (tmp_path / "program.py").write_text(textwrap.dedent(source))
    commands = "break 14, i == 2\ncontinue\np grid.to_numpy().tolist(), int(i)\nstep\nstep\np int(n)\nquit\ny\n"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONBREAKPOINT"}
    done = subprocess.run(
        [sys.executable, "program.py"], cwd=tmp_path, env=environment, input=commands, capture_output=True, text=True
    )
    assert "([1, 4, 0, 0], 2)" in done.stdout, done.stdout + done.stderr
    assert "(8)square()\n-> return n * n\n(Pdb) 3\n" in done.stdout
    assert "CompilationError" not in done.stderr


def test_quitting_a_debugger_is_no_compile_error(monkeypatch):
    def leave():
        raise bdb.BdbQuit

    monkeypatch.setattr(sys, "breakpointhook", leave)
    with pytest.raises(bdb.BdbQuit):
        walk(np.array([2], np.int32))


def test_a_failure_ends_at_the_users_frame():
    @qd.func
    def quotient(a, b):
        return a // b

    @qd.kernel
    def divide(x: Array):
        for i in x:
            x[i] = quotient(12, x[i])

    x = np.array([3, 0, 4], np.int32)
    with pytest.raises(ZeroDivisionError, match=r"(?s)in divide.*in quotient.*a // b") as caught:
        divide(x)
    *_, (outer, _), (inner, _) = traceback.walk_tb(caught.value.__traceback__)
    assert (outer.f_locals["i"], inner.f_code.co_name, inner.f_locals["b"], x.tolist()) == (1, "quotient", 0, [4, 0, 4])


def test_bounds_are_checked_whatever_the_options():
    @qd.kernel
    def write(x: Array):
        x[5] = 1

    qd.init(qd.python, check_out_of_bound=False)
    with pytest.raises(IndexError, match="index 5 is out of bounds for axis 0 of 'x', whose extent is 2"):
        write(np.zeros(2))
    with pytest.raises(ValueError, match="read-only"):
        write(np.broadcast_to(0.0, 9))


def test_numbers_follow_the_languages_rules():
    @qd.func
    def first_or_half(a):
        if a > 0:
            return 1
        return 0.5

    @qd.kernel
    def compute(a: qd.i32) -> tuple[qd.i64, qd.f64, qd.f64, qd.f64, qd.f64, qd.i64]:
        whole = 0
        whole = a / 2
        chosen = 1 if a > 0 else 0.5
        chosen += 0.25
        returned = first_or_half(a)
        returned += 0.25
        return a * 2**30, a * 0.1, whole, chosen, returned, qd.cast(a * 1e30, qd.i32)

    assert compute(7) == (-(2**30), float(np.float32(7) * np.float32(0.1)), 3, 1.25, 1.25, 2**31 - 1)


def test_python_can_be_called_with_run_time_values():
    order = []

    @qd.kernel
    def visit() -> qd.f32:
        for i, j in qd.ndrange(2, 2, axes=(1, 0)):
            order.append((i, j))
        half = 0.5
        return np.arcsinh(float(half) * 0 + half)

    assert visit() == pytest.approx(np.arcsinh(0.5))
    assert order == [(0, 0), (1, 0), (0, 1), (1, 1)]


@dataclasses.dataclass
class Cloud:
    points: qd.types.NDArray[qd.math.vec3, 1]
    lift: qd.f32


@qd.real_func
def fibonacci(n: qd.i32) -> qd.i32:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_it_agrees_with_compiled_code_on_random_numbers_structs_and_the_library(capfd):
    def results(arch):
        qd.init(arch, fast_math=False, random_seed=5, log_level="warn")
        pairs, cloud = Pair.field(shape=(2, 3), offset=(-1, 4)), Cloud(qd.Vector.ndarray(3, qd.f32, 5), 2.0)

        @qd.kernel
        def mix(cloud: Cloud, window: qd.BufferView) -> Pair:
            pairs.at.fill(qd.random())
            for I in qd.grouped(pairs):
                pairs[I].count = qd.random(qd.i32) + fibonacci(I[1])
            for i in range(4, 0, -2):
                cloud.points[i] = qd.math.vec3(qd.random(), qd.random(), cloud.lift).normalized()
            window[1].yx += qd.svd(qd.Matrix([[3.0, 0.0], [0.0, qd.random()]]))[1].trace()
            print(f"{window[1]:.2f}", pairs[0, 5])
            return pairs[-1, 6]

        return [mix(cloud, cloud.points[1:3]).to_dict(), pairs.to_numpy(), cloud.points.to_numpy(), capfd.readouterr()]

    capfd.readouterr()
    np.testing.assert_equal(results(qd.python), results(qd.cpu))


def test_a_long_run_keeps_nothing():
    @qd.kernel
    def count(n: qd.i32, x: Array) -> qd.i32:
        total = 0
        for i in range(n):
            total += len(x.shape) + x[0]
        return total

    count(1, np.ones(1, np.int32))
    tracemalloc.start()
    assert count(1500, np.ones(1, np.int32)) == 3000
    gc.collect()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


def test_gradients_and_fused_functions_are_compiled():
    x, loss = qd.field(float, (), needs_grad=True), qd.field(float, (), needs_grad=True)

    @qd.kernel
    def cube():
        loss[None] += x[None] ** 3

    x[None] = 2
    with qd.ad.Tape(loss):
        cube()
    assert (loss[None], x.grad[None], qd.ops.add(np.ones(1), 2)[0]) == (8, 12, 3)


def test_threads_run_kernels_at_once():
    @qd.kernel
    def triangle(n: qd.i32) -> qd.i32:
        total = 0
        for i in range(n + 1):
            total += i
        return total

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(triangle, range(200, 208))) == [n * (n + 1) // 2 for n in range(200, 208)]


def test_tensors_are_borrowed_as_a_compiled_kernel_borrows_them():
    torch = pytest.importorskip("torch")

    @qd.kernel
    def copy(source: Array, to: Array):
        for i in to:
            to[i] = source[i] + source.grad[i]

    source, to = torch.tensor([1.0, 2.0], requires_grad=True), torch.zeros(4, dtype=torch.bfloat16)
    source.grad = torch.tensor([10.0, 20.0])
    copy(source, to[::2])
    assert (to.tolist(), source._version, to._version) == ([11, 0, 22, 0], 0, 1)


def test_a_graph_runs_in_order(stops):
    @qd.kernel(graph=True)
    def nested(x: Array, outer: Array, inner: Array):
        while qd.graph.do_while(outer):
            inner[None] = 2
            while qd.graph.do_while(inner):
                inner[None] -= 1
                with qd.graph.parallel_context():
                    with qd.graph.parallel():
                        for i in x:
                            x[i] += i
                    with qd.graph.parallel():
                        breakpoint()
            outer[None] -= 1

    x = np.zeros(2, np.int32)
    nested(x, np.array(3, np.int32), np.array(0, np.int32))
    assert (x.tolist(), len(stops)) == ([0, 6], 6)
