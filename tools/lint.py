"""Runs the formatters and the linters."""

from __future__ import annotations

import json
import shlex
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.shell import BUILD, JOBS, PYTHON, ROOT, note, succeeds


def cpp_files() -> list[Path]:
    folders = ("include", "quadrants", "tests", "benchmarks", "examples")
    suffixes = (".cpp", ".h", ".cu", ".cuh")
    return sorted(path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in suffixes)


def clang_format(*options: str) -> bool:
    return succeeds("clang-format-22", *options, *cpp_files())


def clang_tidy_file(entry: dict[str, str]) -> bool:
    # Ninja rewrites an object file whenever its source, headers or flags change, so a newer stamp is still valid.
    words = shlex.split(entry["command"])
    object_file = Path(entry["directory"], words[words.index("-o") + 1])
    stamp = object_file.with_suffix(".tidy")
    inputs = (object_file, ROOT / ".clang-tidy")
    if stamp.exists() and all(path.exists() and path.stat().st_mtime < stamp.stat().st_mtime for path in inputs):
        return True
    command = ["clang-tidy-22", "--quiet", f"-p={BUILD}", entry["file"]]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if result.returncode:
        print(result.stdout, end="", flush=True)
        return False
    stamp.touch()
    return True


def clang_tidy() -> bool:
    ours = set(cpp_files())
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    with ThreadPoolExecutor(JOBS) as pool:
        return all(list(pool.map(clang_tidy_file, [entry for entry in entries if Path(entry["file"]) in ours])))


CHECKS: dict[str, Callable[[], bool]] = {
    "clang-format": lambda: clang_format("--dry-run", "--Werror"),
    "clang-tidy": clang_tidy,
    "ruff check": lambda: succeeds(PYTHON, "-m", "ruff", "check"),
    "ruff format": lambda: succeeds(PYTHON, "-m", "ruff", "format", "--check"),
    "mypy": lambda: succeeds(PYTHON, "-m", "mypy"),
}


def lint() -> list[str]:
    """Run every linter and return the names of those that failed."""
    failed = []
    for name, check in CHECKS.items():
        note(name)
        if not check():
            failed.append(name)
    return failed


def reformat() -> list[str]:
    results = {
        "clang-format": clang_format("-i"),
        "import sorting": succeeds(PYTHON, "-m", "ruff", "check", "--quiet", "--select=I", "--fix"),
        "ruff format": succeeds(PYTHON, "-m", "ruff", "format"),
    }
    return [name for name, passed in results.items() if not passed]
