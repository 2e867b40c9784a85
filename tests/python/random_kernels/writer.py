"""The state of a program that is being written: its variables, its arrays and their roles, and its two texts."""

import contextlib
import dataclasses
import itertools
import random

import numpy as np

DTYPES = {
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "f32": np.float32,
    "f64": np.float64,
}
TABLE = 23  # extent of the arrays that are gathered from and scattered to
ROW = 5  # extent of the extra axis of "rows" arrays
LONG_VECTOR = 40


def is_float(dtype):
    return dtype[0] == "f"


@dataclasses.dataclass(frozen=True)
class Array:
    """A kernel parameter. `kind` says how its shape follows from the grid of iterations."""

    name: str
    dtype: str
    kind: str
    element: tuple = ()

    def shape(self, grid):
        return {
            "cells": grid,
            "wide": (*grid[:-1], 3 * grid[-1]),
            "rows": (*grid, ROW),
            "transposed": grid[::-1],
            "table": (TABLE,),
            "permutation": grid[-1:],
        }[self.kind]

    def parameter(self, rank):
        dtype = f"qd.{self.dtype}"
        if self.element:
            constructor = "vector" if len(self.element) == 1 else "matrix"
            dtype = f"qd.types.{constructor}({', '.join(map(str, self.element))}, {dtype})"
        return f"{self.name}: qd.types.ndarray({dtype}, {len(self.shape((1,) * rank))})"


@dataclasses.dataclass(frozen=True)
class Variable:
    name: str
    dtype: str
    length: int = 0  # 0 for a scalar
    mutable: bool = True
    # Only steers the generator. Assigning a uniform value under a varying condition is one of the cases to cover.
    uniform: bool = False


@dataclasses.dataclass
class Body:
    """The state of the kernel or func being written."""

    variables: list
    returns: str = ""  # a func's result type; empty in the kernel
    effects: bool = True
    lines: list = dataclasses.field(default_factory=list)  # (kernel text, Python text)
    arrays: list = dataclasses.field(default_factory=list)
    indent: int = 1
    loops: list = dataclasses.field(default_factory=list)  # "parallel", "serial" or "static", outermost first


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.rank = self.rng.choice([1, 1, 2])
        self.coordinates = ["y", "x"][-self.rank :]
        self.extents = ["m", "n"][-self.rank :]
        self.dtypes = ["i32", self.rng.choice(["f32", "f32", "f64"])]
        self.dtypes += self.rng.sample([t for t in DTYPES if t not in self.dtypes], self.rng.randint(0, 2))
        self.counter = itertools.count()
        self.arrays = []
        self.exact_sums = set()  # float arrays that must start out holding small whole numbers
        self.definitions = []
        self.parameters = [Variable(name, "i32", mutable=False, uniform=True) for name in [*self.extents, "s"]]
        self.parameters.append(Variable("t", "f32", mutable=False, uniform=True))
        self.body = Body(list(self.parameters))
        # The rest describes the current parallel loop.
        self.roles = {}
        self.shared = []
        self.funcs = []
        self.budget = 0

    def name(self, prefix):
        return f"{prefix}{next(self.counter)}"

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *options):
        return self.rng.choice(options)

    def weighted(self, *options):
        """Call one of the `(weight, function)` options."""
        weights, functions = zip(*options, strict=True)
        return self.rng.choices(functions, weights)[0]()

    def dtype(self):
        return self.rng.choice(self.dtypes)

    def integer_dtype(self):
        return self.rng.choice([t for t in self.dtypes if not is_float(t)])

    def emit(self, kernel, python=None):
        margin = "    " * self.body.indent
        self.body.lines.append((margin + kernel, margin + (python or kernel)))

    @contextlib.contextmanager
    def scope(self, header, python=None, loop=None):
        body = self.body
        self.emit(header, python)
        variables, loops = body.variables, body.loops
        body.variables, body.loops = list(variables), loops + ([loop] if loop else [])
        body.indent += 1
        yield
        body.indent -= 1
        body.variables, body.loops = variables, loops

    def declare(self, prefix, dtype, value, **properties):
        variable = Variable(self.name(prefix), dtype, **properties)
        self.emit(f"{variable.name} = {value}")
        self.body.variables.append(variable)
        return variable

    def scalars(self, dtype=None, uniform=False):
        return [
            v for v in self.body.variables if not v.length and dtype in (None, v.dtype) and (v.uniform or not uniform)
        ]

    def array(self, dtype, kind, role, element=(), fresh=False):
        """Find or add an array that plays `role`, and no other, in the current parallel loop."""
        alike = [a for a in self.arrays if (a.dtype, a.kind, a.element) == (dtype, kind, element)]
        usable = [a for a in alike if self.roles.get(a, None if fresh else role) == role]
        if usable and self.chance(0.9):
            array = self.rng.choice(usable)
        else:
            array = Array(self.name(kind), dtype, kind, element)
            self.arrays.append(array)
        self.roles[array] = role
        if array not in self.body.arrays:
            self.body.arrays.append(array)
        return array.name

    def at(self, x="x", y="y"):
        return x if self.rank == 1 else f"{y}, {x}"
