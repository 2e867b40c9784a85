"""Random kernels must give exactly what Python gives, on every arch, instruction set and lane count."""

import functools
import importlib.util
import re

import numpy as np
import pytest

import quadrants as qd
from random_kernels import Program

QUICK_SEEDS = 25
SEEDS = [pytest.param(seed, marks=[pytest.mark.full] * (seed >= QUICK_SEEDS)) for seed in range(400)]
# For the tests that take many times longer for a seed.
FEWER_SEEDS = SEEDS[:60]

# Either side of each vector width, innermost axes shorter than one vector, and enough to share between threads.
GRIDS = {
    1: [(0,), (1,), (7,), (16,), (17,), (33,), (70,), (2051,)],
    2: [(0, 5), (3, 0), (1, 1), (2, 7), (11, 3), (3, 17), (2, 33), (29, 71)],
}


@functools.cache
def case(seed):
    program = Program(seed)
    return program, {grid: program.expected(grid) for grid in GRIDS[program.rank]}


def load_kernel(seed, source, directory):
    path = directory / f"random_kernel_{seed}.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel


def strided(array):
    """The same values, at every second position of the first axis and backwards."""
    view = np.repeat(array, 2, axis=0)[::-2]
    view[...] = array
    return view


def differences(program, actual, expected):
    """Describe each array that differs. All NaNs are alike, but the two zeros are not."""
    found = []
    for array, got, want in zip(program.arrays, actual, expected, strict=True):
        same = got == want
        if want.dtype.kind == "f":
            same = (same & (np.signbit(got) == np.signbit(want))) | (np.isnan(got) & np.isnan(want))
        if not same.all():
            first = tuple(np.argwhere(~same)[0].tolist())
            found.append(f"{array.name}{list(first)} is {got[first]}, not {want[first]} ({(~same).sum()} differ)")
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_matches_python(seed, cpu_variant, tmp_path, monkeypatch):
    compare_with_python(seed, tmp_path, monkeypatch)


@pytest.mark.qd(include=qd.gpu)
@pytest.mark.parametrize("seed", FEWER_SEEDS)
def test_kernel_matches_python_on_a_gpu(seed, tmp_path, monkeypatch):
    compare_with_python(seed, tmp_path, monkeypatch)


def compare_with_python(seed, tmp_path, monkeypatch):
    program, results = case(seed)
    monkeypatch.setattr(qd.cfg, "fast_math", False)
    # Checks catch a lane that should not have run, but they also change the code, so some seeds go without.
    monkeypatch.setattr(qd.cfg, "check_out_of_bound", seed % 3 != 2)
    # Strided arrays take the general variant of the kernel.
    layout = strided if seed % 4 == 3 else np.asarray

    print(f"seed {seed}:")
    for number, line in enumerate(program.source.splitlines(), 1):
        print(f"{number:4} {line}")

    kernel = load_kernel(seed, program.source, tmp_path)
    for grid, expected in results.items():
        scalars, arrays = program.arguments(grid)
        arrays = [layout(array) for array in arrays]
        print(f"scalar arguments: {scalars}")
        kernel(*scalars, *arrays)
        assert not differences(program, arrays, expected), f"seed {seed}, grid {grid}"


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
