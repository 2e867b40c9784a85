"""Each mistake that the language lists raises its class, and says where the user made it."""

import importlib.util
import re
import textwrap

import pytest

from quadrants.lang.exception import QuadrantsCompilationError as Compilation
from quadrants.lang.exception import QuadrantsIndexError as Index
from quadrants.lang.exception import QuadrantsNameError as Name
from quadrants.lang.exception import QuadrantsRuntimeError as Runtime
from quadrants.lang.exception import QuadrantsRuntimeTypeError as RuntimeType
from quadrants.lang.exception import QuadrantsSyntaxError as Syntax
from quadrants.lang.exception import QuadrantsTypeError as Type

# The tracer refuses these before any target is involved.
pytestmark = pytest.mark.qd(include=["cpu"])

PRELUDE = """\
import dataclasses
import numpy as np
import quadrants as qd

vec3 = qd.types.vector(3, qd.f32)
Pair = qd.types.struct(a=qd.i32, v=vec3)
Row = qd.types.struct(r=qd.types.vector(4, qd.f32, unpacked=True))
field, pairs, loose = qd.field(qd.f32, 4), Pair.field(4), qd.ndarray(qd.f32, 4)

@dataclasses.dataclass
class State:
    x: qd.types.ndarray()
    n: int

@qd.func
def plain(p):
    pass

@qd.func
def of_pair(p: Pair):
    pass

@qd.func
def of_state(p: State):
    pass

@qd.func
def of_integers(p: qd.types.ndarray(qd.i32)):
    pass

@qd.func
def of_tensor(p: qd.Tensor):
    pass

@qd.func(requires_top_level=True)
def outermost():
    pass

@qd.func
def silent() -> int:
    pass

@qd.func
def doubling(k: qd.template()):
    if qd.static(k > 0):
        doubling(k - 1)
        doubling(k - 1)
"""

KERNEL = """
@qd.kernel
def kernel(n: qd.i32, x: qd.f32, a: qd.types.ndarray(), state: State, given: Pair):
    v, m, s, row = vec3(x), qd.Matrix([[x, x], [x, x]]), Pair(), Row()
{body}

kernel(1, 1.0, np.zeros(2, np.float32), State(loose, 1), Pair())
"""

