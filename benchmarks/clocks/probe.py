"""One measurement in a new process: probe.py CLOCK COMPILER PROGRAM SIZE FOLDER. It leaves `probe.json` in FOLDER."""

import json
import resource
import sys
import time
import timeit
from pathlib import Path

SAMPLES = 15
SAMPLE_SECONDS = 0.02


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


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
        calls = int(SAMPLE_SECONDS / min(timeit.repeat(program.call, number=100, repeat=3)) * 100) + 1
        seconds = cpu_seconds = min(timeit.repeat(program.call, number=calls, repeat=SAMPLES)) / calls
    found = {"seconds": seconds, "cpu_seconds": cpu_seconds, "bytes": peak_bytes() - memory}
    (folder / "probe.json").write_text(json.dumps({**found, "result": program.result().tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
