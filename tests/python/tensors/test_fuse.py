"""Calling fused functions: kinds of arrays, what is cached, what is captured, and errors."""

import dataclasses
import enum
import functools
import gc
import math
import pickle
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import quadrants as qd
from quadrants import ops

on_cpu = pytest.mark.qd(include=["cpu"])
X = np.arange(6, dtype=np.float32).reshape(2, 3)
GAIN = 2.0


@qd.fuse
def affine(x, y, shift=1.0):
    return x * y + shift


def filled(make, array=X):
    made = make(qd.f32, array.shape)
    made.from_numpy(array)
    return made


def test_the_result_is_of_the_kind_of_the_arguments(qd_arch):
    assert type(affine(X, X)) is np.ndarray
    for make in (qd.ndarray, qd.field, qd.tensor):
        x = filled(make)
        result = affine(x, x, np.array(3, np.float32))
        assert type(result) is type(x)
        np.testing.assert_array_equal(result.to_numpy(), X * X + 3)


def test_a_tensor_gives_a_tensor(qd_arch):
    torch = pytest.importorskip("torch")
    tensor = affine(torch.from_numpy(X), X)
    assert type(tensor) is torch.Tensor and tensor.tolist() == (X * X + 1).tolist()
    narrow = tensor.to(torch.float8_e4m3fn).T
    assert ops.astype(narrow, torch.bfloat16).equal(narrow.to(torch.bfloat16))


@on_cpu
def test_a_field_of_vectors_is_an_array_with_one_more_axis():
    field = qd.Vector.field(3, qd.f32, 2, layout=qd.Layout.SOA)
    field.from_numpy(X)
    assert ops.sum(field, axis=-1).to_numpy().tolist() == [3, 12]


@on_cpu
def test_results_never_share_memory():
    first, second, view = qd.fuse(lambda x: (x, x, x.T))(X)
    assert not np.shares_memory(first, X) and not np.shares_memory(first, second)
    np.testing.assert_array_equal(view, X.T)


@on_cpu
def test_unusual_numpy_arrays():
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3)
    for x in (unaligned, X[::-1, ::-1], np.broadcast_to(X[0], (2, 3)), X[:0], np.array(2, np.float32)):
        np.testing.assert_array_equal(affine(x, x), x * x + 1)
    np.testing.assert_array_equal(ops.matmul(unaligned, unaligned.T), X @ X.T)


def test_a_new_size_or_scalar_compiles_nothing(monkeypatch, capfd):
    @qd.fuse
    def network(x, w, rate):
        hidden = ops.tanh(x[1:] @ w) * (1 - rate) / x.shape[-1]
        return ops.reshape(hidden - ops.mean(hidden, axis=-1, keepdims=True), (-1,))

    monkeypatch.setenv("QD_DUMP", "trace")
    qd.init(qd.cpu)
    compiles = []
    for m, k, n in ((9, 8, 7), (300, 70, 1100), (2, 1, 1), (4, 2, 3), (1, 5, 4)):
        x, w = np.ones((m, k)) * np.arange(m)[:, None], np.cos(np.arange(k * n)).reshape(k, n)
        hidden = np.tanh(x[1:] @ w) * (1 - 1 / m) / k
        np.testing.assert_allclose(network(x, w, 1 / m), (hidden - hidden.mean(-1, keepdims=True)).ravel(), atol=1e-9)
        compiles.append(bool(capfd.readouterr().err))
    qd.reset()
    assert compiles == [True, False, False, False, False]


@on_cpu
def test_each_way_of_broadcasting_in_any_order():
    shapes = [(2, 3), (1, 3), (2, 1), (1, 1)]
    for first in shapes * 2:
        for second in reversed(shapes):
            x, y = X[: first[0], : first[1]].copy(), X[: second[0], : second[1]] + 5
            np.testing.assert_array_equal(affine(x, y), x * y + 1)


