"""The kinds of device that kernels can be asked to run on."""

import enum
import os

from quadrants import _core
from quadrants.lang.suggestions import did_you_mean

__all__ = ["Arch", "amdgpu", "arm64", "cpu", "cuda", "gpu", "metal", "python", "vulkan", "x64", "x86_64"]


class Arch(enum.Enum):
    """A kind of device. `qd.cpu` is `x64`, and `arm64`, `metal` and `vulkan` are never usable."""

    # The numbers are upstream's, since programs store them.
    x64 = 0
    arm64 = 1
    python = 3
    cuda = 4
    metal = 5
    amdgpu = 7
    vulkan = 8
    x86_64 = x64

    def __int__(self) -> int:
        return self.value

    def __repr__(self) -> str:
        return f"Arch.{self.name}"

    def _find_gpu(self) -> _core.Gpu | None:
        """Return the GPU that `qd.init` would use, or None for the CPU. Raise RuntimeError if it cannot be used."""
        if self in (Arch.x64, Arch.python):
            return None
        if self not in (Arch.cuda, Arch.amdgpu):
            raise RuntimeError(f"Quadrants has no {self.name} back end")
        if os.environ.get(variable := f"QD_ENABLE_{self.name.upper()}") == "0":
            raise RuntimeError(f"{variable} is 0")
        index = os.environ.get("QD_VISIBLE_DEVICE") or "0"
        if not index.isdecimal() or len(index) > 6:
            raise ValueError(f"QD_VISIBLE_DEVICE must be the number of a GPU, not {index!r}")
        return _core.Gpu(nvidia=self is Arch.cuda, index=int(index))

    def unavailable_reason(self) -> str | None:
        """Say why kernels cannot run on this arch, or return None if they can."""
        try:
            self._find_gpu()
        except RuntimeError as error:
            return str(error)
        return None

    def device_name(self) -> str:
        """Name the device that `qd.init` would use. Raise RuntimeError if there is none."""
        gpu = self._find_gpu()
        return "CPU" if gpu is None else gpu.name


def arch_from_name(name: str) -> Arch:
    names = {"cpu": cpu, **Arch.__members__}
    if name not in names:
        raise ValueError(f"the name of an arch is one of {', '.join(names)}, not {name!r}{did_you_mean(name, names)}")
    return names[name]


x64 = x86_64 = cpu = Arch.x64
arm64 = Arch.arm64
cuda = Arch.cuda
amdgpu = Arch.amdgpu
metal = Arch.metal
vulkan = Arch.vulkan
python = Arch.python
gpu = [cuda, metal, vulkan, amdgpu]
