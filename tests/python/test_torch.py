"""PyTorch tensors as arguments, and containers as tensors. On a simulated GPU the tensors are on the host."""

import dataclasses
import gc
import sys
import weakref

import numpy as np
import pytest

import quadrants as qd
from quadrants.interop import pytorch
from quadrants.lang import util

torch = pytest.importorskip("torch")

Array = qd.types.ndarray()
on_cpu = pytest.mark.qd(include=["cpu"])
TYPES = {
    "u1": "bool", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64", "u8": "uint8", "u16": "uint16",
    "u32": "uint32", "u64": "uint64", "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64",
    "f8e4m3fn": "float8_e4m3fn", "f8e5m2": "float8_e5m2", "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2fnuz": "float8_e5m2fnuz",
}  # fmt: skip


class Subclass(torch.Tensor):
    pass


class Wrapper(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, *args, **kwargs):
        raise NotImplementedError


@qd.kernel
def increment(a: Array):
    for I in qd.grouped(a):
        a[I] += 1


@qd.kernel
def first(a: Array) -> float:
    return a[0]


@pytest.fixture
def device(qd_arch):
    """PyTorch's name for the kernels' device."""
    if qd_arch == qd.cpu:
        return "cpu"
    if qd_arch.device_name().startswith("Simulated"):
        pytest.skip("PyTorch cannot use a simulated GPU")
    if not torch.cuda.is_available() or (torch.version.hip is None) != (qd_arch == qd.cuda):
        pytest.skip(f"this PyTorch is not built for {qd_arch.name}")
    return "cuda"


@pytest.fixture(params=["exchange_api", "capsule", "python"])
def each_path(request, monkeypatch):
    """The second is for versions without DLPack's C exchange API, and the third for those with an unknown C++ API."""
    samples = pytorch._samples
    if request.param == "capsule":
        monkeypatch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", None, raising=False)
    if request.param == "python":
        monkeypatch.setattr(pytorch, "_samples", lambda torch: samples(torch)._replace(library="none"))
    library = pytorch.library.__wrapped__()
    monkeypatch.setattr(pytorch, "library", lambda: library)
    return request.param


def test_views_of_any_strides(device, each_path):
    views = [lambda t: t, lambda t: t.T, lambda t: t[1:, ::2], lambda t: t[2, 1], lambda t: t[:0], lambda t: t[:, 1]]
    for view in views:
        actual, expected = torch.arange(12.0, device=device).view(3, 4), torch.arange(12.0).view(3, 4)
        increment(view(actual))
        view(expected).add_(1)
        assert actual.tolist() == expected.tolist()


def test_host_tensor_on_any_arch(qd_arch):
    @qd.kernel
    def lengths(points: qd.types.ndarray(qd.math.vec2, 1), out: qd.types.ndarray(qd.f32, 1)):
        for i in points:
            out[i] = points[i].norm()

    out = torch.zeros(4)
    lengths(torch.tensor([3.0, 4.0]).expand(2, 2), out[::2])
    assert out.tolist() == [5, 0, 5, 0]
    with pytest.raises(ValueError, match="needs an array of f32, not of f64"):
        lengths(torch.zeros(2, 2), out.double())
    with pytest.raises(ValueError, match="needs elements of type"):
        lengths(torch.zeros(2, 3), out)


@on_cpu
@pytest.mark.parametrize("name", TYPES)
def test_each_type_in_each_direction(name):
    @qd.kernel
    def copy(to: Array, source: qd.types.ndarray(getattr(qd, name))):
        for i in to:
            to[i] = qd.cast(source[i], qd.f32)

    dtype, expected = getattr(torch, TYPES[name]), [1, 0, 1] if name == "u1" else [1, 0, 6]
    assert util.to_pytorch_type(getattr(qd, name)) is dtype
    assert np.dtype(util.to_numpy_type(getattr(qd, name))).name == TYPES[name]
    tensor, out, field = torch.tensor(expected).to(dtype), torch.zeros(3), qd.field(getattr(qd, name), 3)
    copy(out, tensor)
    field.from_torch(tensor)
    for result in (field.to_torch(), field.to_torch(copy=False), torch.from_dlpack(field)):
        assert result.dtype is dtype
        assert result.float().tolist() == out.tolist() == expected


