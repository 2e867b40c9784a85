"""Runs the Python blocks of the README and the docs. The blocks of one page form one program."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^ *```python *\n(.*?)^ *``` *$", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())]


def program_of(markdown):
    """The page with all but its Python blanked out, so that a traceback gives the page's line numbers."""
    program = ""
    for block in BLOCK.finditer(markdown):
        program += "\n" * (markdown.count("\n", 0, block.start(1)) - program.count("\n"))
        program += textwrap.dedent(block[1])
    return program


def test_blocks_keep_their_line_numbers():
    page = "# Title\n```python\na = 1\n```\n```sh\nls\n```\n- Item\n  ```python\n  b = a\n  ```\n"
    assert program_of(page) == "\n\na = 1\n\n\n\n\n\n\nb = a\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.setenv("QD_GPU_DUMP_DIR", str(tmp_path))  # The shared folder is for the oldest targets only.
    # A real file, because kernels are compiled from their source. The prefix keeps it from shadowing a module.
    script = tmp_path / f"page_{page.stem}.py"
    script.write_text(program_of(page.read_text()))
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_api_reference_is_current():
    from tools import api_reference

    assert api_reference.PAGE.read_text() == api_reference.render(), "run ./dev docs"
