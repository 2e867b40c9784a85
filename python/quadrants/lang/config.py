"""The options of `qd.init`."""

from __future__ import annotations

import dataclasses
import difflib
import os
from typing import Any

from quadrants.lang import log
from quadrants.lang.arch import Arch
from quadrants.types.scalars import DataType, f32, i32

# These tune or describe features that have no counterpart here, so any value gives the same results.
_IGNORED: dict[str, Any] = {
    **dict.fromkeys(
        """advanced_optimization cfg_optimization real_matrix_scalarize make_thread_local make_block_local
        demote_dense_struct_fors cache_loop_invariant_global_vars offline_cache verbose make_mesh_block_local
        mesh_localize_to_end_mapping optimize_mesh_reordered_mapping demote_no_access_mesh_fors
        quant_opt_store_fusion quant_opt_atomic_demotion""".split(),
        True,
    ),
    **dict.fromkeys(
        """force_scalarize_matrix flatten_if half2_vectorization gdb_trigger ad_stack_experimental_enabled
        kernel_profiler mesh_localize_from_end_mapping mesh_localize_all_attr_mappings experimental_auto_mesh_local
        print_ir""".split(),
        False,
    ),
    **dict.fromkeys(
        """cuda_stack_limit gpu_max_reg max_block_dim saturating_grid_dim ad_stack_size
        ad_stack_sparse_threshold_bytes auto_mesh_local_default_occupacy""".split(),
        0,
    ),
    "opt_level": 1,
    "num_compile_threads": 4,
    "default_cpu_block_dim": 32,
    "device_memory_GB": 1.0,
    "device_memory_fraction": 0.0,
    "debug_dump_path": "",
    "offline_cache_file_path": "",
}
_IGNORED_FAMILIES = ("print_", "offline_cache_", "quant_opt_", "mesh_", "external_metal_command_queue")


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
    cpu_max_num_threads: int = dataclasses.field(default_factory=lambda: len(os.sched_getaffinity(0)))
    default_gpu_block_dim: int = 128
    log_level: str = "info"
    unrolling_limit: int = 32
    short_circuit_operators: bool = True
    print_full_traceback: bool = False
    raise_on_templated_floats: bool = False

    def __post_init__(self) -> None:
        vars(self).update(_IGNORED)

    def apply(self, options: dict[str, Any]) -> None:
        """Take `options`, and for the rest the environment's `QD_<NAME>`."""
        defaults = {name: value for name, value in vars(self).items() if isinstance(value, (int, float, str))}
        for name in options:
            if name not in defaults and not name.startswith(_IGNORED_FAMILIES):
                hint = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(name, defaults, 1))
                raise KeyError(f"qd.init has no option {name}{hint}")
        for name, default in defaults.items():
            variable = f"QD_{name.upper()}"
            if not (text := os.environ.get(variable)):
                continue
            if name in options:
                log.warn(f"{variable} is overridden by the argument {name} of qd.init")
            else:
                setattr(self, name, _parse(variable, text, type(default)))
        vars(self).update(options)
        if self.debug:
            self.check_out_of_bound = True
        if self.assert_mode not in ("stop", "trap"):
            raise ValueError(f"assert_mode must be 'stop' or 'trap', not {self.assert_mode!r}")
        if not isinstance(self.default_gpu_block_dim, int) or not 1 <= self.default_gpu_block_dim <= 1024:
            raise ValueError(f"default_gpu_block_dim must be from 1 to 1024, not {self.default_gpu_block_dim!r}")
        if not isinstance(self.cpu_max_num_threads, int) or self.cpu_max_num_threads < 1:
            raise ValueError(f"cpu_max_num_threads must be a positive integer, not {self.cpu_max_num_threads!r}")


def _parse(variable: str, text: str, kind: type) -> Any:
    try:
        return bool(int(text)) if kind is bool else kind(text)
    except ValueError:
        wanted = "0 or 1" if kind is bool else f"of type {kind.__name__}"
        raise ValueError(f"{variable} must be {wanted}, not {text!r}") from None
