"""Threads, `fork`, Ctrl-C, small stacks, repeated `init`, and exit. What could end a process runs in a child."""

import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import quadrants as qd

HANG = 120  # seconds after which a child counts as hung

PRELUDE = """\
import os, signal, sys, threading, time
import numpy as np
import quadrants as qd

signal.signal(signal.SIGINT, signal.default_int_handler)  # It is ignored in a background job.
Array = qd.types.ndarray()
N = 700_000
qd.init(arch=ARCH, enable_fallback=False, log_level="warn")

@qd.kernel
def total(n: int, scale: qd.template()) -> qd.i64:
    result = qd.i64(0)
    for i in range(n):
        result += i % 7 * scale
    return result

@qd.kernel
def spin(flags: Array):
    for i in range(1000):
        qd.atomic_exchange(flags[0], 1)
        while qd.volatile_load(flags[1]) == 0:
            pass

@qd.kernel
def chain(x: Array, length: qd.template()):
    for i in x:
        v = qd.Vector([x[i] + k for k in range(100)])
        for _ in qd.static(range(length)):
            v = v * v % 1009
        x[i] = v.sum()

def chained(length):
    return sum(pow(k, 2**length, 1009) for k in range(100))

def thread_states(name):
    found = []
    for task in os.listdir("/proc/self/task"):
        try:
            status = open(f"/proc/self/task/{task}/stat").read()
        except OSError:
            continue
        if f"({name})" in status:
            found.append(status.rpartition(")")[2].split()[0])
    return found

def wait_until(holds):
    while not holds():
        time.sleep(0.001)

def start(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread

def in_child(check):
    if (child := os.fork()) == 0:
        signal.alarm(100)
        os._exit(0 if check() else 1)
    return os.waitpid(child, 0)[1] == 0
"""


@pytest.fixture
def run(tmp_path):
    def run(program, arch=qd.cpu, status=0):
        """Run a program, which must end with `status` and report nothing, and return its output."""
        path = tmp_path / "program.py"
        path.write_text(PRELUDE.replace("ARCH", f"qd.{arch.name}") + textwrap.dedent(program))
        command = [sys.executable, "-W", "ignore::DeprecationWarning", path]
        done = subprocess.run(command, capture_output=True, text=True, timeout=HANG)
        assert (done.returncode, done.stderr) == (status, "")
        return done.stdout.strip()

    return run


def test_calls_race_with_init_and_reset(qd_arch):
    @qd.kernel
    def ramp(a: qd.types.ndarray(), slope: qd.template()):
        for i in a:
            a[i] = i * slope

    finished, progress = threading.Event(), threading.Semaphore(0)

    def call(slope):
        try:
            while not finished.is_set():
                a = np.zeros(3000, np.int32)
                try:
                    ramp(a, slope)
                except qd.QuadrantsRuntimeError as error:
                    assert may_be_reset and "qd.init" in str(error)
                else:
                    np.testing.assert_array_equal(a, np.arange(len(a)) * slope)
                    progress.release()
        finally:
            progress.release(1000)

    may_be_reset = False
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(call, slope) for slope in (1, 2, 2)]
        try:
            for cycle in range(8):
                if may_be_reset := cycle >= 4:
                    qd.reset()
                qd.init(qd_arch)
                progress.acquire()
        finally:
            finished.set()
    assert [each.result() for each in calls] == [None] * 3


def test_containers_race_with_init(run, qd_arch):
    program = f"""
        @qd.kernel
        def add(a: qd.template(), b: Array):
            for i in b:
                b[i] += a[i] + 1

        def work():
            while not finished:
                try:
                    a, b = qd.field(int, 300), qd.ndarray(int, 300)
                    a[7] = 4
                    add(a, b)
                    add(a, b)
                    results.append(b.to_numpy()[7])
                except (qd.QuadrantsRuntimeError, ValueError):
                    pass  # Its containers belong to a program that has ended.

        finished, results = False, []
        sys.setswitchinterval(1e-5)
        threads = [start(work) for _ in range(3)]
        for cycle in range(30):
            time.sleep(cycle % 10 / 1000)
            qd.init(qd.{qd_arch.name}, log_level="warn")
        wait_until(lambda: results)
        finished = True
        [thread.join() for thread in threads]
        print(*set(results))
        """
    assert run(program, qd_arch) == "10"


