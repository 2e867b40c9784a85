"""`qd.algorithms.exclusive_scan_add`, beside CUB's `DeviceScan::ExclusiveSum`."""

import quadrants as qd
from gpu.problem import Problem, Program
from workload import Tolerance, uniform

Array = qd.types.ndarray()


def program(n: int) -> Program:
    @qd.kernel
    def scan(x: Array, sums: Array, scratch: Array):
        qd.algorithms.exclusive_scan_add(x, sums, scratch, x.shape[0], qd.f32, 4)

    arrays = [qd.ndarray(qd.f32, n), qd.ndarray(qd.f32, n)]
    return Program(scan, [*arrays, qd.ndarray(qd.u32, qd.algorithms.exclusive_scan_scratch_slots(n))], arrays)


PROBLEM = Problem(
    tiny=10_000,
    small=1 << 16,
    large=1 << 26,
    # Both sides chain thousands of tiles' totals in f32, in groups that depend on timing.
    tolerance=Tolerance(1e-4),
    inputs=lambda n: [uniform(0, 1, n)],
    output_shapes=lambda n: [(n,)],
    expected=lambda x: [x.cumsum() - x],
    program=program,
    uses_cub=True,
)
