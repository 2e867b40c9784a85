"""Kernels that are cut into pieces and compiled on several threads, and long chains of early returns."""

import importlib.util
import re

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.filterwarnings("ignore:this static loop")
Array = qd.types.ndarray()
STAGES = 260


@qd.pyfunc
def mixed(table: qd.template(), value, k: qd.template()):
    if value % 3 == k % 3:
        return (value + table[(value + k) % 16]) % 1009
    for _ in range(value % 4):
        value = (value * 5 + k) % 1009
    return value


@qd.kernel
def churn(table: Array, x: Array, last: qd.i32) -> qd.i32:
    """Values, a local array, an inner loop, a failure and a reduction all span the pieces."""
    total = 0
    for i in x:
        first, value, seen = x[i], x[i], qd.Vector.zero(qd.i32, 20)
        for _ in range(i % 3):
            for k in qd.static(range(STAGES)):
                value = mixed(table, value, k)
                seen[value % 20] += 1
        x[i] = value + first + seen[i % 20] + table[last]
        total += value
    return total


def test_a_kernel_in_pieces_matches_python(cpu_variant):
    if cpu_variant[1] not in (None, 1):
        pytest.skip("slow, and the other widths show the same")
    table, x = np.arange(16, dtype=np.int32) ** 2, np.arange(37, dtype=np.int32) * 7
    expected, total = [], 0
    for i, first in enumerate(x.tolist()):
        value, seen = first, [0] * 20
        for k in list(range(STAGES)) * (i % 3):
            value = mixed(table, value, k)
            seen[value % 20] += 1
        expected.append(value + first + seen[i % 20] + 225)
        total += value
    assert (churn(table, x, 15), x.tolist()) == (total, expected)
    with pytest.raises(IndexError, match=r"table\[last\]"):
        churn(table, x, 16)


@pytest.mark.qd(include=["cpu"])
def test_no_function_is_large():
    listing = qd.compile(churn, np.zeros(16, np.int32), np.zeros(4, np.int32), 0).llvm
    sizes = [body.count("\n  ") for body in re.findall(r"^define.*?^}", listing, re.MULTILINE | re.DOTALL)]
    assert len(sizes) > 3 and max(sizes) < 6000


def load(tmp_path, lines):
    path = tmp_path / "generated.py"
    path.write_text("\n".join(["import quadrants as qd", *lines, ""]))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize("threads", [1, 3])
def test_many_loops_and_arrays(threads, tmp_path):
    qd.init(num_compile_threads=threads)
    parameters = ", ".join(f"a{k}: qd.types.ndarray()" for k in range(41))
    lines = ["@qd.kernel", f"def kernel({parameters}):"]
    for k in range(40):
        lines += [f"    for i in a{k}:", f"        a{k + 1}[i] = a{k}[i] + {k}"]
    lines += ["    for i in a0:", "        for j in range(i):", "            a0[i] += a1[j]"]
    lines += ["        a0[i] += " + " + ".join(f"a{k}[i]" for k in range(1, 41))]
    arrays = [np.ones(19, np.int32) for _ in range(41)]
    load(tmp_path, lines).kernel(*arrays)
    values = [1 + k * (k - 1) // 2 for k in range(41)]
    assert [array[0] for array in arrays[1:]] == values[1:]
    assert arrays[0].tolist() == [sum(values) + i for i in range(19)]
    qd.reset()


@pytest.mark.parametrize("result", ["{0}", "({0}, {1})", "qd.Struct(a={0}, b=x)"])
def test_a_chain_of_returns_grows_linearly(result, qd_arch, tmp_path):
    def nodes(rows):
        lines = ["@qd.func", "def table(x):"]
        for k in range(rows):
            lines += [f"    if x == {k}:", "        return " + result.format(k + 0.5, k)]
        first = {"{": "", "(": "[0]", "q": ".a"}[result[0]]
        lines += ["    return " + result.format(-1.0, 0), "@qd.kernel", "def kernel(x: qd.i32) -> qd.f32:"]
        (folder := tmp_path / str(rows)).mkdir()
        kernel = load(folder, [*lines, f"    return table(x){first}"]).kernel
        assert [kernel(x) for x in (0, 7, rows - 1, rows)] == [0.5, 7.5, rows - 0.5, -1]
        return qd.compile(kernel, 0).ir.count("%")

    assert nodes(40) < 2.2 * nodes(20)


def test_returned_literals_stay_exact_beside_f64(qd_arch):
    @qd.func
    def choose(k, wide):
        if k == 0:
            return wide
        if k == 1:
            return 0.1
        if k == 2:
            return 0.2
        return 0.3

    @qd.kernel
    def chosen(k: qd.i32, wide: qd.f64) -> qd.f64:
        return choose(k, wide)

    @qd.kernel
    def narrow(k: qd.i32) -> qd.f64:
        return choose(k, qd.f32(1))

    assert [chosen(k, 0.7) for k in range(4)] == [0.7, 0.1, 0.2, 0.3]
    assert [narrow(k) for k in range(4)] == np.float32([1, 0.1, 0.2, 0.3]).tolist()