def test_subclasses_share_a_specialisation(device, each_path):
    plain = torch.zeros(2, device=device)
    for tensor in (plain, plain.as_subclass(Subclass), torch.nn.Parameter(plain)):
        increment(tensor)
    assert plain.tolist() == [3, 3]
    assert len(increment._specializations) == 1


def test_warm_call_runs_no_python(device, each_path):
    tensors = [torch.zeros(2, device=device), torch.zeros(2, device=device).as_subclass(Subclass)]
    tensors.append(torch.zeros(2, device=device, requires_grad=True))
    calls = []
    for tensor in tensors:
        increment(tensor)
        with torch.device(device):
            sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
            increment(tensor)
            sys.setprofile(None)
    assert bool(calls) == (each_path == "python")


def freed():
    tensor = torch.ones(4)
    view = tensor[1:]
    tensor.untyped_storage().resize_(0)
    return view


def shrunk():
    tensor = torch.ones(4)
    tensor.untyped_storage().resize_(12)
    return tensor


UNUSABLE = {
    "negative bit": lambda: torch.ones(2, dtype=torch.complex64).conj().imag,
    "complex": lambda: torch.ones(2, dtype=torch.complex64).conj(),
    "layout torch.sparse_coo": lambda: torch.ones(2).to_sparse(),
    "meta device": lambda: torch.ones(2, device="meta"),
    "is nested": lambda: torch.nested.nested_tensor([torch.ones(2)], layout=torch.jagged),
    "wraps another tensor": lambda: torch.Tensor._make_wrapper_subclass(Wrapper, (4,), (1,), 2),
    "storage was freed": freed,
    "no memory": shrunk,
}


@on_cpu
@pytest.mark.parametrize("reason", UNUSABLE)
def test_unusable_tensors_are_refused(reason, each_path):
    assert first(torch.ones(2)) == 1
    try:
        first(UNUSABLE[reason]())
        message = "accepted"
    except ValueError as error:  # Not pytest.raises, whose report would print the tensor.
        message = str(error)
    assert message.startswith("the parameter 'a' of first cannot take") and reason in message


@on_cpu
def test_batched_tensor_is_refused():
    with pytest.raises(ValueError, match="wraps another tensor"):
        torch.vmap(first)(torch.ones(2, 2))


def test_write_to_a_saved_tensor_is_caught_by_autograd(device, each_path):
    weight, data = torch.ones(2, requires_grad=True, device=device), torch.full((2,), 3.0, device=device)
    for _ in range(2):
        loss = (weight * data).sum()
        first(data)
        loss.backward(retain_graph=True)
        increment(data[1:])
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    assert weight.grad.tolist() == [6, 7]


def test_inference_tensors(device, each_path):
    with torch.inference_mode():
        tensor = torch.zeros(2, device=device)
        increment(tensor)
    increment(tensor)
    assert tensor.tolist() == [2, 2]


@pytest.mark.filterwarnings("error")
def test_tensor_that_requires_gradients_gets_a_zero_one(device, each_path):
    leaf = torch.ones(2, requires_grad=True, device=device)
    for _ in range(2):
        leaf.grad = None
        first(leaf)
        assert leaf.grad.tolist() == [0, 0]
    leaf.grad += 5
    derived = leaf * 2
    assert first(leaf) + first(derived) == 3
    assert (leaf.grad.tolist(), derived.grad.tolist()) == ([5, 5], [0, 0])


def test_kernel_uses_the_gradient(device):
    @qd.kernel
    def descend(a: qd.types.ndarray(needs_grad=True)):
        for i in a:
            a[i] -= a.grad[i]
            a.grad[i] += 1

    leaf = torch.ones(2, requires_grad=True, device=device)
    descend(leaf)
    descend(leaf)
    assert (leaf.tolist(), leaf.grad.tolist()) == ([0, 0], [2, 2])
    with pytest.raises(ValueError, match="needs an array that has a gradient"):
        descend(leaf.detach())


@on_cpu
def test_presence_of_a_gradient_is_guarded():
    @qd.kernel
    def has_gradient(a: Array) -> bool:
        return a.has_grad()

    assert [has_gradient(torch.ones(1, requires_grad=flag)) for flag in (False, True, False)] == [0, 1, 0]


