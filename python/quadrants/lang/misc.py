"""What each arch supports. Existing programs import some of this by the module's name."""

import enum

from quadrants.lang import state
from quadrants.lang.arch import Arch, amdgpu, cpu, cuda

__all__ = ["extension", "is_extension_enabled"]


class Extension(enum.Enum):
    """Features that a program may ask about. Only `data64` and `assertion` are ever reported."""

    sparse = enum.auto()
    quant = enum.auto()
    mesh = enum.auto()
    quant_basic = enum.auto()
    data64 = enum.auto()
    adstack = enum.auto()
    bls = enum.auto()
    assertion = enum.auto()
    extfunc = enum.auto()


extension = Extension


def is_extension_supported(arch: Arch, ext: Extension) -> bool:
    if not isinstance(arch, Arch) or not isinstance(ext, Extension):
        raise TypeError(f"expected an arch such as qd.cpu and a member of qd.extension, not {arch!r} and {ext!r}")
    return arch in (cpu, cuda, amdgpu, Arch.python) and ext in (Extension.data64, Extension.assertion)


def is_extension_enabled(ext: Extension) -> bool:
    """Whether the arch of `qd.init` has this member of `qd.extension`."""
    return is_extension_supported(state.require_program().config.arch, ext)


def is_arch_supported(arch: Arch) -> bool:
    """Whether `qd.init` could use this arch on this machine."""
    if not isinstance(arch, Arch):
        raise TypeError(f"expected an arch such as qd.cpu, not {arch!r}")
    return arch.unavailable_reason() is None


def get_host_arch_list() -> list[Arch]:
    return [cpu]
