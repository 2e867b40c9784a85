import importlib.util
import math
import random
import textwrap

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd
Array = qd.types.ndarray()


@qd.real_func
def fibonacci(n: qd.i32) -> qd.i32:
    if n < 2:
        return n
    return fibonacci(n - 1) + fibonacci(n - 2)


@qd.real_func
def is_even(n: qd.i32) -> bool:
    return True if n == 0 else is_odd(n - 1)


@qd.real_func
def is_odd(n: qd.i32) -> bool:
    if n > 10:
        return is_odd(n - 2)
    return n != 0 and is_even(n - 1)


@qd.real_func
def triangle(n: qd.i32) -> qd.i64:
    return n + triangle(n - 1) if n > 0 else 0


def test_each_iteration_recurses_on_its_own():
    @qd.kernel
    def table(out: Array):
        for i in range(out.shape[0]):
            out[i, 0] = fibonacci(i % 15)
            out[i, 1] = is_even(i)

    out = np.zeros((200, 2), np.int32)
    table(out)
    numbers = [round(((1 + 5**0.5) / 2) ** n / 5**0.5) for n in range(15)]
    assert out.tolist() == [[numbers[i % 15], i % 2 == 0] for i in range(200)]


def test_running_out_of_stack_raises_and_the_next_call_works(qd_arch):
    @qd.kernel
    def total(n: qd.i32) -> qd.i64:
        return triangle(n)

    with pytest.raises(qd.QuadrantsAssertionError, match=r"(?s)triangle\(n - 1\).*too deep"):
        total(10**9)
    depth = 10_000 if qd_arch == qd.cpu else 200
    assert total(depth) == depth * (depth + 1) // 2


@pytest.mark.qd(include=qd.gpu, cuda_stack_limit=32768)
def test_a_gpu_stack_can_be_made_larger():
    @qd.kernel
    def total(n: qd.i32) -> qd.i64:
        return triangle(n)

    assert total(1500) == 1500 * 1501 // 2


def test_vectors_structs_and_tuples():
    Pair = qd.types.struct(count=qd.u8, total=qd.types.vector(2, qd.f64))

    @qd.real_func
    def gather(pair: Pair, step: qd.math.vec2, n: int) -> tuple[Pair, qd.f32]:
        if n == 0:
            return pair, 1
        pair.total += step
        rest, product = gather(pair, step * 2, n - 1)
        rest.count += qd.u8(1)
        return rest, product * n + 0 * pair.total.x

    @qd.kernel
    def run(n: int) -> tuple[Pair, qd.f32]:
        return gather(Pair(), [1, 3], n)

    pair, product = run(6)
    assert (pair.count, pair.total.to_list(), product) == (6, [63, 189], math.factorial(6))


def test_loops_inside_are_serial_and_keep_their_place():
    @qd.real_func
    def queens(columns: Array, row: int) -> int:
        if row == columns.shape[0]:
            return 1
        found = 0
        for column in range(columns.shape[0]):
            free = True
            for earlier in range(row):
                if columns[earlier] == column or abs(columns[earlier] - column) == row - earlier:
                    free = False
                    break
            if not free:
                continue
            columns[row] = column
            found += queens(columns, row + 1)
        return found

    @qd.kernel
    def count(columns: Array) -> int:
        return queens(columns, 0)

    assert [count(np.zeros(n, np.int32)) for n in range(1, 9)] == [1, 0, 0, 2, 10, 4, 40, 92]


def test_references():
    @qd.real_func
    def count_leaves(depth: int, total: qd.ref(qd.i32)):
        if depth == 0:
            total += 1
        else:
            count_leaves(depth - 1, total)
            count_leaves(depth - 1, total)

    @qd.real_func
    def factorial(n: int, out: qd.ref(qd.i32)):
        below = 1
        if n > 1:
            factorial(n - 1, below)
        out = below * n  # noqa: F841

    @qd.kernel
    def run(out: Array):
        for i in range(100):
            count_leaves(i % 4, out[0])
        factorial(7, out[1])

    out = np.zeros(2, np.int32)
    run(out)
    assert out.tolist() == [25 * 15, 5040]


def test_methods_templates_and_local_arrays():
    @qd.data_oriented
    class Tree:
        def __init__(self):
            self.values = qd.field(qd.i32, 31)

        @qd.real_func
        def weight(self, node: int, scale: qd.template()) -> int:
            if node >= 31:
                return 0
            table = qd.Vector([node * k for k in range(20)])
            below = self.weight(2 * node + 1, scale) + self.weight(2 * node + 2, scale)
            return below + scale * self.values[node] + table[node % 20]

        @qd.kernel
        def both(self) -> int:
            return self.weight(0, 1) - self.weight(0, 3) + self.weight(0, 0)

    tree = Tree()
    tree.values.from_numpy(np.arange(31))
    assert tree.both() == -2 * sum(range(31)) + sum(n * (n % 20) for n in range(31))


