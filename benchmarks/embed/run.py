"""Times the same kernels from Python, from the C++ builder and from an exported module; a launch; and a load."""

import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import quadrants as qd

ROUNDS = 15
Row = qd.types.ndarray(qd.f32, 1)
Grid = qd.types.ndarray(qd.f32, 2)
Points = qd.types.ndarray(qd.math.vec3, 1)
Ask = Callable[[str, str], float]


@qd.kernel
def tiny(a: Row, b: Row, c: Row):
    for i in range(a.shape[0]):
        c[i] = a[i] + b[i]


@qd.kernel
def gravity(x: Points, out: Points):
    for i in range(x.shape[0]):
        own = x[i]
        pull = qd.Vector([0.0, 0.0, 0.0])
        for j in range(x.shape[0]):
            d = x[j] - own
            r = qd.rsqrt(d.norm_sqr() + 0.01)
            pull += d * (r * r * r)
        out[i] = pull


@qd.kernel
def blur(x: Grid, out: Grid):
    for i, j in qd.ndrange((1, x.shape[0] - 1), (1, x.shape[1] - 1)):
        out[i, j] = 0.25 * (x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1])


@qd.kernel
def escape(x: Grid, out: Grid):
    for i, j in qd.ndrange(x.shape[0], x.shape[1]):
        z = 0.0
        c = x[i, j]
        for _ in range(40):
            z = z * z + c
            if z > 2:
                break
        out[i, j] = qd.sin(z)


def compare(name: str, kernel: Callable[..., None], arrays: tuple[qd.Ndarray, ...], ask: Ask, folder: Path) -> bool:
    """Print a row of each route's best time. The routes take turns. Return whether they give the same bits."""
    times: dict[str, list[float]] = {"python": [], "builder": [], "module": []}
    for _ in range(ROUNDS):
        times["python"] += timeit.repeat(lambda: kernel(*arrays), number=1, repeat=21)[1:]
        time.sleep(0.005)  # Each process's workers spin for a while.
        times["builder"].append(ask("builder", name))
        times["module"].append(ask("module", name))
        time.sleep(0.005)
    python, builder, module = map(min, times.values())
    expected = arrays[1].to_numpy().tobytes()
    same = all((folder / f"{route}.{name}").read_bytes() == expected for route in ("builder", "module"))
    ratios = f"{builder / python:.3f} | {module / python:.3f}"
    print(f"| {name} | {python * 1e3:.3f} ms | {ratios} | {'yes' if same else 'NO'} |")
    return same


def main(program: str, folder: Path) -> bool:
    qd.init(arch=qd.cpu, offline_cache=False)
    random = np.random.default_rng(0)
    cases = {}
    for kernel, element, shape in (
        (gravity, qd.math.vec3, 4096),
        (blur, qd.f32, (1024,) * 2),
        (escape, qd.f32, (1024,) * 2),
    ):
        x, out = qd.ndarray(element, shape), qd.ndarray(element, shape)
        x.from_numpy(random.random(x.to_numpy().shape, np.float32) * 0.5)
        x.to_numpy().tofile(folder / f"input.{kernel.__name__}")
        cases[kernel.__name__] = kernel, (x, out)
    kernels = cases | {"tiny": (tiny, tuple(qd.ndarray(qd.f32, 16) for _ in range(3)))}
    qd.aot.export(folder / "cpu.qdm", kernels)
    qd.aot.export(folder / "all.qdm", kernels, ["cpu", "cuda", "amdgpu"])

    with subprocess.Popen([program, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(route: str, name: str) -> float:
            assert process.stdin and process.stdout
            print(route, name, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        print(
            "| Kernel | From Python | C++ builder, relative | Module in C++, relative | Same bits |\n"
            + "|---" * 5
            + "|"
        )
        same = [compare(name, kernel, arrays, ask, folder) for name, (kernel, arrays) in cases.items()]
        print("\n| Cost in C++ | Median | First |\n|---|---|---|")
        for route in ("builder", "module"):
            for name, label in (("tiny", "A repeated launch"), ("fresh", "A launch with other buffers each time")):
                median = statistics.median(ask(route, name) for _ in range(ROUNDS))
                print(f"| {label}, three arrays of 16, from the {route} | {median * 1e9:.1f} ns | |")
        for name in ("cpu.qdm", "all.qdm"):
            times = [ask("load", name) * 1e3 for _ in range(ROUNDS)]
            label = f"Loading {name}, of {(folder / name).stat().st_size / 1e3:.0f} kB, and its first launch"
            print(f"| {label} | {statistics.median(times):.2f} ms | {times[0]:.2f} ms |")
    return all(same)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(0 if main(sys.argv[1], Path(temporary)) else "the routes gave different bits")
