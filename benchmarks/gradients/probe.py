"""Times one problem in this process, with whichever `quadrants` it imports, and saves the figures and the gradient."""

import resource
import sys
import time
import timeit

import numpy as np
import problems

import quadrants as qd

SAMPLES, SAMPLE_SECONDS = 7, 0.02


def best(run):
    calls = max(1, int(SAMPLE_SECONDS / timeit.timeit(run, number=1)))
    return min(timeit.repeat(run, number=calls, repeat=SAMPLES if calls > 1 else 3)) / calls


def main(path, name, *sizes):
    # Upstream needs this option for a run-time inner loop, and is faster without it.
    needs_stack = name == "nbody" and not hasattr(qd, "bf16")
    qd.init(arch=qd.cpu, offline_cache=False, **({"ad_stack_experimental_enabled": True} if needs_stack else {}))
    launches, compared, seed = getattr(problems, name)(*map(int, sizes))

    def forward():
        for kernel, arguments in launches:
            kernel(*arguments)

    def reverse():
        for kernel, arguments in reversed(launches):
            kernel.grad(*arguments)

    forward()
    seed()
    first_call = timeit.timeit(reverse, number=1)
    gradient = compared.grad.to_numpy()
    time.sleep(0.05)
    # The reverse comes first, since repeating the forward adds to what it reads.
    seconds = best(reverse)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    np.savez(path, gradient=gradient, reverse=seconds, compile=first_call - seconds, forward=best(forward), peak=peak)


if __name__ == "__main__":
    main(*sys.argv[1:])