# Statements for KERNEL. Where there are several lines, the comment marks the one to blame.
IN_A_KERNEL = {
    "rounding an integer": (Type, "y = qd.floor(n)"),
    "negative literal as unsigned": (Type, "y = qd.u32(-1)"),
    "negative integer exponent": (Compilation, "y = n ** -1"),
    "string operand": (Type, "y = n + 's'"),
    "whole field as an operand": (Type, "y = field + 1"),
    "in at run time": (Syntax, "y = n in (1, 2)"),
    "is at run time": (Syntax, "y = n is x"),
    "matrix product in place": (Syntax, "m @= m"),
    "float assertion": (Type, "assert x"),
    "vector assertion": (Type, "assert v > 0"),
    "vector if": (Type, "if v > 0:  # here\n    pass"),
    "struct if": (Type, "if s:  # here\n    pass"),
    "whole field if": (Type, "if field:  # here\n    pass"),
    "yield": (Syntax, "yield 1"),
    "class": (Syntax, "class C:  # here\n    pass"),
    "set comprehension": (Syntax, "y = {k for k in range(2)}"),
    "return in a run-time branch": (Syntax, "if n:\n    return  # here"),
    "func that lacks its return": (Syntax, "silent()"),
    "top-level func in a branch": (Syntax, "if n:\n    outermost()  # here"),
    "top-level func in a loop": (Syntax, "for i in range(n):\n    outermost()  # here"),
    "name after a static iteration": (Name, "for k in qd.static(range(1)):\n    y = 1\nz = y  # here"),
    "assigning a static alias": (Syntax, "y = qd.static(1)\ny = 2  # here"),
    "assigning a global": (Syntax, "field += 1"),
    "constant that became a variable": (Type, "k = 2\ny = qd.Vector.zero(int, k)  # here"),
    "run-time comprehension": (Type, "y = [k for k in range(n)]"),
    "static of a struct": (Compilation, "y = qd.static(s)"),
    "indexing a global ndarray": (Compilation, "y = loose[0]"),
    "looping over a global ndarray": (Compilation, "for i in loose:  # here\n    pass"),
    "ndarray for a plain parameter": (Type, "plain(a)"),
    "field for an ndarray parameter": (Type, "of_integers(field)"),
    "ndarray of another type": (Type, "of_integers(a)"),
    "number for a tensor parameter": (Type, "of_tensor(n)"),
    "number for a struct parameter": (Syntax, "of_pair(n)"),
    "number for a dataclass parameter": (Type, "of_state(n)"),
    "unknown keyword": (Syntax, "plain(q=1)"),
    "star-expanded dataclass": (Syntax, "plain(*state)"),
    "assigning a dataclass member": (Syntax, "state.n = 2"),
    "unknown dataclass member": (Compilation, "y = state.missing"),
    "nested loop over a field": (Syntax, "for j in range(n):\n    for i in field:  # here\n        pass"),
    "field loop shadows a local": (Syntax, "for v in field:  # here\n    pass"),
    "too many field loop targets": (Syntax, "for i, j in field:  # here\n    pass"),
    "run-time choice of iterable": (Syntax, "for i in range(1) if n else range(2):  # here\n    pass"),
    "float ndrange axes": (Type, "for i, j in qd.ndrange(n, n, axes=(0.0, 1)):  # here\n    pass"),
    "run-time continue in a static loop": (Syntax, "for k in qd.static([1]):\n    if n:\n        continue  # here"),
    "odd block size": (Compilation, "qd.loop_config(block_dim=100)"),
    "run-time block size": (Type, "qd.loop_config(block_dim=n)"),
    "negative component": (Syntax, "y = v[-1]"),
    "too few components": (Index, "y = m[0]"),
    "too many components": (Index, "y = v[0, 0]"),
    "vector with a column": (Type, "y = v + qd.Matrix([[1], [2], [3]])"),
    "ragged matrix": (Compilation, "y = qd.Matrix([[1, 2], [3]])"),
    "too few entries": (Compilation, "y = vec3(1, 2)"),
    "mixed swizzle": (Compilation, "y = v.xg"),
    "dot of matrices": (Compilation, "y = m.dot(m)"),
    "cross of four": (Compilation, "y = v.xxxx.cross(v.xxxx)"),
    "outer product of matrices": (Compilation, "y = m.outer_product(m)"),
    "trace of a vector": (Compilation, "y = v.trace()"),
    "large determinant": (Compilation, "y = qd.Matrix.identity(float, 5).determinant()"),
    "large inverse": (Compilation, "y = qd.Matrix.identity(float, 13).inverse()"),
    "assigning a struct parameter": (Syntax, "given.a = 1"),
    "unknown struct member": (Compilation, "s.missing = 1"),
    "unknown member when constructing": (Type, "y = Pair(missing=1)"),
    "surplus member": (Syntax, "y = Pair(1, v, 2)"),
    "vector for a scalar member": (Type, "y = Pair(a=v)"),
    "number stored in a struct": (Type, "s = 0"),
    "struct stored in a number": (Type, "field[0] = s"),
    "another struct": (Type, "pairs[0] = row"),
    "choice of different structs": (Type, "y = s if n else row"),
    "struct arithmetic": (Type, "y = s + s"),
    "struct update": (Type, "s += s"),
    "struct comparison": (Type, "y = s == s"),
    "struct field of another rank": (Index, "y = pairs[0, 0].a"),
    "unpacked with a run-time index": (Syntax, "y = row.r[n]"),
    "unpacked beyond its end": (Syntax, "y = row.r[4]"),
    "unpacked swizzle": (Syntax, "y = row.r.xy"),
    "unpacked passed whole": (Syntax, "plain(row.r)"),
    "unpacked instance": (Syntax, "y = Row.members['r'](0)"),
    "atomic on a parameter": (Syntax, "qd.atomic_add(n, 1)"),
    "atomic on a constant": (Syntax, "qd.atomic_add(1, 1)"),
    "host function": (Compilation, "field.to_numpy()"),
    "run-time static assertion": (Compilation, "qd.static_assert(n == 1)"),
}


def kernel_taking(parameters, argument, body="pass"):
    return f"@qd.kernel  # here\ndef kernel({parameters}):\n    {body}\nkernel({argument})"


