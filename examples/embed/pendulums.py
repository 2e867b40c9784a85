"""Pendulums, written in Python. `run FILE` simulates them here, and `export FILE` writes a module for C++."""

import argparse

import numpy as np

import quadrants as qd

COUNT, ROUNDS, STEPS, DT = 1000, 10, 100, 1e-3


@qd.kernel
def swing(dt: qd.f32, steps: qd.i32, state: qd.types.ndarray(qd.math.vec2, 1)) -> qd.f32:
    """Advance each angle and angular velocity, and return the total energy."""
    assert dt > 0, f"the time step is {dt}"
    energy = 0.0
    for i in range(state.shape[0]):
        s = state[i]
        for _ in range(steps):
            s[1] -= dt * qd.sin(s[0])
            s[0] += dt * s[1]
        state[i] = s
        energy += 0.5 * s[1] * s[1] + 1.0 - qd.cos(s[0])
    return energy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "export"])
    parser.add_argument("file")
    args = parser.parse_args()

    qd.init(arch=qd.cpu)
    state = np.zeros((COUNT, 2), np.float32)
    state[:, 0] = np.arange(COUNT) / 512
    if args.action == "export":
        qd.aot.export(args.file, {"swing": (swing, (DT, STEPS, state))}, targets=["cpu", "sm_75", "gfx942"])
    else:
        print("Energy:", [swing(DT, STEPS, state) for _ in range(ROUNDS)][-1])
        state.tofile(args.file)


if __name__ == "__main__":
    main()