@on_cpu
def test_write_does_not_reach_a_lazy_clone(each_path):
    tensor = torch.zeros(2)
    clone = torch._lazy_clone(tensor)
    increment(tensor)
    assert (tensor.tolist(), clone.tolist()) == ([1, 1], [0, 0])


@on_cpu
def test_kernel_keeps_no_tensor(each_path):
    tensor = torch.zeros(2, requires_grad=True)
    reference = weakref.ref(tensor)
    increment(tensor)
    increment(tensor)
    del tensor
    assert reference() is None


@on_cpu
def test_tensors_in_dataclasses_and_tensor_parameters():
    @dataclasses.dataclass
    class State:
        x: qd.types.NDArray[qd.f32, 1]

    @qd.kernel
    def add(state: State, other: qd.Tensor):
        for i in state.x:
            state.x[i] += other[i]

    one, two = torch.ones(2), torch.zeros(3)
    state = State(one)
    add(state, torch.ones(2))
    state.x = two
    add(state, torch.ones(3))
    assert (one.tolist(), two.tolist()) == ([2, 2], [1, 1, 1])


@on_cpu
def test_captured_tensor_is_not_an_array():
    tensor = torch.zeros(2)

    @qd.kernel
    def write():
        tensor[0] = 1

    with pytest.raises(qd.QuadrantsCompilationError):
        write()
    assert tensor.tolist() == [0, 0]


def test_copies_on_any_arch(qd_arch):
    field, values = qd.Matrix.field(2, 3, qd.i32, 4, layout=qd.Layout.SOA), torch.arange(24).view(3, 2, 4)
    field.from_torch(values.permute(2, 1, 0))
    copy = field.to_torch()
    field.fill(0)
    assert (copy.dtype, copy.device.type, copy.is_contiguous()) == (torch.int32, "cpu", True)
    assert copy.tolist() == values.permute(2, 1, 0).tolist()
    assert field.to_torch("cpu", copy=None).tolist() == np.zeros((4, 2, 3)).tolist()
    if qd_arch != qd.cpu:
        with pytest.raises(ValueError, match="cannot give a view"):
            field.to_torch("cpu", copy=False)


def test_from_torch_converts_as_a_cast_does(device):
    array = qd.ndarray(qd.i8, 4)
    values = torch.tensor([-1.9, 300, float("nan"), -1e9], requires_grad=True, device=device)
    for tensor in (values, values.bfloat16(), torch._neg_view(-values)):
        array.fill(0)
        array.from_torch(tensor)
        assert array.to_numpy().tolist() == [-1, 127, 0, -128]
    for bad, error, reason in [
        (values[1:], ValueError, "shape"),
        (values.to_sparse(), ValueError, "only dense"),
        (values.to("meta"), ValueError, "meta"),
        (np.zeros(4), TypeError, "needs a torch.Tensor"),
    ]:
        with pytest.raises(error, match=reason):
            array.from_torch(bad)


def test_copy_between_tensors_on_the_device(device):
    from quadrants.storage.interop import _copy_on_device

    array = qd.ndarray(qd.i8, (2, 2))
    view = array.to_torch(copy=False)
    _copy_on_device(view, torch.tensor([[1.5, 300], [-300, 4]], device=device), qd.i8)
    _copy_on_device(view, array.to_torch(copy=False).T, qd.i8)
    assert array.to_numpy().tolist() == [[1, -128], [127, 4]]


def test_shapes(device):
    vectors, columns = qd.Vector.field(2, float, 3), qd.Matrix.field(2, 1, float, 3)
    for copy in (True, False):
        for field in (vectors, columns):
            assert field.to_torch(copy=copy).shape == (3, 2)
            assert field.to_torch(keep_dims=True, copy=copy).shape == (3, 2, 1)
        assert qd.Matrix.ndarray(2, 1, float, 3).to_torch(copy=copy).shape == (3, 2, 1)
        assert qd.field(float, ()).to_torch(copy=copy).shape == ()
    columns.from_torch(torch.ones(3, 2, device=device))
    assert columns.to_numpy().sum() == 6


