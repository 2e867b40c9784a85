"""Checks an installed Python package. `./dev package --check` runs it outside the checkout, beside `examples/`."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import quadrants as qd

PACKAGE = Path(qd.__file__).parent
# What every Linux has, by the manylinux policy.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)\.so")

BESIDE_OTHERS = """
import {}
import numpy as np

quadrants.init()

@quadrants.kernel
def double(x: quadrants.types.ndarray()):
    for i in x:
        x[i] *= 2

x = torch.arange(100.0)
double(x)
assert numba.njit(lambda a: a.sum())(x.numpy()) == 9900
double(np.ones(3))
"""


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


assert PACKAGE.is_relative_to(sys.prefix), f"{PACKAGE} is not the installed package"
assert (PACKAGE / "py.typed").exists() and (PACKAGE / "_core.pyi").exists()
assert re.search(r"^cpu: (sse|avx)", run(sys.executable, "-m", "quadrants", "info"), re.MULTILINE)

output = run(sys.executable, "examples/nbody.py", "--bodies=256", "--frames=3")
start, end = map(float, re.findall(r"-?\d+\.\d+", output)[:2])
assert start < 0 and abs(end / start - 1) < 0.01, output

if "--wheel" in sys.argv:
    for name, path in re.findall(r"(\S+) => (.+) \(", run("ldd", qd._core.__file__)):
        assert SYSTEM_LIBRARY.match(name) or Path(path).resolve().is_relative_to(sys.prefix), f"it needs {path}"
    files = importlib.metadata.files("quadrants")
    licences = {file.stem.lower() for file in files if file.parent.name == "third-party" and file.read_binary()}
    bundled = {re.match(r"lib([a-z]+)", file.name)[1] for file in files if file.parent.name == "quadrants.libs"}
    assert bundled and bundled | {"llvm", "lld", "libclc", "pybind11"} <= licences, (bundled, licences)
    for order in ("quadrants, numba, torch", "torch, numba, quadrants"):
        Path("beside_others.py").write_text(BESIDE_OTHERS.format(order))
        run(sys.executable, "beside_others.py")
