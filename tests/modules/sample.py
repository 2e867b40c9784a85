"""Exports the sample module: `sample.py PATH [TARGET ...]`.

Each `version<N>.qdm` here was written by this program when the format had that version, and is never written again.
Between them, the kernels use each part of the format and of the contract between the code and the runtime.
"""

import sys

import numpy as np

import quadrants as qd

qd.init(arch=qd.cpu, offline_cache=False)
table = qd.Vector.field(2, qd.i32, shape=3, offset=-1)
table.from_numpy(np.array([[1, 2], [3, 4], [5, 6]], np.int32))
bins = qd.field(qd.i32, shape=4)


@qd.kernel
def wave(scale: qd.f32, x: qd.types.ndarray(qd.f32, 1)) -> qd.f64:
    total = qd.f64(0)
    for i in x:
        x[i] = scale * qd.atan2(x[i], 2.0)
        total += x[i]
    return total


@qd.kernel
def count(n: qd.i32):
    for i in range(n):
        bins[i * i % 4] += 1


@qd.kernel
def look_up(i: qd.i32) -> tuple[qd.math.ivec2, qd.f32]:
    assert i != 0, f"{i} is reserved"
    print("row", i)
    return table[i], qd.random()


if __name__ == "__main__":
    kernels = {"wave": (wave, (1.0, np.zeros(9, np.float32))), "count": (count, (1,)), "look_up": (look_up, (1,))}
    qd.aot.export(sys.argv[1], kernels, sys.argv[2:] or ["cpu", "sm_75", "gfx942"])
