"""Random kernels must give exactly what Python gives, on every arch, instruction set and lane count."""

import functools
import re

import pytest

import quadrants as qd
from differential import GRIDS, SMALL_GRIDS, compare_with_python, differences, load_kernel
from random_kernels import Program

QUICK_SEEDS = 25
SEEDS = [pytest.param(seed, marks=[pytest.mark.full] * (seed >= QUICK_SEEDS)) for seed in range(400)]
# For the tests that take many times longer for a seed.
FEWER_SEEDS = SEEDS[:60]


@functools.cache
def case(seed):
    program = Program(seed)
    return program, {grid: program.expected(grid) for grid in GRIDS[program.rank]}


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_matches_python(seed, cpu_variant, tmp_path):
    check(*case(seed), tmp_path)


@pytest.mark.qd(include=qd.gpu)
@pytest.mark.parametrize("seed", FEWER_SEEDS)
def test_kernel_matches_python_on_a_gpu(seed, tmp_path):
    check(*case(seed), tmp_path)


@pytest.mark.parametrize("seed", FEWER_SEEDS)
def test_kernel_matches_python_under_qd_python(seed, tmp_path, monkeypatch):
    monkeypatch.delenv("QD_ARCH", raising=False)
    qd.init(qd.python)
    program = Program(seed)
    check(program, {grid: program.expected(grid) for grid in SMALL_GRIDS[program.rank]}, tmp_path)
    qd.reset()


def check(program, results, directory):
    for number, line in enumerate(program.source.splitlines(), 1):
        print(f"{number:4} {line}")
    assert compare_with_python(program, results, directory) is None


@pytest.mark.qd(fast_math=False)
@pytest.mark.parametrize("seed", FEWER_SEEDS)
def test_serialised_kernel_matches_python(seed, tmp_path):
    program, results = case(seed)
    source = re.sub(r"^    for ", "    qd.loop_config(serialize=True)\n    for ", program.source, flags=re.MULTILINE)
    kernel = load_kernel(seed, source, tmp_path)
    for grid, expected in results.items():
        scalars, arrays = program.arguments(grid)
        kernel(*scalars, *arrays)
        assert not differences(program, arrays, expected), f"seed {seed}, grid {grid}:\n{source}"


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_kernel_is_race_free(seed):
    program = Program(seed)
    grid = GRIDS[program.rank][-2]
    backwards = program.expected(grid, order=lambda iterations: reversed(list(iterations)))
    assert not differences(program, backwards, program.expected(grid)), program.source
