"""Checks an installed CMake package: `cmake_package.py PREFIX BUILT_EXAMPLES`. It runs beside `embedding.md`."""

import re
import subprocess
import sys
from pathlib import Path

SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
RUNTIME_LIMIT = 3_000_000

prefix, examples = map(Path, sys.argv[1:])


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(program):
    found = re.findall(r"(\S+) => (.+) \(", run("ldd", examples / program))
    return [Path(path).resolve() for name, path in found if not SYSTEM_LIBRARY.match(name)]


for program in ("run_module", "run_builder", "save_module"):
    for library in libraries_of(program):
        assert library.is_relative_to(prefix) and "python" not in library.name, f"{program} needs {library}"

runtime = libraries_of("run_module")
size = sum(library.stat().st_size for library in runtime)
print(f"The runtime and the libraries that it brings take {size / 1e6:.2f} MB")
assert runtime and size < RUNTIME_LIMIT

for library in prefix.glob("lib/libquadrants_*.so"):
    for line in run("nm", "--dynamic", "--defined-only", "--demangle", library).splitlines():
        assert re.match(r"\w+ \w ((typeinfo( name)?|vtable) for )?quadrants::", line), f"{library} exports {line}"
licences = {path.stem.lower() for path in prefix.glob("share/doc/quadrants/third-party/*.txt")}
bundled = {re.match(r"lib([a-z]+)", path.name)[1] for path in prefix.glob("lib/quadrants/*")}
assert {"llvm", "lld", "libclc"} | {"zlib" if name == "z" else name for name in bundled} <= licences, licences
for header in prefix.glob("include/quadrants/*.h"):
    assert not re.search(r"llvm|pybind11|spdlog|fmt::|\bqd::", header.read_text()), header

# The guide's Python blocks form one program, and each C++ block is one. They run in its order.
guide = Path("embedding.md").read_text()
Path("guide.py").write_text("".join(re.findall(r"^```python\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)))
run(sys.executable, "guide.py")
blocks = re.findall(r"^```cpp\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)
assert blocks
for block in blocks:
    Path("guide.cpp").write_text(block)
    options = ["-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{prefix}/include", f"-Wl,-rpath,{prefix}/lib"]
    run("c++", *options, "guide.cpp", f"-L{prefix}/lib", "-lquadrants_compiler", "-lquadrants_runtime", "-o", "guide")
    run("./guide")
