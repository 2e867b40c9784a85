"""`qd.compile`: a kernel's code for any target, with no such device present."""

from __future__ import annotations

import dataclasses
import types
from typing import Any

from quadrants import _core
from quadrants.lang import session, state
from quadrants.lang.arch import amdgpu, cpu, cuda
from quadrants.lang.kernel import Kernel
from quadrants.tracer.entry import trace_kernel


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


def compile(kernel: Any, /, *args: Any, target: str | None = None, **kwargs: Any) -> CompiledKernel:
    """Compile `kernel` as a call with these arguments would, and run nothing.

    `target` is a name such as "avx2", "sm_90" or "gfx942", and by default the current device's. While the kernel is
    traced, `qd.cfg.arch` is the target's.
    """
    state.require_host("qd.compile")
    if isinstance(kernel, types.MethodType):
        kernel, args = kernel.__func__, (kernel.__self__, *args)
    if not isinstance(kernel, Kernel):
        raise TypeError(f"qd.compile needs a @qd.kernel, not {kernel!r}")
    if not isinstance(target, str | None):
        raise TypeError(f"target must be a name such as 'avx2', 'sm_90' or 'gfx942', not {target!r}")
    arguments = tuple(kernel._source.bind(args, kwargs))
    with state.lock, session.current_or_default() as program:
        target = program.runtime.target if target is None else target
        arch = program.config.arch
        program.config.arch = cuda if target.startswith("sm_") else amdgpu if target.startswith("gfx") else cpu
        try:
            traced = _core.with_enough_stack(lambda: trace_kernel(kernel._source, arguments, program))
        finally:
            program.config.arch = arch
    return CompiledKernel(kernel._source.name, target, *traced.plan.compile(arguments, target))