@pytest.mark.parametrize("layout", [qd.Layout.AOS, qd.Layout.SOA])
def test_cached_views_of_struct_members_need_no_sync(device, layout):
    bodies = qd.Struct.field({"alive": qd.u1, "position": qd.math.vec3}, shape=4, layout=layout)

    @qd.kernel
    def step():
        for i in bodies:
            if bodies.alive[i]:
                bodies.position[i] += 1
            bodies.alive[i] = not bodies.alive[i]

    alive, position = (torch.from_dlpack(member.to_dlpack()) for member in (bodies.alive, bodies.position))
    alive[1] = True
    for _ in range(3):
        step()
        position *= 2
    assert position[:, 2].tolist() == [4, 10, 4, 4]
    assert alive.tolist() == [True, False, True, True]
    views = bodies.to_torch(copy=False)
    bodies.from_torch({"alive": ~alive, "position": -position})
    assert views["position"][1].tolist() == [-10] * 3


def test_view_of_a_tensor_wrapper_has_its_layout(device):
    wrapper = qd.tensor(qd.f32, (2, 3), layout=(1, 0))
    for view in (wrapper.to_torch(copy=False), torch.from_dlpack(wrapper.to_dlpack()), torch.from_dlpack(wrapper)):
        assert (view.shape, view.stride()) == ((2, 3), (1, 2))
    assert wrapper.to_torch().stride() == (3, 1)


def test_view_outlives_a_reset(device, qd_arch):
    array = qd.ndarray(qd.f32, 1000)
    view = array.to_torch(copy=None)
    increment(array)
    qd.init(qd_arch)
    with pytest.raises(qd.QuadrantsRuntimeError, match="freed"):
        array.to_torch()
    del array
    gc.collect()
    other = qd.ndarray(qd.f32, 1000)
    increment(view)
    assert (view.sum().item(), other.to_numpy().sum()) == (2000, 0)


@on_cpu
def test_copy_goes_to_the_default_device_and_a_view_does_not():
    array = qd.ndarray(qd.f32, 2)
    with torch.device("meta"):
        assert array.to_torch().is_meta
        assert array.to_torch(copy=False).is_cpu
    assert array.to_torch("meta", copy=None).is_meta
    with pytest.raises(ValueError, match="it is on cpu, not on meta"):
        array.to_torch("meta", copy=False)
    assert util.has_pytorch()


@pytest.mark.qd(include=qd.gpu)
def test_side_stream_on_hardware(device):
    array = qd.ndarray(qd.f32, 1 << 22)
    view = array.to_torch(copy=False)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in range(20):
            torch.cuda._sleep(1_000_000)
            tensor = torch.full((1 << 22,), float(value), device=device)
            increment(tensor)
            view += tensor
            increment(array)
            increment(tensor)
            del tensor
            reused = torch.zeros(1 << 22, device=device)
            assert not reused.any()
        assert (view == sum(range(2, 22))).all()
        assert array.to_torch(device).equal(view)


@pytest.mark.qd(include=qd.gpu)
def test_gpu_tensor_in_a_cpu_kernel_on_hardware(device):
    qd.init(qd.cpu)
    tensor, array = torch.zeros(3, 2, device=device), qd.ndarray(qd.f32, (3, 2))
    increment(tensor[:, 1])
    array.from_torch(tensor)
    assert array.to_torch(device).tolist() == [[0, 1]] * 3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_a_captured_tensors_elements_are_guarded(dtype, qd_arch):
    table = torch.tensor([[1, 2], [3, 4]], dtype=dtype)

    @qd.kernel
    def read(way: qd.template()) -> qd.f32:
        if qd.static(way == 0):
            return float(table[1, 0])
        elif qd.static(way == 1):
            return table[1][0].item()
        elif qd.static(way == 2):
            return table.tolist()[1][0]
        else:
            return float(table.T[0, 1]) + table.size(0) - 2

    for value in (3, 5):
        table[1, 0] = value
        assert [read(way) for way in range(4) for _ in range(2)] == [value] * 8
    table.data[1, 0] = 7  # PyTorch's own version counter misses this.
    assert [read(way) for way in range(4)] == [7] * 4
