"""The licences of the third-party code that the binary packages carry, as their own packages give them."""

from __future__ import annotations

import re
from pathlib import Path

from tools.shell import VENV, note

# Each library, and the Debian package that it is built from.
LIBRARIES = {
    "LLVM": "llvm-22-dev",
    "lld": "liblld-22-dev",
    "libclc": "libclc-22",
    "SLEEF": "libsleef-dev",
    "fmt": "libfmt-dev",
    "spdlog": "libspdlog-dev",
    "zlib": "zlib1g-dev",
    "zstd": "libzstd-dev",
}
# Their headers are compiled into the Python module.
PYTHON_HEADERS = ("pybind11", "numpy")


def of_libraries() -> dict[str, bytes]:
    """Return the texts, by file name."""
    texts = {}
    for library, package in LIBRARIES.items():
        source = Path("/usr/share/doc", package, "copyright")
        if not source.exists():
            note(f"{source} is missing; add the licence of {library} before you distribute this package")
            continue
        texts[f"{library}.txt"] = text = source.read_bytes()
        # Debian refers to the commonest licences, and does not repeat them.
        for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", text.decode(errors="replace")):
            texts[f"{name}.txt"] = Path("/usr/share/common-licenses", name).read_bytes()
    return texts


def of_python_module() -> dict[str, bytes]:
    texts = of_libraries()
    for package in PYTHON_HEADERS:
        source = next(VENV.glob(f"lib/*/site-packages/{package}-*.dist-info/licenses/LICENSE*"))
        texts[f"{package}.txt"] = source.read_bytes()
    return texts
