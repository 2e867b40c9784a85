"""The disk cache of compiled code. Each `qd.init` forgets all code, so it stands in for a new process."""

import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import quadrants as qd
from cpu_targets import host_targets
from quadrants import _core

pytestmark = pytest.mark.usefixtures("caching")
Array = qd.types.ndarray()
GAIN = 2.0

CHILD = """\
import sys
import numpy as np
import quadrants as qd

qd.init(log_level="warn")

@qd.kernel(fastcache=True)
def scaled(x: qd.types.ndarray(), by: qd.template()):
    for i in x:
        x[i] = i * by

for by in range(*map(int, sys.argv[1:])):
    x = np.zeros(20, np.int32)
    scaled(x, by)
    assert x.tolist() == [i * by for i in range(20)]
    hits = scaled.fe_ll_cache_observations.cache_hit, scaled.src_ll_cache_observations.cache_loaded
    print(*map(int, hits), flush=True)
"""


@qd.kernel
def amplify(x: Array, out: Array):
    for i in x:
        out[i] = x[i] * GAIN + 1 / 3


@qd.kernel
def plus(x: qd.i32, constant: qd.template()) -> qd.i32:
    return x + constant


def hits(x=None, **options):
    """Start afresh, check a result, and return whether its code came from the cache."""
    qd.init(**options)
    x = np.arange(37, dtype=np.float32) if x is None else x
    out = np.zeros(len(x), np.float32)
    amplify(x, out)
    np.testing.assert_allclose(out, x * GAIN + 1 / 3, rtol=1e-6)
    return amplify._primal.fe_ll_cache_observations.cache_hit


def entries():
    return sorted(qd.cache.location().glob("*/*.qdcache"))


def child(folder, *bounds, **environment):
    script = folder / "child.py"
    if not script.exists():
        script.write_text(CHILD)
    command = [sys.executable, script, *map(str, bounds)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)


def output(process):
    lines = process.communicate(timeout=120)[0].splitlines()
    assert process.returncode == 0
    return lines


def test_the_second_start_compiles_nothing(caching):
    assert (qd.cache.location(), qd.cache.size()) == (caching, 0)
    assert [hits(), hits(), hits(random_seed=5, num_compile_threads=3)] == [False, True, True]
    assert qd.cache.size() >= sum(entry.stat().st_size for entry in entries()) > 0


@pytest.mark.parametrize(
    "options",
    [{"fast_math": False}, {"default_fp": qd.f64}, {"check_out_of_bound": False}, {"cpu_max_num_threads": 1}],
    ids=lambda options: next(iter(options)),
)
def test_other_options_get_other_code(options):
    base = {"cpu_max_num_threads": 2}
    assert [hits(**base), hits(**base | options), hits(**base | options), hits(**base)] == [False, False, True, True]


def test_other_layouts_and_captured_values_get_other_code(monkeypatch):
    assert not hits()
    assert not hits(np.arange(74, dtype=np.float32)[::2])
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert [hits(), hits()] == [False, True]


def test_code_for_another_processor_is_never_used(monkeypatch):
    settings = [(target, "0") for target in host_targets()] + [(host_targets()[0], "4")]
    for is_known in (False, True):
        for target, lanes in settings:
            monkeypatch.setenv("QD_CPU_TARGET", target)
            monkeypatch.setenv("QD_CPU_LANES", lanes)
            assert hits() == is_known


def test_another_build_of_the_compiler_finds_nothing(tmp_path):
    assert output(child(tmp_path, 1)) == ["0 0"]
    package = shutil.copytree(Path(qd.__file__).parent, tmp_path / "copy/quadrants")
    assert output(child(tmp_path, 1, PYTHONPATH=str(package.parent))) == ["1 1"]
    with open(package / Path(_core.__file__).name, "r+b") as module:
        position = module.read(4096).index(b"\x03\0\0\0GNU\0") + 8  # the note with the build id
        module.seek(position)
        module.write(b"another!")
    assert output(child(tmp_path, 1, PYTHONPATH=str(package.parent))) == ["0 0"]


def test_cached_code_fails_and_warns_like_new_code():
    @qd.kernel
    def running_sum(x: Array, n: qd.i32):
        for i in range(1, n):
            x[i] = x[i - 1] + x[i]

    messages = []
    for is_known in (False, True):
        qd.init()
        with pytest.warns(RuntimeWarning, match="serial"), pytest.raises(IndexError) as failure:
            running_sum(np.ones(4, np.int32), 5)
        assert running_sum.fe_ll_cache_observations.cache_hit == is_known
        messages.append(str(failure.value))
    assert messages[0] == messages[1] and "x[i] = x[i - 1] + x[i]" in messages[0]


