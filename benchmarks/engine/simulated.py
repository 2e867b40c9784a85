"""Steps Genesis scenes on the simulated GPUs, compares them with the CPU, and checks that their kernels assemble.

PyTorch has no such device, so its tensors stay on the CPU and Genesis copies them over.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
TARGETS = {"cuda": "sm_90", "amdgpu": "gfx942"}
ENVIRONMENTS, STEPS = 2, 30
TOLERANCE = 1e-4


def save_trajectory(scene: str, backend: str, path: str) -> None:
    """Runs in Genesis's own environment."""
    import genesis as gs

    from engine.scenes import SCENES
    from simulator import Simulator

    if backend in TARGETS:
        Simulator(backend).configure(arch=TARGETS[backend])
    host = gs.get_device(gs.cpu)[:3]
    gs.get_device = lambda wanted: (*host, wanted)
    gs.init(backend=getattr(gs, backend), seed=0, logging_level="error")
    simulation, states = SCENES[scene](ENVIRONMENTS), []
    for step in range(STEPS):
        simulation.step(step)
        states.append(np.array(simulation.observe().tolist()))
    np.save(path, states)


def trajectory(python: str, scene: str, backend: str, folder: Path) -> np.ndarray:
    variables = {
        "PYTHONPATH": os.pathsep.join(str(ROOT / part) for part in ("python", "benchmarks", "tests/sim")),
        "QD_GPU_DUMP_DIR": str(folder),
        "QD_ENABLE_HIP_MEMPOOL": "1",  # Otherwise Genesis asks PyTorch which GPU it is.
    }
    path = folder / "trajectory.npy"
    subprocess.run(
        [python, "-m", "engine.simulated", "--save", scene, backend, path], env=os.environ | variables, check=True
    )
    return np.load(path)


def check(python: str, scene: str) -> bool:
    from tools import gpu_images

    passed = True
    with tempfile.TemporaryDirectory() as temporary:
        expected = trajectory(python, scene, "cpu", Path(temporary))
        for backend, target in TARGETS.items():
            (folder := Path(temporary, backend)).mkdir()
            error = np.abs(trajectory(python, scene, backend, folder) - expected).max()
            faults = gpu_images.find_faults([path.read_bytes() for path in folder.glob("*.image")], target)
            print(f"| {scene} | {target} | {error:.1e} | {faults.count(None)} of {len(faults)} |", flush=True)
            for fault in filter(None, faults):
                print(fault, file=sys.stderr)
            passed &= error < TOLERANCE and bool(faults) and not any(faults)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=["shapes"])
    parser.add_argument("--python", metavar="PATH", help="an interpreter that has Genesis")
    parser.add_argument("--save", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.save:
        save_trajectory(*args.save)
        return 0
    if not args.python:
        parser.error("--python is required")
    print("| Scene | Simulated GPU | Largest difference from the CPU | Kernels that assemble |\n|---|---|---|---|")
    return int(not all([check(args.python, scene) for scene in args.scenes]))


if __name__ == "__main__":
    sys.exit(main())
