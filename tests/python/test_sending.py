"""Kernels, fused functions and containers reach other processes, from `__main__` too."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import quadrants as qd

cloudpickle = pytest.importorskip("cloudpickle")

DEFINITIONS = """
from __future__ import annotations
import dataclasses, multiprocessing, pickle, sys
import cloudpickle, numpy as np
import quadrants as qd
from quadrants.math import vec2

Line = qd.types.ndarray(float, 1)
SCALE = 3

@qd.dataclass
class Ball:
    mass: float

    @qd.func
    def double(ball):
        ball.mass *= 2

@dataclasses.dataclass
class Given:
    shift: float

@qd.real_func
def factorial(n: int) -> int:
    return 1 if n < 2 else n * factorial(n - 1)

@qd.kernel
def scale(x: Line, given: Given) -> float:
    for i in x:
        pair: vec2 = [x[i], given.shift]
        ball = Ball(pair.sum())
        ball.double()
        x[i] = ball.mass * SCALE + factorial(3)
    return 0.1

@qd.fuse
def shifted(x):
    return x + SCALE

@qd.data_oriented
class Counter:
    STEP = 5

    def __init__(self):
        self.count = qd.field(int, ())

    @qd.kernel
    def advance(self) -> int:
        self.count[None] += Counter.STEP
        return self.count[None]

def task(kernel, fused, x, counter):
    tenth = kernel(x, Given(1.0))
    return tenth, np.asarray(fused(x)).tolist(), counter.advance()

def arguments():
    qd.init(default_fp=qd.f64, log_level="warn")
    x, counter = qd.ndarray(float, 2), Counter()
    x.from_numpy(np.array([1, 2]))
    counter.advance()
    return scale, shifted, x, counter
"""
# ((x + 1) * 2) * 3 + 3! + 3. An exact tenth shows that the worker computes in f64.
EXPECTED = "(0.1, [21.0, 27.0], 10)"


def run(folder, source):
    (folder / "main.py").write_text(source)
    done = subprocess.run([sys.executable, "main.py"], cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1:]


def test_multiprocessing(tmp_path):
    ending = """
    if __name__ == "__main__":
        given = arguments()
        assert pickle.loads(pickle.dumps(given[:2])) == given[:2]
        results = set()
        for method in "spawn", "fork":
            with multiprocessing.get_context(method).Pool(1) as pool:
                results.add(str(pool.apply_async(task, given).get(100)))
        print(*results)
    """
    assert run(tmp_path, DEFINITIONS + textwrap.dedent(ending)) == [EXPECTED]


def test_by_value_to_a_process_that_lacks_the_file(tmp_path):
    ending = """
    given = arguments()
    total, loss = qd.field(float, (), needs_grad=True), qd.field(float, (), needs_grad=True)

    @qd.kernel
    def add():
        total[None] += 2

    @qd.kernel
    def square():
        loss[None] = total[None] ** 2

    def shares_its_globals():
        add(), add()
        loss.grad[None] = 1
        return total

    open("task", "wb").write(cloudpickle.dumps((task, given, shares_its_globals, square.grad)))
    """
    run(tmp_path, DEFINITIONS + textwrap.dedent(ending))
    receiver = """
    import pickle, cloudpickle
    task, given, shares_its_globals, reverse = pickle.load(open("task", "rb"))
    given = pickle.loads(cloudpickle.dumps(given))  # As a scheduler passes it on.
    total = shares_its_globals()
    reverse()
    print(task(*given), total[None], total.grad[None])
    """
    assert run(tmp_path, textwrap.dedent(receiver)) == [f"{EXPECTED} 4.0 8.0"]


def test_a_local_kernel_takes_its_closure_and_its_lines(qd_arch):
    table = qd.field(qd.i32, 2)
    table.from_numpy(np.array([7, 8]))

    @qd.kernel
    def look_up(i: qd.i32 = 1) -> qd.i32:
        return table[i]

    copy = cloudpickle.loads(cloudpickle.dumps(look_up))
    table.fill(0)
    assert (copy(), look_up(), copy.__qualname__) == (8, 0, look_up.__qualname__)
    with pytest.raises(IndexError, match=rf"(?s){os.path.basename(__file__)}.*return table\[i\]"):
        copy(2)


def test_a_kernel_keeps_its_options(qd_arch):
    @qd.kernel(graph=True, checkpoints=True)
    def pausing(flag: qd.types.ndarray()):
        with qd.checkpoint(7, yield_on=flag):
            for _ in range(1):
                flag[None] = 1

    assert cloudpickle.loads(cloudpickle.dumps(pausing))(qd.ndarray(qd.i32, ())).checkpoint == 7
