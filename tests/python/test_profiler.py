"""qd.profiler, names for perf, and the progress of a compile. A simulated GPU shows only counts and order."""

import json
import os
import pty
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest

import quadrants as qd

profiled = pytest.mark.qd(kernel_profiler=True)


@qd.kernel
def light(x: qd.types.ndarray()):
    x[0] += 1


@qd.kernel
def heavy(x: qd.types.ndarray()):
    for i in x:
        for _ in range(300):
            x[i] = qd.sin(x[i])


def launch_some():
    x = qd.ndarray(qd.f32, 512)
    for kernel in light, heavy, light, light:
        kernel(x)


@profiled
def test_statistics_count_each_launch_and_fit_the_wall_clock():
    start = time.perf_counter()
    launch_some()
    found = [qd.profiler.query_kernel_profiler_info(each) for each in ("light", heavy)]
    elapsed = time.perf_counter() - start
    assert [each.counter for each in found] == [3, 1]
    assert all(0 < each.min <= each.avg * (1 + 1e-9) and each.avg <= each.max * (1 + 1e-9) for each in found)
    total = qd.profiler.get_kernel_profiler_total_time()
    assert total == pytest.approx(sum(each.avg * each.counter for each in found) / 1e3)
    assert total < elapsed
    qd.profiler.clear_kernel_profiler_info()
    assert qd.profiler.query_kernel_profiler_info("light") == (0, 0, 0, 0)


def test_it_follows_the_option_and_ends_with_the_program(qd_arch, capfd):
    launch_some()
    assert qd.profiler.get_kernel_profiler_total_time() == 0
    assert "kernel_profiler=True" in capfd.readouterr().err
    for is_on in True, False:
        qd.cfg.kernel_profiler = is_on
        launch_some()
    assert qd.profiler.query_kernel_profiler_info("light").counter == 3
    qd.cfg.kernel_profiler = True
    launch_some()
    qd.init(qd_arch, kernel_profiler=True)
    assert qd.profiler.get_kernel_profiler_total_time() == 0


@profiled
def test_tables(capsys):
    def rows(function, *args):
        capsys.readouterr()
        function(*args)
        return [line.split() for line in capsys.readouterr().out.splitlines()[2:]]

    launch_some()
    assert {row[-1]: row[2] for row in rows(qd.profiler.print_kernel_profiler_info)} == {"light": "3", "heavy": "1"}
    assert [row[-1] for row in rows(qd.profiler.print_kernel_profiler_info, "trace")] == ["light", "heavy"] + 2 * [
        "light"
    ]
    qd.profiler.print_scoped_profiler_info()
    compiled = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert sorted(row[2] for row in compiled if float(row[0]) > 0 < float(row[1])) == ["heavy", "light"]
    qd.profiler.clear_scoped_profiler_info()
    assert not rows(qd.profiler.print_scoped_profiler_info)
    with pytest.raises(ValueError, match="did you mean count"):
        qd.profiler.print_kernel_profiler_info("counts")


@profiled
def test_chrome_trace(qd_arch, tmp_path):
    launch_some()
    qd.profiler.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    launches = [event for event in events if event.get("cat") == "kernel"]
    assert [event["name"] for event in launches] == ["light", "heavy", "light", "light"]
    assert all(a["ts"] + a["dur"] <= b["ts"] + 0.01 for a, b in zip(launches, launches[1:], strict=False))
    assert [event["cat"] for event in events if event["name"] == "heavy"] == ["trace", "compile", "kernel"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    assert ("stream" in tracks[launches[0]["tid"]]) == (qd_arch is not qd.cpu)


@profiled
def test_a_failed_launch_is_raised_and_not_hidden():
    @qd.kernel
    def failing():
        assert False, "no"  # noqa: B011

    with pytest.raises(qd.QuadrantsAssertionError):
        failing()
        qd.profiler.get_kernel_profiler_total_time()
    assert qd.profiler.query_kernel_profiler_info("failing").counter == 1


@pytest.mark.qd(include=["cuda"], kernel_profiler=True)
def test_more_launches_than_the_events_that_are_kept():
    x = qd.ndarray(qd.f32, 1)
    for _ in range(4200):
        light(x)
    assert qd.profiler.query_kernel_profiler_info("light").counter == 4200 == x[0]


@pytest.mark.qd(include=["cpu"], kernel_profiler=True)
def test_a_product_counts_once(capsys):
    a = np.ones((300, 300), np.float32)
    assert qd.ops.matmul(a, a)[0, 0] == 300
    qd.profiler.print_kernel_profiler_info()
    assert "1 launches" in capsys.readouterr().out
    assert qd.profiler.query_kernel_profiler_info("matrix product").counter == 1


def test_memory(qd_arch, capsys):
    kept = qd.Vector.field(3, qd.f64, 1000, name="velocity", needs_grad=True), qd.ndarray(qd.u8, 7)
    kept[0].get_scalar_field(0)
    qd.profiler.print_memory_profiler_info()
    printed = capsys.readouterr().out
    assert "3 arrays take 48,007 bytes" in printed and "'velocity.grad'" in printed


def test_hardware_counters_are_declined(capfd):
    assert qd.profiler.set_kernel_profiler_toolkit() and not qd.profiler.set_kernel_profiler_toolkit("cupti")
    with qd.profiler.collect_kernel_profiler_metrics(qd.profiler.get_predefined_cupti_metrics("occupancy")):
        assert capfd.readouterr().err.count("only time") == 3


def script(folder, body):
    (folder / "program.py").write_text("import os, time\nimport quadrants as qd\n" + textwrap.dedent(body))
    return [sys.executable, folder / "program.py"]


@pytest.mark.parametrize("variable", ["QD_PERF_MAP", "PERF_BUILDID_DIR", "NEITHER"])
def test_perf_map_names_executable_memory(variable, tmp_path):
    command = script(
        tmp_path,
        """
        @qd.kernel
        def répondre() -> qd.i32:
            return 42
        for _ in range(2):
            qd.init(log_level="warn")
            répondre()
        print(os.getpid(), open("/proc/self/maps").read())
        """,
    )
    environment = {name: value for name, value in os.environ.items() if "PERF" not in name} | {variable: "1"}
    started = time.time()
    process, maps = subprocess.check_output(command, env=environment, text=True, timeout=120).split(maxsplit=1)
    path = Path(f"/tmp/perf-{process}.map")
    if variable == "NEITHER":
        assert not path.exists() or path.stat().st_mtime < started
        return
    rows = [line.split() for line in path.read_text().splitlines()[-2:]]
    path.unlink()
    code = [[int(end, 16) for end in line.split()[0].split("-")] for line in maps.splitlines() if " r-xp " in line]
    assert [name for _, _, name in rows] == ["qd::répondre"] * 2 and rows[0][0] != rows[1][0]
    for start, size, _ in rows:
        assert any(low <= int(start, 16) < int(start, 16) + int(size, 16) <= high for low, high in code)


def test_a_slow_compile_shows_progress_only_on_a_terminal(tmp_path):
    command = script(
        tmp_path,
        """
        @qd.kernel
        def slow():
            qd.static(time.sleep(2.5))
        qd.init()
        slow()
        """,
    )
    reader, terminal = pty.openpty()
    piped = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, timeout=120, check=True)
    os.set_blocking(reader, False)
    shown = os.read(reader, 1 << 16).decode()
    os.close(reader), os.close(terminal)
    assert "\r[Quadrants] Compiling slow: tracing, " in shown and shown.endswith("\r\033[K")
    assert piped.communicate(timeout=120)[1] == b""
