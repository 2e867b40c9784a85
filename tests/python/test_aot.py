"""Exported modules, from Python."""

import dataclasses
import errno
import itertools
import mmap
import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import quadrants as qd
from quadrants.lang import state

MODULES = Path(__file__).resolve().parents[1] / "modules"
Row = qd.types.ndarray(qd.f32, 1)
Grid = qd.types.ndarray(qd.f32, 2)
on_cpu = pytest.mark.qd(include=["cpu"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "modulé {0}.qdm"


@pytest.fixture
def exported(path):
    """Export one kernel for the current device, and load it again."""

    def run(kernel, *examples, **options):
        qd.aot.export(path, {"k": (kernel, *examples)}, [state.program.runtime.target], **options)
        return qd.aot.load(path)

    return run


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@qd.kernel
def scale(factor: qd.f32, x: Row):
    for i in x:
        x[i] *= factor


def test_a_module_gives_the_bits_of_the_kernel(qd_arch, exported):
    @qd.kernel
    def wave(x: Row, out: Row) -> qd.f32:
        total = 0.0
        for i in x:
            out[i] = qd.sin(x[i]) * x[i] + qd.exp(-x[i]) / 3
            total += out[i]
        return total

    x, direct, loaded = floats(999) / 100, floats(999), floats(999)
    assert exported(wave, (x[:5], direct[:5]))["k"](x, loaded) == wave(x, direct)
    assert loaded.tobytes() == direct.tobytes()
    np.testing.assert_allclose(loaded, np.sin(x) * x + np.exp(-x) / 3, atol=1e-5)


VIEWS = {
    "packed": lambda m: m[:60].reshape(20, 3),
    "elsewhere": lambda m: m[101:161].reshape(20, 3),
    "shifted": lambda m: m[1:61].reshape(20, 3),
    "columns": lambda m: m[:200].reshape(20, 10)[:, 4:7],
    "transposed": lambda m: m[:60].reshape(3, 20).T,
    "reversed": lambda m: m[:60].reshape(20, 3)[::-1, ::-1],
    "repeated": lambda m: as_strided(m[170:], (20, 3), (0, 4)),
}


def test_any_layouts_and_overlaps_are_right(qd_arch, exported):
    @qd.kernel
    def mix(a: Grid, b: Grid, total: Row):
        for i, j in qd.ndrange(*a.shape):
            b[i, j] = a[i, j] + b[i, j] + 1
            total[0] += a[i, j]

    kernel = exported(mix, (floats(4, 3), floats(4, 3), floats(1)))["k"]
    for (first, of_a), (second, of_b), place in itertools.product(VIEWS.items(), VIEWS.items(), (7, 200)):
        actual, expected = floats(201), floats(201)
        kernel(of_a(actual), of_b(actual), actual[place:][:1])
        a, b = of_a(expected), of_b(expected)
        for index in np.ndindex(20, 3):
            b[index] = a[index] + b[index] + 1
            expected[place] += a[index]
        np.testing.assert_allclose(actual, expected, rtol=1e-6, err_msg=f"{first}, {second}, {place}")
    for shape in ((0, 3), (5, 1), (2, 40)):
        b, total = floats(*shape), floats(1)
        kernel(floats(*shape), b, total)
        assert (b == 2 * floats(*shape) + 1).all() and total[0] == floats(*shape).sum()


@on_cpu
def test_sums_stay_accurate_when_other_arrays_overlap(exported):
    @qd.kernel
    def copy_and_sum(x: Row, y: Row, total: Row):
        for i in x:
            y[i] = x[i]
            total[0] += x[i]

    kernel = exported(copy_and_sum, (floats(2), floats(2), floats(1)))["k"]
    ones = np.ones(1001, np.float32)
    for x, y in ((ones, ones), (ones[1:], ones[:-1]), (ones[::2], ones.copy()[::2])):
        total = np.full(1, 2**24, np.float32)  # Adding a single 1 to it changes nothing.
        kernel(x, y, total)
        assert total[0] == np.float32(2**24 + len(x))


@on_cpu
def test_arrays_that_span_gigabytes_are_right(exported):
    @qd.kernel
    def gather(x: Row, order: qd.types.ndarray(qd.i32, 1), out: Row):
        for i in out:
            out[i] = x[order[i]]

    kernel = exported(gather, (floats(9), np.zeros(9, np.int32), floats(9)))["k"]
    huge = np.frombuffer(mmap.mmap(-1, 5 << 29), np.float32)  # Only the pages that are touched exist.
    order, out = np.arange(40, dtype=np.int32) << 24, floats(40) * 0
    huge[order] = floats(40)
    kernel(huge, order, out)
    assert (out == floats(40)).all()


@on_cpu
def test_further_examples_add_variants(path):
    @qd.kernel
    def double(x: Grid):
        for i, j in x:
            x[i, j] *= 2

    def variants(*examples):
        qd.aot.export(path, {"double": (double, *examples)}, "sse")
        return len(qd._core.ModuleSource(path).contents.kernels[0].builds[0].variant_bytes)

    assert variants((floats(9, 9),), (floats(9, 3),), {"x": floats(9, 2)}) == variants((floats(9, 9),)) + 2
    with pytest.raises(ValueError, match="examples of 'double' differ in .* 'x'"):
        variants((floats(9, 9),), (np.zeros((9, 9)),))


def test_captured_arrays_become_fields(qd_arch, path):
    particles = qd.Struct.field({"x": qd.math.vec2, "secret": qd.u32, "mass": qd.f64}, shape=3)
    particles.mass.fill(2.0)
    particles.secret.fill(0x53454352)
    table = qd.field(qd.i32, (2, 3), order="ji", offset=(-1, 5), name="table")
    table.from_numpy(np.arange(6, dtype=np.int32).reshape(2, 3))
    steps = qd.field(qd.i32, ())

    @qd.kernel
    def push():
        for i in particles:
            particles[i].x += particles[i].mass * table[0, 5 + i]
        steps[None] += 1

    @qd.kernel
    def read(source: qd.template(), i: qd.i32) -> qd.f32:
        return source[i].x.y

    kernels = {"push": (push, ()), "read": (read, (particles, 0))}
    qd.aot.export(path, kernels, [state.program.runtime.target], fields={"clock": steps})
    assert b"RCES" not in path.read_bytes(), "a member that no kernel uses is in the file"

    qd.init(arch=qd_arch)
    module, other = qd.aot.load(path), qd.aot.load(path)
    assert sorted(module.fields) == ["clock", "particles.mass", "particles.x", "table"]
    module.fields["table"][0, 7] = 10
    module["push"]()
    assert module.fields["particles.x"].to_numpy().tolist() == [[6, 6], [8, 8], [20, 20]]
    assert (module["read"](2), module.fields["clock"][None], other["read"](2)) == (20, 1, 0)
    assert module.fields["table"].to_numpy().tolist() == [[0, 1, 2], [3, 4, 10]]


def test_fields_can_be_supplied(qd_arch, exported, path):
    a, b = qd.field(qd.i32, (2, 2)), qd.field(qd.i32, (2, 2))
    a.fill(9)

    @qd.kernel
    def add():
        for i, j in a:
            b[i, j] += a[i, j]

    exported(add, ())
    mine = qd.ndarray(qd.i32, (2, 2))
    mine.fill(1)
    qd.aot.load(path, fields={"b": mine})["k"]()
    assert (mine.to_numpy() == 10).all() and not b.to_numpy().any()
    for fields, cause in (
        ({"c": mine}, "no field 'c'; it has"),
        ({"a": mine, "b": mine}, "cannot share memory"),
        ({"a": qd.field(qd.i32, (2, 3))}, r"needs i32 of shape \(2, 2\) and strides \(8, 4\), not i32 of shape \(2, 3"),
        ({"a": qd.field(qd.i32, (2, 2), order="ji")}, r"strides \(4, 8\)"),
        ({"a": qd.field(qd.f32, (2, 2))}, "not f32"),
    ):
        with pytest.raises(ValueError, match=cause):
            qd.aot.load(path, fields=fields)
    with pytest.raises(TypeError, match="fields or ndarrays"):
        qd.aot.load(path, fields={"a": np.zeros((2, 2), np.int32)})


@on_cpu
def test_different_fields_of_one_name_stay_apart(path):
    @qd.kernel
    def first(x: qd.template()) -> qd.i32:
        return x[0]

    one, two = qd.field(qd.i32, 1), qd.field(qd.i32, 1)
    one[0], two[0] = 1, 2
    qd.aot.export(path, {"a": (first, (one,)), "b": (first, (two,))}, "sse")
    module = qd.aot.load(path)
    assert (module["a"](), module["b"](), list(module.fields)) == (1, 2, ["x", "b.x"])


@on_cpu
def test_a_method_keeps_its_objects_state(exported):
    @qd.data_oriented(template_primitives=False)
    class Solver:
        def __init__(self):
            self.x = qd.ndarray(qd.f32, 6)
            self.window = self.x[2:4]
            self.gain = -1.5

        @qd.kernel
        def step(self, dt: qd.f32):
            for i in range(self.window.size):
                self.window[i] += self.gain * dt
            self.x[0] = self.x[2]

    module = exported(Solver().step, (0.0,))
    module["k"](dt=2)
    (x,) = module.fields.values()
    assert x.to_numpy().tolist() == [-3, 0, -3, -3, 0, 0]


@on_cpu
def test_a_captured_tensor_is_named_as_in_the_kernel(exported):
    @qd.data_oriented
    class Table:
        def __init__(self):
            self.x = qd.tensor(qd.f32, (2, 3), backend=qd.Backend.NDARRAY, layout=(1, 0))

        @qd.kernel
        def fill(self):
            for i, j in qd.ndrange(2, 3):
                self.x[i, j] = 3 * i + j

    module = exported(Table().fill, ())
    module["k"]()
    np.testing.assert_array_equal(module.fields["self.x"].to_numpy(), floats(2, 3))


def test_structured_parameters_and_results(qd_arch, exported):
    Pair = qd.types.struct(count=qd.i64, at=qd.math.vec2)

    @dataclasses.dataclass
    class State:
        x: qd.types.NDArray[qd.f32, 1]
        unused: qd.i32
        gain: qd.f64

    @qd.kernel
    def k(s: State, shift: qd.template(), p: Pair, m: qd.math.mat2, view: qd.BufferView) -> tuple[qd.f64, Pair]:
        return s.gain * s.x[1] + view[0] + shift, Pair(p.count - 1, m @ p.at)

    array = qd.ndarray(qd.f32, 5)
    array.from_numpy(floats(5))
    swap = [[0, 1], [1, 0]]
    kernel = exported(k, (State(array, 0, 0), 100, Pair(), swap, array[:1]))["k"]
    assert "k(s.x: ndarray(f32, ndim=1), s.gain: f64, p.count: i64, p.at: f32[2], m: f32[2, 2], view" in repr(kernel)
    for x in (array, floats(2)):
        value, pair = kernel(State(x, 0, 0.1), Pair(-(2**40), (1, 2)), swap, view=array[3:])
        assert (value, pair.count, list(pair.at)) == (pytest.approx(103.1, abs=1e-12), -(2**40) - 1, [2, 1])


@on_cpu
def test_tensors_and_their_gradients_can_be_passed(exported):
    torch = pytest.importorskip("torch")

    @qd.kernel
    def descend(x: qd.types.ndarray(qd.f32, 1, needs_grad=True)):
        for i in x:
            x[i] -= x.grad[i]

    tensor, own = torch.ones(3, requires_grad=True), qd.ndarray(qd.f32, 3, needs_grad=True)
    tensor.grad = torch.full((3,), 0.25)
    own.grad.fill(2)
    for example in (tensor, own):
        kernel = exported(descend, (example,))["k"]
        kernel(tensor)
        kernel(own)
    assert tensor.tolist() == [0.5] * 3 and own.to_numpy().tolist() == [-4] * 3


def test_gradient_kernels_can_be_exported(qd_arch, exported):
    Tracked = qd.types.ndarray(qd.f32, 1, needs_grad=True)

    @qd.kernel
    def cube(a: qd.f32, x: Tracked, y: Tracked):
        for i in x:
            y[i] = a * x[i] * x[i] * x[i]

    example, x, y = (qd.ndarray(qd.f32, size, needs_grad=True) for size in (2, 37, 37))
    backward = exported(cube.grad, (1, example, qd.ndarray(qd.f32, 2, needs_grad=True)))["k"]
    x.from_numpy(floats(37))
    y.grad.fill(2)
    backward(0.5, x, y)
    np.testing.assert_array_equal(x.grad.to_numpy(), 3 * floats(37) ** 2)


def test_gradients_of_fields_are_named_and_supplied_with_them(qd_arch, exported, path):
    x, mine, loss = (qd.field(qd.f32, shape, needs_grad=True) for shape in (4, 4, ()))

    @qd.kernel
    def energy():
        for i in x:
            loss[None] += x[i] * x[i]

    x.fill(3)
    loss.grad[None] = 1
    module = exported(energy.grad, (), fields={"at": x})
    module["k"]()
    assert module.fields["at.grad"].to_numpy().tolist() == [6] * 4

    with pytest.raises(ValueError, match=r"must name \['at.grad'\] too"):
        qd.aot.load(path, fields={"at": mine})
    mine.fill(5)
    qd.aot.load(path, fields={"at": mine, "at.grad": mine.grad})["k"]()
    assert mine.grad.to_numpy().tolist() == [10] * 4


@on_cpu
@pytest.mark.parametrize("kind", ["template", "field", "tensor", "none", "attribute"])
def test_a_dataclass_cannot_be_half_compiled_in(exported, kind):
    annotation, value = {
        "template": (qd.template(), 3),
        "field": (qd.template(), qd.field(qd.f32, 2)),
        "tensor": (qd.Tensor, qd.tensor(qd.f32, 2, backend=qd.Backend.FIELD)),
        "none": (Row | None, None),
        "attribute": (None, 3),
    }[kind]
    Inner = dataclasses.make_dataclass("Inner", [] if kind == "attribute" else [("option", annotation)])
    inner = Inner.__new__(Inner)
    inner.option = value

    @dataclasses.dataclass
    class State:
        x: Row
        inner: Inner
        gain = 2

    @qd.kernel
    def reads(s: State):
        s.x[0] = qd.static(s.inner.option is None)

    @qd.kernel
    def ignores(s: State):
        s.x[0] = s.gain

    state = State(floats(1), inner)
    with pytest.raises(qd.QuadrantsCompilationError, match="compile 's.inner.option' in, but take the rest of 's'"):
        exported(reads, (state,))
    exported(ignores, (state,))["k"](state)
    assert state.x[0] == 2


def test_each_target_is_traced_for_its_own_arch(qd_arch, path):
    only_on_gpus = qd.field(qd.i32, ())
    only_on_gpus[None] = 7

    @qd.kernel
    def where() -> qd.i32:
        if qd.static(qd.cfg.arch == qd.cpu):
            return 1
        else:
            return only_on_gpus[None]

    qd.aot.export(path, {"where": (where, ())}, ["sse", "sm_75", state.program.runtime.target])
    assert qd.aot.load(path)["where"]() == (1 if qd_arch == qd.cpu else 7)


def test_failures_keep_their_message(qd_arch, exported):
    @qd.func
    def positive(value):
        assert value > 0, f"{value} is not positive"
        return value

    @qd.kernel
    def pick(x: Row, i: qd.i32) -> qd.f32:
        return positive(x[i])

    loaded = exported(pick, (floats(3), 0))["k"]
    for index in (0, 3):
        with pytest.raises(AssertionError) as expected:
            pick(floats(3), index)
        with pytest.raises(expected.type) as actual:
            loaded(floats(3), index)
        assert str(actual.value) == str(expected.value)
    assert loaded(floats(3), 2) == 2


@on_cpu
def test_calls_are_checked(exported):
    module = exported(scale, (1.0, floats(1)))
    kernel, frozen = module["k"], floats(2)
    frozen.flags.writeable = False
    for arguments, error, cause in (
        ((1.0, np.zeros(2)), ValueError, "'x' of k needs an array of f32, not of f64"),
        ((1.0, floats(2, 2)), ValueError, "rank 1, not 2"),
        (("1", floats(2)), TypeError, "'factor' of k is of type f32"),
        ((1.0, frozen), ValueError, "read-only"),
        ((1.0,), qd.QuadrantsSyntaxError, r"k\(factor: f32, x: ndarray\(f32, ndim=1\)\) cannot be called as"),
    ):
        with pytest.raises(error, match=cause):
            kernel(*arguments)
    with pytest.raises(KeyError, match="no kernel 'j'; it has k"):
        module["j"]
    kernel(1.0, floats(2))
    qd.init(arch=qd.cpu)
    with pytest.raises(qd.QuadrantsRuntimeError, match="load its module again"):
        kernel(1.0, floats(2))


@on_cpu
def test_what_cannot_be_exported_leaves_the_old_file(path):
    field = qd.field(qd.i32, 2)
    view = qd.BufferView(floats(4), 0, 2)

    @qd.kernel
    def address() -> qd.u64:
        return qd.get_addr(field, 0)

    @qd.kernel
    def foreign():
        view[0] = 1

    path.write_text("old")
    good = {"k": (scale, (1.0, floats(1)))}
    for kernels, options, error, cause in (
        ({"k": (address, ())}, {}, qd.QuadrantsCompilationError, "get_addr"),
        ({"k": (foreign, ())}, {}, qd.QuadrantsCompilationError, "cannot hold 'view'"),
        ({"k": scale}, {}, TypeError, "example_args"),
        ({"k": (len, ())}, {}, TypeError, "needs a @qd.kernel"),
        ({"k": (scale, floats(2))}, {}, TypeError, "must be a tuple"),
        (good, {"targets": ["avx3"]}, ValueError, "no target 'avx3'"),
        (good, {"targets": []}, ValueError, "at least one target"),
        (good, {"fields": {"f": field}}, ValueError, "no exported kernel captures"),
    ):
        with pytest.raises(error, match=cause):
            qd.aot.export(path, kernels, **options)
    assert path.read_text() == "old"
    with pytest.raises(OSError) as refused:
        qd.aot.export(path / "below", good, "sse")
    assert refused.value.errno == errno.ENOTDIR and list(path.parent.iterdir()) == [path]


def test_a_link_or_a_pipe_is_written_through(path):
    link, pipe = path.with_name("link"), path.with_name("pipe")
    path.write_text("old")
    link.symlink_to(path)
    qd.aot.export(link, {})
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        qd.aot.export(pipe, {})
        assert reader.read() == path.read_bytes()
    assert link.is_symlink() and pipe.is_fifo()


@on_cpu
def test_a_kernel_cannot_call_a_loaded_one(exported):
    @qd.kernel
    def one() -> qd.i32:
        return 1

    loaded = exported(one, ())["k"]

    @qd.kernel
    def caller() -> qd.i32:
        return loaded()

    assert loaded() == 1
    with pytest.raises(qd.QuadrantsSyntaxError, match="cannot be called from inside a kernel"):
        caller()


def test_the_best_level_is_chosen(cpu_variant, path):
    qd.aot.export(path, {"k": (scale, (1.0, floats(1)))}, [qd.cpu])
    kernel, x = qd.aot.load(path)["k"], floats(99)
    kernel(2, x)
    assert kernel.target == cpu_variant[0] and (x == 2 * floats(99)).all()


@on_cpu
def test_bad_files_are_refused_with_the_cause(path):
    qd.aot.export(path, {"k": (scale, (1.0, floats(1)))}, ["sm_75", "gfx90a"])
    whole = path.read_bytes()
    assert int.from_bytes(whole[12:16], "little") == zlib.crc32(whole[24:])
    for contents, cause in (
        (whole, "no code that runs on .*'k' is compiled for sm_75, gfx90a"),
        (b"", "is truncated"),
        (whole[:-1], f"is truncated: it has {len(whole) - 1} of {len(whole)} bytes"),
        (whole + b"\0", "is damaged"),
        (whole[:99] + bytes([whole[99] ^ 1]) + whole[100:], "is damaged: its checksum is wrong"),
        (whole[:8] + b"\xff" + whole[9:], "format version 255, and needs a newer Quadrants"),
        (whole[:16] + (2**62).to_bytes(8, "little"), "is truncated"),
        (b"\x7fELF" * 9, "is not a Quadrants module"),
    ):
        path.write_bytes(contents)
        with pytest.raises(qd.aot.ModuleError, match=f"modulé.*{cause}"):
            qd.aot.load(path)
    with pytest.raises(FileNotFoundError):
        qd.aot.load(path.with_name("absent"))


def test_there_is_a_stored_module_of_each_version(tmp_path):
    qd.aot.export(tmp_path / "new", {})
    newest = qd._core.ModuleSource(tmp_path / "new").version
    assert [qd._core.ModuleSource(MODULES / f"version{n + 1}.qdm").version for n in range(newest)] == [
        *range(1, newest + 1)
    ]


@pytest.mark.parametrize("stored", sorted(MODULES.glob("*.qdm")), ids=lambda path: path.stem)
def test_stored_modules_still_run(stored, cpu_variant, capsys):
    module, x = qd.aot.load(stored), floats(200_000) / 1e4
    expected = 3 * np.arctan2(x, 2, dtype=np.float64)
    assert module["wave"](3, x) == pytest.approx(expected.sum(), rel=1e-6)
    np.testing.assert_allclose(x, expected, rtol=1e-6)
    module["count"](1_000_000)
    assert module.fields["bins"].to_numpy().tolist() == [500_000, 500_000, 0, 0]
    row, drawn = module["look_up"](-1)
    assert list(row) == [1, 2] and 0 <= drawn < 1 and capsys.readouterr().out.endswith("row -1\n")
    with pytest.raises(AssertionError, match=r'sample.py", line \d+, in look_up:\n.*\n0 is reserved'):
        module["look_up"](0)


def command(*args):
    return subprocess.run([sys.executable, "-m", "quadrants", *args], capture_output=True, text=True, timeout=60)


def test_inspect_lists_a_module():
    lines = command("inspect", MODULES / "version1.qdm").stdout.splitlines()
    assert lines[:2] == [
        "format version 1, written by Quadrants 1.3.0",
        "kernel wave(scale: f32, x: ndarray(f32, ndim=1)) -> f64",
    ]
    assert [line.partition(":")[0].strip() for line in lines[2:7]] == ["sse", "avx2", "avx512", "sm_75", "gfx942"]
    assert "field table: i32[2], shape (3,), strides (8,), offset (-1,), 24 bytes saved" in lines
    refused = command("inspect", __file__)
    assert refused.returncode == 1 and refused.stderr.endswith("is not a Quadrants module\n")


def test_info_says_why_an_arch_is_missing(monkeypatch):
    monkeypatch.setenv("QD_ENABLE_AMDGPU", "0")
    output = command("info").stdout
    assert "\namdgpu: not available: QD_ENABLE_AMDGPU is 0\n" in output
    assert f"\ncuda: {'not available' if qd.cuda.unavailable_reason() else qd.cuda.device_name()}" in output


def test_the_cache_can_be_shown_and_cleared(tmp_path, monkeypatch):
    monkeypatch.setenv("QD_OFFLINE_CACHE_FILE_PATH", str(tmp_path))
    empty = f"0 bytes in {tmp_path}\n"
    assert command("cache").stdout == empty
    key = bytes.fromhex("ab" * 32)
    assert qd._core.Cache(bytes(tmp_path), 10**6).store(key, b"x" * 5000)
    assert "kB" in command("cache").stdout and "kB" in command("cache", "clear").stdout
    assert command("cache").stdout == empty
