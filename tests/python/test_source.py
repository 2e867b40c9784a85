"""Finding a kernel's source however its file is written, and quoting it in errors."""

import importlib.util
import linecache

import pytest

import quadrants as qd

pytestmark = pytest.mark.qd

PLAIN = """\
import quadrants as qd

@qd.kernel
def run(x: qd.i32, broken: qd.template()) -> qd.i32:
    if qd.static(broken):
        return x + missing
    return x + 1
"""
NESTED = '''\
import quadrants as qd

def make():
    Word = qd.i32
    if True:
        @qd.data_oriented
        class Owner:
            @qd.kernel(
            )
            def run(self, x: Word,
  broken: qd.template()) -> Word:
                """A string that
starts in the margin."""
# So does this comment.
                if qd.static(broken):
                    return x + missing
                return x + \\
1
    return Owner().run

run = make()
'''
DECORATED = '''\
import quadrants as qd

def keep(*_, **__):
    return lambda function: function

@keep(
"""
def run(): pass
""",
    lambda x: x,  # def run(
)
# between decorators

@qd.kernel
def run(
    x: qd.i32,
    broken: qd.template(),
) -> qd.i32:
    "\u2028 and \x85 end no line, # and this is no comment"
    if qd.static(broken):
        return x + missing
    return (x
+ 1
)
@keep()
def other(): pass
'''
ACCENTED = PLAIN.replace("x", "é")
# Each has the bytes of a file, and the columns before the undefined name once the line is stripped.
FILES = {
    "plain": (PLAIN.encode(), 11),
    "tabs": (PLAIN.replace("    ", "\t").encode(), 11),
    "inner tab": (PLAIN.replace("+ missing", "+\tmissing").encode(), 16),
    "crlf": (NESTED.replace("\n", "\r\n").encode(), 11),
    "multi-line decorator": (DECORATED.encode(), 11),
    "all at once": (DECORATED.replace("    ", "\t").replace("\n", "\r\n").replace("x", "é").encode("utf-8-sig"), 11),
    "multi-byte coding": (f"# -*- coding: gbk -*-\n{PLAIN.replace('x', '速度')}".encode("gbk"), 14),
    "normalised names": (PLAIN.replace("x: ", "\uff58: ").encode(), 11),
    "form feed": (PLAIN.replace("\n\n", "\n\f\n").encode(), 11),
    "no final newline": (PLAIN.rstrip().encode(), 11),
    "bom": (ACCENTED.encode("utf-8-sig"), 11),
    "coding line": (f"# coding: latin-1\n{ACCENTED}".encode("latin-1"), 11),
    "wide names": (PLAIN.replace("x", "速度").encode(), 14),
    "combining mark": (PLAIN.replace("x", "e\u0301").encode(), 11),
    "nested": (NESTED.encode(), 11),
    "nested with tabs": (NESTED.replace("    ", "\t").encode(), 11),
    "string annotations": (f"from __future__ import annotations\n{NESTED}".encode(), 11),
}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    return tmp_path / "user.py"


def load(path, content):
    path.write_bytes(content)
    spec = importlib.util.spec_from_file_location("user", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def check(run, file, content, column):
    assert run(2, False) == 3
    with pytest.raises(qd.QuadrantsNameError) as caught:
        run(2, True)
    heading, quote, carets = str(caught.value).strip().splitlines()[:3]
    line = content[: content.index(b"missing")].count(b"\n") + 1
    assert heading == f'File "{file}", line {line}, in run:'
    assert quote.startswith("    return") and quote.endswith("missing")
    assert carets == " " * (4 + column) + "^" * len("missing")


@pytest.mark.parametrize("content, column", FILES.values(), ids=FILES)
def test_kernel_runs_and_is_quoted(path, content, column):
    check(load(path, content).run, path, content, column)


@pytest.mark.parametrize("content", [content for content, _ in FILES.values()], ids=FILES)
def test_failure_at_run_time_is_quoted(path, content):
    run = load(path, content.replace(b"missing", b"qd.i32(1) // 0")).run
    with pytest.raises(ZeroDivisionError) as caught:
        run(2, True)
    line = content[: content.index(b"missing")].count(b"\n") + 1
    assert f'File "{path}", line {line}, in run' in str(caught.value) and "// 0" in str(caught.value)


def test_names_of_files_and_functions_beyond_ascii(path):
    path = path.with_name("données \udcff.py")
    module = load(path, PLAIN.replace("run", "步").replace("missing", "1 // x").encode())
    assert module.步(2, False) == 3
    with pytest.raises(ZeroDivisionError, match="données .*line 6, in 步"):
        module.步(0, True)


@pytest.mark.parametrize("edit", [lambda path: path.write_text("\n" + PLAIN.replace("1", "7")), lambda p: p.unlink()])
def test_file_changed_before_the_first_call(path, edit):
    module = load(path, PLAIN.encode())
    edit(path)
    linecache.checkcache()
    check(module.run, path, PLAIN.encode(), 11)


@pytest.mark.parametrize(
    "edited", [NESTED.replace("\n1\n", "\n70\n"), "\n" + NESTED, "("], ids=["body", "moved", "bad"]
)
def test_file_changed_before_an_inner_definition_runs(path, edited):
    module = load(path, NESTED.encode())
    path.write_text(edited)
    with pytest.raises(qd.QuadrantsCompilationError, match="changed after it was imported"):
        module.make()(2, False)


def test_reloading_takes_the_new_source(path):
    old = load(path, PLAIN.encode())
    new = load(path, PLAIN.replace("+ 1", "+ 70").encode())
    assert (old.run(2, False), new.run(2, False)) == (3, 72)


def test_notebook_cell(monkeypatch):
    name, namespace = "<cell 1>", {}
    monkeypatch.setitem(linecache.cache, name, (len(PLAIN), None, PLAIN.splitlines(keepends=True), name))
    exec(compile(PLAIN, name, "exec"), namespace)
    check(namespace["run"], name, PLAIN.encode(), 11)


def test_missing_source(path):
    namespace = {}
    exec(compile(PLAIN, str(path), "exec"), namespace)
    with pytest.raises(qd.QuadrantsCompilationError, match="cannot supply the source of run"):
        namespace["run"](2, False)


def test_annotation_that_cannot_be_evaluated(path):
    module = load(path, PLAIN.replace("x: qd.i32", "x: 'Later'").encode())
    with pytest.raises(qd.QuadrantsSyntaxError, match="Later"):
        module.run(2, False)
    module.Later = qd.i32
    assert module.run(2, False) == 3
