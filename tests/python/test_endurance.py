"""Long runs. They are small here, and whole under `./dev endure`."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

import quadrants as qd

IS_WHOLE = os.environ.get("QD_ENDURANCE") == "whole"
HANG = 1800 if IS_WHOLE else 300

PRELUDE = """
import ctypes, gc, itertools, json, os, sys, threading, time
import numpy as np
import quadrants as qd

Array = qd.types.ndarray()
ARCH, COUNT = getattr(qd, sys.argv[1]), int(sys.argv[2])
qd.init(ARCH, enable_fallback=False, log_level="warn")

@qd.kernel
def add(x: Array, amount: int):
    for i in x:
        x[i] += amount

def made_for(constant):
    @qd.kernel
    def affine(x: Array):
        for i in x:
            x[i] = i * constant + 1
    return affine
"""
MEASURE = """
class Heap(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped f g used i j".split()]

libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Heap

def usage(numbers):
    for number in numbers:
        step(number)
    qd.sync()
    gc.collect()
    sys._clear_type_cache()  # It keeps up to 4096 names.
    libc.malloc_trim(0)
    heap = libc.mallinfo2()
    return {
        "heap": heap.used + heap.mapped,
        "resident": int(open("/proc/self/statm").read().split()[1]) * 4096,
        "objects": sys.getallocatedblocks(),
        "mappings": len(open("/proc/self/maps").readlines()),
        "files": len(os.listdir("/proc/self/fd")),
    }

warm = max(COUNT // 10, 10)
before, after = usage(range(warm)), usage(range(warm, warm + COUNT))
print(json.dumps({name: after[name] - before[name] for name in after}))
"""
# The step, and how often it is repeated here and in the whole run.
WORK = {
    "launches": (
        """
        arrays = [qd.ndarray(int, 4), qd.ndarray(int, 8)]
        def step(number):
            add(arrays[number % 2], 1)
            if number % 10_000 == 0:
                assert arrays[0][3] == number // 2 + 1
        """,
        20_000,
        1_000_000,
    ),
    "containers": (
        """
        def step(number):
            field, array = qd.Vector.field(3, float, 20_000, needs_grad=True), qd.ndarray(int, 64)
            structs = qd.Struct.field({"a": int, "b": float}, shape=100)
            field[7], structs[3].a = [1, 2, 3], number
            add(array, number)
            assert (field[7][2], structs[3].a, array[63]) == (3, number, number)
        """,
        300,
        10_000,
    ),
    "kernels": (
        """
        x = qd.ndarray(int, 8)
        def step(number):
            made_for(number)(x)
            assert x[7] == 7 * number + 1
        """,
        40,
        2_000,
    ),
    "programs": (
        """
        def step(number):
            qd.init(ARCH, log_level="warn", kernel_profiler=number % 2)
            x = qd.ndarray(int, 8)
            add(x, number)
            assert x[7] == number
        """,
        20,
        200,
    ),
}
# A leak of one object or 16 bytes at each of a million launches passes these many times over.
ALLOWED = {"heap": 1 << 20, "resident": 4 << 20, "objects": 1000, "mappings": 10, "files": 0}


def start(folder, program, arch, count, **environment):
    path = folder / "program.py"
    if not path.exists():
        path.write_text(PRELUDE + program)
    command = [sys.executable, path, arch.name, str(count)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    )


def output(process):
    printed, reported = process.communicate(timeout=HANG)
    assert (process.returncode, reported) == (0, "")
    return printed


@pytest.mark.parametrize("work", WORK)
@pytest.mark.qd(include=[qd.cpu, qd.cuda, qd.amdgpu] if IS_WHOLE else [qd.cpu], exclude=[qd.python])
def test_memory_stays_flat(qd_arch, work, tmp_path):
    step, small, whole = WORK[work]
    count = whole if IS_WHOLE else small
    process = start(tmp_path, textwrap.dedent(step) + MEASURE, qd_arch, count)
    growth = json.loads(output(process))
    print(f"{count} {work} on {qd_arch.name} added {growth}")
    assert all(growth[name] <= ALLOWED[name] for name in ALLOWED), growth


THREADS = """
import concurrent.futures

def work(thread):
    x, launches = qd.ndarray(int, 20_000 if ARCH is qd.cpu else 40), 0
    for turn in itertools.count():
        constant = turn * 8 + thread
        own, common = made_for(constant), shared.setdefault(turn, made_for(-turn))
        for kernel, factor in (own, constant), (common, -turn):
            kernel(x)
            for _ in range(20):
                add(x, thread)
            assert np.array_equal(x.to_numpy(), np.arange(x.shape[0]) * factor + 1 + 20 * thread)
            launches += 21
        if time.monotonic() > end:
            return launches

shared, end = {}, time.monotonic() + COUNT
with concurrent.futures.ThreadPoolExecutor(8) as pool:
    print(*pool.map(work, range(8)))
"""


@pytest.mark.qd(include=[qd.cpu, qd.cuda] if IS_WHOLE else [qd.cpu], exclude=[qd.python])
def test_eight_threads_compile_and_launch(qd_arch, tmp_path):
    seconds = 60 if IS_WHOLE else 1
    launches = [int(each) for each in output(start(tmp_path, THREADS, qd_arch, seconds)).split()]
    print(f"{sum(launches)} launches of {sum(launches) // 42} new kernels in {seconds} s on {qd_arch.name}")
    assert len(launches) == 8 and min(launches) > 0


# Every third write to the cache stops half way: the process is killed, or the disk is full.
FAULTS = r"""
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int file, const void* bytes, size_t count) {
  static int writes;
  char link[64], path[4096] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  const int is_cache = readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/kernels-");
  if (!is_cache || ++writes % 3 != 0) return syscall(SYS_write, file, bytes, count);
  const int kills = strcmp(getenv("FAULT"), "kill") == 0;
  if (kills && !strstr(path, ".qdcache")) return syscall(SYS_write, file, bytes, count);
  syscall(SYS_write, 1, "fault\n", 6);
  const ssize_t written = count > 1 ? syscall(SYS_write, file, bytes, count / 2) : -1;
  if (kills) raise(SIGKILL);
  errno = ENOSPC;
  return written;
}
"""
SHARING = """
@qd.kernel(fastcache=True)
def scaled(x: Array, by: qd.template()):
    for i in x:
        x[i] = i * by

first = int(os.environ["FIRST"])
for by in [*range(first, COUNT), *range(first)]:
    x = np.zeros(20, np.int32)
    scaled(x, by)
    assert x.tolist() == [i * by for i in range(20)]
    print("hit" if scaled.fe_ll_cache_observations.cache_hit else "miss")
"""


def test_eight_processes_share_a_cache_through_kills_and_a_full_disk(caching, tmp_path):
    shim, count = tmp_path / "faults.so", 400 if IS_WHOLE else 24
    subprocess.run(["clang-22", "-shared", "-fPIC", "-xc", "-", "-o", shim], input=FAULTS, text=True, check=True)

    def process(place, fault):
        faults = {"LD_PRELOAD": str(shim), "FAULT": fault} if fault else {}
        return start(tmp_path, SHARING, qd.cpu, count, FIRST=str(place * count // 8), **faults)

    faults = ["kill", "full", None, "kill", "full", None, "kill", "full"]
    # One goes first, so that some process surely has something left to write when it is killed.
    victims = [process(0, "kill")]
    victims[0].wait(HANG)
    running = [(fault, process(place, fault)) for place, fault in enumerate(faults)]
    printed = [output(each).split() for fault, each in running if fault != "kill"]
    victims += [each for fault, each in running if fault == "kill"]
    endings = [(each.communicate(timeout=HANG)[1], each.returncode) for each in victims]
    assert endings[0] == ("", -signal.SIGKILL) and set(endings) <= {("", -signal.SIGKILL), ("", 0)}
    assert all(words.count("hit") + words.count("miss") == count for words in printed)
    assert (failed_writes := sum(words.count("fault") for words in printed)) > 0
    print(f"{[code for _, code in endings].count(-signal.SIGKILL)} kills and {failed_writes} failed writes")
    assert output(process(0, None)).split() == ["hit"] * count
