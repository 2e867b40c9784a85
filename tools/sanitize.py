"""The builds with sanitizers: the C++ tests under them, and the fuzzers."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from tools.build import build, configure, run_ninja
from tools.packages import set_up
from tools.shell import JOBS, PYTHON, ROOT, exclusive, note, prepare_with, succeeds

SANITIZERS = {"address": "address,undefined", "thread": "thread"}
FUZZ_SECONDS = 600

# Tests ask for impossible amounts of memory on purpose.
_OPTIONS = {
    "ASAN_OPTIONS": "allocator_may_return_null=1",
    "TSAN_OPTIONS": f"allocator_may_return_null=1:halt_on_error=1:suppressions='{ROOT}/tests/cpp/tsan.supp'",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def _build(name: str, target: str) -> Path:
    set_up()
    folder = ROOT / f"build-{name}"
    with exclusive(name):
        configure(folder, "-DQD_BUILD_PYTHON=OFF", f"-DQD_SANITIZE={SANITIZERS[name]}")
        run_ninja(folder, target)
    return folder


def run_tests(names: Sequence[str]) -> list[str]:
    """Return the names of the builds whose tests failed."""
    options = [f"-j{JOBS}", "--output-on-failure", "--no-tests=error", "--exclude-regex", "RuntimeAlone"]
    return [
        name
        for name in names or SANITIZERS
        if not succeeds("ctest", "--test-dir", _build(name, "cpp_tests") / "tests/cpp", *options, **_OPTIONS)
    ]


def _seed_ir(corpus: Path) -> list[str]:
    tests = "".join(path.read_text() for path in sorted(ROOT.glob("tests/cpp/*.cpp")))
    for number, text in enumerate(re.findall(r'R"\((.*?)\)"', tests, re.DOTALL)):
        header = 'kernel k slots 9 frame 0 array x i32 argument slot 1 class 0 element 0 ( ? 4 ) site print "" ( )\n'
        (corpus / f"seed{number}").write_text(text if text.lstrip().startswith("kernel") else header + text)
    sources = [ROOT / "quadrants/core" / name for name in ("ir/ops.def", "ir/text.cpp", "types.h")]
    words = {word for source in sources for word in re.findall(r'"(\w+)"', source.read_text())}
    dictionary = corpus.with_suffix(".dict")
    dictionary.write_text("".join(f'"{word}"\n' for word in sorted(words)))
    return [f"-dict={dictionary}", "-max_len=4096"]


def _seed_module(corpus: Path) -> list[str]:
    build("_core")
    for target in ("sse", "sm_75"):
        prepare_with(PYTHON, "tests/modules/sample.py", corpus / f"{target}.qdm", target)
    return []


_SEEDERS = {"ir": _seed_ir, "module": _seed_module}


def fuzz(args: Sequence[str]) -> list[str]:
    """Return the names of the fuzzers that found something. Each corpus is kept, and grows from run to run."""
    names, rest = [arg for arg in args if arg in _SEEDERS], [arg for arg in args if arg not in _SEEDERS]
    if len(rest) > 1 or not all(arg.isdecimal() and int(arg) > 0 for arg in rest):
        sys.exit("usage: ./dev fuzz [ir|module] [SECONDS]")
    failed = []
    for name in names or _SEEDERS:
        folder = _build("address", f"{name}_fuzzer")
        corpus = folder / "corpus" / name
        corpus.mkdir(parents=True, exist_ok=True)
        options = [
            f"-max_total_time={rest[0] if rest else FUZZ_SECONDS}",
            "-timeout=20",
            "-verbosity=0",
            "-print_funcs=0",
        ]
        options += ["-print_final_stats=1", f"-artifact_prefix={folder}/{name}-", *_SEEDERS[name](corpus)]
        note(f"fuzzing: {name}")
        if not succeeds(folder / f"tests/fuzz/{name}_fuzzer", *options, corpus):
            failed.append(f"the {name} fuzzer")
    return failed