@pytest.mark.parametrize("name, value", [("QD_OFFLINE_CACHE", "0"), ("QD_VERIFY", "1"), ("QD_DUMP", "trace")])
def test_what_turns_it_off(name, value, monkeypatch):
    assert not hits()
    monkeypatch.setenv(name, value)
    assert not hits()
    assert plus(1, 2) == 3 and len(entries()) == 1


def test_fused_functions_use_it_too():
    x, stored = np.arange(9, dtype=np.float32), []
    for _ in range(2):
        qd.init()
        assert qd.fuse(lambda a: a * a + 1)(x).tolist() == (x * x + 1).tolist()
        stored.append([entry.stat().st_ino for entry in entries()])
    assert stored[0] == stored[1] != []


def test_listings_and_explanations_always_compile():
    assert not hits()
    x = np.zeros(37, np.float32)
    assert "task0" in qd.compile(amplify, x, x.copy()).asm
    assert amplify.explain(x, x.copy()).loops


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def replace_with_another_entry(path):
    assert plus(1, 2) == 3
    next(entry for entry in entries() if entry != path).rename(path)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        replace_with_another_entry,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(path.read_bytes() + b"more"),
        lambda path: path.write_text("not a kernel" * 100),
        lambda path: (path.unlink(), os.mkfifo(path)),
        lambda path: shutil.rmtree(path.parent.parent),
    ],
    ids=["bit", "swapped", "empty", "short", "long", "foreign", "pipe", "deleted"],
)
def test_damage_costs_one_compile(damage):
    assert not hits()
    damage(entries()[0])
    assert [hits(), hits()] == [False, True]


def test_a_folder_that_cannot_be_made_only_costs_compiles(tmp_path):
    (tmp_path / "file").touch()
    assert [hits(offline_cache_file_path=tmp_path / "file/cache") for _ in range(2)] == [False, False]
    assert qd.cache.size() == qd.cache.clear() == 0


def test_it_is_private():
    assert not hits()
    (entry,) = entries()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (entry.parent, entry)] == [0o700, 0o600]
    entry.parent.chmod(0o770)
    assert not hits()
    entry.parent.chmod(0o700)
    assert hits()
    entry.parent.symlink_to(entry.parent.rename(entry.parent.with_name("elsewhere")))
    assert not hits()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_folder_is_not_used():
    assert not hits()
    os.chown(entries()[0].parent, 12345, -1)
    assert not hits()


def test_it_is_bounded_and_keeps_what_is_used():
    limit = 10 * 4096
    for constant in range(25):
        assert hits(offline_cache_max_size_of_files=limit) == (constant > 0)
        assert plus(1, constant) == 1 + constant
        assert qd.cache.size() <= limit
    assert len(entries()) > 4
    qd.cache.clear()
    assert [hits(offline_cache_max_size_of_files=100) for _ in range(2)] == [False, False]


def test_clearing_deletes_only_entries(caching):
    assert not hits()
    (caching / "notes.txt").write_text("mine")
    size = qd.cache.size()
    assert (qd.cache.clear(), qd.cache.size(), entries()) == (size, 0, [])
    assert (caching / "notes.txt").read_text() == "mine"
    assert [hits(), hits()] == [False, True]


def test_where_it_is(tmp_path, monkeypatch):
    monkeypatch.delenv("QD_OFFLINE_CACHE_FILE_PATH")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert qd.cache.location() == tmp_path / ".cache/quadrants"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
    assert not hits() and qd.cache.location() == tmp_path / "caches/quadrants" and entries()
    assert not hits(offline_cache_file_path="~/é {x}") and qd.cache.location() == tmp_path / "é {x}" and entries()
    with pytest.raises(ValueError, match="must be a path"):
        qd.init(offline_cache_file_path=None)


def test_a_relative_folder_stays_where_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not hits(offline_cache_file_path="here")
    monkeypatch.chdir(tmp_path / "here")
    assert qd.cache.location() == tmp_path / "here" and qd.cache.clear() > 0 and not entries()


def test_processes_share_it_while_it_is_cleared_and_some_are_killed(tmp_path):
    workers = [child(tmp_path, 30) for _ in range(2)]
    victim = child(tmp_path, 10**6)
    for count in range(10):
        assert victim.stdout.readline()
        if count == 4:
            qd.cache.clear()
    victim.send_signal(signal.SIGKILL)
    victim.communicate()
    assert [len(output(worker)) for worker in workers] == [30, 30]
    output(child(tmp_path, 30))
    assert output(child(tmp_path, 30)) == ["1 1"] * 30


def test_a_killed_writers_draft_counts_and_goes():
    assert not hits()
    draft = entries()[0].with_name("0-0.qdcache")
    draft.write_bytes(bytes(100_000))
    os.utime(draft, (0, 0))
    (draft.parent / "usage").unlink()
    assert hits(offline_cache_max_size_of_files=50_000)
    assert plus(1, 2) == 3 and not draft.exists() and len(entries()) == 2
