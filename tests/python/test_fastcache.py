"""`fastcache=True` skips a trace only when all that it read and called is the same.

Importing a module afresh after `qd.init` gives new objects throughout, as a new process does.
"""

import importlib.util
import sys
import textwrap

import numpy as np
import pytest

import quadrants as qd

pytestmark = [pytest.mark.usefixtures("caching"), pytest.mark.filterwarnings("ignore::SyntaxWarning")]

HEAD = "import collections, dataclasses, enum, math, types, typing\nimport numpy as np\nimport quadrants as qd\n"
KERNEL = """
import settings as s
from settings import *

@qd.kernel(fastcache=True)
def kernel(x: qd.f32) -> qd.f32:
    return x + {}
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Give a function that starts a program: `settings` can change without touching the kernel's file."""

    def imported(name, text):
        path = tmp_path / f"{name}.py"
        path.write_text(HEAD + textwrap.dedent(text))
        module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, path))
        monkeypatch.setitem(sys.modules, name, module)
        exec(compile(path.read_text(), path, "exec"), vars(module))
        return module

    def start(main, settings="", **options):
        qd.init(**options)
        imported("settings", settings)
        return imported("main", main)

    return start


def loaded(kernel):
    return kernel._primal.src_ll_cache_observations.cache_loaded


FUNC = "@qd.func\ndef f(y={}):\n    return y * {}\n"
CLOSURE = "def make(k):\n    @qd.func\n    def f():\n        return k\n    return f\nf = make(?)"
SOLVER = "@qd.data_oriented\nclass A:\n    k = 1\n    {}\na = A()"
TRUTH = "def __bool__(self):\n        return ? == 3"
MUTABLE = "@dataclasses.dataclass(order=True)\nclass D:\n    k: object\n"

