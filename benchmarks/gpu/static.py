"""Counts registers, spills and machine instructions, ours beside nvcc's. It needs no GPU, and nothing runs."""

import contextlib
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import quadrants as qd
from gpu import problem, toolkit

TARGET = "sm_90"
COLUMNS = "{:<11}{:<17}{:>10}{:>9}{:>14}{:>10}{:>7}{:>8}{:>9}"
_INSTRUCTION = re.compile(r"\s+/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\w+\s+)?([A-Z]\w*)")


@dataclass(frozen=True)
class Usage:
    registers: int
    spilled_bytes: int
    opcodes: list[str]
    listing: str

    def count(self, *opcodes: str) -> int:
        return sum(opcode in opcodes for opcode in self.opcodes)


def _usage(ptx: str, folder: Path) -> Usage:
    """Of the last kernel function, which does the work: those before it only clear the output."""
    entry = re.findall(r"\.entry\s+(\w+)", ptx)[-1]
    source, cubin = folder / "kernel.ptx", folder / "kernel.cubin"
    source.write_text(ptx)
    report = toolkit.run("ptxas", "-v", f"-arch={TARGET}", f"--entry={entry}", source, "-o", cubin)
    listing = toolkit.run("nvdisasm", "--print-code", cubin)
    opcodes = [found[1] for line in listing.splitlines() if (found := _INSTRUCTION.match(line))]
    # Every function is padded with a jump to itself and then with NOPs.
    while opcodes[-1] == "NOP":
        opcodes.pop()
    registers = int(re.findall(r"Used (\d+) registers", report)[0])
    return Usage(registers, sum(map(int, re.findall(r"(\d+) bytes spill stores", report))), opcodes[:-1], listing)


def _our_ptx(name: str, checks: bool) -> str:
    with contextlib.redirect_stdout(None):  # The banner would name an arch that is only a place to put the arguments.
        qd.init(arch=qd.cpu, check_out_of_bound=checks)
    work = problem.load(name)
    program = work.program(work.small)
    return qd.compile(program.kernel, *program.arguments, target=TARGET).asm


def _nvcc_ptx(name: str, folder: Path) -> str:
    path = folder / "reference.ptx"
    toolkit.run("nvcc", *toolkit.NVCC_OPTIONS, f"-arch={TARGET}", "-ptx", problem.FOLDER / f"{name}.cu", "-o", path)
    return path.read_text()


def run(names: Sequence[str], listings: Path | None) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name in (name for name in names if not problem.load(name).uses_cub):
            versions = {"ours": _our_ptx(name, True), "ours, unchecked": _our_ptx(name, False)}
            for label, ptx in (versions | {"nvcc": _nvcc_ptx(name, folder)}).items():
                usage = _usage(ptx, folder)
                accesses = (
                    usage.count("LDG", "LD"),
                    usage.count("STG", "ST"),
                    usage.count("RED", "REDG", "ATOM", "ATOMG"),
                )
                sizes = usage.registers, usage.spilled_bytes, len(usage.opcodes), usage.count("BRA")
                rows.append(COLUMNS.format(name, label, *sizes, *accesses))
                if listings:
                    listings.mkdir(parents=True, exist_ok=True)
                    stem = f"{name}-{label.replace(', ', '-')}"
                    (listings / f"{stem}.ptx").write_text(ptx)
                    (listings / f"{stem}.sass").write_text(usage.listing)
    print(
        f"\nCompiled for {TARGET}, not run: {toolkit.version('nvcc')} {' '.join(toolkit.NVCC_OPTIONS)}, and"
        f" {toolkit.version('ptxas')} for both sides.\n"
        "Counts are of the main kernel's machine code at the small size, with its unrolled loops and its failure\n"
        "paths, so they do not say how much is executed. Spills are in bytes, and accesses are to global memory.\n"
    )
    header = ("workload", "code", "registers", "spills", "instructions", "branches", "loads", "stores", "atomics")
    print(COLUMNS.format(*header), *rows, sep="\n")
