"""The kinds of arrays that go into a fused function, and come out of it."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from quadrants import _core, interop
from quadrants.interop import dlpack, pytorch
from quadrants.lang import state
from quadrants.lang.exception import QuadrantsArgumentError, QuadrantsRuntimeError, QuadrantsTypeError
from quadrants.storage.allocation import Element, Grid
from quadrants.storage.containers import Container, Field
from quadrants.storage.fields import declare
from quadrants.storage.ndarrays import ScalarNdarray
from quadrants.storage.struct_fields import StructField
from quadrants.storage.tensors import Tensor, wrap
from quadrants.tracer.array_parameters import external_type
from quadrants.types.scalars import DataType


class Form(enum.IntEnum):
    """As in quadrants/python/fused_arguments.h, which says what each needs of a Part."""

    SAME = 0
    IDENTICAL = 1
    SEQUENCE = 2
    MAPPING = 3
    NUMBER = 4
    NUMPY = 5
    OWN = 6
    FOREIGN = 7


class Part(NamedTuple):
    """What an argument, or an item inside one, must be for a call to match a recording."""

    form: Form
    expected: Any = None
    helper: Any = None
    type: int = 0
    length: int = 0
    on_host: bool = True
    library: _core.ArrayLibrary | None = None


def refuse_to_differentiate() -> NoReturn:
    raise QuadrantsRuntimeError(
        "qd.ops and fused functions cannot be differentiated by a Tape or FwdMode; use a kernel, or qd.ad.no_grad"
    )


def _storage_of(value: Any) -> _core.Storage:
    container = value._impl if isinstance(value, Tensor) else value
    if (differentiator := state.thread.differentiator) is not None and differentiator.derivative_of(
        container
    ) is not None:
        refuse_to_differentiate()
    return container._live_storage()


def is_array(value: Any) -> bool:
    return isinstance(value, (np.ndarray, Container, Tensor)) or interop.library_of(value) is not None


def _device_name(device: Sequence[int]) -> str:
    kind, index = map(int, device)
    return (
        "the CPU"
        if kind in (dlpack.CPU, *dlpack.PINNED)
        else f"{'ROCm' if kind == dlpack.ROCM else 'CUDA'} GPU {index}"
    )


class Input(NamedTuple):
    name: str
    value: Any
    part: Part
    device: str

    @staticmethod
    def of(name: str, value: Any) -> Input:
        if isinstance(value, StructField):
            raise QuadrantsTypeError(f"{name} is a field of structs; pass one of its members")
        if isinstance(value, np.matrix):
            raise QuadrantsTypeError(f"{name} is an np.matrix, whose operators differ from an array's; use np.asarray")
        if isinstance(value, (Container, Tensor)):
            storage = _storage_of(value)
            part = Part(Form.OWN, type(value), _storage_of, value.dtype.code, len(storage.strides), storage.on_host)
            return Input(name, value, part, _device_name(_core.dlpack_device(storage)))
        library = interop.library_of(value)
        dtype, extents = external_type(name, value, library)
        if library is None:
            return Input(name, value, Part(Form.NUMPY, type(value), type=dtype.code, length=len(extents)), "the CPU")
        is_recording_gradients = pytorch.require().is_grad_enabled if pytorch.is_tensor(value) else None
        device = _device_name(value.__dlpack_device__())
        on_host = device == "the CPU"
        part = Part(Form.FOREIGN, type(value), is_recording_gradients, dtype.code, len(extents), on_host, library)
        return Input(name, value, part, device)

    def is_host_scalar(self) -> bool:
        return self.part.on_host and self.part.length == 0

    def require_same_device(self, other: Input) -> None:
        if self.device != other.device and not self.is_host_scalar() and not other.is_host_scalar():
            raise QuadrantsArgumentError(f"{other.name} is on {other.device}, but {self.name} is on {self.device}")


def _new_container(model: Any, dtype: DataType) -> Any:
    is_field, is_tensor = isinstance(getattr(model, "_impl", model), Field), isinstance(model, Tensor)
    element = Element(dtype)

    def allocate(shape: tuple[int, ...]) -> Any:
        grid = Grid.of(shape)
        if is_field:
            made: Container = declare(element)
        else:
            Container.__init__(made := ScalarNdarray.__new__(ScalarNdarray), element)
        made._bind(_core.Storage.unfilled(state.require_program().runtime, dtype.code, shape, grid.order), grid)
        return wrap(made) if is_tensor else made

    return allocate


def output_like(inputs: Sequence[Input], dtype: DataType, rank: int) -> tuple[Any, Part]:
    """Return how to allocate a result, and its part. Our containers come before PyTorch, and that before NumPy."""

    def precedence(each: Input) -> tuple[bool, bool, bool]:
        return not each.part.on_host, each.part.form is Form.OWN, pytorch.is_tensor(each.value)

    model = max(inputs, key=precedence, default=None)
    allocate: Any
    if model is None or not any(precedence(model)):
        return dtype.numpy, Part(Form.NUMPY, np.ndarray, type=dtype.code, length=rank)
    if pytorch.is_tensor(model.value):
        torch = pytorch.require()
        allocate = functools.partial(torch.empty, dtype=pytorch.torch_type(dtype), device=model.value.device)
        return allocate, model.part._replace(expected=torch.Tensor, helper=None, type=dtype.code, length=rank)
    allocate = _new_container(model.value, dtype)
    return allocate, Input.of("a result", allocate((1,) * rank)).part