def test_mistakes():
    with pytest.raises(qd.QuadrantsSyntaxError, match="'x' needs a type annotation"):

        @qd.real_func
        def bare(x):
            pass

    @qd.real_func
    def untyped(x: int):
        return x

    @qd.real_func
    def walk(a: Array, x: qd.ref(qd.i32)):
        if x > 0:
            walk(a, a[x])

    @qd.kernel
    def run(case: qd.template(), a: Array):
        real = 1.5
        if qd.static(case == 0):
            untyped(1)
        elif qd.static(case == 1):
            walk(a, a[0])
        elif qd.static(case == 2):
            walk(a, 3)
        else:
            walk(a, real)

    for case, text in enumerate(["return type", "only a variable", "needs a variable", "reference to i32"]):
        with pytest.raises(qd.QuadrantsCompilationError, match=text):
            run(case, np.zeros(4, np.int32))
    with pytest.raises(qd.QuadrantsSyntaxError, match="from a kernel"):
        fibonacci(3)


def random_body(rng, names, depth, in_loop):
    """Statements over `a`, `b` and `names`. Each call passes less `fuel`, so that the recursion ends."""

    def value():
        return rng.choice([*names, str(rng.randrange(9)), f"({rng.choice(names)} * 3 + {rng.choice(names)}) % 101"])

    def call():
        return f"(f{rng.randrange(3)}(fuel - 1, {value()}, {value()}) if fuel > 0 else {value()})"

    def block(head, inner_names, loops):
        return [head, *("    " + line for line in random_body(rng, inner_names, depth - 1, loops))]

    lines, names = [], list(names)
    for _ in range(rng.randint(1, 3)):
        new, kind = f"v{depth}_{len(names)}", rng.randrange(7 if depth else 3)
        if kind == 0:
            lines.append(f"{new} = ({value()} + {call()}) % 97")
            names.append(new)
        elif kind == 1:
            lines.append(f"{rng.choice('ab')} = ({value()} * 5 + {call()} + {value()}) % 89")
        elif kind == 2:
            jump = rng.choice(["break", "continue", "return a"] if in_loop else [f"return {value()}"])
            lines += [f"if {value()} % 4 == 0:", f"    {jump}"]
        elif kind in (3, 4):
            lines += block(f"if {rng.choice([value, call])()} % 2 == 0:", names, in_loop) + block(
                "else:", names, in_loop
            )
        elif kind == 5:
            lines += block(f"for {new}_i in range({value()} % 2, {value()} % 4):", [*names, f"{new}_i"], True)
        else:
            loop = block(f"while {new} < 2:", [*names, new], True)
            lines += [f"{new} = 0", loop[0], f"    {new} += 1", *loop[1:]]
            names.append(new)
    return [*lines, f"b = (b + {value()}) % 83"]


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.full] * (seed >= 6)) for seed in range(80)])
def test_random_mutual_recursion_matches_python(seed, tmp_path):
    rng = random.Random(seed)
    functions = [
        f"@decorate\ndef f{i}(fuel: int, a: int, b: int) -> int:\n"
        + textwrap.indent("\n".join([*random_body(rng, ["a", "b"], 2 - (i > 0), False), "return a + b"]), "    ")
        for i in range(3)
    ]
    source = "\n\n".join(functions)
    python = {"decorate": lambda function: function}
    exec(source, python)
    path = tmp_path / "recursive.py"
    path.write_text(
        f"import quadrants as qd\ndecorate = qd.real_func\n{source}\n\n@qd.kernel\n"
        "def run(out: qd.types.ndarray()):\n    for i in out:\n        out[i] = f0(i % 4, i, 7)\n"
    )
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    out = np.zeros(40, np.int32)
    module.run(out)
    assert out.tolist() == [python["f0"](i % 4, i, 7) for i in range(40)], source


def test_the_clock_advances(qd_arch):
    @qd.kernel
    def time(flags: Array) -> qd.i64:
        start = qd.clock_counter()
        qd.loop_config(serialize=True)
        for _ in range(10_000):
            flags[1] += qd.volatile_load(flags[0])
        return qd.clock_counter() - start

    assert time(np.ones(2, np.int32)) > 0
    if qd_arch == qd.cuda:
        assert 1e8 < qd.clock_freq_hz() < 1e10
    else:
        with pytest.raises(qd.QuadrantsRuntimeError, match="cuda"):
            qd.clock_freq_hz()
