"""Kernels in a real IPython kernel, driven as a notebook drives it."""

import json
import sys
import textwrap
from pathlib import Path

import pytest

manager = pytest.importorskip("jupyter_client.manager")
pytest.importorskip("ipykernel")

HANG = 120


class Notebook:
    def __init__(self, folder):
        self.manager = manager.KernelManager(
            transport="ipc", connection_file=str(folder / "k.json"), ip=str(folder / "k")
        )
        self.manager.kernel_spec.argv[0] = sys.executable
        self.manager.start_kernel(cwd=str(folder))
        self.client = self.manager.client()
        self.client.start_channels()

    def run(self, cell, interrupt_at=None):
        """Return what the cell shows: its printed text, and the name and message of its error."""
        shown = []

        def show(message):
            content = message["content"]
            if message["msg_type"] == "error":
                shown.append(f"{content['ename']}: {content['evalue']}")
            elif message["msg_type"] == "stream":
                shown.append(content["text"])
                if interrupt_at and interrupt_at in content["text"]:
                    self.manager.interrupt_kernel()

        self.client.execute_interactive(textwrap.dedent(cell), output_hook=show, timeout=HANG, stop_on_error=False)
        return "".join(shown)


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nb")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("QD_ARCH", raising=False)
        for variable in "IPYTHONDIR", "JUPYTER_DATA_DIR":
            patch.setenv(variable, str(folder))
        opened = Notebook(folder)
    try:
        opened.client.wait_for_ready(HANG)
        assert "Starting on arch=x64" in opened.run("import numpy as np, quadrants as qd; qd.init()")
        yield opened
    finally:
        opened.client.stop_channels()
        opened.manager.shutdown_kernel(now=True)


def test_redefining_a_func_or_a_kernel(notebook):
    func = "@qd.func\ndef f(x):\n    return x * {}"
    kernel = "@qd.kernel\ndef k(x: int) -> int:\n    return f(x) + {}"
    notebook.run(func.format(2))
    notebook.run(kernel.format(1))
    assert notebook.run("print(k(5))") == "11\n"
    notebook.run(func.format(3))
    assert notebook.run("print(k(5))") == "16\n"
    notebook.run(kernel.format(100))
    assert notebook.run("print(k(5))") == "115\n"


@pytest.mark.parametrize("magic", ["%%time", "%%time\n", "%%timeit -n1 -r1", "%%capture --no-stdout"])
def test_kernel_defined_under_a_cell_magic(notebook, magic):
    for factor in 2, 3:
        cell = f"{magic}\n%env A=1\n@qd.kernel\ndef k(x: int) -> int:\n    return x * {factor}\nprint('got', k(7))"
        assert f"got {7 * factor}\n" in notebook.run(cell)


def test_inner_kernel_from_an_earlier_timed_cell(notebook):
    cell = "%%time\ndef {}():\n    @qd.kernel\n    def k() -> int:\n        return {}\n    return k\n"
    notebook.run(cell.format("first", 1))
    assert notebook.run(cell.format("second", 2) + "print(first()(), second()())").startswith("1 2\n")


@pytest.mark.parametrize("magic", ["", "%%time\n"])
def test_error_quotes_the_cell(notebook, magic):
    shown = notebook.run(f"{magic}@qd.kernel\ndef k():\n    y = missing + 1\nk()")
    assert "QuadrantsNameError" in shown and "line 3, in k:\n    y = missing + 1\n        ^^^^^^^\n" in shown


def test_prints_of_every_thread_reach_the_cell(notebook):
    cell = """
        @qd.kernel
        def k(n: int):
            for i in range(n):
                if i % 100_000 == 0:
                    print(i // 100_000)
        k(10_000_000)
        """
    assert sorted(map(int, notebook.run(cell).split())) == list(range(100))


def test_interrupting_a_kernel(notebook):
    cell = """
        @qd.kernel
        def k(flag: qd.types.ndarray()):
            print("running")
            for i in range(100):
                while qd.volatile_load(flag[0]) == 0:
                    pass
        """
    notebook.run(cell)
    for _ in range(2):
        assert "KeyboardInterrupt" in notebook.run("k(np.zeros(1, np.int32))", interrupt_at="running")
    assert notebook.run("k(np.ones(1, np.int32))") == "running\n"


def test_the_example_notebook(notebook):
    pytest.importorskip("matplotlib")
    cells = json.loads((Path(__file__).parents[2] / "examples/heat.ipynb").read_text())["cells"]
    shown = "".join(notebook.run("".join(cell["source"])) for cell in cells if cell["cell_type"] == "code")
    notebook.run("qd.init()")
    assert "Error" not in shown and "200 launches" in shown, shown
