"""The sweeps of `graph_loop`, unrolled: a graph of 41 kernels in a row."""

import dataclasses

import quadrants as qd
from gpu.problem import Program
from gpu.workloads import graph_loop
from gpu.workloads.graph_loop import ROUNDS, Line, sweep


@qd.kernel(graph=True)
def relax(start: Line, odd: Line, even: Line):
    sweep(start, even)
    for _ in qd.static(range(ROUNDS)):
        sweep(even, odd)
        sweep(odd, even)


def program(n: int) -> Program:
    arrays = [qd.ndarray(qd.f32, n) for _ in range(3)]
    return Program(relax, arrays, arrays)


PROBLEM = dataclasses.replace(graph_loop.PROBLEM, program=program)
