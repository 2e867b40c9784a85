"""Runs a random kernel on the current arch, and compares it with its Python twin."""

import importlib.util

import numpy as np

import quadrants as qd

# Either side of each vector width, innermost axes shorter than one vector, and enough to share between threads.
GRIDS = {
    1: [(0,), (1,), (7,), (16,), (17,), (33,), (70,), (2051,)],
    2: [(0, 5), (3, 0), (1, 1), (2, 7), (11, 3), (3, 17), (2, 33), (29, 71)],
}
# qd.python has no vectors or threads to fill, and is slow.
SMALL_GRIDS = {1: [(0,), (1,), (7,)], 2: [(0, 5), (3, 0), (2, 3)]}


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


def compare_with_python(program, results, directory):
    """Describe the first of `results`, which are by grid, that the kernel does not give, if there is one."""
    qd.cfg.fast_math = False
    # Checks catch a lane that should not have run, but they also change the code, so some seeds go without.
    qd.cfg.check_out_of_bound = program.seed % 3 != 2
    # Strided arrays take the general variant of the kernel.
    layout = strided if program.seed % 4 == 3 else np.asarray
    kernel = load_kernel(program.seed, program.source, directory)
    for grid, expected in results.items():
        scalars, arrays = program.arguments(grid)
        arrays = [layout(array) for array in arrays]
        kernel(*scalars, *arrays)
        if found := differences(program, arrays, expected):
            return f"seed {program.seed}, scalar arguments {scalars}: {'; '.join(found)}"
    return None
