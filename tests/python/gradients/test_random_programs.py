"""Seeded programs with all kinds of control flow: reverse mode, a tape, forward mode and finite differences agree."""

import random
import runpy

import numpy as np
import pytest

import quadrants as qd

SIZE = 19


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.lines = []
        self.names = 0

    def index(self, counters, extent):
        return f"({self.rng.choice(counters)} * {self.rng.randint(1, 3)} + {self.rng.randint(0, 5)}) % {extent}"

    def place(self, counters):
        return self.rng.choice([*"abcabc", f"small[{self.index(counters, 3)}]", f"large[{self.index(counters, 18)}]"])

    def value(self, counters, depth=2):
        if depth == 0:
            outer = ["w[None]", "shared", f"x[{self.index(counters, SIZE)}]", f"{self.rng.uniform(-1, 1):.3f}"]
            return self.rng.choice([self.place(counters), self.rng.choice(outer)])
        form = self.rng.choice(
            [
                "qd.sin({} + {})",
                "qd.tanh({} * {})",
                "({} - 0.5 * {})",
                "{} / (1.5 + {} ** 2)",
                "qd.max({}, {})",
                "qd.sqrt(1 + abs({})) * qd.cos({})",
                "({} if {} > 0.1 else a)",
                "qd.atan2({}, 2 + qd.exp(-({}) ** 2))",
            ]
        )
        return form.format(self.value(counters, depth - 1), self.value(counters, self.rng.randrange(depth)))

    def condition(self, counters):
        return self.rng.choice([f"{self.value(counters, 1)} < 0.2137", f"{self.index(counters, 3)} == 1"])

    def block(self, indent, counters, depth, in_loop):
        def line(text, more=0):
            self.lines.append("    " * (indent + more) + text)

        for _ in range(self.rng.randint(2, 3)):
            kinds = ["set", "set", "add", "output"] + ["if", "for", "while"] * (depth > 0) + ["jump"] * in_loop
            kind, name = self.rng.choice(kinds), f"k{self.names}"
            self.names += 1
            if kind in ("set", "add"):
                line(f"{self.place(counters)} {'=' if kind == 'set' else '+= 0.3 *'} qd.sin({self.value(counters)})")
            elif kind == "output":
                line(f"out[{self.index(counters, SIZE)}] += {self.value(counters)}")
            elif kind == "jump":
                line(f"if {self.condition(counters)}:")
                line(self.rng.choice(["break", "continue"]), 1)
            elif kind == "if":
                for header in (f"if {self.condition(counters)}:", "else:")[: self.rng.randint(1, 2)]:
                    line(header)
                    self.block(indent + 1, counters, depth - 1, in_loop)
            elif kind == "for":
                line(f"for {name} in range({self.rng.choice(['3', '6', 'n', '1, 9, 3', self.index(counters, 5)])}):")
                self.block(indent + 1, [*counters, name], depth - 1, True)
            else:
                line(f"{name} = 0")
                line(f"while {name} < 4 and ({name} < 1 or {self.condition(counters)}):")
                line(f"{name} += 1", 1)
                self.block(indent + 1, [*counters, name], depth - 1, True)

    def program(self, stages):
        self.lines += [
            "import quadrants as qd",
            "@qd.kernel",
            "def program(x: qd.template(), w: qd.template(), out: qd.template(), loss: qd.template(), n: int):",
            "    shared = qd.sin(w[None])",
        ]
        for _ in range(stages):
            self.lines += [
                "    total = 0.0",
                f"    qd.loop_config(serialize={self.rng.random() < 0.25})",
                "    for i in x:",
                "        a, b, c = x[i], w[None] * 0.5, shared + 0.25",
                "        small = qd.Vector([b, 0.1, a * a])",
                "        large = qd.Vector([a * (0.11 * k - 0.97) for k in range(18)])",
            ]
            self.block(2, ["i"], 2, False)
            self.lines += [
                "        total += qd.sin(a + b * c) + small[i % 3] * large[i % 18]",
                "    shared = qd.cos(0.1 * total + shared)",
            ]
        return "\n".join([*self.lines, "    for i in out:", "        loss[None] += qd.sin(out[i]) + shared * x[i]", ""])


def check(seed, folder, stages):
    (path := folder / f"program{seed}.py").write_text(Writer(seed).program(stages))
    program = runpy.run_path(str(path))["program"]
    x, w, out, loss = (qd.field(qd.f64, shape, needs_grad=True, needs_dual=True) for shape in (SIZE, (), SIZE, ()))
    start, direction = np.random.default_rng(seed).uniform(-1, 1, (2, SIZE))
    w[None] = 0.7

    def run(at=start):
        x.from_numpy(at)
        out.fill(0)
        loss.fill(0)
        program(x, w, out, loss, 5)
        return loss[None]

    slope = (run(start + 1e-6 * direction) - run(start - 1e-6 * direction)) / 2e-6
    value = run()
    loss.grad.fill(1)
    program.grad(x, w, out, loss, 5)
    by_hand = x.grad.to_numpy(), w.grad[None]
    assert by_hand[0] @ direction == pytest.approx(slope, rel=1e-5, abs=1e-6)

    with qd.ad.Tape(loss):
        run()
    np.testing.assert_allclose(x.grad.to_numpy(), by_hand[0], rtol=1e-9, atol=1e-10)
    assert (loss[None], w.grad[None]) == pytest.approx((value, by_hand[1]))

    with qd.ad.FwdMode(loss, x, direction):
        run()
    assert (loss[None], loss.dual[None]) == pytest.approx((value, by_hand[0] @ direction), rel=1e-9, abs=1e-10)
    with qd.ad.FwdMode(loss, w):
        run()
    assert loss.dual[None] == pytest.approx(by_hand[1], rel=1e-9, abs=1e-10)


@pytest.mark.qd(default_fp=qd.f64)
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.full)])
def test_all_modes_agree(seed, tmp_path):
    check(seed, tmp_path, stages=1)


@pytest.mark.qd(include=["cpu"], default_fp=qd.f64)
@pytest.mark.parametrize("seed", [*range(2, 6), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(6, 14))])
def test_all_modes_agree_on_more_programs(seed, tmp_path):
    check(seed, tmp_path, stages=2)
