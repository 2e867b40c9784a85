"""The kinds of device that kernels can be asked to run on."""

import enum


class Arch(enum.Enum):
    x64 = 0
    arm64 = 1
    cuda = 2
    amdgpu = 3
    metal = 4
    vulkan = 5
    python = 6
    x86_64 = x64

    def __int__(self) -> int:
        return self.value

    def unavailable_reason(self) -> str | None:
        """Say why kernels cannot run on this arch, or return None if they can."""
        return None if self is Arch.x64 else f"Quadrants has no {self.name} back end"


x64 = x86_64 = cpu = Arch.x64
arm64 = Arch.arm64
cuda = Arch.cuda
amdgpu = Arch.amdgpu
metal = Arch.metal
vulkan = Arch.vulkan
python = Arch.python
gpu = [cuda, metal, vulkan, amdgpu]
