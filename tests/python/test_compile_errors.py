"""Programs that must be refused, and how the refusal points at the user's source."""

import importlib.util
import re
import textwrap

import numpy as np
import pytest

import quadrants as qd
from quadrants.lang.exception import QuadrantsCompilationError as Compilation
from quadrants.lang.exception import QuadrantsIndexError as Index
from quadrants.lang.exception import QuadrantsNameError as Name
from quadrants.lang.exception import QuadrantsSyntaxError as Syntax
from quadrants.lang.exception import QuadrantsTypeError as Type

pytestmark = pytest.mark.qd

TEMPLATE = """\
import quadrants as qd

@qd.func
def add(p, q):
    return p + q

@qd.func
def first(p: qd.types.vector(2, qd.f32)):
    return p[0]

@qd.kernel
def other():
    pass

@qd.kernel
def kernel(n: qd.i32, x: qd.f32, a: qd.types.ndarray(qd.f32, 2)):
    v = qd.Vector([x, x, x])
    m = qd.Matrix([[x, x, x], [x, x, x]])
{body}
"""

# Bodies for TEMPLATE. Where there are several lines, the comment marks the one to blame.
REFUSED = {
    "undefined name": (Name, "y = missing + 1"),
    "name after its block": (Name, "if n:\n    y = 1\nz = y  # here"),
    "name after a static block": (Name, "if qd.static(True):\n    y = 1\nz = y  # here"),
    "loop variable after its loop": (Name, "for i in range(n):\n    pass\nz = i  # here"),
    "constant condition compiles both arms": (Name, "if False:\n    y = missing  # here"),
    "assigning a parameter": (Syntax, "n = 1"),
    "augmenting a parameter": (Syntax, "x += 1"),
    "try": (Syntax, "try:  # here\n    pass\nfinally:\n    pass"),
    "raise": (Syntax, "raise ValueError"),
    "lambda": (Syntax, "f = lambda: 1"),
    "nested def": (Syntax, "def f():  # here\n    pass"),
    "import": (Syntax, "import math"),
    "del": (Syntax, "del v"),
    "global": (Syntax, "global g"),
    "set": (Syntax, "s = {1, 2}"),
    "generator": (Syntax, "s = (k for k in range(2))"),
    "with": (Syntax, "with v:  # here\n    pass"),
    "for else": (Syntax, "for i in range(n):  # here\n    pass\nelse:\n    pass"),
    "while else": (Syntax, "while n < 0:  # here\n    pass\nelse:\n    pass"),
    "break in a parallel loop": (Syntax, "for i in range(n):\n    break  # here"),
    "run-time break in a static loop": (Syntax, "for k in qd.static(range(2)):\n    if n:\n        break  # here"),
    "loop variable shadows a local": (Syntax, "i = 0\nfor i in range(n):  # here\n    pass"),
    "too few ndrange targets": (Syntax, "for i, j in qd.ndrange(n, n, n):  # here\n    pass"),
    "bad ndrange axes": (Syntax, "for i, j in qd.ndrange(n, n, axes=(0, 0)):  # here\n    pass"),
    "float ndrange bound": (Type, "for i in qd.ndrange(x):  # here\n    pass"),
    "return without an annotation": (Syntax, "return n"),
    "calling a kernel": (Syntax, "other()"),
    "missing argument": (Syntax, "y = add(n)"),
    "surplus argument": (Syntax, "y = add(n, n, n)"),
    "duplicated argument": (Syntax, "y = add(n, n, p=n)"),
    "argument of the wrong shape": (Syntax, "y = first(v)"),
    "float condition": (Type, "if x:  # here\n    pass"),
    "float while condition": (Type, "while x:  # here\n    pass"),
    "float operand of not": (Type, "y = not x"),
    "float operand of and": (Type, "y = x and n"),
    "bitwise float": (Type, "y = x & 1"),
    "shifted float": (Type, "y = x << 1"),
    "sine of an integer": (Type, "y = qd.sin(n)"),
    "integer too large": (Type, "y = 2**40"),
    "integer too large for either type": (Type, "y = n + 2**40"),
    "literal outside its type": (Type, "y = qd.u8(256)"),
    "float literal of an integer type": (Type, "y = qd.i32(1.5)"),
    "dtype called on a vector": (Syntax, "y = qd.f64(v)"),
    "bit cast between widths": (Compilation, "y = qd.bit_cast(x, qd.i64)"),
    "vector condition": (Syntax, "y = v if v > 0 else -v"),
    "too few indices": (Index, "y = a[n]"),
    "too many indices": (Index, "a[n, n, n] = x"),
    "float index": (Type, "y = a[x, 0]"),
    "negative literal index": (Syntax, "y = a[-1, 0]"),
    "run-time index into a list": (Compilation, "y = [x, x][n]"),
    "run-time slice bound": (Compilation, "y = v[:n]"),
    "swizzle outside a vector": (Compilation, "y = v.w"),
    "mismatched shapes": (Compilation, "y = v + v.xy"),
    "mismatched product": (Compilation, "y = m @ m"),
    "storing another shape": (Compilation, "v = v.xy"),
    "unpacking the wrong length": (Compilation, "p, q = v"),
    "transposed vector": (Compilation, "y = v.transpose()"),
    "determinant of a rectangle": (Compilation, "y = m.determinant()"),
    "vector type without arguments": (Syntax, "y = qd.math.vec3()"),
    "atomic on a temporary": (Syntax, "qd.atomic_add(n + 1, 1)"),
    "bitwise atomic on a float": (Type, "qd.atomic_or(a[0, 0], 1)"),
    "compare and swap on a float": (Type, "qd.atomic_cas(a[0, 0], x, x)"),
    "static of a run-time value": (Compilation, "y = qd.static(n)"),
    "failed static assertion": (Compilation, "qd.static_assert(1 > 2)"),
    "exception from Python": (Compilation, "y = qd.static({}['key'])"),
}


