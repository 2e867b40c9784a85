"""Describe this installation, manage its disk cache, or list what an exported module holds."""

from __future__ import annotations

import argparse
import platform
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from quadrants import _core, cache
from quadrants._version import VERSION
from quadrants.aot import terms
from quadrants.lang.arch import amdgpu, cpu, cuda
from quadrants.lang.exception import QuadrantsRuntimeError


def _size(count: int) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB" if count >= 1e3 else f"{count} bytes"


def _info(_: argparse.Namespace) -> Iterator[str]:
    yield f"Quadrants {VERSION} in {Path(__file__).parent}, on Python {platform.python_version()}"
    for name, arch in (("cpu", cpu), ("cuda", cuda), ("amdgpu", amdgpu)):
        try:
            gpu = arch._find_gpu()
            if gpu is None:
                yield f"{name}: {_core.best_cpu_target()}, {_core.usable_cores()} threads"
            else:
                yield f"{name}: {gpu.name} ({gpu.target}), with a driver for {gpu.driver}"
        except RuntimeError as error:
            yield f"{name}: not available: {error}"
    yield f"cache: {cache.location()}"


def _cache(args: argparse.Namespace) -> Iterator[str]:
    if args.action == "clear":
        yield f"freed {_size(cache.clear())} in {cache.location()}"
    else:
        yield f"{_size(cache.size())} in {cache.location()}"


def _inspect(args: argparse.Namespace) -> Iterator[str]:
    source = _core.ModuleSource(args.module)
    yield f"format version {source.version}, written by Quadrants {source.contents.producer}"
    for kernel in source.contents.kernels:
        yield f"kernel {terms.describe_kernel(kernel)}"
        for build in kernel.builds:
            sizes = build.variant_bytes
            yield f"  {build.target}: {len(sizes)} variant{'s' * (len(sizes) != 1)}, {_size(sum(sizes))}"
    for field in source.contents.fields:
        rank = len(field.origin)
        layout = f"shape {tuple(field.extents[:rank])}, strides {tuple(field.strides[:rank])}"
        layout += f", offset {tuple(field.origin)}" * any(field.origin)
        contents = f"{_size(field.saved_bytes)} saved" if field.saved_bytes else "zeros"
        yield f"field {field.name}: {terms.describe_type(field.type, field.extents[rank:])}, {layout}, {contents}"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m quadrants", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("info", help="the arches and their drivers, or why one is missing").set_defaults(run=_info)
    command = commands.add_parser("cache", help="the disk cache's size and folder; `cache clear` empties it")
    command.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    command.set_defaults(run=_cache)
    command = commands.add_parser("inspect", help="a module's kernels, targets and fields; it runs none of its code")
    command.add_argument("module", metavar="MODULE")
    command.set_defaults(run=_inspect)
    args = parser.parse_args(argv)
    try:
        lines = list(args.run(args))
    except (OSError, ValueError, QuadrantsRuntimeError) as error:
        sys.exit(f"{parser.prog}: {error}")
    # A module's names must not be able to steer the terminal.
    print("\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines))


if __name__ == "__main__":
    main()