# Whole programs. A mistake in a definition names the definition, and one in a call has the caller's own traceback.
ON_THE_HOST = {
    "missing annotation": (Syntax, kernel_taking("n", "1")),
    "foreign annotation": (Type, kernel_taking("n: str", "'a'")),
    "open vector annotation": (Type, kernel_taking("v: qd.types.vector(3)", "[1, 2, 3]")),
    "too many parameters": (Syntax, kernel_taking(", ".join(f"p{k}: int" for k in range(513)), "")),
    "missing argument": (Syntax, kernel_taking("n: int", "")),
    "surplus argument": (Syntax, kernel_taking("n: int", "1, 2")),
    "duplicated argument": (Syntax, kernel_taking("n: int", "1, n=2")),
    "float for an integer": (RuntimeType, kernel_taking("n: int", "1.5")),
    "string for a float": (RuntimeType, kernel_taking("x: float", "'1'")),
    "short vector": (RuntimeType, kernel_taking("v: vec3", "[1, 2]")),
    "another struct": (RuntimeType, kernel_taking("p: Pair", "Row()")),
    "ndarray for a template": (RuntimeType, kernel_taking("t: qd.template()", "loose")),
    "field for an ndarray": (RuntimeType, kernel_taking("a: qd.types.ndarray()", "field")),
    "another rank": (ValueError, kernel_taking("a: qd.types.ndarray(qd.f32, 2)", "loose")),
    "another element shape": (ValueError, kernel_taking("a: qd.types.ndarray(vec3)", "np.zeros((2, 2), 'f')")),
    "ndarray of another type": (TypeError, kernel_taking("a: qd.types.ndarray(qd.i32)", "loose")),
    "NumPy array of another type": (ValueError, kernel_taking("a: qd.types.ndarray(qd.i32)", "np.zeros(2)")),
    "another dataclass": (Runtime, kernel_taking("s: State", "Pair()")),
    "data-oriented member": (
        Syntax,
        "@qd.data_oriented\nclass A:\n    pass\n@dataclasses.dataclass\nclass B:\n    a: A\n"
        + kernel_taking("b: B", "B(A())"),
    ),
    "method of a plain class": (Syntax, "class A:\n    @qd.kernel\n    def run(self):\n        pass\nA().run()"),
    "func on the host": (Syntax, "plain(1)"),
    "default in a struct": (Syntax, "@qd.dataclass\nclass A:\n    a: int = 1"),
    "unpacked outside a struct": (Syntax, "Row.members['r'].field(4)"),
    **{
        f"{call} on the host": (AssertionError, f"qd.{call}")
        for call in ("Vector.zero(int, 2)", "Vector.one(int, 2)", "Vector.unit(2, 0)", "Matrix.identity(int, 2)")
        + ("random()", "loop_config(serialize=True)", "atomic_add(field[0], 1)")
    },
}


def cases(table):
    return pytest.mark.parametrize("kind, text", table.values(), ids=[name.replace(" ", "_") for name in table])


def refusal(path, source, kind):
    path.write_text(source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    with pytest.raises(kind) as caught:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
    return caught


@cases(IN_A_KERNEL)
def test_mistake_in_a_kernel(tmp_path, kind, text):
    source = PRELUDE + KERNEL.format(body=textwrap.indent(text if "# here" in text else text + "  # here", "    "))
    message = str(refusal(tmp_path / "program.py", source, kind).value)
    line = next(n for n, line in enumerate(source.splitlines(), 1) if "# here" in line)
    assert f'program.py", line {line}, in kernel' in message
    assert re.search(r"^ *\^+$", message, re.MULTILINE)


@cases(ON_THE_HOST)
def test_mistake_on_the_host(tmp_path, kind, text):
    caught = refusal(tmp_path / "program.py", PRELUDE + text + "\n", kind)
    lines = [entry.lineno + 1 for entry in caught.traceback if str(entry.path).endswith("program.py")]
    assert lines[-1] > PRELUDE.count("\n")


def test_inlining_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("quadrants.tracer.inlining.MAX_INLINED_CALLS", 1000)
    source = PRELUDE + KERNEL.format(body="    doubling(60)")
    assert "inline at most" in str(refusal(tmp_path / "program.py", source, Compilation).value)
