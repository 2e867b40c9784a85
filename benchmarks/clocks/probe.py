"""One measurement in a new process: probe.py CLOCK COMPILER PROGRAM SIZE FOLDER. It leaves `probe.json` in FOLDER."""

import json
import resource
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

SAMPLES = 15
SAMPLE_SECONDS = 0.02


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


def seconds_per_call(*calls: Callable[[], object]) -> float:
    """Time the calls in turn, with nothing around each but the loop."""
    names = {f"call{position}": call for position, call in enumerate(calls)}
    timer = timeit.Timer("; ".join(f"{name}()" for name in names), globals=names)
    rounds = int(SAMPLE_SECONDS / min(timer.repeat(3, 100)) * 100) + 1
    return min(timer.repeat(SAMPLES, rounds)) / rounds / len(calls)


def main(clock: str, compiler: str, name: str, size: str, folder_name: str) -> None:
    folder = Path(folder_name)
    sys.modules["torch"] = None  # type: ignore[assignment]  # No start should wait for it just because it is installed.
    start, cpu_start = time.perf_counter(), time.process_time()
    import programs

    if compiler == "numba":
        import numba  # noqa: F401  Importing is no part of a first call.

        name += "_with_numba"
    else:
        import quadrants as qd

        is_cached = clock == "start"
        qd.init(arch=qd.cpu, offline_cache=is_cached, src_ll_cache=is_cached, offline_cache_file_path=folder_name)
    if clock != "start":
        start, cpu_start = time.perf_counter(), time.process_time()
    memory = peak_bytes()
    program = getattr(programs, name)(int(size), folder)
    program.call()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    if clock == "call":
        seconds = cpu_seconds = seconds_per_call(program.call)
    elif clock == "turns":
        seconds = cpu_seconds = seconds_per_call(program.call, program.make_twin())
    found = {"seconds": seconds, "cpu_seconds": cpu_seconds, "bytes": peak_bytes() - memory}
    (folder / "probe.json").write_text(json.dumps({**found, "result": program.result().tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
