"""Queries about the current program, under the module name that existing programs import."""

from quadrants.lang import state
from quadrants.lang.arch import amdgpu, cuda
from quadrants.lang.config import Config
from quadrants.lang.exception import QuadrantsRuntimeError

# On AMD GPUs, a block's threads agree on a failure through shared memory.
_AMD_RESERVED_BYTES = 16


PyQuadrants = state.Program
get_runtime = state.require_program


def current_cfg() -> Config:
    return state.require_program().config


def get_max_shared_memory_bytes(*, is_lowerbound_ok: bool = False) -> int:
    """Return how many bytes of shared arrays a block can have. The CPU has none, and a lower bound of 0."""
    program = state.require_program()
    if program.gpu is not None:
        return program.gpu.shared_bytes_per_block - (_AMD_RESERVED_BYTES if program.config.arch is amdgpu else 0)
    if not is_lowerbound_ok:
        raise QuadrantsRuntimeError("the CPU has no shared memory; pass is_lowerbound_ok=True to get 0")
    return 0


def get_cuda_compute_capability() -> int:
    """Return the device's compute capability, such as 90."""
    program = state.require_program()
    if program.gpu is None or program.config.arch is not cuda:
        raise QuadrantsRuntimeError(f"only CUDA has a compute capability, and the arch is {program.config.arch.name}")
    return program.gpu.capability
