"""Past each limit of docs/language.md, a kernel is refused clearly, in a process that may map only 2 GiB."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
import dataclasses, functools, sys, time
import numpy as np
import quadrants as qd
qd.init(unrolling_limit=0, log_level="error", cpu_max_num_threads=2, num_compile_threads=1)
Array = qd.types.ndarray()
x = np.zeros(4, np.float32)

@qd.func
def endless(n: qd.template()):
    return endless(n + 1)

@qd.func
def doubling(n: qd.template()):
    if qd.static(n > 0):
        doubling(n - 1)
        doubling(n - 1)
"""
ELEMENTS = "1 to 16384 elements"
# The body of a kernel, or after "host:" a statement, and what the error must say.
CASES = {
    "one_long_loop": ("for i in qd.static(range(10**12)):\n    x[0] += i", "unroll at most 200000"),
    "a_box": ("for I in qd.static(qd.grouped(qd.ndrange(10**9, 10**9))):\n    x[0] += 1", "unroll at most 200000"),
    "a_comprehension": ("x[0] = [i for i in range(10**12)][0]", "unroll at most 200000"),
    "endless_recursion": ("x[0] = endless(0)", "nest too deeply"),
    "vector_of_zeros": ("v = qd.Vector.zero(qd.f32, 10**10)", ELEMENTS),
    "identity": ("v = qd.Matrix.identity(qd.f32, 10**5)", ELEMENTS),
    "diagonal": ("v = qd.Matrix.diag(10**5, 1.0)", ELEMENTS),
    "unit_vector": ("v = qd.Vector.unit(10**10, 0)", ELEMENTS),
    "vector_type": ("v = qd.types.vector(10**10, qd.f32)(0)", ELEMENTS),
    "outer_product": ("v = qd.Vector.zero(qd.f32, 16384) + x[0]\nw = v.outer_product(v)", ELEMENTS),
    "element_of_a_field": ("host: qd.Vector.field(10**8, qd.u8, 1)", ELEMENTS),
    "local_arrays": (
        "for i in x:\n    for _ in qd.static(range(9)):\n        v = qd.Vector.zero(qd.f64, 16384)\n"
        "        v[int(x[i])] = 1\n        x[i] = v[i]",
        "bytes",
    ),
    "rank_of_a_field": ("host: qd.field(qd.u8, (1,) * 13)", "12"),
    "rank_of_an_ndarray": ("host: qd.ndarray(qd.u8, (2,) * 1000)", "12"),
    "extent": ("host: qd.ndarray(qd.u8, 2**31)", "2147483647"),
    "memory": ("host: qd.ndarray(qd.f64, (2**16, 2**16))", "allocate"),
    "parameters": (
        "host: exec('@qd.kernel\\ndef k(' + ', '.join(f'a{i}: int' for i in range(513)) + '): pass')",
        "at most 512",
    ),
}
# These are refused once the limit has been reached, which takes as long as the largest legal kernel.
GRADUAL_CASES = {
    "nested_loops": (
        "for i in qd.static(range(1000)):\n    for j in qd.static(range(1000)):\n        pass",
        "unroll at most 200000",
    ),
    "exponential_inlining": ("doubling(60)", "inline at most"),
    "operations": (
        "m = qd.Matrix.zero(qd.f32, 64, 64) + x[0]\nfor i in qd.static(range(1000)):\n    m[i % 64, 0] = x[1]\n"
        "    m = m @ m",
        "at most 4000000 scalar operations",
    ),
}


def program_for(cases):
    program = PRELUDE
    for name, (code, _) in cases.items():
        if code.startswith("host: "):
            program += f"def {name}(x):\n    {code.removeprefix('host: ')}\n"
        else:
            program += f"@qd.kernel\ndef {name}(x: Array):\n{textwrap.indent(code, '    ')}\n"
    return program + textwrap.dedent(f"""
        for name in {list(cases)}:
            start = time.process_time()
            try:
                globals()[name](x)
                print(name, "accepted", sep="|")
            except Exception as error:
                spent = time.process_time() - start
                print(name, type(error).__name__, str(error).splitlines()[-1], f"{{spent:.1f}} s", sep="|", flush=True)

        @qd.kernel
        def still_works() -> qd.i32:
            return 7
        assert still_works() == 7
        """)


@pytest.mark.parametrize("cases", [CASES, pytest.param(GRADUAL_CASES, marks=pytest.mark.full)], ids=["at_once", "late"])
def test_refusals(cases, tmp_path):
    (tmp_path / "program.py").write_text(program_for(cases))
    # The pools of threads would otherwise reserve addresses for each core of a large machine.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2", "QD_ARCH": "cpu"}
    done = subprocess.run([sys.executable, tmp_path / "program.py"], env=environment, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    outcomes = dict(line.split("|", 1) for line in done.stdout.splitlines())
    assert outcomes.keys() == cases.keys()
    wrong = {name: text for name, text in outcomes.items() if cases[name][1] not in text or "MemoryError" in text}
    assert not wrong
