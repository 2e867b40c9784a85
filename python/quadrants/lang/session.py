"""Starting and ending a program: `init`, `reset` and `sync`."""

from __future__ import annotations

import atexit
import contextlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from quadrants import _core
from quadrants._version import VERSION
from quadrants.lang import log, state
from quadrants.lang.arch import Arch, arch_from_name, cpu
from quadrants.lang.config import Config
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.types.scalars import DataType, f32, f64, i32, i64

__all__ = ["dump_compile_config", "init", "reset", "sync"]

VERSION_TRIPLE = tuple(int(part) for part in VERSION.split("."))


def init(
    arch: Arch | Sequence[Arch] | None = None,
    default_fp: DataType | None = None,
    default_ip: DataType | None = None,
    enable_fallback: bool = True,
    require_version: str | None = None,
    print_non_pure: bool = False,
    src_ll_cache: bool | None = None,
    **options: Any,
) -> None:
    """Reset everything and choose the device and the options."""
    state.require_host("qd.init")
    if require_version is not None:
        _check_version(require_version)
    chosen, gpu = _choose_arch(arch, enable_fallback)
    config = Config(
        chosen,
        _default_type("default_fp", default_fp, {"32": f32, "64": f64}),
        _default_type("default_ip", default_ip, {"32": i32, "64": i64}),
    )
    config.apply(options if src_ll_cache is None else {**options, "src_ll_cache": src_ll_cache})
    vars(config).update(print_non_pure=print_non_pure)
    program = _start(config, gpu)
    # A kernel that another thread calls meanwhile waits, and never finds the process between two programs.
    with state.lock:
        reset()
        log.set_logging_level(config.log_level)
        _core.set_profiling(config.kernel_profiler)
        state.program = program
    if log.is_logging_effective(log.INFO):
        print(f"[Quadrants] Starting on arch={config.arch.name}")


def _start(config: Config, gpu: _core.Gpu | None) -> state.Program:
    options = _core.CompileOptions()
    options.target = "" if gpu else os.environ.get("QD_CPU_TARGET", "")
    options.lanes = int(os.environ.get("QD_CPU_LANES") or 0)
    options.gpu_block_size = config.default_gpu_block_dim
    options.gpu_traps = config.assert_mode == "trap"
    options.verify = os.environ.get("QD_VERIFY") == "1"
    options.dumped_stages = [stage for stage in os.environ.get("QD_DUMP", "").split(",") if stage]
    options.threads = config.num_compile_threads
    options.cache = config._disk_cache() if config.offline_cache else _core.Cache(b"", 0)
    if folder := os.environ.get("QD_GPU_DUMP_DIR"):
        options.gpu_dump_folder = folder
    seed = config.random_seed % 2**64
    return state.Program(config, gpu, _core.Runtime(gpu, config.cpu_max_num_threads, seed, config.debug, options))


@contextlib.contextmanager
def current_or_default() -> Iterator[state.Program]:
    """Give the current program. Before `init`, one with the default options stands in. The caller holds the lock."""
    current = state.program
    state.program = current or _start(Config(cpu), None)
    try:
        yield state.program
    finally:
        state.program = current


def reset() -> None:
    """Free all storage and compiled code. Kernels compile again after the next `init`.

    If a launch has failed and nothing has raised that yet, this does, once it has finished.
    """
    state.require_host("qd.reset")
    with state.lock:
        program, state.program = state.program, None
        if program is None:
            return
        try:
            program.finish_launches()
        finally:
            _core.set_profiling(False)
            _core.take_profile()
            program.clear()


def sync() -> None:
    """Wait for launched kernels, and raise if one has failed. On the CPU, each finishes before its call returns."""
    state.require_program().runtime.synchronize()


def dump_compile_config() -> None:
    """Print each option as `name=value`."""
    config = state.require_program().config
    for name in sorted([*vars(config), "default_up"]):
        print(f"{name}={getattr(config, name)}")


@atexit.register
def _report_last_failure() -> None:
    try:
        if state.program:
            state.program.finish_launches()
    except QuadrantsRuntimeError as error:
        print(f"A kernel failed before the program ended.\n{type(error).__name__}: {error}", file=sys.stderr)
        _core.exit_with_failure()


def _check_version(required: str) -> None:
    # What may follow the numbers, as in 1.2.0rc1, does not count.
    if not isinstance(required, str) or not (found := re.match(r"\d+(\.\d+){1,2}", required)):
        raise ValueError(f"require_version must be a text such as '{VERSION}', not {required!r}")
    wanted = tuple(int(part) for part in found[0].split("."))
    if wanted[0] != VERSION_TRIPLE[0] or wanted > VERSION_TRIPLE:
        raise RuntimeError(f"this program requires Quadrants {required}, but this is {VERSION}")


def _choose_arch(arch: Arch | Sequence[Arch] | None, enable_fallback: bool) -> tuple[Arch, _core.Gpu | None]:
    if name := os.environ.get("QD_ARCH"):
        try:
            arch = arch_from_name(name)
        except ValueError as error:
            raise ValueError(f"QD_ARCH: {error}") from None
    candidates = arch if isinstance(arch, (list, tuple)) else [cpu if arch is None else arch]
    reasons = []
    for candidate in candidates:
        if not isinstance(candidate, Arch):
            raise TypeError(f"arch must be an arch such as qd.cpu, or a list of them, not {candidate!r}")
        try:
            return candidate, candidate._find_gpu()
        except RuntimeError as error:
            reasons.append(f"{candidate.name}: {error}")
    message = f"no requested arch is usable ({'. '.join(reasons)})"
    if not enable_fallback:
        raise RuntimeError(message)
    log.warn(f"{message}. Falling back to the CPU")
    return cpu, None


def _default_type(name: str, given: DataType | None, by_width: dict[str, DataType]) -> DataType:
    variable = f"QD_{name.upper()}"
    width = os.environ.get(variable)
    if given is None:
        if width and width not in by_width:
            raise ValueError(f"{variable} must be 32 or 64, not {width!r}")
        return by_width[width or "32"]
    if width:
        log.warn(f"{variable} is overridden by the argument {name} of qd.init")
    return given
