"""Compares Genesis on this project with Genesis on upstream: trajectories, steps a second, and compiles."""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

RIGID = ["shapes", "pile", "arm", "grasp", "quadruped"]
SOFT = ["mpm_elastic", "mpm_sand", "sph", "pbd", "fem"]
# A name, the number of environments, and the level of parallel loops.
SETTINGS = [("1", 1, None), ("256", 256, None), ("256 parallel", 256, "2")]


class Side:
    """One Python environment, with a kernel cache of its own."""

    def __init__(self, python: str, cache: Path) -> None:
        self.python, self.cache = python, cache

    @contextlib.contextmanager
    def worker(self, cache: str | None = None, level: str | None = None) -> Iterator[Callable[..., Any]]:
        """Start a process, and give a function that calls the methods of its `Worker`."""
        near, far = multiprocessing.Pipe()
        variables = {"PYTHONPATH": str(Path(__file__).parents[1]), "QD_OFFLINE_CACHE_FILE_PATH": cache or self.cache}
        variables |= {"GS_PARA_LEVEL": level} if level else {}
        command = [self.python, "-m", "engine.worker", str(far.fileno())]
        with (
            tempfile.TemporaryFile("w+") as log,
            subprocess.Popen(command, env=os.environ | variables, pass_fds=[far.fileno()], stdout=log, stderr=log),
            near,
        ):
            far.close()

            def ask(name: str, *args: Any, **kwargs: Any) -> Any:
                near.send((name, args, kwargs))
                try:
                    return near.recv()
                except EOFError:
                    log.seek(0)
                    sys.exit(f"{self.python} failed:\n{log.read()}")

            yield ask

    def trajectory(self, scene: str, environments: int, **options: Any) -> np.ndarray:
        with self.worker() as ask:
            ask("build", scene, environments, **options)
            return ask("trajectory")


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print("\n| " + " | ".join(cells) + " |\n|" + "---|" * len(cells))


def compare_trajectories(ours: Side, peer: Side, scenes: list[str]) -> None:
    """Each figure is the largest difference of any coordinate, at any step."""
    heading("Scene", "Upstream's f32 and f64", "Ours and upstream's, f32", "In performance mode", "In f64")
    for scene in scenes or [*RIGID, *SOFT, "mpm_gradient", "rigid_gradient"]:
        environments = 4 if scene == "quadruped" else 0
        single, double = (peer.trajectory(scene, environments, precision=bits) for bits in ("32", "64"))
        pairs = [
            (single, double),
            (single, ours.trajectory(scene, environments)),
            (single, ours.trajectory(scene, environments, performance_mode=True)),
            (double, ours.trajectory(scene, environments, precision="64")),
        ]
        row(scene, *(f"{np.abs(a - b).max():.1e}" for a, b in pairs))


def step_rates(ours: Side, peer: Side, scene: str, environments: int, level: str | None) -> tuple[float, float]:
    """The two take turns, a few steps at a time, so that they do the same work under the same conditions."""
    count = 10 if environments > 1 or scene in SOFT else 100
    with ours.worker(level=level) as first, peer.worker(level=level) as second:
        for ask in first, second:
            ask("build", scene, environments)
            ask("time_steps", 10)
        seconds = np.array([[ask("time_steps", count) for ask in (first, second)] for _ in range(10)])
        # Contacts are chaotic, so a few bodies may have parted ways.
        if np.median(np.abs(first("observe") - second("observe"))) > 0.01:
            sys.exit(f"{scene} ends in another state than upstream's")
    return tuple(count / seconds.mean(axis=0))


def compare_steps(ours: Side, peer: Side, scenes: list[str], settings: list[str]) -> None:
    heading("Scene", "Environments", "Steps a second", "Upstream's", "Ratio")
    for name, environments, level in SETTINGS:
        ratios = []
        for scene in (scenes or RIGID + SOFT * (environments == 1)) if name in settings else []:
            own, other = step_rates(ours, peer, scene, environments, level)
            row(scene, name, f"{own:,.0f}", f"{other:,.0f}", f"{own / other:.2f}x")
            ratios.append(own / other)
        if ratios:
            row("Geometric mean", name, "", "", f"{statistics.geometric_mean(ratios):.2f}x")


def compare_compiles(ours: Side, peer: Side, scenes: list[str]) -> None:
    heading("Scene", "Clock", "Ours", "Upstream's", "Ratio")
    for scene in scenes or ["arm", "mpm_elastic"]:
        with ours.worker() as ask:
            ask("build", scene, 1)  # This fills Genesis's own caches, of meshes and of Numba's code.
        cold, warm = [], []
        for side in ours, peer:
            with tempfile.TemporaryDirectory() as cache:
                for clocks in cold, warm:
                    with side.worker(cache) as ask:
                        clocks.append(ask("build", scene, 1))
        for label, clocks, key, unit in [
            ("Compiling, cold cache (s)", cold, "compiling", 1),
            ("Compiling, warm cache (s)", warm, "compiling", 1),
            ("All of the build and first step, cold (s)", cold, "whole", 1),
            ("Peak memory that compiling adds (MiB)", cold, "own peak", 2**20),
            ("Peak memory of the process (MiB)", cold, "peak", 2**20),
        ]:
            own, other = (each[key] / unit for each in clocks)
            row(scene, label, f"{own:.4g}", f"{other:.4g}", f"{other / own:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="an interpreter that has Genesis and this project")
    parser.add_argument("--peer-python", required=True, help="an interpreter that has Genesis and upstream")
    parser.add_argument("--caches", type=Path, required=True, help="a folder for the compiled kernels of both")
    parser.add_argument("--only", choices=["trajectories", "steps", "compiles"])
    parser.add_argument("--setting", action="append", choices=[name for name, *_ in SETTINGS])
    parser.add_argument("scenes", nargs="*")
    args = parser.parse_args()
    ours, peer = Side(args.python, args.caches / "ours"), Side(args.peer_python, args.caches / "upstream")
    if args.only in (None, "trajectories"):
        compare_trajectories(ours, peer, args.scenes)
    if args.only in (None, "steps"):
        compare_steps(ours, peer, args.scenes, args.setting or [name for name, *_ in SETTINGS])
    if args.only in (None, "compiles"):
        compare_compiles(ours, peer, args.scenes)


main()
