"""How containers exchange their elements with PyTorch and through DLPack."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

import quadrants as qd
from quadrants import _core
from quadrants.interop import dlpack, pytorch
from quadrants.lang import state
from quadrants.storage import pending
from quadrants.storage.memory import copy_kernel

if TYPE_CHECKING:
    from quadrants.types.scalars import DataType


class Exchange:
    """A view keeps the storage alive, through `qd.reset()` too."""

    shape: tuple[int, ...]
    element_shape: tuple[int, ...]
    dtype: DataType

    if TYPE_CHECKING:

        def _strided_storage(self) -> _core.Storage: ...
        def _before_write(self) -> None: ...
        def _before_view(self) -> None: ...
        def to_numpy(self) -> np.ndarray: ...
        def from_numpy(self, array: Any) -> None: ...

    def _exchanged_storage(self, action: str) -> _core.Storage:
        state.require_host(action)
        pending.materialize()
        storage = self._strided_storage()
        pytorch.share_device(storage)
        return storage

    def to_dlpack(self, versioned: bool = False) -> object:
        """Return a DLPack capsule that views the elements. It does not wait for a GPU."""
        storage = self._exchanged_storage("to_dlpack")
        self._before_view()
        return _core.to_dlpack(storage, bool(versioned))

    def __dlpack_device__(self) -> tuple[int, int]:
        return _core.dlpack_device(self._strided_storage())

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        storage = self._exchanged_storage("__dlpack__")
        own = _core.dlpack_device(storage)
        target = own if dl_device is None else (int(dl_device[0]), dl_device[1])
        to_host = target == (dlpack.CPU, 0)
        if target != own and (copy is False or not to_host):
            raise BufferError(f"this array is on the DLPack device {own}, and can leave it only as a copy on the CPU")
        waiting = dlpack.consumer_stream(target[0], stream)
        versioned = max_version is not None and max_version[0] >= 1
        self._before_view()
        capsule = _core.to_dlpack(storage, versioned, copy=bool(copy) or target != own, to_host=to_host)
        if waiting is not None:
            _core.hand_over(storage, waiting)
        return capsule

    def _torch_shape(self, keep_dims: bool) -> tuple[int, ...]:
        if not isinstance(self, qd.MatrixField):
            return self.shape + self.element_shape
        return self.shape + ((self.n, self.m) if keep_dims or self.m > 1 else (self.n,))

    def to_torch(self, device: Any = None, keep_dims: bool = False, *, copy: bool | None = True) -> Any:
        """Return the elements. `copy=False` gives a view of the storage, and `copy=None` does so if it can.

        Without a `device`, a view is on this array's device, and a copy on PyTorch's default one.
        """
        torch = pytorch.require()
        storage = self._exchanged_storage("to_torch")
        shape = self._torch_shape(keep_dims)
        if not copy:
            own = pytorch.device_of(storage)
            if own is not None and (device is None or _is_same_device(torch.device(device), own)):
                self._before_view()
                return _reshaped(_view(storage), shape)
            if copy is not None:
                cause = "PyTorch cannot use its GPU" if own is None else f"it is on {own}, not on {device}"
                raise ValueError(f"to_torch cannot give a view of this array, because {cause}")
        target = torch.device(device) if device is not None else torch.empty(0).device
        if target.type != "cuda" or storage.on_host or pytorch.device_of(storage) is None:
            return pytorch.from_numpy(self.to_numpy().reshape(shape), self.dtype).to(target)
        # Like any other read, this raises the failure of an earlier launch.
        state.require_program().runtime.synchronize()
        return _reshaped(_view(storage), shape).to(target, copy=True, memory_format=torch.contiguous_format)

    def from_torch(self, tensor: Any) -> None:
        """Copy in a tensor of any strides, on any device. Its elements are converted as a kernel's cast would."""
        if not pytorch.is_tensor(tensor):
            raise TypeError(f"from_torch needs a torch.Tensor, not {type(tensor).__name__}")
        storage = self._exchanged_storage("from_torch")
        on_this_gpu = not storage.on_host and tensor.device == pytorch.device_of(storage)
        if on_this_gpu and pytorch.is_dense(tensor) and tensor.shape in map(self._torch_shape, (False, True)):
            self._before_write()
            _copy_on_device(_view(storage), tensor, self.dtype)
        else:
            self.from_numpy(pytorch.to_numpy(tensor))


def _view(storage: _core.Storage) -> Any:
    return pytorch.require()._C._from_dlpack(_core.to_dlpack(storage, False))


def _reshaped(tensor: Any, shape: tuple[int, ...]) -> Any:
    """Add or drop a last axis of one element."""
    return tensor if tensor.ndim == len(shape) else tensor.view(shape)


def _is_same_device(asked: Any, own: Any) -> bool:
    if asked.type != own.type or own.type == "cpu":
        return asked.type == own.type
    return (pytorch.require().cuda.current_device() if asked.index is None else asked.index) == own.index


def _copy_on_device(view: Any, source: Any, dtype: DataType) -> None:
    source = _reshaped(source.detach().resolve_neg(), view.shape)
    # PyTorch looks for overlap only within one of its own storages.
    if source.data_ptr() < pytorch.end_of(view) and view.data_ptr() < pytorch.end_of(source):
        source = source.clone()
    if source.dtype == view.dtype:
        view.copy_(source)
    else:
        copy_kernel(dtype)(view, source)  # PyTorch's own conversions do not saturate.
