"""Real funcs that call themselves."""

import numpy as np


def fibonacci():
    import quadrants as qd

    @qd.real_func
    def number(n: qd.i32) -> qd.i32:
        if n < 2:
            return n
        return number(n - 1) + number(n - 2)

    @qd.kernel
    def table(out: qd.types.ndarray()):
        for i in out:
            out[i] = number(12 + i % 5)

    out = np.zeros(1024, np.int32)
    return lambda: table(out), lambda: out


def tree_walk():
    import quadrants as qd

    values = qd.field(qd.f32, 4095)
    values.from_numpy(np.random.RandomState(0).random(4095).astype(np.float32))

    @qd.real_func
    def weight(node: qd.i32, budget: qd.f32) -> qd.f32:
        total = 0.0
        if node < 4095 and budget > 0:
            total = values[node]
            for child in range(2 * node + 1, 2 * node + 3):
                total += 0.5 * weight(child, budget - values[node])
        return total

    @qd.kernel
    def walk(out: qd.types.ndarray()):
        for i in out:
            out[i] = weight(0, 1 + i / 256)

    out = np.zeros(1024, np.float32)
    return lambda: walk(out), lambda: out


CASES = {"fibonacci": fibonacci, "tree walk": tree_walk}
