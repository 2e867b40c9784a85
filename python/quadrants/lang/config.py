"""The options of `qd.init`."""

from __future__ import annotations

import dataclasses
import numbers
import os
from typing import Any

from quadrants import _core
from quadrants.lang import log, state
from quadrants.lang.arch import Arch
from quadrants.lang.suggestions import did_you_mean
from quadrants.types.scalars import DataType, f16, f32, f64, i32, i64, u32, u64

# These tune or describe features that have no counterpart here, so any value gives the same results.
_IGNORED: dict[str, Any] = {
    **dict.fromkeys(
        """advanced_optimization cfg_optimization real_matrix_scalarize make_thread_local make_block_local
        demote_dense_struct_fors cache_loop_invariant_global_vars verbose make_mesh_block_local
        mesh_localize_to_end_mapping optimize_mesh_reordered_mapping demote_no_access_mesh_fors
        quant_opt_store_fusion quant_opt_atomic_demotion detect_read_only make_cpu_multithreading_loop""".split(),
        True,
    ),
    **dict.fromkeys(
        """force_scalarize_matrix flatten_if half2_vectorization gdb_trigger ad_stack_experimental_enabled
        mesh_localize_from_end_mapping mesh_localize_all_attr_mappings experimental_auto_mesh_local
        move_loop_invariant_outside_if timeline external_metal_command_queue_is_torch_queue print_non_pure print_ir
        print_accessor_ir print_ir_dbg_info print_kernel_amdgcn print_kernel_asm print_kernel_llvm_ir
        print_kernel_llvm_ir_optimized print_preprocessed_ir print_struct_llvm_ir""".split(),
        False,
    ),
    **dict.fromkeys(
        """gpu_max_reg max_block_dim saturating_grid_dim ad_stack_size
        ad_stack_sparse_threshold_bytes auto_mesh_local_default_occupacy external_metal_command_queue""".split(),
        0,
    ),
    "opt_level": 1,
    "default_cpu_block_dim": 32,
    "device_memory_GB": 1.0,
    "device_memory_fraction": 0.0,
    "debug_dump_path": "",
    "vk_api_version": "",
    "offline_cache_cleaning_policy": "lru",
    "offline_cache_cleaning_factor": 0.25,
}
_IGNORED_FAMILIES = ("print_", "offline_cache_", "quant_opt_", "mesh_", "external_metal_command_queue")

_CHOICES: dict[str, tuple[Any, ...]] = {
    "default_fp": (f16, f32, f64),
    "default_ip": (i32, i64),
    "assert_mode": ("stop", "trap"),
    "log_level": log.LEVELS,
}
_RANGES = {
    "cpu_max_num_threads": range(1, 2**31),
    "num_compile_threads": range(1, 2**31),
    "offline_cache_max_size_of_files": range(2**63),
    "default_gpu_block_dim": range(1, 1025),
    "random_seed": range(-(2**63), 2**64),
    "unrolling_limit": range(2**63),
}
_FIXED_BY_INIT = (
    "assert_mode",
    "random_seed",
    "num_compile_threads",
    "offline_cache",
    "offline_cache_file_path",
    "offline_cache_max_size_of_files",
)


def _available_cores() -> int:
    return len(os.sched_getaffinity(0))


