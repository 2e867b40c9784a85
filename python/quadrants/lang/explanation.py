"""What `kernel.explain` returns."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator

from quadrants import _core


@dataclasses.dataclass(frozen=True)
class Finding:
    """A gather, a scatter or a check."""

    file: str
    line: int
    subject: str  # an array's name, or "bounds", "division" or "assertion"
    reason: str
    only_at_edges: bool  # the interior of each row does without it
    count: int  # of places in the compiled code, since a line may have several or be inlined several times


@dataclasses.dataclass(frozen=True)
class Loop:
    kind: str  # "parallel", "serial", "inner", or "none" for the code outside all loops
    file: str
    line: int
    source: str
    depth: int
    lanes: int
    reason: str  # for that number of lanes, unless it needs none
    gathers: tuple[Finding, ...]
    scatters: tuple[Finding, ...]
    checks: tuple[Finding, ...]

    def _lines(self) -> Iterator[str]:
        if self.kind == "none":
            yield "outside loops"
        else:
            yield f"{_place(self)}: {self.source}"
            width = "1 lane" if self.lanes == 1 else f"{self.lanes} lanes"
            yield f"  {self.kind}, {width}{self.reason and ': '}{self.reason}"
        forms = ("gather from '{}'", self.gathers), ("scatter to '{}'", self.scatters), ("{} check", self.checks)
        for form, findings in forms:
            for each in findings:
                notes = f" ({each.count} times)" * (each.count > 1) + ", only at the edges of rows" * each.only_at_edges
                yield f"  {_place(each)}: {form.format(each.subject)}{notes}: {each.reason}"


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """How a kernel compiles. Print it for a report."""

    name: str
    target: str
    loops: tuple[Loop, ...]  # in program order, each before those inside it
    seconds: dict[str, float]  # for each stage, in order

    @staticmethod
    def _of(name: str, found: _core.Explanation, tracing_seconds: float) -> Explanation:
        seconds = {"trace": tracing_seconds}
        for stage, taken in found.stages:
            seconds[stage] = seconds.get(stage, 0) + taken
        return Explanation(name, found.target, tuple(map(_loop, found.loops)), seconds)

    def __repr__(self) -> str:
        lines = [f"kernel {self.name} for {self.target}"]
        lines += ["  " * (loop.depth + 1) + line for loop in self.loops for line in loop._lines()]
        stages = {name: self.seconds[name] for name in ("trace", "emit_llvm", "machine_code")}
        total = sum(self.seconds.values())
        stages = {"trace": stages["trace"], "passes": total - sum(stages.values()), **stages}
        parts = ", ".join(f"{name} {seconds * 1e3:.1f}" for name, seconds in stages.items())
        return "\n".join([*lines, f"compiled in {total * 1e3:.1f} ms: {parts}"])


def _place(item: Loop | Finding) -> str:
    return f"{os.path.basename(item.file)}:{item.line}"


def _loop(loop: _core.Loop) -> Loop:
    found: dict[str, list[Finding]] = {"gather": [], "scatter": [], "check": []}
    for each in loop.findings:
        finding = Finding(each.where.file, each.where.line, each.subject, each.reason, each.only_at_edges, each.count)
        found[each.kind].append(finding)
    where = loop.where
    gathers, scatters, checks = map(tuple, found.values())
    return Loop(
        loop.kind, where.file, where.line, where.text, loop.depth, loop.lanes, loop.reason, gathers, scatters, checks
    )
