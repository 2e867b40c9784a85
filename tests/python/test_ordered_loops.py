"""Small random loop nests whose iterations may depend on each other in any way.

On one thread, and when serialised, they must do just what Python does. So any wrong claim of independence shows.
"""

import random
import runpy

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.filterwarnings("ignore:configure is not a func:SyntaxWarning")

QUICK_SEEDS = 6
KERNELS_PER_SEED = 40
SEEDS = [pytest.param(seed, marks=[pytest.mark.full] * (seed >= QUICK_SEEDS)) for seed in range(60)]
N, M = 37, 19


class Nest:
    def __init__(self, rng):
        self.rng = rng

    def index(self, counters):
        """An index from 0 to 2000."""
        x, y = self.rng.choice(counters), self.rng.choice(counters)
        k = self.rng.randrange(3)
        usual = [x] * 8 + [f"{x} + {k}", f"2 * {x} + {k}", f"{x} + m", str(k), f"{x} * m + {y}", f"{x} * n + {y}"]
        edges = [f"max({x} - {k}, 0)", f"min({x} + {k}, m - 1)", f"({x} + n - {k}) % n", f"({x} + {k}) % m"]
        return self.rng.choice([*usual, *edges, f"n - {x}", f"{x} // 2"])

    def element(self, counters, arrays="aabbp"):
        array = self.rng.choice(arrays)
        if array != "p":
            return f"{array}[{self.index(counters)}]"
        return f"p[{self.index(counters)}, {self.rng.choice([0, 1, 2, f'{counters[-1]} % 3'])}]"

    def value(self, counters):
        terms = [self.rng.choice([self.element(counters, "abccp")] * 3 + [*counters, "s"]) for _ in range(2)]
        return f"({terms[0]} {self.rng.choice('+-^')} {terms[1]}) & 255"

    def condition(self, counters):
        left = self.rng.choice([*counters, self.element(counters, "ac")])
        return (
            f"{left} {self.rng.choice(['<', '>', '<=', '>=', '==', '!='])} {self.rng.choice([0, 3, 17, 'm', 'n - 2'])}"
        )

    def block(self, counters, depth):
        lines = []
        for _ in range(self.rng.randint(1, 2)):
            kind = self.rng.randrange(7 if depth else 4)
            if kind < 2:
                lines.append(
                    f"{self.element(counters)} {self.rng.choice(['=', '=', '+=', '^='])} {self.value(counters)}"
                )
            elif kind < 4:
                lines.append(
                    self.rng.choice(["s += {}", "s -= {}", "s = max(s, {})", "s = {}"]).format(self.value(counters))
                )
            elif kind == 4:
                lines += [f"if {self.condition(counters)}:", *indent(self.block(counters, depth - 1))]
                lines += ["else:", *indent(self.block(counters, 0))] * (self.rng.random() < 0.4)
            else:
                name, bounds = f"k{depth}", self.rng.choice(["m", "n", "3", counters[0], f"{counters[0]}, n"])
                lines += [f"for {name} in range({bounds}):", *indent(self.block([*counters, name], depth - 1))]
        return lines

    def kernel(self, name):
        header, counters = self.rng.choice([("i in range(n)", ["i"])] * 2 + [("i, j in ndrange(n, m)", ["i", "j"])])
        body = ["s = 1", *self.block(counters, 3 - len(counters)), f"out[{', '.join([*counters, '0'][:2])}] = s"]
        loop = ["configure()", f"for {header}:", *indent(body)]
        return [f"def {name}(n: int, m: int, a: Array, b: Array, c: Array, p: Array, out: Array):", *indent(loop)]


def indent(lines):
    return ["    " + line for line in lines]


def run(function, seed):
    rng = np.random.default_rng(seed)
    arrays = [rng.integers(0, 30, shape).astype(np.int32) for shape in (2000, 2000, 2000, (2000, 3), (N, M))]
    function(N, M, *arrays)
    return np.concatenate([array.ravel() for array in arrays])


@pytest.mark.filterwarnings("ignore:this loop runs serially")
@pytest.mark.parametrize("seed", SEEDS)
def test_loops_in_ascending_order_match_python(seed, tmp_path):
    rng = random.Random(seed)
    kernels = {f"kernel{k}": "\n".join(Nest(rng).kernel(f"kernel{k}")) for k in range(KERNELS_PER_SEED)}
    path = tmp_path / "nests.py"
    path.write_text("\n".join(kernels.values()) + "\n")

    def load(configure):
        names = {"Array": qd.types.ndarray(), "ndrange": qd.ndrange, "configure": configure}
        return runpy.run_path(str(path), names)

    python = load(lambda: None)
    expected = {name: run(python[name], seed) for name in kernels}
    for serialize in (False, True):
        qd.init(arch=qd.cpu, cpu_max_num_threads=2 if serialize else 1)
        functions = load(lambda: qd.loop_config(serialize=serialize))
        for name, source in kernels.items():
            np.testing.assert_array_equal(
                run(qd.kernel(functions[name]), seed), expected[name], f"{serialize=}\n{source}"
            )