@dataclasses.dataclass
class Config:
    """The live options, `qd.cfg`. A change applies to kernels that are compiled afterwards."""

    arch: Arch
    default_fp: DataType = f32
    default_ip: DataType = i32
    debug: bool = False
    assertions: bool = __debug__
    assert_mode: str = "stop"
    check_out_of_bound: bool = True
    fast_math: bool = True
    random_seed: int = 0
    cpu_max_num_threads: int = dataclasses.field(default_factory=_available_cores)
    num_compile_threads: int = dataclasses.field(default_factory=_available_cores)
    default_gpu_block_dim: int = 128
    cuda_stack_limit: int = 0  # for recursion, on any GPU, if it is above the default
    log_level: str = "info"
    unrolling_limit: int = 32
    short_circuit_operators: bool = True
    print_full_traceback: bool = False
    raise_on_templated_floats: bool = False
    offline_cache: bool = True
    offline_cache_file_path: str = dataclasses.field(default_factory=lambda: os.fsdecode(_core.default_cache_folder()))
    offline_cache_max_size_of_files: int = 100 << 20
    src_ll_cache: bool = True
    kernel_profiler: bool = False

    def __post_init__(self) -> None:
        vars(self).update(_IGNORED)

    @property
    def default_up(self) -> DataType:
        return u64 if self.default_ip is i64 else u32

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self) and name not in self.__dataclass_fields__ and not name.startswith(_IGNORED_FAMILIES):
            raise AttributeError(f"qd.cfg has no option {name}{self._hint(name)}")
        previous = vars(self).get(name)
        vars(self)[name] = _checked(name, value)
        if self.debug:
            vars(self)["check_out_of_bound"] = True
        if (program := state.program) is None or program.config is not self:
            return
        if name in _FIXED_BY_INIT and value != previous:
            log.warn(f"setting qd.cfg.{name} has no effect; pass it to qd.init")
        elif name == "log_level":
            log.set_logging_level(value)
        elif name == "kernel_profiler":
            _core.set_profiling(self.kernel_profiler)
        elif name in ("cpu_max_num_threads", "default_gpu_block_dim"):
            program.runtime.reconfigure(self.cpu_max_num_threads == 1, self.default_gpu_block_dim)

    def _disk_cache(self) -> _core.Cache:
        return _core.Cache(
            os.fsencode(os.path.expanduser(self.offline_cache_file_path)), self.offline_cache_max_size_of_files
        )

    def _options(self) -> dict[str, Any]:
        """Return what `qd.init` takes through `**options`."""
        return {name: value for name, value in vars(self).items() if isinstance(value, (int, float, str))}

    def _hint(self, name: str) -> str:
        return did_you_mean(name, [*self._options(), "arch", "default_fp", "default_ip", "enable_fallback"])

    def apply(self, options: dict[str, Any]) -> None:
        """Take `options`, and for the rest the environment's `QD_<NAME>`."""
        defaults, chosen = self._options(), dict(options)
        for name in options:
            if name not in defaults and not name.startswith(_IGNORED_FAMILIES):
                raise KeyError(f"qd.init has no option {name}{self._hint(name)}")
        for name, default in defaults.items():
            variable = f"QD_{name.upper()}"
            if not (text := os.environ.get(variable)):
                continue
            if name in options:
                log.warn(f"{variable} is overridden by the argument {name} of qd.init")
            else:
                chosen[name] = _parse(variable, text, type(default))
        for name, value in chosen.items():
            setattr(self, name, value)


def _checked(name: str, value: Any) -> Any:
    if name in _CHOICES and value not in _CHOICES[name]:
        choices = ", ".join(map(repr, _CHOICES[name]))
        raise ValueError(f"{name} must be one of {choices}, not {value!r}{did_you_mean(value, _CHOICES[name])}")
    if allowed := _RANGES.get(name):
        if not isinstance(value, numbers.Integral) or int(value) not in allowed:
            raise ValueError(f"{name} must be an integer from {allowed[0]} to {allowed[-1]}, not {value!r}")
        return int(value)
    if name == "offline_cache_file_path":
        if not isinstance(value, (str, os.PathLike)) or "\0" in os.fsdecode(value):
            raise ValueError(f"{name} must be a path, not {value!r}")
        return os.fsdecode(value)
    # The text "0" would count as true.
    if isinstance(getattr(Config, name, None), bool):
        if isinstance(value, str):
            raise ValueError(f"{name} must be True or False, not {value!r}")
        return bool(value)
    return value


def _parse(variable: str, text: str, kind: type) -> Any:
    try:
        return bool(int(text)) if kind is bool else kind(text)
    except ValueError:
        wanted = "0 or 1" if kind is bool else f"of type {kind.__name__}"
        raise ValueError(f"{variable} must be {wanted}, not {text!r}") from None
