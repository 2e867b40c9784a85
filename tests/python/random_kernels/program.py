"""A random kernel with its inputs and its expected results."""

import functools

import numpy as np

from .kernels import KernelWriter
from .twin import NUMPY_QD, i32_range
from .writer import DTYPES, is_float


class Program:
    """The kernel for one seed: its `source`, its array parameters, inputs for it, and its expected results."""

    def __init__(self, seed):
        writer = KernelWriter(seed)
        self.seed = seed
        self.rank = writer.rank
        self.arrays = writer.arrays
        self._exact_sums = writer.exact_sums
        self.source, self.python_source = writer.program()

    def arguments(self, grid):
        """Return new scalar and array arguments for a grid of iterations. The same grid gives the same values."""
        rng = np.random.default_rng([self.seed, *grid])
        scalars = [*grid, int(rng.integers(-3, 12)), float(rng.integers(-8, 8)) / 4]
        return scalars, [self._contents(array, grid, rng) for array in self.arrays]

    def expected(self, grid, order=iter):
        """Return the arrays after the Python twin has run. `order` rearranges each parallel loop's iterations."""
        namespace = {"qd": NUMPY_QD, "range": i32_range, "order": order}
        exec(self._python_code, namespace)
        scalars, arrays = self.arguments(grid)
        with np.errstate(all="ignore"):
            namespace["kernel"](*map(np.int32, scalars[:-1]), np.float32(scalars[-1]), *arrays)
        return arrays

    @functools.cached_property
    def _python_code(self):
        return compile(self.python_source, f"<Python twin of seed {self.seed}>", "exec")

    def _contents(self, array, grid, rng):
        dtype, shape = DTYPES[array.dtype], array.shape(grid) + array.element
        if array.kind == "permutation":
            return rng.permutation(shape[0]).astype(dtype)
        if not is_float(array.dtype):
            limits = np.iinfo(dtype)
            small = rng.integers(max(limits.min, -6), 25, shape, dtype)
            return np.where(rng.random(shape) < 0.85, small, rng.integers(limits.min, limits.max, shape, dtype, True))
        if array.name in self._exact_sums:
            return rng.integers(0, 9, shape).astype(dtype)
        special = rng.choice([0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 3e30], shape)
        return np.where(rng.random(shape) < 0.985, rng.normal(0, 4, shape), special).astype(dtype)
