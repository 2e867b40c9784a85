"""Small array libraries that speak DLPack, and the driver calls that such a library would make on a GPU."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p

import numpy as np

from simulator import LIBRARIES

CPU, CUDA, VULKAN, ROCM = 1, 2, 7, 10
READ_ONLY, IS_COPIED = 1, 2


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


class Managed(ctypes.Structure):
    _fields_ = [
        ("major", c_int32),
        ("minor", c_int32),
        ("context", c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, c_void_p)),
        ("flags", c_uint64),
        ("tensor", Tensor),
    ]


_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_rename = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))


def inspect(capsule):
    """The contents of a versioned capsule, which this keeps alive."""
    managed = Managed.from_address(_pointer(capsule, b"dltensor_versioned"))
    managed.capsule = capsule
    return managed


def consume(capsule):
    """Take over a versioned capsule's tensor. The caller runs its deleter."""
    managed = Managed.from_address(_pointer(capsule, b"dltensor_versioned"))
    _rename(capsule, b"used_dltensor_versioned")
    return managed


class Array:
    """Views the memory of `base`, which has `__dlpack__`. The keywords replace members of its description."""

    def __init__(self, base, shape=None, strides=None, flags=0, major=1, **members):
        self.base, self.flags, self.major, self.members = base, flags, major, members
        for name, values in (("shape", shape), ("strides", strides)):
            if values is not None:
                members[name] = (c_int64 * len(values))(*values) if values else None
        if shape is not None:
            members["ndim"] = len(shape)
        self.streams = []

    def capsule(self):
        capsule = self.base.__dlpack__(max_version=(1, 0))
        managed = inspect(capsule)
        managed.flags, managed.major = managed.flags | self.flags, self.major
        for name, value in self.members.items():
            setattr(managed.tensor, name, value)
        return capsule

    def __dlpack_device__(self):
        return self.base.__dlpack_device__()

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        return self.capsule()


class OldArray:
    """Of a library from before DLPack 1.0."""

    def __init__(self, base):
        self.base = base

    def __dlpack_device__(self):
        return self.base.__dlpack_device__()

    def __dlpack__(self, stream=None):
        return self.base.__dlpack__()


_Export = ctypes.CFUNCTYPE(c_int, ctypes.py_object, POINTER(c_void_p))
_CurrentStream = ctypes.CFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))


class _Api(ctypes.Structure):
    _fields_ = [
        ("major", c_int32),
        ("minor", c_int32),
        ("previous", c_void_p),
        ("allocate", c_void_p),
        ("export", _Export),
        ("wrap", c_void_p),
        ("view", c_void_p),
        ("current_stream", _CurrentStream),
    ]


@_Export
def _export(array, out):
    out[0] = ctypes.addressof(consume(array.capsule()))
    return 0


@_CurrentStream
def _current_stream(device_type, index, out):
    out[0] = NativeArray.current_stream
    return 0


class NativeArray(Array):
    """Of a library that has the C exchange API, and like PyTorch a current stream."""

    current_stream = None
    _api = _Api(major=1, minor=2, export=_export, current_stream=_current_stream)
    _name = b"dlpack_exchange_api"  # A capsule only borrows its name.
    __dlpack_c_exchange_api__ = _capsule(ctypes.addressof(_api), _name, None)


class SideStream:
    """A non-blocking stream on the current GPU."""

    _NAMES = {
        "cuda": "cuStreamCreate cuStreamDestroy_v2 cuStreamSynchronize cuMemsetD8Async cuMemcpyDtoDAsync_v2",
        "amdgpu": "hipStreamCreateWithFlags hipStreamDestroy hipStreamSynchronize hipMemsetD8Async hipMemcpyDtoDAsync",
    }

    def __init__(self, vendor):
        driver = ctypes.CDLL(LIBRARIES[vendor])
        create, self._destroy, self._wait, self._set, self._copy = (driver[n] for n in self._NAMES[vendor].split())
        self._stream = c_void_p()
        assert create(ctypes.byref(self._stream), 1) == 0
        self.handle = self._stream.value

    def set_bytes(self, array, value):
        assert self._set(_address(array), c_uint8(value), _size(array), self._stream) == 0

    def copy(self, to, source):
        assert self._copy(_address(to), _address(source), _size(to), self._stream) == 0

    def synchronize(self):
        assert self._wait(self._stream) == 0

    def destroy(self):
        assert self._destroy(self._stream) == 0


def _address(array):
    return c_void_p(inspect(array.to_dlpack(versioned=True)).tensor.data)


def _size(array):
    return c_size_t(int(np.prod(array.shape)) * array.dtype.bits // 8)