def frames(error):
    """Each quoted frame's `(path, line, function)`."""
    return [(p, int(n), f) for p, n, f in re.findall(r'File "(.*)", line (\d+), in (\w+):', str(error))]


def underlined(error):
    """Each piece of source that has carets under it."""
    lines = str(error).splitlines()
    carets = [(k, re.fullmatch(r"\s*(\^+)\s*", line)) for k, line in enumerate(lines)]
    return [lines[k - 1][match.start(1) : match.end(1)] for k, match in carets if match]


def line_of(function_source, text):
    return next(n for n, line in enumerate(function_source.splitlines(), 1) if text in line)


@pytest.fixture
def load(tmp_path):
    def load_source(source):
        path = tmp_path / "user_program.py"
        path.write_text(source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load_source


def compile_error(module, kind):
    with pytest.raises(kind) as caught:
        module.kernel(1, 1.0, np.zeros((2, 2), np.float32))
    return caught.value


def with_body(body):
    return TEMPLATE.format(body=textwrap.indent(body, "    "))


@pytest.mark.parametrize("kind, body", REFUSED.values(), ids=[name.replace(" ", "_") for name in REFUSED])
def test_refusal_quotes_the_line(load, kind, body):
    source = with_body(body)
    module = load(source)
    error = compile_error(module, kind)
    line = line_of(source, "# here") if "# here" in source else len(source.splitlines())
    assert (module.__file__, line, "kernel") in frames(error)
    assert source.splitlines()[line - 1].split("#")[0].strip() in str(error)
    assert underlined(error)


@pytest.mark.parametrize(
    "body, culprit",
    [
        ("y = n + missing * 2", "missing"),
        ("y = 1 + (x & n) + 2", "x & n"),
        ("y = (n +\n     a[n] +\n     2)", "a[n]"),
        ("print('αβγ', missing)", "missing"),  # Python counts columns in bytes
    ],
)
def test_carets_mark_the_offending_expression(load, body, culprit):
    assert underlined(compile_error(load(with_body(body)), Compilation)) == [culprit]


def test_every_inlined_frame_is_quoted(load):
    source = textwrap.dedent("""\
        import quadrants as qd

        class Shapes:
            @qd.func
            def inner(self, p):
                return p + missing

        shapes = Shapes()

        @qd.func
        def middle(p):
            return 2 * shapes.inner(p)

        @qd.kernel
        def kernel(n: qd.i32, x: qd.f32, a: qd.types.ndarray()):
            for i in range(n):
                a[i, 0] = middle(x) + 1
        """)
    module = load(source)
    error = compile_error(module, Name)
    expected = [("middle(x)", "kernel"), ("shapes.inner(p)", "middle"), ("missing", "inner")]
    assert frames(error) == [(module.__file__, line_of(source, text), function) for text, function in expected]
    assert underlined(error) == [text for text, _ in expected]


def test_error_inside_a_library_function_points_at_the_call(load):
    module = load(with_body("y = qd.math.cross(v, v.xy)"))
    assert underlined(compile_error(module, Compilation))[0] == "qd.math.cross(v, v.xy)"


def test_errors_are_also_the_builtin_exceptions():
    for kind, builtin in [(Syntax, SyntaxError), (Name, NameError), (Type, TypeError), (Index, IndexError)]:
        assert issubclass(kind, builtin)
        assert issubclass(kind, qd.QuadrantsCompilationError)


def test_foreign_exception_keeps_its_message(load):
    error = compile_error(load(with_body("qd.static_assert(False, 'too ' + 'large')")), Compilation)
    assert "too large" in str(error)


@pytest.mark.qd(print_full_traceback=True)
def test_full_traceback_lets_a_foreign_exception_escape(load):
    error = compile_error(load(with_body("y = qd.static({}['key'])")), KeyError)
    assert not isinstance(error, Compilation)


@pytest.mark.parametrize("parameters", ["*args", "**kwargs", "*, n: qd.i32"])
@pytest.mark.parametrize("decorator", ["kernel", "func"])
def test_unsupported_parameters_are_refused_when_decorating(load, decorator, parameters):
    with pytest.raises(Syntax):
        load(f"import quadrants as qd\n@qd.{decorator}\ndef f({parameters}):\n    pass\n")


def test_kernel_parameters_need_annotations():
    with pytest.raises(Syntax):

        @qd.kernel
        def unannotated(n):
            pass

        unannotated(1)


def test_annotated_result_needs_a_return():
    @qd.kernel
    def silent() -> qd.i32:
        pass

    with pytest.raises(Syntax):
        silent()


def test_func_cannot_be_called_from_the_host():
    @qd.func
    def inlined():
        return 1

    with pytest.raises(Syntax):
        inlined()


def test_runaway_recursion_is_an_error():
    @qd.func
    def forever(n):
        return forever(n + 1)

    @qd.kernel
    def call() -> qd.i32:
        return forever(0)

    with pytest.raises(Compilation):
        call()


def test_kernel_without_source_says_so():
    namespace = {"qd": qd}
    with pytest.raises(Compilation, match="source"):
        exec("@qd.kernel\ndef hidden():\n    pass\nhidden()", namespace)


def test_compiling_works_after_an_error():
    @qd.func
    def inner(i, broken: qd.template()):
        if qd.static(broken):
            return missing  # noqa: F821
        return i

    @qd.kernel
    def total(broken: qd.template()) -> qd.i32:
        result = 0
        for i in range(5):
            if i > 1:
                result += inner(i, broken)
        return result

    for _ in range(2):
        with pytest.raises(Name):
            total(True)
        assert total(False) == 9
    # No trace is left open.
    assert qd.sqrt(4.0) == 2.0
