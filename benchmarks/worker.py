"""The process that runs one implementation. It answers `run.py`'s requests, one line of JSON each."""

import json
import os
import platform
import sys
import timeit
from pathlib import Path

import numpy as np

import workload

# Enough to warm up, and for a workload with state to use what an earlier call wrote.
CHECKED_CALLS = 3


class Implementation:
    def __init__(self, name: str) -> None:
        self.name = name
        self.cases: dict[str, workload.Case] = {}

    def describe(self) -> dict[str, str]:
        environment = f"Python {platform.python_version()}, NumPy {np.__version__}"
        if self.name == "numba":
            import numba

            threads = f"{numba.get_num_threads()} {numba.threading_layer()} threads"
            return {"version": f"Numba {numba.__version__}, {threads}, {environment}", "path": numba.__file__}
        import quadrants as qd

        return {"version": f"Quadrants {qd.__version_str__}, {environment}", "path": str(Path(qd.__file__).resolve())}

    def prepare(self, name: str, size: int) -> list[str]:
        """Builds the workload's variants, without calling them, and returns their names."""
        work = workload.load(name)
        if self.name == "numba":
            self.cases = {"serial": work.numba(size, False), "parallel": work.numba(size, True)}
        else:
            import quadrants as qd

            if self.name == "upstream" or work.kind is workload.Kind.FIRST_CALL:
                qd.init(arch=qd.cpu, offline_cache=False)
            else:
                qd.init(arch=qd.cpu)
            self.cases = {"default": work.quadrants(size)}
        return list(self.cases)

    def time(self, variant: str, calls: int) -> float:
        """Returns the mean seconds per call."""
        case = self.cases[variant]
        case.reset()
        return timeit.timeit(case.run, number=calls) / calls

    def save_result(self, variant: str, path: str) -> None:
        self.time(variant, CHECKED_CALLS)
        np.save(path, self.cases[variant].result())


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