@on_cpu
def test_python_may_decide_on_sizes_and_arguments():
    @qd.fuse
    def function(x, axis, gain, mode="plain"):
        assert isinstance(axis, int) and isinstance(gain, float)
        x = x * 2 if x.shape[0] > 2 and gain >= 0 else x / math.sqrt(len(x))
        return {"sum": ops.sum(x if mode == "plain" else -x, axis=axis) * gain, "rows": x.shape[0] // 2}

    for x, axis, gain, mode in (
        (X, 0, 1.0, "plain"),
        (X.T, 0, 2.0, "plain"),
        (X.T, 1, -1.0, "plain"),
        (X.T, 1, 3.0, "other"),
    ):
        result = function(x, axis, gain, mode=mode)
        scaled = x * 2 if len(x) > 2 and gain >= 0 else x / math.sqrt(len(x))
        np.testing.assert_allclose(result["sum"], scaled.sum(axis) * gain * (1 if mode == "plain" else -1), rtol=1e-6)
        assert result["rows"] == len(x) // 2


@on_cpu
def test_integer_arguments_have_pythons_arithmetic():
    cube = qd.fuse(lambda x, n: x * (n * n * n // 7 % 1000))
    for n in (3, -5, 2**20 + 1, 2**40 + 1, 2**70):
        np.testing.assert_array_equal(cube(X, n), X * (n * n * n // 7 % 1000))


@on_cpu
def test_arguments_inside_tuples_lists_and_dicts():
    total = qd.fuse(lambda layers, x: functools.reduce(lambda h, each: h * each["w"] + each["b"][0], layers, x))
    for count in (1, 2, 1):
        layers = [{"w": X + i, "b": (0.5 * i,)} for i in range(count)]
        np.testing.assert_array_equal(total(layers, X), total.__wrapped__(layers, X))


@on_cpu
def test_numpy_functions_and_updates_in_place():
    def function(x):
        y = np.exp(x) + np.float32(1) * x
        alias = y
        y *= np.sqrt(x.shape[1])
        return alias

    np.testing.assert_allclose(qd.fuse(function)(X), function(X), rtol=1e-6)

    def changes_its_argument(x):
        x += 1
        return x

    with pytest.raises(qd.QuadrantsTypeError, match="cannot change an argument"):
        qd.fuse(changes_its_argument)(X)


@on_cpu
def test_a_change_to_anything_captured_is_seen(monkeypatch):
    @dataclasses.dataclass
    class Layer:
        gain: float
        bias = 0.0

        @property
        def twice(self):
            return 2 * self.gain

        def __call__(self, x):
            return x * self.twice + self.bias

    def helper(x):
        return x * GAIN

    def function(x):
        for layer in layers:
            x = layer(x)
        return helper(x) + settings.options["shift"] + offset

    layers, settings, offset = [Layer(1.0)], types.SimpleNamespace(options={"shift": 1}), 0
    fused = qd.fuse(function)

    def check():
        for _ in range(2):
            np.testing.assert_array_equal(fused(X), function(X))
        assert len(fused._plans) == 1

    check()
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    check()
    layers[0].gain = 4.0
    check()
    layers.append(Layer(0.5))
    check()
    Layer.bias = 7.0
    check()
    layers[1].bias = 9.0
    check()
    settings.options["shift"] = 5
    check()
    offset = 11
    check()


@on_cpu
def test_captured_arrays_are_read_at_each_call():
    class Model:
        def __init__(self):
            self.w, self.steps = X.copy(), 0

        @qd.fuse
        def forward(self, x):
            return x @ self.w.T / float(self.w.max())

        @qd.fuse
        def counted(self, x):
            self.steps += 1
            return x * self.steps

    model = Model()
    for change in (lambda: None, lambda: model.w.fill(2), lambda: setattr(model, "w", X[:1] + 1)):
        change()
        np.testing.assert_allclose(model.forward(X), X @ model.w.T / model.w.max(), rtol=1e-6)
    assert [model.counted(X)[0, 1] for _ in range(3)] == [1, 2, 3]


@on_cpu
def test_a_function_that_changes_its_own_state_runs_for_each_call():
    count, queue, holder = [0], [3, 2, 1], types.SimpleNamespace()

    def counting(x):
        count[0] += 1
        return x * count[0]

    def adding(x):
        holder.n = getattr(holder, "n", 0) + 1
        return x * holder.n

    for fused in map(qd.fuse, (counting, adding, lambda x: x * queue.pop())):
        assert [fused(X)[0, 1] for _ in range(3)] == [1, 2, 3]


@on_cpu
def test_indirect_changes_are_seen(monkeypatch):
    class Mode(enum.Enum):
        ONE = 1

        def gain(self):
            return GAIN

    def helper(x, shift=1):
        return x + shift

    def function(x, mode):
        import settings_for_fuse

        return helper(x) * mode.gain() * settings_for_fuse.gain * (2 if hasattr(holder, "b") else 1)

    holder, module = types.SimpleNamespace(a=0), types.ModuleType("settings_for_fuse")
    module.gain = 1
    monkeypatch.setitem(sys.modules, module.__name__, module)
    fused = qd.fuse(function)
    changes = [
        lambda: None,
        lambda: setattr(module, "gain", 5),
        lambda: monkeypatch.setitem(globals(), "GAIN", 3.0),
        lambda: vars(holder).update(b=vars(holder).pop("a")),
        lambda: setattr(helper, "__defaults__", (4,)),
        lambda: setattr(helper, "__code__", (lambda x, shift: x - shift).__code__),
    ]
    for change in changes:
        change()
        np.testing.assert_array_equal(fused(X, Mode.ONE), function(X, Mode.ONE))
        assert len(fused._plans) == 1


@on_cpu
def test_a_small_captured_array_needs_no_new_recording():
    weights = X.copy()
    fused = qd.fuse(lambda x: x @ weights.T + float(weights.max()))
    for value in (1, 2):
        weights[0, 0] = 10 * value
        fused(X)
        (plan,) = fused._plans
        np.testing.assert_array_equal(fused(X), X @ weights.T + weights.max())
        assert fused._plans == [plan]


@on_cpu
def test_code_that_was_written_for_numpy():
    def function(x, scale, count):
        total = alias = x.sum()
        total += 1
        x = x if x.dtype == np.float32 and x.dtype != np.float64 and isinstance(scale, float) else -x
        y = np.where(x > 1, np.clip(x, 0, 4), np.finfo(x.dtype).eps) - np.mean(x, axis=0) + x.var(ddof=1) + alias
        return np.transpose(y)[:count] * (scale * 2 if scale > 0 else 1)

    fused = qd.fuse(function)
    for scale, count in ((np.float64(2), np.int64(2)), (np.float64(3), np.int64(1))):
        actual, expected = fused(X, scale, count), function(X, scale, count)
        assert actual.dtype == expected.dtype and len(fused._plans) == 1
        np.testing.assert_allclose(actual, expected, rtol=1e-6)
    with pytest.raises(TypeError, match="np.matrix"):
        affine(X.view(np.matrix), X)


@on_cpu
def test_any_callable_and_nesting():
    assert qd.fuse(functools.partial(affine, shift=2))(X, X).tolist() == (X * X + 2).tolist()
    assert qd.fuse(np.negative)(X).tolist() == (-X).tolist()
    assert qd.fuse(lambda x: affine(affine(x, x), x)).explain(X).count("written by pass") == 1


@on_cpu
def test_a_cached_graph_is_immutable():
    escaped = []
    fused = qd.fuse(lambda x: escaped.append(y := x + 1) or y)
    fused(X)
    for use in (lambda: escaped[0] * 2, lambda: escaped[0].__imul__(2), lambda: qd.fuse(lambda x: x + escaped[0])(X)):
        with pytest.raises(qd.QuadrantsRuntimeError, match="escaped"):
            use()
    np.testing.assert_array_equal(fused(X), X + 1)


FP8 = X.astype(qd.f8e4m3fn.numpy)


@on_cpu
@pytest.mark.parametrize(
    ("name", "second", "error", "message"),
    [
        ("add", X.T, ValueError, r"'left' \(f32, shape \(2, 3\)\) and 'right' \(f32, shape \(3, 2\)\).*broadcast"),
        ("matmul", X, ValueError, r"'left' \(f32, shape \(2, 3\)\) and 'right' \(f32, shape \(2, 3\)\).*contracted"),
        ("add", FP8, TypeError, r"'left' \(f32.*'right' \(f8e4m3fn.*cast it first"),
        ("matmul", FP8.T, TypeError, r"'left' \(f32.*'right' \(f8e4m3fn.*cast it first"),
        ("bitwise_and", X.astype(np.int32), TypeError, r"'left' \(f32.*'right' \(i32.*needs integers"),
        ("add", "text", TypeError, "not str"),
    ],
)
def test_a_mismatch_names_both_operands_and_the_line(name, second, error, message):
    @qd.fuse
    def function(left, right):
        return getattr(ops, name)(left, right)

    with pytest.raises(error, match=rf"(?s)test_fuse.py\", line \d+, in function:\n    return getattr.*{message}"):
        function(X, second)
    with pytest.raises(error, match=r"(?s)test_fuse.py.*\n    getattr\(ops, name\)\(X, second\)"):
        getattr(ops, name)(X, second)


@on_cpu
def test_a_mismatch_is_found_after_a_warm_call():
    affine(X, X)
    with pytest.raises(ValueError, match=r"(?s)return x \* y \+ shift.*'x'.*'y'"):
        affine(X, X[:, :2].copy())


@pytest.mark.qd(include=[qd.gpu])
def test_arrays_on_two_devices():
    with pytest.raises(ValueError, match=r"(?s)test_fuse.py.*'x' is on \w+ GPU 0, but 'y' is on the CPU"):
        affine(filled(qd.ndarray), X)


@on_cpu
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x[0, 0] > 0 else -x, "qd.ops.where"),
        (lambda x: x[2], "index 2 is out of bounds for axis 0 of 'x'"),
        (lambda x: x[x > 0], "must be an integer"),
        (lambda x: x[0, 0, 0], "too many indices"),
        (lambda x: ops.reshape(x, (4, -1)), r"cannot be reshaped to \(4, -1\)"),
        (lambda x: ops.sum(x, axis=2), "has no axis 2"),
        (lambda x: ops.broadcast_to(x, (3, 3)), "does not broadcast"),
        (lambda x: ops.broadcast_to(x, (2**31, 2, 3)), "each extent must be"),
        (lambda x: ops.pad(x, -1), "must not be negative"),
        (lambda x: functools.reduce(lambda y, _: y * x, range(30000), x), "at most 20000 operations"),
    ],
)
def test_mistakes(function, message):
    with pytest.raises((qd.QuadrantsCompilationError, qd.QuadrantsRuntimeError), match=f"(?s)test_fuse.py.*{message}"):
        qd.fuse(function)(X)


@on_cpu
def test_threads():
    def work(seed):
        x = np.full((40 + seed, 300), float(seed))
        return all((ops.matmul(affine(x, x), x.T) == (x * x + 1) @ x.T).all() for _ in range(20))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


@on_cpu
def test_nothing_is_kept_alive():
    class Holder:
        def scale(self, x):
            return x * 2

        method = qd.fuse(scale)

    holder, x = Holder(), X.copy()
    other = Holder()
    other.array = x
    other.method(x)
    holder.fused = qd.fuse(holder.scale)
    references = [weakref.ref(each) for each in (holder, x, holder.fused(x), affine(x, x))]
    del holder, other, x
    gc.collect()
    assert [each() for each in references] == [None] * 4


def test_reset_and_pickle():
    for _ in range(2):
        qd.init(qd.cpu)
        assert pickle.loads(pickle.dumps(affine))(X, X)[1, 2] == 26
        assert pickle.loads(pickle.dumps(ops.add)) is ops.add
    qd.reset()
    with pytest.raises(qd.QuadrantsRuntimeError, match="qd.init"):
        affine(X, X)