# An expression, and settings under which it equals the number that replaces `?`.
REPLAYED = {
    "global": ("K", "K = ?"),
    "module attribute": ("s.K", "K = ?"),
    "shadowed builtin": ("abs(-2)", "if ? == 3:\n    def abs(x):\n        return 3"),
    "func body": ("f(1)", FUNC.format(0, "?")),
    "func default": ("f()", FUNC.format("?", 1)),
    "func's global": ("s.f(1)", "K = ?\n" + FUNC.format(0, "K")),
    "func's annotation": ("f(2.75)", "@qd.func\ndef f(y: (qd.i32, qd.f32)[? - 2]):\n    return qd.ceil(y * 1.0)"),
    "closure": ("f()", CLOSURE),
    "list": ("L[1]", "L = [0, ?]"),
    "length": ("len(L)", "L = [0] * ?"),
    "dict": ("sum([D[k] for k in D])", "D = dict.fromkeys('abc'[:?], 1)"),
    "numpy": ("T[1]", "T = np.array([0.0, ?])"),
    "numpy method": ("T.sum()", "T = np.array([0.0, ?])"),
    "vector": ("V.sum()", "V = qd.Vector([0.0, ?])"),
    "namespace": ("N.k", "N = types.SimpleNamespace(k=?)"),
    "attribute": ("a.k", SOLVER.format("k = ?")),
    "absent attribute": ("getattr(a, 'j', 2)", SOLVER.format("if ? == 3: j = 3")),
    "property": ("a.p", SOLVER.format("p = property(lambda self: ?)")),
    "method": ("a.m()", SOLVER.format("@qd.func\n    def m(self):\n        return self.k * ?")),
    "base class": (
        "(3 if qd.static(isinstance(b, A)) else 2)",
        "class A: pass\nclass B(*[A] * (? - 2)): pass\nb = B()",
    ),
    "identity": ("(3 if qd.static(a is b) else 2)", "class A: pass\na = A()\nb = a if ? == 3 else A()"),
    "dataclass ==": ("(3 if qd.static(a == b) else 2)", MUTABLE + "a, b = D([D(3)]), D([D(?)])"),
    "dataclass <": ("(3 if qd.static(a < b) else 2)", MUTABLE + "a, b = D(2), D(?)"),
    "dataclass in": ("(3 if qd.static(a in L) else 2)", MUTABLE + "a, L = D(3), [D(?)]"),
    "dataclass count": ("1 + L.count(a)", MUTABLE + "a, L = D(3), [D(3), D(?)]"),
    "dataclass str": ("int(str(a)[-2])", MUTABLE + "a = D(?)"),
    "dataclass f-string": ("int(f'{a}'[-2])", MUTABLE + "a = D(?)"),
    "dataclass %": ("int(('%r' % a)[-2])", MUTABLE + "a = D(?)"),
    "format field": ("int('{0.k[0]}'.format(a))", SOLVER.format("k = [?]")),
    "log level": ("2 + qd.is_logging_effective(qd.WARN)", "qd.set_logging_level((qd.ERROR, qd.INFO)[? - 2])"),
    "enum with a property": ("M.value", "class E(enum.Enum):\n    A = ?\n    p = property(len)\nM = E.A"),
    "enum": ("E.A.value", "class E(enum.Enum):\n    A = ?"),
    "int enum": ("M", "class E(enum.IntEnum):\n    A = ?\nM = E.A"),
    "enum with its own text": (
        "E.A + 0",
        "class E(enum.IntEnum):\n    A = ?\n    __repr__ = __format__ = lambda *_: ''",
    ),
    "python call on a numpy number": ("qd.static(f(np.float32(1)))", "def f(x):\n    return float(x) * ?"),
    "enum's members": ("len([m for m in E])", "E = enum.Enum('E', list('abc'[:?]))"),
    "named tuple": ("P.a", "P = collections.namedtuple('P', ['a', 'b'][:: 5 - 2 * ?])(2, 3)"),
    "dtype": ("qd.ceil(qd.cast(2.5, T) * 1.0)", "T = (qd.i32, qd.f32)[? - 2]"),
    "library function": ("f(2.5)", "f = (qd.floor, qd.ceil)[? - 2]"),
    "struct method": (
        "S(1).m()",
        "@qd.dataclass\nclass S:\n    v: int\n    @qd.func\n    def m(self):\n        return ?",
    ),
    "python call": ("qd.static(f(1, by=1))", "def f(x, by):\n    return x * by * ?"),
    "python method": ("qd.static(a.m())", SOLVER.format("def m(self):\n        return ?")),
    "python call on an object with special methods": (
        "qd.static(f(a, b=a))",
        SOLVER.format(TRUTH) + "\ndef f(a, b):\n    return 3 if a and b else 2",
    ),
    "python call's list": ("qd.static(f())[0]", "def f():\n    return [?]"),
}
TRACED = {
    "field": ("F.shape[0]", "F = qd.field(qd.f32, ?)"),
    "truth": ("(3 if qd.static(a) else 2)", SOLVER.format(TRUTH)),
    "truth beside a python call": (
        "qd.static(f(a)) + (3 if qd.static(a) else 2)",
        SOLVER.format(TRUTH) + "\ndef f(a):\n    return 0",
    ),
    "truth inside an argument": (
        "qd.static(f(a or None))",
        SOLVER.format(TRUTH) + "\ndef f(a):\n    return 2 if a is None else 3",
    ),
    "iteration": ("sum([k for k in a])", SOLVER.format("def __iter__(self):\n        return iter([?])")),
    "int subclass": ("K", "class I(int): pass\nK = I(?)"),
    "enum's property": ("M.p", "class E(enum.Enum):\n    A = 0\n    p = property(lambda self: ?)\nM = E.A"),
    "enum's field": ("int('{0.p}'.format(E.A))", "class E(enum.Enum):\n    A = 0\n    p = property(lambda self: ?)"),
    "enum's text": ("int(f'{E.A:x}')", "class E(enum.IntEnum):\n    A = 0\n    __format__ = lambda *_: '?'"),
    "enum's text in a list": ("int(str([E.A])[1])", "class E(enum.IntEnum):\n    A = 0\n    __repr__ = lambda _: '?'"),
    "__getattr__": ("P.k", "class T(collections.namedtuple('T', 'a')):\n    __getattr__ = lambda *_: ?\nP = T(1)"),
    "named tuple's class": ("P._k", "class T(collections.namedtuple('T', 'a')):\n    _k = ?\nP = T(1)"),
    "class from text": ("(3 if qd.static(a) else 2)", "exec('class A:\\n def __bool__(a): return ? == 3')\na = A()"),
    "class item": ("A[int]", "class A:\n    def __class_getitem__(cls, key):\n        return ?"),
    "set": ("sum(S)", "S = {?}"),
    "python call's object": ("qd.static(f()).k", "def f():\n    return types.SimpleNamespace(k=?)"),
    "python call at run time": ("f(x - x)", "def f(x):\n    return x + ?"),
    "key function": ("max([2, 3], key=f)", "def f(k):\n    return k == ?"),
}


@pytest.mark.parametrize("name", [*REPLAYED, *TRACED])
def test_a_change_is_never_served_from_the_cache(name, start):
    expression, settings = (REPLAYED | TRACED)[name]
    for value, is_known in [(2, False), (2, True), (3, False), (3, True), (2, True)]:
        kernel = start(KERNEL.format(expression), settings.replace("?", str(value))).kernel
        assert kernel(10) == 10 + value
        assert loaded(kernel) == (is_known and name in REPLAYED)


def test_an_edited_kernel_and_other_options_are_traced(start):
    for expression, options, expected, is_known in [
        ("1", {}, 11, False),
        ("1", {"random_seed": 3}, 11, True),
        ("2", {}, 12, False),
        ("(float(x) + 2**24 + 1) % 2", {}, 10, False),
        ("(float(x) + 2**24 + 1) % 2", {"default_fp": qd.f64}, 11, False),
        ("(float(x) + 2**24 + 1) % 2", {"src_ll_cache": False}, 10, False),
    ]:
        kernel = start(KERNEL.format(expression), **options).kernel
        assert (kernel(10), loaded(kernel)) == (expected, is_known)


