"""Times fused functions beside the same expressions in NumPy and PyTorch, and checks that the results agree."""

import argparse
import ctypes
import functools
import json
import math
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from report import describe_cpu, format_seconds

# Each runs in a process of its own, because idle threads of one library spin on the cores of the next.
IMPLEMENTATIONS = ("ours", "numpy", "torch", "built-in", "compiled")
ROUNDS = 2
SAMPLES = 5
SAMPLE_SECONDS = 0.02


def chain(xp: Any, a: Any, b: Any, c: Any) -> Any:
    return xp.clip(a * b + c, 0.0, 6.0) * 0.5 - a


def gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(0.7978846 * (x + 0.044715 * x * x * x)))


def squared_error(xp: Any, a: Any, b: Any) -> Any:
    return xp.mean((a - b) ** 2)


def column_means(xp: Any, a: Any, b: Any) -> Any:
    return xp.mean(abs(a - b), axis=0)


def softmax(xp: Any, x: Any) -> Any:
    grown = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return grown / xp.sum(grown, axis=-1, keepdims=True)


def layer_norm(xp: Any, x: Any, gain: Any, bias: Any) -> Any:
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + 1e-5) * gain + bias


def fp8_product(xp: Any, a: Any, b: Any) -> Any:
    return (xp.astype(a, xp.float32) * 0.25) @ (xp.astype(b, xp.float32) * 0.5)


def fp8_linear(xp: Any, x: Any, w: Any) -> Any:
    return fp8_product(xp, x, w.T)


def product(xp: Any, a: Any, b: Any) -> Any:
    return a @ b


class Case(NamedTuple):
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    built_in: Callable[..., Any] | None = None  # PyTorch's own fused operation

    @property
    def is_product(self) -> bool:
        return self.function in (fp8_product, fp8_linear, product)

    @property
    def name(self) -> str:
        shapes = self.shapes if self.is_product else self.shapes[:1]
        return f"{self.function.__name__} {' @ '.join('x'.join(map(str, shape)) for shape in shapes)}"

    def arguments(self) -> list[np.ndarray]:
        dtype = ml_dtypes.float8_e4m3fn if self.function in (fp8_product, fp8_linear) else np.float32
        rng = np.random.default_rng(0)
        return [rng.standard_normal(shape, np.float32).astype(dtype) for shape in self.shapes]


def cases() -> list[Case]:
    small, large = (64, 200), (4000, 1000)
    found = [Case(chain, [shape] * 3) for shape in ((16,), small, large)]
    for shape in (small, large):
        found += [
            Case(gelu, [shape], lambda torch, x: torch.nn.functional.gelu(x, approximate="tanh")),
            Case(squared_error, [shape] * 2, lambda torch, a, b: torch.nn.functional.mse_loss(a, b)),
            Case(column_means, [shape] * 2),
            Case(softmax, [shape], lambda torch, x: torch.softmax(x, -1)),
            Case(layer_norm, [shape, shape[1:], shape[1:]], lambda torch, x, g, b: torch.layer_norm(x, g.shape, g, b)),
        ]
    found.sort(key=lambda case: case.function.__code__.co_firstlineno)
    found += [
        Case(fp8_product, [(m, n), (n, n)]) for m, n in ((1, 256), (16, 256), (1, 4096), (16, 4096), (2048, 2048))
    ]
    found += [Case(fp8_linear, [(m, 4096), (4096, 4096)]) for m in (1, 16)]
    return found + [Case(product, [shape] * 2) for shape in ((64, 64), (1000, 1000), (500, 16, 16))]


def enable_compiling(prefix: Path) -> None:
    """conda-forge's PyTorch keeps its headers and SLEEF in its prefix. Without SLEEF, it compiles scalar code."""
    for sleef in prefix.glob("lib/libsleef.so"):
        os.environ["CPLUS_INCLUDE_PATH"] = f"{prefix}/include:{prefix}/include/torch/csrc/api/include"
        os.environ["LIBRARY_PATH"] = str(sleef.parent)
        os.environ["LD_PRELOAD"] = str(sleef)
        ctypes.CDLL(sleef, ctypes.RTLD_GLOBAL)


def prepared(implementation: str, case: Case) -> Callable[[], Any] | None:
    args = case.arguments()
    if implementation == "numpy":
        return functools.partial(case.function, np, *args)
    if implementation == "ours":
        import quadrants as qd

        qd.init(qd.cpu)
        return functools.partial(qd.fuse(functools.partial(case.function, qd.ops)), *args)
    import torch

    tensors = [torch.from_numpy(each.view(np.uint8)).view(getattr(torch, each.dtype.name)) for each in args]
    xp = SimpleNamespace(**vars(torch) | {"max": torch.amax, "astype": torch.Tensor.to})
    if implementation == "torch":
        return functools.partial(case.function, xp, *tensors)
    if implementation == "built-in":
        return case.built_in and functools.partial(case.built_in, torch, *tensors)
    enable_compiling(Path(torch.__file__).parents[4])
    return None if case.is_product else functools.partial(torch.compile(case.function, dynamic=False), xp, *tensors)


def work(implementation: str, selected: list[Case], folder: Path) -> None:
    times = {}
    for index, case in enumerate(selected):
        if (run := prepared(implementation, case)) is None:
            continue
        np.save(folder / f"{implementation}{index}.npy", np.asarray(run()))
        calls = math.ceil(SAMPLE_SECONDS / timeit.timeit(run, number=1))
        times[case.name] = min(timeit.repeat(run, number=calls, repeat=SAMPLES)) / calls
    (folder / "times.json").write_text(json.dumps(times))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose names contain one of these")
    parser.add_argument("--skip", nargs="*", default=[], choices=IMPLEMENTATIONS[2:])
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    selected = [case for case in cases() if not args.words or any(word in case.name for word in args.words)]
    if args.worker:
        work(args.worker[0], selected, Path(args.worker[1]))
        return 0

    best: dict[str, dict[str, float]] = {name: {} for name in IMPLEMENTATIONS if name not in args.skip}
    wrong = []
    with tempfile.TemporaryDirectory() as folder:
        for implementation in [*best] * ROUNDS:
            command = [sys.executable, __file__, *args.words, "--worker", implementation, folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            for name, seconds in json.loads(Path(folder, "times.json").read_text()).items():
                best[implementation][name] = min(seconds, best[implementation].get(name, math.inf))
        for index, case in enumerate(selected):
            ours, expected = (np.load(f"{folder}/{name}{index}.npy") for name in ("ours", "numpy"))
            if not np.allclose(ours, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max()):
                wrong.append(case.name)

    print(
        describe_cpu(),
        "",
        "| Case | Ours | NumPy | PyTorch | Ratio | Built-in | torch.compile |",
        "|---" * 7 + "|",
        sep="\n",
    )
    for case in selected:
        ours, numpy, torch, *others = (best.get(name, {}).get(case.name) for name in IMPLEMENTATIONS)
        times = [format_seconds(each) if each else "" for each in (ours, numpy, torch)]
        ratios = [f"{each / ours:.2f}x" if each else "" for each in (min(numpy, torch or math.inf), *others)]
        print("|", " | ".join([case.name, *times, *ratios]), "|")
    for name in wrong:
        print(f"WRONG RESULT: {name}")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
