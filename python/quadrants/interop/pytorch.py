"""PyTorch. Nothing imports it until the user asks for a tensor or a PyTorch type."""

from __future__ import annotations

import functools
import importlib
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from quadrants import _core
from quadrants.interop import dlpack
from quadrants.interop.library import Protocol
from quadrants.types.scalars import BY_CODE, DataType


class Samples(NamedTuple):
    """What the native code needs for its shortcuts, and the tensors that it checks them against."""

    library: str
    unchecked_export: Any
    plain: Any
    negated: Any
    leaf: Any


def require() -> Any:
    return sys.modules.get("torch") or importlib.import_module("torch")


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


@functools.cache
def _types() -> dict[Any, DataType]:
    torch = require()
    return {getattr(torch, each.numpy_name): each for each in BY_CODE.values() if hasattr(torch, each.numpy_name)}


def torch_type(dtype: DataType) -> Any:
    torch = require()
    if not hasattr(torch, dtype.numpy_name):
        raise TypeError(f"PyTorch {torch.__version__} has no type for {dtype}")
    return getattr(torch, dtype.numpy_name)


def _is_from_ml_dtypes(dtype: DataType) -> bool:
    return dtype.numpy_name.startswith(("bfloat", "float8"))


def from_numpy(array: np.ndarray, dtype: DataType) -> Any:
    """Return a tensor over the same memory."""
    if _is_from_ml_dtypes(dtype):
        return require().from_numpy(array.view(f"i{array.itemsize}")).view(torch_type(dtype))
    return require().from_numpy(array)


def unshared(tensor: Any) -> Any:
    """Return `tensor`, or a copy if its memory is borrowed and so may be ours. PyTorch can resize only its own."""
    is_borrowed = hasattr(tensor, "untyped_storage") and not tensor.untyped_storage().resizable()
    return tensor.clone() if is_borrowed else tensor


def to_numpy(tensor: Any) -> np.ndarray:
    """Return an array of the same values, over the same memory where possible."""
    _require_dense(tensor)
    dtype = _types().get(tensor.dtype)
    if dtype is None or not _is_from_ml_dtypes(dtype):
        return tensor.numpy(force=True)
    bits = tensor.detach().resolve_neg().view(getattr(require(), f"int{dtype.bits}"))
    return bits.numpy(force=True).view(dtype.numpy)


def is_dense(tensor: Any) -> bool:
    return tensor.layout is require().strided and not tensor.is_nested


def _require_dense(tensor: Any) -> None:
    if not is_dense(tensor):
        kind = "is nested" if tensor.is_nested else f"has the layout {tensor.layout}"
        raise ValueError(f"the tensor {kind}; only dense ones can be used")
    if tensor.is_meta:
        raise ValueError("the tensor is on the meta device, so it has no elements")


def end_of(tensor: Any) -> int:
    """Return the address just past the last element of a tensor that is not empty."""
    last = sum((extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr() + (last + 1) * tensor.element_size()


def _has_memory(tensor: Any) -> bool:
    try:
        storage = tensor.untyped_storage()
        address = storage.data_ptr()
        return tensor.numel() == 0 or (address != 0 and end_of(tensor) <= address + storage.nbytes())
    except RuntimeError:
        return False


def _export(tensor: Any) -> object:
    """Unlike `__dlpack__`, this takes a tensor that requires gradients, and refuses what DLPack would misdescribe."""
    torch = require()
    with torch._C.DisableTorchFunction():
        _require_dense(tensor)
        if tensor.dtype not in _types():
            raise ValueError(f"it has the unsupported type {tensor.dtype}")
        if tensor.is_neg():
            raise ValueError("its negative bit is set, so its memory does not hold its values; use resolve_neg()")
        if not _has_memory(tensor):
            raise ValueError("it has no memory of its own: it wraps another tensor, or its storage was freed")
        return torch._C._to_dlpack(tensor.detach())


def _gradient(tensor: Any) -> Any:
    """Return the gradient, after making it zero if there was none."""
    torch = require()
    if tensor.is_leaf:
        gradient = tensor.grad
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # PyTorch warns of reading it, because backward() does not fill it.
            gradient = tensor.grad
    if gradient is None:
        with torch.inference_mode(False):
            gradient = tensor.grad = torch.zeros_like(tensor)
    return gradient


def _note_use(tensor: Any, written: bool) -> None:
    torch = require()
    with torch._C.DisableTorchFunction():
        if tensor.requires_grad:
            _gradient(tensor)
        if written and not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)


def _stream_finder(torch: Any) -> Callable[[int], int]:
    """Every launch may call this, and the private function runs no Python."""
    return getattr(torch._C, "_cuda_getCurrentRawStream", lambda index: torch.cuda.current_stream(index).cuda_stream)


def _samples(torch: Any) -> Samples:
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.inference_mode(False):
        plain, leaf = (torch.zeros(1, dtype=torch.float32, device="cpu", requires_grad=flag) for flag in (False, True))
        return Samples(torch._C.__file__, torch._C._to_dlpack, plain, torch._neg_view(plain), leaf)


@functools.cache
def library() -> _core.ArrayLibrary:
    torch = require()
    api = getattr(torch.Tensor, dlpack.EXCHANGE_API, None)
    return _core.ArrayLibrary(Protocol(_export, api, torch.Tensor, _note_use, _stream_finder(torch), _samples(torch)))


def _required_gradient(tensor: Any) -> Any:
    with require()._C.DisableTorchFunction():
        if not tensor.requires_grad:
            raise ValueError("it does not require gradients")
        return _gradient(tensor)


@functools.cache
def gradients() -> _core.ArrayLibrary:
    """Return a library that lends a tensor's gradient in the place of the tensor."""
    protocol = Protocol(
        lambda tensor: _export(_required_gradient(tensor)),
        base=require().Tensor,
        note_use=lambda tensor, written: _note_use(_required_gradient(tensor), written),
        current_stream=_stream_finder(require()),
    )
    return _core.ArrayLibrary(protocol)


def device_of(storage: _core.Storage) -> Any:
    """Return PyTorch's name for the device of `storage`, or None if this build of PyTorch cannot use it."""
    torch = require()
    kind, index = _core.dlpack_device(storage)
    if kind == dlpack.CPU:
        return torch.device("cpu")
    is_built = (torch.version.cuda if kind == dlpack.CUDA else torch.version.hip) is not None
    return torch.device("cuda", index) if is_built and torch.cuda.is_available() else None


def share_device(storage: _core.Storage) -> None:
    """Keep the GPU of `storage` in order with PyTorch's current stream from now on, if PyTorch is in use."""
    if not storage.on_host and sys.modules.get("torch") is not None and device_of(storage) is not None:
        library().share_device(storage)
