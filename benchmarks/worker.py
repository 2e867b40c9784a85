"""The process that runs one implementation. It answers `run.py`'s requests, one line of JSON each."""

import importlib
import json
import os
import platform
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import workload

# Enough to warm up, and for a workload with state to use what an earlier call wrote.
CHECKED_CALLS = 3


class Implementation:
    def __init__(self, name: str) -> None:
        self.name = name
        self.cases: dict[str, workload.Case] = {}
        if name == "taichi":
            sys.modules["quadrants"] = importlib.import_module("taichi")
            sys.modules["quadrants.math"] = importlib.import_module("taichi.math")
        if name == "warp":
            importlib.import_module("warp").config.enable_backward = False

    def describe(self) -> dict[str, str]:
        if self.name == "limit":
            return {"version": "AVX2 intrinsics and OpenMP, compiled by g++", "path": ""}
        module = importlib.import_module(self.name if self.name in ("numba", "warp") else "quadrants")
        version = module.__version__
        version = version if isinstance(version, str) else ".".join(map(str, version))
        threads = f", {module.get_num_threads()} {module.threading_layer()} threads" if self.name == "numba" else ""
        environment = f"Python {platform.python_version()}, NumPy {np.__version__}"
        return {
            "version": f"{module.__name__} {version}{threads}, {environment}",
            "path": str(Path(module.__file__).resolve()),
        }

    def _makers(self, work: workload.Workload) -> dict[str, Callable[[int], workload.Case] | None]:
        if self.name == "numba":
            modes = {"serial": False, "parallel": True} if work.numba else {}
            return {mode: partial(work.numba, parallel=parallel) for mode, parallel in modes.items()}
        if self.name == "warp":
            return {"default": work.warp}
        if self.name == "limit":
            return {"default": work.intrinsics, "probe": work.probe}
        import quadrants as qd

        options = {"check_out_of_bound": False, "assertions": False} if self.name == "unchecked" else {}
        qd.init(arch=qd.cpu, offline_cache=False, **options)
        return {"default": work.quadrants}

    def prepare(self, name: str, size: int, folder: str) -> list[str]:
        """Builds and runs the workload's variants, saves their results in `folder`, and returns their names."""
        self.cases.clear()
        for variant, make in self._makers(workload.load(name)).items():
            if make:
                self.cases[variant] = make(size)
                self.time(variant, CHECKED_CALLS)
                np.save(f"{folder}/{self.name} {variant}.npy", self.cases[variant].result())
        return list(self.cases)

    def time(self, variant: str, calls: int) -> float:
        """Returns the mean seconds per call."""
        case = self.cases[variant]
        case.reset()
        return timeit.timeit(case.run, number=calls) / calls


def main() -> None:
    # Libraries print banners, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    implementation = Implementation(sys.argv[1])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(implementation, method)(*arguments)), file=replies, flush=True)


if __name__ == "__main__":
    main()
