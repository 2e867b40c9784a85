"""Turns measurements into ratios, a Markdown table and a chart."""

import math
import os
import platform
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from measure import Timing
from workload import Kind

PEERS = ("upstream", "taichi", "numba", "warp")
IMPLEMENTATIONS = ("ours", *PEERS, "limit", "unchecked")
HEADER = ("Work", "Size", "Ours", "Upstream", "Taichi", "Numba", "Warp", "Ratio", "Of the limit", "Checks")


def describe_cpu() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    info = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    flags = info.get("flags", "").split()
    widest = [flag for flag in ("avx512f", "avx2", "sse4_2") if flag in flags][:1]
    return ", ".join([info.get("model name", platform.machine()), f"{len(os.sched_getaffinity(0))} CPUs", *widest])


def format_seconds(seconds: float) -> str:
    scale, unit = next(((s, u) for s, u in ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= s), (1e-9, "ns"))
    value = seconds / scale
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


@dataclass(frozen=True)
class Row:
    name: str
    kind: Kind
    size: str  # "small" or "large"
    description: str
    timings: dict[str, Timing]

    def against(self, *others: str) -> float | None:
        """The time of the fastest of `others` over ours."""
        times = [self.timings[name].seconds for name in others if name in self.timings]
        return min(times) / self.timings["ours"].seconds if times and "ours" in self.timings else None

    @property
    def ratio(self) -> float | None:
        return self.against(*PEERS)

    @property
    def share_of_limit(self) -> float | None:
        """Bandwidth is a limit only for what does not fit the cache."""
        return None if self.kind is Kind.STREAM and self.size == "small" else self.against("limit")

    @property
    def cost_of_checks(self) -> float | None:
        unchecked = self.against("unchecked")
        return unchecked and 1 / unchecked

    def cells(self) -> list[str]:
        times = [format_seconds(self.timings[key].seconds) if key in self.timings else "" for key in ("ours", *PEERS)]
        return [
            self.name,
            self.description,
            *times,
            f"{self.ratio:.2f}x" if self.ratio else "",
            f"{self.share_of_limit:.0%}" if self.share_of_limit else "",
            f"{self.cost_of_checks - 1:+.0%}" if self.cost_of_checks else "",
        ]


def table_line(cells: Sequence[str]) -> str:
    widths = (14, 22, 7, 8, 7, 7, 7, 6, 12, 6)
    return "| " + " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)) + " |"


@dataclass(frozen=True)
class Target:
    title: str
    kinds: tuple[Kind, ...]
    figure: str  # A property of Row.
    combine: Callable[[Sequence[float]], float]
    bound: float
    is_ceiling: bool = False


MEAN = statistics.geometric_mean
TARGETS = (
    Target("Compute-bound, mean ratio", (Kind.COMPUTE,), "ratio", MEAN, 5.0),
    Target("Compute-bound, lowest ratio", (Kind.COMPUTE,), "ratio", min, 1.0),
    Target("Compute-bound, lowest share of the intrinsics' speed", (Kind.COMPUTE,), "share_of_limit", min, 0.8),
    Target("Memory-bound, mean ratio", (Kind.MEMORY,), "ratio", MEAN, 2.0),
    Target("Memory-bound, lowest ratio", (Kind.MEMORY,), "ratio", min, 0.9),
    Target("Streaming, lowest share of the probe's speed", (Kind.STREAM,), "share_of_limit", min, 0.9),
    Target("Time with checks over time without, mean", tuple(Kind), "cost_of_checks", MEAN, 1.1, True),
    Target("Time with checks over time without, highest", tuple(Kind), "cost_of_checks", max, 1.1, True),
)


def summary(rows: Sequence[Row]) -> Iterator[str]:
    yield "| Figure | Small | Large | Target |"
    yield "|---|---|---|---|"
    for target in TARGETS:
        cells = []
        for size in ("small", "large"):
            figures = [getattr(row, target.figure) for row in rows if row.kind in target.kinds and row.size == size]
            figure = target.combine(list(filter(None, figures))) if any(figures) else None
            missed = figure and (figure > target.bound if target.is_ceiling else figure < target.bound)
            cells.append(f"{figure:.2f}{', missed' if missed else ''}" if figure else "")
        if any(cells):
            yield f"| {target.title} | {' | '.join(cells)} | {target.bound} |"


def chart(rows: Sequence[Row]) -> str:
    """An SVG of each ratio, as a bar from 1x on a logarithmic axis."""
    rows = [row for row in rows if row.ratio]
    colours = {Kind.COMPUTE: "#1f6fb5", Kind.MEMORY: "#d9730d", Kind.STREAM: "#2f8f5b"}
    top, pitch = 62, 13
    bottom = top + pitch * len(rows)

    def position(ratio: float) -> float:
        return round(250 + 85 * math.log2(ratio), 1)

    parts = ['<text x="10" y="18" font-size="13">The fastest peer\'s time over ours. Pale bars are small sizes.</text>']
    for k, (kind, colour) in enumerate(colours.items()):
        parts.append(f'<text x="{10 + 75 * k}" y="36" fill="{colour}" font-weight="bold">{kind.name.lower()}</text>')
    for tick in (0.5, 1, 2, 4, 8, 16, 32):
        parts.append(f'<path d="M{position(tick)} {top - 4}V{bottom}" stroke="{"#333" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{position(tick)}" y="{top - 8}" text-anchor="middle">{tick}x</text>')
    for k, row in enumerate(rows):
        y, (left, right) = top + pitch * k, sorted((position(1), position(row.ratio)))
        paint = f'fill="{colours[row.kind]}" opacity="{0.5 if row.size == "small" else 1}"'
        parts.append(f'<rect x="{left}" y="{y}" width="{right - left:.1f}" height="{pitch - 2}" {paint}/>')
        parts.append(f'<text x="{right + 4}" y="{y + 10}">{row.ratio:.1f}</text>')
        if row.size == "small":
            parts.append(f'<text x="10" y="{y + 16}">{row.name}</text>')
    size = f'width="740" height="{bottom + 10}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