def test_a_hit_does_not_trace_and_still_guards(start, capsys):
    main = KERNEL.format("K").replace("    return", "    qd.static_print('traced')\n    return")
    assert [start(main, "K = 1", log_level="warn").kernel(1) for _ in range(2)] == [2, 2]
    assert capsys.readouterr().out == "traced\n"
    module = start(main, "K = 1")
    assert (module.kernel(1), loaded(module.kernel)) == (2, True)
    module.K = 5
    assert (module.kernel(1), loaded(module.kernel)) == (6, False)
    qd.set_logging_level(qd.INFO)


STATE = """
from settings import *

@dataclasses.dataclass(frozen=True)
class Part:
    x: qd.types.ndarray()
    gain: Gain

    @property
    def first(self):
        return self.x[0]

@dataclasses.dataclass(frozen=True)
class State:
    part: Part
    unused: qd.types.ndarray()

@qd.data_oriented
class Solver:
    def __init__(self, offset):
        self.offset, self.scratch = offset, qd.ndarray(qd.f32, 1)

    @qd.kernel(fastcache=True)
    def step(self, state: State, twice: qd.template(), out: qd.types.ndarray()) -> tuple[qd.f32, qd.math.vec2]:
        self.scratch[0] = state.part.first
        for i in out:
            out[i] = state.part.x[i] * state.part.gain * (2 if qd.static(twice) else 1) + self.offset
        return self.scratch[0], qd.Vector([out[0], out[1]])
"""


def test_arguments_count_as_they_do_in_one_process(start):
    base = {"dtype": qd.f32, "size": 3, "gain": 2, "twice": False, "offset": 1, "annotation": "qd.i32", "out": "f4"}
    for change, is_known in [
        ({}, False),
        ({"size": 5, "gain": 7}, True),
        ({"dtype": qd.i32}, False),
        ({"twice": True}, False),
        ({"offset": 4}, False),
        ({"annotation": "qd.f32"}, False),
        ({"out": "f8"}, False),
        ({"offset": 4, "gain": 3}, True),
    ]:
        case = base | change
        module = start(STATE, f"Gain = {case['annotation']}")
        x, out = qd.ndarray(case["dtype"], case["size"]), np.zeros(case["size"], case["out"])
        x.from_numpy(values := np.arange(1, case["size"] + 1))
        first, pair = module.Solver(case["offset"]).step(
            module.State(module.Part(x, case["gain"]), x), case["twice"], out
        )
        expected = values * case["gain"] * (1 + case["twice"]) + case["offset"]
        assert (out.tolist(), first, pair.to_list()) == (expected.tolist(), 1, expected[:2].tolist())
        assert module.Solver.step.src_ll_cache_observations.cache_loaded == is_known


def test_a_wrong_argument_gets_its_error_after_a_hit(start):
    assert start(KERNEL.format(1)).kernel(1) == 2
    with pytest.raises(qd.QuadrantsRuntimeTypeError, match="'x'"):
        start(KERNEL.format(1)).kernel(2**2000)


def test_a_replayed_call_cannot_touch_a_field(start):
    main = KERNEL.format("qd.static(f())")
    assert start(main, "def f():\n    return 1").kernel(1) == 2
    module = start(main, "F = qd.field(qd.i32, 1)\ndef f():\n    qd.atomic_add(F[0], 1)\n    return 1")
    assert (module.kernel(1), loaded(module.kernel), module.F[0]) == (2, False, 1)


def test_a_python_call_that_adds_code_is_not_replayed(start):
    main = "from settings import *\n@qd.kernel(fastcache=True)\ndef kernel():\n    qd.static(maybe())"
    settings = "@qd.func\ndef check():\n    assert False, 'checked'\ndef maybe():\n    if {}:\n        check()"
    for _ in range(2):
        with pytest.raises(AssertionError, match="checked"):
            start(main, settings.format(True)).kernel()
        start(main, settings.format(False)).kernel()


def test_warnings_are_repeated(start, capfd):
    main = KERNEL.format("k").replace("    return", "    k = 0\n    k = x / 4\n    return")
    for is_known in (False, True):
        kernel = start(main).kernel
        assert (kernel(10), loaded(kernel)) == (12, is_known)
        assert "truncated" in capfd.readouterr().err


def test_tensors_pass_and_captured_ones_are_traced(start):
    torch = pytest.importorskip("torch")
    main = "@qd.kernel(fastcache=True)\ndef kernel(x: qd.types.ndarray()) -> qd.f32:\n    return x[1]"
    for value, is_known in [(1.0, False), (2.0, True)]:
        kernel = start(main).kernel
        assert (kernel(torch.tensor([0.0, value])), loaded(kernel)) == (value, is_known)
        kernel = start(KERNEL.format("float(T[0])"), f"import torch\nT = torch.tensor([{value}])").kernel
        assert (kernel(10), loaded(kernel)) == (10 + value, False)