def test_threads_share_the_workers(run):
    program = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(4) as pool:
            print(set(pool.map(lambda k: total(7000 * k, 1) / k, list(range(1, 100)) * 20)))
        print(len(thread_states("qd worker")) < os.cpu_count())
        """
    assert run(program) == "{21000.0}\nTrue"


def test_children_of_multiprocessing_use_every_core(run):
    program = """
        import multiprocessing

        def work(scale):
            right = total(100 * N, scale) == 300 * N * scale
            return right and len(thread_states("qd worker")) + 1 == min(len(os.sched_getaffinity(0)), 512)

        for has_run in False, True:
            if has_run:
                assert work(1)
            with multiprocessing.get_context("fork").Pool(2) as pool:
                print(pool.map(work, [1, 2, 3]))
        print(in_child(lambda: work(1) and in_child(lambda: work(4))))
        """
    assert run(program) == "[True, True, True]\n[True, True, True]\nTrue"


def test_fork_while_other_threads_compile_and_launch(run):
    program = """
        def is_right():
            x = np.zeros(1, np.int32)
            chain(x, 5)
            return x[0] == chained(5) and total(N, 1) == 3 * N

        compiling = start(is_right)
        wait_until(lambda: thread_states("qd compiler"))
        print(in_child(is_right))
        flags = np.zeros(2, np.int32)
        spinning = start(spin, flags)
        wait_until(lambda: flags[0])
        print(in_child(is_right), is_right())
        flags[1] = 1
        spinning.join()
        """
    assert run(program) == "True\nTrue True"


def test_ctrl_c_does_not_wait_for_the_compiler(run):
    program = """
        def interrupt():
            wait_until(lambda: thread_states("qd compiler"))
            os.kill(os.getpid(), signal.SIGINT)

        x = np.zeros(1, np.int32)
        start(interrupt)
        try:
            chain(x, 32)
        except KeyboardInterrupt:
            print(thread_states("qd compiler") != ["S"], x[0], total(N, 1) == 3 * N)
        """
    assert run(program) == "True 0 True"


def test_call_after_ctrl_c_takes_up_the_compilation(run):
    program = """
        x = np.zeros(1, np.int32)
        start(lambda: (wait_until(lambda: thread_states("qd compiler")), os.kill(os.getpid(), signal.SIGINT)))
        try:
            chain(x, 4)
            time.sleep(100)
        except KeyboardInterrupt:
            x[0] = 0
        chain(x, 4)
        print(x[0] == chained(4), len(thread_states("qd compiler")))
        """
    assert run(program) == "True 1"


def test_ctrl_c_stops_a_trace_and_then_a_kernel(run):
    program = """
        @qd.kernel
        def waits_while_traced(flags: Array):
            for i in flags:
                flags[i] = pause()

        def pause():
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(100)

        flags = np.zeros(2, np.int32)
        start(lambda: (wait_until(lambda: flags[0]), os.kill(os.getpid(), signal.SIGINT)))
        for kernel in waits_while_traced, spin:
            try:
                kernel(flags)
            except KeyboardInterrupt:
                print(total(N, 1) == 3 * N)
        """
    assert run(program) == "True\nTrue"


LONG_LOOPS = {
    "while": "while state != n: state = (state * 5 + 2) & 0xFFFE",
    "serial": "for i, j in qd.ndrange(n, n): state = state * 5 + (i ^ j)",
    "parallel": "for i, j in qd.ndrange(n, 10_000): state += (i ^ j) % 7",
}


@pytest.mark.parametrize("loop", LONG_LOOPS)
def test_ctrl_c_stops_loops_that_touch_no_memory(run, loop):
    program = f"""
        @qd.kernel
        def churn(flags: Array, n: int) -> int:
            qd.atomic_exchange(flags[0], 1)
            state = 0
            qd.loop_config(serialize={loop != "parallel"})
            {LONG_LOOPS[loop]}
            return state

        flags = np.zeros(1, np.int32)
        start(lambda: (wait_until(lambda: flags[0]), os.kill(os.getpid(), signal.SIGINT)))
        try:
            churn(flags, 2**31 - 1)
        except KeyboardInterrupt:
            print(churn(flags, 0))
        """
    assert run(program) == "0"


def test_thread_with_a_small_stack(run):
    program = """
        @qd.func
        def endless(x, depth: qd.template()):
            return sum([endless(x, depth + 1) for _ in range(1)])

        @qd.kernel
        def recurse():
            endless(1, 0)

        @qd.kernel
        def unroll():
            for i in qd.static(range(10**12)):
                pass

        @qd.kernel
        def locals_of(count: qd.template(), length: qd.template(), k: int) -> float:
            result = 0.0
            for i in range(64):
                rows = [qd.Vector.zero(qd.f64, length) for _ in range(count)]
                for r in qd.static(range(count)):
                    rows[r][i * k] = 1
                result += sum([row[i] for row in rows])
            return result

        @qd.func
        def count_to(x, count: qd.template()):
            for k in qd.static(range(400)):
                if k > x:
                    return
                count += 1

        @qd.kernel
        def deeply_nested(x: int) -> int:
            count = 0
            count_to(x, count)
            return count

        def attempt(function, *args):
            try:
                print(function(*args))
            except (qd.QuadrantsCompilationError, qd.QuadrantsRuntimeError) as error:
                print(type(error).__name__)

        def work():
            attempt(recurse)
            attempt(qd.compile, recurse)
            attempt(unroll)
            attempt(locals_of, 9, 16384, 1)
            attempt(qd.ndarray, qd.f64, (2**30, 2**20))
            attempt(locals_of, 1, 640, 1)
            attempt(deeply_nested, 300)

        qd.cfg.unrolling_limit = 0
        sys.setrecursionlimit(10**6)
        threading.stack_size(64 * 1024)
        start(work).join()
        """
    assert run(program).split() == ["QuadrantsCompilationError"] * 4 + ["QuadrantsRuntimeError", "64.0", "301"]


@pytest.mark.parametrize("cycles", [100, pytest.param(1000, marks=pytest.mark.full)])
def test_nothing_grows_over_many_programs(run, qd_arch, cycles):
    if qd_arch != qd.cpu:
        cycles //= 10
    program = f"""
        import gc

        @qd.kernel
        def add(a: qd.template(), b: Array):
            for i in b:
                b[i] += a[i] + 1

        def usage_after(cycles):
            for cycle in range(cycles):
                qd.init(qd.{qd_arch.name}, log_level="warn", default_fp=[qd.f32, qd.f64][cycle % 2])
                a, b = qd.field(float, 300_000), qd.ndarray(float, 300_000 if qd.cfg.arch == qd.cpu else 64)
                add(a, b)
                assert b[7] == 1
                kept.append((a, b))
                qd.reset()
            gc.collect()
            resident = int(open("/proc/self/statm").read().split()[1]) * 4096
            counts = [len(os.listdir(f"/proc/self/{{what}}")) for what in ("task", "fd")]
            return np.array([*counts, len(open("/proc/self/maps").readlines()), resident])

        kept = []
        before = usage_after(10)
        print(*usage_after({cycles}) - before)
        """
    threads, files, mappings, resident = map(int, run(program, qd_arch).split())
    assert (threads, files) == (0, 0) and mappings < 8
    assert resident < 4e6 + 4000 * cycles  # The dead containers that are kept take a little.


BUSY_THREADS = {
    "in a kernel": "flags = np.zeros(2, np.int32); start(spin, flags); wait_until(lambda: flags[0])",
    "launching": "total(N, 1); [start(repeat, lambda _: total(N, 1)) for _ in range(3)]",
    "converting results": "pair(); [start(repeat, lambda _: pair()) for _ in range(3)]",
    "copying": "a = qd.ndarray(int, N); start(repeat, lambda _: a.to_numpy())",
    "tracing": "start(repeat, lambda scale: total(7, scale))",
    "compiling": "start(chain, np.zeros(1, np.int32), 32); wait_until(lambda: thread_states('qd compiler'))",
}


@pytest.mark.parametrize("busy", BUSY_THREADS.values(), ids=BUSY_THREADS)
def test_exit_with_busy_daemon_threads(run, busy):
    program = f"""
        @qd.kernel
        def pair() -> qd.math.vec2:
            return [1, 2]

        def repeat(function):
            for count in range(10**9):
                function(count)

        class Lingers:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)  # Lets the threads ask for the GIL while Python shuts down.

        sys.modules["lingers"] = Lingers()
        {busy}
        time.sleep(0.02)
        sys.exit(7)
        """
    assert run(program, status=7) == ""


def test_exit_with_views_and_queued_work(run, qd_arch):
    program = """
        import atexit

        @qd.kernel
        def increment(a: Array):
            for i in a:
                a[i] += 1

        a = qd.ndarray(int, 100)
        view = a.to_dlpack(), a.to_numpy(copy=None)
        cycle = [a, view, increment]
        cycle.append(cycle)
        atexit.register(lambda: (print(a[5]), increment(a)))
        for _ in range(20):
            increment(a)
        """
    assert run(program, qd_arch) == "20"
