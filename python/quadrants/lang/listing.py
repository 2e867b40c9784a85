"""`qd.compile`: a kernel's code for any target, with no such device present."""

from __future__ import annotations

import dataclasses
import types
from typing import Any

from quadrants import _core
from quadrants.lang import session, state
from quadrants.lang.arch import Arch, amdgpu, cpu, cuda
from quadrants.lang.kernel import Kernel
from quadrants.tracer.entry import Specialization


@dataclasses.dataclass(frozen=True, repr=False)
class CompiledKernel:
    name: str
    target: str
    ir: str  # after the last pass
    llvm: str  # optimised
    asm: str
    binary: bytes  # PTX, an ELF code object for AMD, or the CPU's position-independent image

    def __repr__(self) -> str:
        return f"<kernel {self.name} for {self.target}: {len(self.binary)} bytes>"


def unbound(kernel: Any, user: str) -> tuple[Kernel, tuple[Any, ...]]:
    """Return the kernel itself, and the object that it is a method of, if any."""
    bare, bound = (kernel.__func__, (kernel.__self__,)) if isinstance(kernel, types.MethodType) else (kernel, ())
    if not isinstance(bare, Kernel):
        raise TypeError(f"{user} needs a @qd.kernel, not {bare!r}")
    return bare, bound


def arch_of(target: str) -> Arch:
    return cuda if target.startswith("sm_") else amdgpu if target.startswith("gfx") else cpu


def trace_for(arch: Arch, kernel: Kernel, arguments: tuple[Any, ...], program: state.Program) -> Specialization:
    """The caller holds the lock."""
    own, program.config.arch = program.config.arch, arch
    try:
        return _core.with_enough_stack(lambda: kernel._trace(arguments, program))
    finally:
        program.config.arch = own


def compile(kernel: Any, /, *args: Any, target: str | None = None, **kwargs: Any) -> CompiledKernel:
    """Compile `kernel` as a call with these arguments would, and run nothing.

    `target` is a name such as "avx2", "sm_90" or "gfx942", and by default the current device's. While the kernel is
    traced, `qd.cfg.arch` is the target's.
    """
    state.require_host("qd.compile")
    kernel, bound = unbound(kernel, "qd.compile")
    if not isinstance(target, str | None):
        raise TypeError(f"target must be a name such as 'avx2', 'sm_90' or 'gfx942', not {target!r}")
    arguments = tuple(kernel._source.bind((*bound, *args), kwargs))
    with state.lock, session.current_or_default() as program:
        target = program.runtime.target if target is None else target
        traced = trace_for(arch_of(target), kernel, arguments, program)
    return CompiledKernel(kernel._source.name, target, *traced.plan.compile(arguments, target))
