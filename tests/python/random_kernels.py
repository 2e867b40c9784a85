"""Seeded random kernels, each with a twin that runs as ordinary Python on NumPy scalars.

Both operands of every operator have the same type, so NumPy 2 computes exactly what the language specifies and the two
texts differ in a few lines only. Kernels are race-free by construction: within one parallel loop an array is only read,
or each of its elements belongs to one iteration, or it is only updated by one commutative and exact operation. Roles
change from loop to loop, which tests the ordering and fusion of tasks.

`python random_kernels.py SEED` prints a kernel.
"""

import contextlib
import dataclasses
import functools
import itertools
import random
import sys
import types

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
MAX_LOOP_DEPTH = 3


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


class Generator:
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

    # Helpers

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

    # Expressions

    def literal(self, dtype):
        if is_float(dtype):
            return f"qd.{dtype}({self.pick(0.0, 0.5, 1.0, -1.5, 2.0, 0.1, -0.3, 7.25)})"
        limits = np.iinfo(DTYPES[dtype])
        if self.chance(0.15):
            return f"qd.{dtype}({self.pick(limits.min, limits.max, self.rng.randint(limits.min, limits.max))})"
        return f"qd.{dtype}({self.rng.randint(max(limits.min, -4), 12)})"

    def convert(self, text, source, dtype):
        return text if source == dtype else f"qd.cast({text}, qd.{dtype})"

    def below(self, limit, depth=0, uniform=False):
        """An i32 in `range(limit)`."""
        return f"{self.expression('i32', depth, uniform)} % {limit}"

    def leaf(self, dtype, uniform):
        if self.chance(0.15):
            return self.literal(dtype)
        if self.chance(0.25):
            if uniform:
                return f"{self.array(dtype, 'table', 'read')}[{self.pick('s', 'n', '5')} % {TABLE}]"
            return f"{self.array(dtype, 'cells', 'read')}[{self.at()}]"
        # Later variables are likelier, so that values flow through inner blocks.
        candidates = self.scalars(dtype, uniform) or self.scalars(None, uniform)
        variable = self.rng.choices(candidates, range(1, len(candidates) + 1))[0]
        return self.convert(variable.name, variable.dtype, dtype)

    def expression(self, dtype, depth=2, uniform=False):
        if depth <= 0 or self.chance(0.1):
            return self.leaf(dtype, uniform)

        def operand(dtype=dtype):
            return self.expression(dtype, depth - 1, uniform or self.chance(0.15))

        def condition():
            return self.condition(depth - 1, uniform or self.chance(0.2))

        def cast():
            source = self.dtype()
            return f"qd.cast({operand(source)}, qd.{dtype})"

        arithmetic = self.float_arithmetic if is_float(dtype) else self.integer_arithmetic
        varying = not uniform
        return self.weighted(
            (9, lambda: arithmetic(dtype, operand)),
            (2, cast),
            (0.5, lambda: f"qd.cast({condition()}, qd.{dtype})"),
            (1, lambda: f"({operand()} if {condition()} else {operand()})"),
            (1, lambda: f"qd.select({condition()}, {operand()}, {operand()})"),
            (4 * varying, lambda: self.load(dtype, depth - 1)),
            (2 * varying, lambda: self.guarded_load(dtype, operand)),
            (2 * varying, lambda: self.component(dtype)),
            (1 * varying, lambda: "{}[{}]".format(*self.owned(dtype)) if self.body.effects else operand()),
            (1 * varying, lambda: self.call(dtype, effects=False)),
        )

    def integer_arithmetic(self, dtype, operand):
        def guarded_division():
            divisor = self.leaf(dtype, uniform=self.chance(0.3) or not self.body.loops)
            return f"({operand()} {self.pick('//', '%')} {divisor} if {divisor} != 0 else {operand()})"

        def shift():
            count = self.pick(
                f"qd.{dtype}({self.rng.randint(1, 7)})", f"({operand()} & qd.{dtype}({self.pick(7, 71)}))"
            )
            return f"({operand()} {self.pick('<<', '>>')} {count})"

        return self.weighted(
            (8, lambda: f"({operand()} {self.pick('+', '+', '-', '*', '&', '|', '^')} {operand()})"),
            (1, lambda: f"({operand()} {self.pick('//', '%')} ({operand()} | qd.{dtype}(1)))"),
            (1, lambda: f"({operand()} {self.pick('//', '%')} qd.{dtype}({self.pick(2, 3, 7, 8)}))"),
            (1, guarded_division),
            (1.5, shift),
            (1, lambda: f"qd.{self.pick('min', 'max')}({operand()}, {operand()})"),
            (1, lambda: f"({self.pick('-', '~', 'qd.abs')}({operand()}))"),
        )

    def float_arithmetic(self, dtype, operand):
        return self.weighted(
            (8, lambda: f"({operand()} {self.pick('+', '-', '*')} {operand()})"),
            (1, lambda: f"({operand()} / (qd.abs({operand()}) + qd.{dtype}(0.5)))"),
            (0.2, lambda: f"({operand()} / {operand()})"),
            (1, lambda: f"qd.sqrt(qd.abs({operand()}))"),
            (1, lambda: f"({self.pick('-', 'qd.abs', 'qd.floor', 'qd.ceil')}({operand()}))"),
            # The minimum of two zeros may have either sign, and adding zero hides which.
            (1, lambda: f"(qd.{self.pick('min', 'max')}({operand()}, {operand()}) + qd.{dtype}(0.0))"),
        )

    def condition(self, depth=1, uniform=False):
        def compare(dtype):
            left, right = (self.expression(dtype, d, uniform) for d in (depth, 0))
            return f"({left} {self.pick('<', '<=', '>', '>=', '<', '>', '!=')} {right})"

        def residue():
            return f"({self.below(self.pick(2, 3, 5), depth, uniform)} {self.pick('==', '!=')} 0)"

        def position():
            # These leave whole vectors, or all lanes but one, inactive.
            last = self.coordinates[0]
            return self.pick("(x < 9)", "(x >= 16)", "(x == n - 1)", "(x != 5)", "(x // 8 % 2 == 0)", f"({last} > 1)")

        def logic():
            left, right = self.condition(depth - 1, uniform or self.chance(0.2)), self.condition(depth - 1, uniform)
            return self.pick(f"({left} and {right})", f"({left} or {right})", f"(not {left})", f"({left} ^ {right})")

        def guarded():
            dtype = self.dtype()
            inside, outside, element = self.unsafe_element(dtype)
            test = f"{element} {self.pick('<', '>')} {self.leaf(dtype, False)}"
            return self.pick(f"({inside} and {test})", f"({outside} or {test})")

        return self.weighted(
            (4, lambda: compare(self.dtype())),
            (4, residue),
            (2 * (depth > 0), logic),
            (1.5 * (not uniform), position),
            (1.5 * (not uniform), guarded),
        )

    def load(self, dtype, depth):
        def read(kind, index):
            return f"{self.array(dtype, kind, 'read')}[{index}]"

        def clamped(axis, extent):
            return f"qd.min(qd.max({axis} + {self.pick(-2, -1, 0, 1, 2)}, 0), {extent} - 1)"

        def component():
            element = self.pick((3,), (3,), (2,), (4,), (3, 3))
            index = ", ".join(str(self.pick(self.rng.randrange(k), self.below(k))) for k in element)
            return f"{self.array(dtype, 'cells', 'read', element)}[{self.at()}][{index}]"

        return self.weighted(
            (1, lambda: read("cells", self.at("n - 1 - x"))),
            (2, lambda: read("cells", self.at(clamped("x", "n"), clamped("y", "m")))),
            (1, lambda: read("cells", self.at(self.pick("(x + 1) % n", "(x - 3) % n", "x // 2", "n - 1")))),
            (1, lambda: read("cells", self.at(self.below("n", depth), self.pick("y", "m - 1 - y")))),
            (2, lambda: read("wide", self.at(self.pick("3 * x", "3 * x + 2", "2 * x + 1", "x + n", "x + 2")))),
            (1, lambda: read("rows", f"{self.at()}, {self.below(ROW, 0, self.chance(0.5))}")),
            (2, lambda: read("table", self.below(TABLE, depth))),
            (1, component),
            (self.rank - 1, lambda: read("transposed", "x, y")),
        )

    def unsafe_element(self, dtype):
        """Return the conditions for being inside and outside an array, and a read that is only valid inside."""
        d = self.pick(1, 1, 2, 19)
        options = [
            (f"x + {d} < n", f"x + {d} >= n", "cells", self.at(f"x + {d}")),
            (f"x >= {d}", f"x < {d}", "cells", self.at(f"x - {d}")),
            (f"x < {TABLE}", f"x >= {TABLE}", "table", "x"),
            ("n > 20", "n <= 20", "cells", self.at("20")),
        ]
        index = self.rng.choice(self.scalars("i32")).name
        options.append((f"0 <= {index} < {TABLE}", f"{index} < 0 or {index} >= {TABLE}", "table", index))
        if self.rank == 2:
            options.append(("y > 0", "y == 0", "cells", "y - 1, x"))
        inside, outside, kind, index = self.rng.choice(options)
        return inside, outside, f"{self.array(dtype, kind, 'read')}[{index}]"

    def guarded_load(self, dtype, operand):
        inside, outside, element = self.unsafe_element(dtype)
        if self.chance(0.5):
            return f"({element} if {inside} else {operand()})"
        return f"({operand()} if {outside} else {element})"

    def vector_index(self, vector):
        return self.below(vector.length, 0, self.chance(0.3)) if self.chance(0.8) else self.rng.randrange(vector.length)

    def component(self, dtype):
        vectors = [v for v in self.body.variables if v.length]
        if not vectors:
            return self.leaf(dtype, False)
        vector = self.rng.choice(vectors)
        return self.convert(f"{vector.name}[{self.vector_index(vector)}]", vector.dtype, dtype)

    def whole_element(self, dtype, element):
        """A new vector or matrix. Python would alias a bare name or element, where the language copies."""

        def operand():
            if len(element) == 1:
                alike = [v for v in self.body.variables if (v.dtype, v.length) == (dtype, element[0])]
                if alike and self.chance(0.6):
                    return self.rng.choice(alike).name
                if self.chance(0.3):
                    return f"qd.Vector([{', '.join(self.leaf(dtype, False) for _ in range(element[0]))}])"
            x = self.pick("x", "x", "x", "qd.min(x + 1, n - 1)", self.below("n"))
            return f"{self.array(dtype, 'cells', 'read', element)}[{self.at(x)}]"

        return self.weighted(
            (1, lambda: f"qd.cast({operand()}, qd.{dtype})"),
            (1, lambda: f"{operand()} {self.pick('+', '-', '*')} {operand()}"),
            (1, lambda: f"{operand()} * {self.leaf(dtype, False)} + {operand()}"),
        )

    def owned(self, dtype):
        """Return an array and an index into it that no other iteration touches."""

        def own(kind, mapping, index):
            return self.array(dtype, kind, f"owned at {mapping}"), index

        def permuted():
            index = f"{self.array('i32', 'permutation', 'read')}[x]"
            return own("cells", index, self.at(index))

        return self.weighted(
            (5, lambda: own("cells", "x", self.at())),
            (1, lambda: own("cells", "reversed", self.at("n - 1 - x"))),
            (1, permuted),
            (1, lambda: own("wide", "3x", self.at(f"3 * x + {self.pick(0, 1, 2, self.below(3))}"))),
            (1, lambda: own("rows", "x", f"{self.at()}, {self.below(ROW, 0, self.chance(0.5))}")),
            (self.rank - 1, lambda: own("transposed", "x", "x, y")),
        )

    # Funcs

    def call(self, dtype, effects):
        """A call whose result has type `dtype`. Calls with effects are kept out of expressions, where order matters."""
        known = [f for f in self.funcs if f[:2] == (dtype, effects)]
        if known and self.chance(0.5):
            _, _, name, arrays, argument_types = self.rng.choice(known)
        elif self.budget > 0 and not self.body.returns:
            name, arrays, argument_types = self.define_func(dtype, effects)
        elif known:
            _, _, name, arrays, argument_types = known[0]
        else:
            return self.leaf(dtype, False)
        self.body.arrays += [a for a in arrays if a not in self.body.arrays]
        arguments = [*self.coordinates, *(p.name for p in self.parameters), *(a.name for a in arrays)]
        arguments += [self.leaf(t, self.chance(0.3)) for t in argument_types]
        return f"{name}({', '.join(arguments)})"

    def define_func(self, dtype, effects):
        own = [Variable(self.name("p"), t) for t in (dtype, self.dtype())]
        context = [Variable(c, "i32", mutable=False) for c in self.coordinates] + self.parameters
        caller, budget = self.body, self.budget
        self.body, self.budget = Body(context + own, returns=dtype, effects=effects), 4
        self.statements(2, 2)
        with self.scope(f"if {self.condition(1, self.chance(0.2))}:"):
            self.emit(f"return {self.expression(dtype, 1)}")
        self.statements(1, 2)
        self.emit(f"return {own[0].name} + {self.convert(own[1].name, own[1].dtype, dtype)}")
        body, self.body, self.budget = self.body, caller, budget - 4

        name = self.name("f")
        parameters = [v.name for v in context] + body.arrays + [v.name for v in own]
        self.define("func", name, parameters, body)
        self.funcs.append((dtype, effects, name, body.arrays, [v.dtype for v in own]))
        return self.funcs[-1][2:]

    def define(self, decorator, name, parameters, body):
        annotated = [p.parameter(self.rank) if isinstance(p, Array) else p for p in parameters]
        bare = [p.split(":")[0] for p in annotated]
        header = f"\n\n@qd.{decorator}\ndef {name}(\n" + "".join(f"    {p},\n" for p in annotated) + "):"
        self.definitions += [(header, f"def {name}({', '.join(bare)}):"), *body.lines]

    # Statements

    def statements(self, count, depth):
        """Write statements, then use the variables that they declared, so that none is dead."""
        outer = list(self.body.variables)
        for _ in range(count):
            self.statement(depth)
        for variable in self.body.variables[len(outer) :]:
            target = self.rng.choice([v for v in outer if v.mutable and not v.length])
            values = [variable.name]
            if variable.length and is_float(variable.dtype):
                values = [f"{variable.name}[{self.vector_index(variable)}]" for _ in range(2)]
            elif variable.length:
                values = [f"qd.cast({variable.name}.sum(), qd.{variable.dtype})"]
            for value in values:
                self.emit(f"{target.name} += {self.convert(value, variable.dtype, target.dtype)}")

    def block(self, depth):
        self.statements(self.rng.randint(1, 3), depth - 1)

    def statement(self, depth):
        self.budget -= 1
        body = self.body
        nest = depth > 0 and self.budget > 0
        loop = nest and len(body.loops) + bool(body.returns) <= MAX_LOOP_DEPTH
        self.weighted(
            (4, self.assignment),
            (1.5, self.declaration),
            (1, self.vector_declaration),
            (2, self.vector_assignment),
            (3 * body.effects, self.store),
            (2.5 * body.effects, self.reduction),
            (1 * body.effects, self.effectful_call),
            (8 * nest, lambda: self.branch(depth)),
            (5 * loop, lambda: self.for_loop(depth)),
            (4 * loop, lambda: self.while_loop(depth)),
            (0.7 * loop, lambda: self.static_loop(depth)),
            (0.8 * len(self.jumps()), self.conditional_jump),
        )

    def declaration(self):
        dtype, uniform = self.dtype(), self.chance(0.4)
        self.declare("v", dtype, self.expression(dtype, 2, uniform), uniform=uniform)

    def assignment(self):
        candidates = [v for v in self.scalars() if v.mutable]
        target = self.rng.choice(candidates)
        partners = [v for v in candidates if v.dtype == target.dtype and v != target]
        if partners and self.chance(0.15):
            other = self.rng.choice(partners).name
            self.emit(f"{target.name}, {other} = {other}, {target.name} + {self.leaf(target.dtype, False)}")
            return
        operator = self.pick("=", "+=", "+=", "-=", "*=" if is_float(target.dtype) else "^=")
        self.emit(f"{target.name} {operator} {self.expression(target.dtype, 2, target.uniform and self.chance(0.8))}")

    def vector_declaration(self):
        dtype, length = self.dtype(), self.pick(2, 3, 3, 4, LONG_VECTOR, LONG_VECTOR)
        if length != LONG_VECTOR:
            value = self.whole_element(dtype, (length,))
        elif self.chance(0.6):
            value = f"qd.Vector.zero(qd.{dtype}, {length})"
        else:
            entry = f"{self.leaf(dtype, self.chance(0.5))} + qd.cast(c, qd.{dtype})"
            value = f"qd.Vector([{entry} for c in qd.static(range({length}))])"
        self.declare("vector", dtype, value, length=length)

    def vector_assignment(self):
        vectors = [v for v in self.body.variables if v.length]
        if not vectors:
            self.assignment()
            return
        vector = self.rng.choice(vectors)
        if vector.length != LONG_VECTOR and self.chance(0.3):
            self.emit(f"{vector.name} = {self.whole_element(vector.dtype, (vector.length,))}")
        else:
            value = self.expression(vector.dtype, 1, self.chance(0.2))
            self.emit(f"{vector.name}[{self.vector_index(vector)}] {self.pick('=', '+=')} {value}")

    def store(self):
        dtype = self.dtype()
        if self.chance(0.3):
            element = self.pick((3,), (3,), (2,), (4,), (3, 3))
            target = f"{self.array(dtype, 'cells', 'owned at x', element)}[{self.at()}]"
            if self.chance(0.7):
                self.emit(f"{target} = {self.whole_element(dtype, element)}")
            else:
                self.emit(f"{target}[{', '.join(self.below(k) for k in element)}] = {self.expression(dtype, 1)}")
            return
        array, index = self.owned(dtype)
        # A float `+=` that the compiler cannot tell from a scatter may be summed in another order.
        operator = self.pick("=", "=", "+=" if index == self.at() or not is_float(dtype) else "=")
        self.emit(f"{array}[{index}] {operator} {self.expression(dtype, 2, self.chance(0.15))}")

    def reduction(self):
        dtype, uniform = self.dtype(), self.chance(0.2)
        if is_float(dtype):
            # Small whole numbers add exactly in any order.
            kind, value = "+", f"qd.cast({self.below(8, 1, uniform)}, qd.{dtype})"
        else:
            kind = self.pick("+", "+", "+", "+", "min", "max", "^", "|", "&", "*")
            value = self.expression(dtype, 1, uniform)
            if kind == "*":
                value += f" | qd.{dtype}(1)"  # even factors would soon make the product zero

        def shared_array(shape, index):
            array = self.array(dtype, shape, f"reduced by {kind}", fresh=is_float(dtype))
            if is_float(dtype):
                self.exact_sums.add(array)
            return f"{array}[{index}]"

        def shared_local():
            if not any(s[1:] == (dtype, kind) for s in self.shared):
                self.shared.append((self.name("total"), dtype, kind))
            return next(s[0] for s in self.shared if s[1:] == (dtype, kind))

        neighbour = self.pick("x", "x // 2", "qd.min(x + 1, n - 1)", "0")
        target = self.weighted(
            (2 * (not self.body.returns), shared_local),
            (2, lambda: shared_array("table", self.pick(0, 7, self.below(TABLE, 0, uniform=True)))),
            (3, lambda: shared_array("table", self.below(self.pick(2, TABLE, TABLE), 1))),
            (1, lambda: shared_array("cells", self.at(neighbour, self.pick("y", "0")))),
            (1, lambda: shared_array("wide", self.at(f"x + {self.pick(0, 1, 2)}"))),
        )
        if kind in ("min", "max"):
            assignment = f"{target} = qd.{kind}({target}, {value})"
            self.emit(f"qd.atomic_{kind}({target}, {value})" if "[" in target else assignment, assignment)
        else:
            self.emit(f"{target} {self.pick('+', '+', '-') if kind == '+' else kind}= {value}")

    def effectful_call(self):
        dtype = self.dtype()
        call = self.call(dtype, effects=True)
        self.declare(
            "v",
            dtype,
            self.weighted(
                (1, lambda: call),
                (1, lambda: f"{call} if {self.condition(0)} else {self.literal(dtype)}"),
                (1, lambda: f"qd.cast({self.condition(0)} {self.pick('and', 'or')} {call} > 1, qd.{dtype})"),
            ),
        )

    def jumps(self):
        """The jumps that are legal here. A static loop cannot be left at run time."""
        body = self.body
        jumps = {"parallel": ["continue"], "serial": ["break", "break", "continue"]}.get("".join(body.loops[-1:]), [])
        return jumps + (["return"] if body.returns and "static" not in body.loops else [])

    def jump(self):
        jump = self.rng.choice(self.jumps())
        if jump == "return":
            jump += f" {self.expression(self.body.returns, 1, self.chance(0.3))}"
        elif self.body.loops[-1] == "parallel":
            self.store()
        self.emit(jump)

    def conditional_jump(self):
        condition = self.condition(1, self.chance(0.25))
        if self.body.loops[-1:] == ["parallel"]:
            condition += f" and {self.below(3)} == 0"  # most iterations should reach the final stores
        with self.scope(f"if {condition}:"):
            if self.chance(0.5):
                self.assignment()
            self.jump()

    def branch(self, depth):
        arms = ["if"] + ["elif"] * self.chance(0.25) + ["else"] * self.chance(0.6)
        for arm in arms:
            with self.scope("else:" if arm == "else" else f"{arm} {self.condition(1, self.chance(0.3))}:"):
                self.block(depth)
                if self.jumps() and self.body.loops[-1:] != ["parallel"] and self.chance(0.25):
                    self.jump()

    def loop_body(self, depth):
        if self.chance(0.4):
            self.conditional_jump()
        self.block(depth)
        if self.chance(0.3):
            self.conditional_jump()
            self.assignment()

    def for_loop(self, depth):
        uniform = self.chance(0.4)

        def bound(limit):
            return self.below(limit, 1, uniform)

        bounds = self.weighted(
            (1, lambda: f"{self.rng.randint(2, 4)}"),
            (4, lambda: bound(6)),
            (2, lambda: f"{bound(3)} - 1, {bound(5)}"),
            (1, lambda: f"{bound(3)}, {bound(9)}, {self.pick(2, 3)}"),
            (1, lambda: f"{bound(5)}, -1, -1"),
            (1 - uniform, lambda: "x, qd.min(x + 3, n)"),
        )
        targets, iterable = [self.name("k")], f"range({bounds})"
        if self.chance(0.1):
            targets, iterable = [*targets, self.name("k")], f"qd.ndrange({bound(3)}, (1, {bound(3)} + 2))"
        with self.scope(f"for {', '.join(targets)} in {iterable}:", loop="serial"):
            self.body.variables += [Variable(k, "i32", mutable=False, uniform=uniform) for k in targets]
            self.loop_body(depth)

    def while_loop(self, depth):
        # The counter starts uniform and outlives the loop, so each lane must keep the value that it left with.
        counter = self.declare("count", "i32", "qd.i32(0)", mutable=False, uniform=True).name
        limit = self.declare("limit", "i32", self.below(6, 1, self.chance(0.3)), mutable=False).name
        form = self.pick("counted", "conditional", "endless")
        condition = {"counted": f"{counter} < {limit}", "endless": "True"}.get(form)
        with self.scope(f"while {condition or f'{counter} < 5 and {self.condition()}'}:", loop="serial"):
            self.emit(f"{counter} += 1")
            if form == "endless":
                with self.scope(f"if {counter} > {limit}:"):
                    self.emit("break")
            self.loop_body(depth)

    def static_loop(self, depth):
        target = self.name("k")
        with self.scope(f"for {target} in qd.static(range(2)):", loop="static"):
            self.declare("v", "i32", f"qd.cast({target}, qd.i32)", mutable=False, uniform=True)
            self.statements(1, min(depth - 1, 1))

    # Top level

    @contextlib.contextmanager
    def parallel_loop(self):
        targets, extents = ", ".join(self.coordinates), ", ".join(self.extents)
        form = self.pick("range", "range", "offset", "ndrange", "grouped", "container")
        if form == "offset":
            extents = f"({self.pick(1, 3)}, n)" if self.rank == 1 else "(1, m), (2, n - 1)"
        iterable = python = f"qd.ndrange({extents})"
        if form == "range" or (form == "offset" and self.rank == 1):
            targets = self.coordinates[0]
            iterable = python = f"range({self.extents[0] if form == 'range' else extents[1:-1]})"
        elif form == "grouped":
            targets = "I"
            iterable = python = f"qd.grouped({iterable})"
        elif form == "container":
            iterable = self.array(self.dtype(), "cells", "read")

        with contextlib.ExitStack() as scopes:
            header = f"for {targets} in {iterable}:"
            scopes.enter_context(self.scope(header, f"for {targets} in order({python}):", "parallel"))
            if form == "grouped":
                for axis, coordinate in enumerate(self.coordinates):
                    self.emit(f"{coordinate} = I[{axis}]")
            elif form == "range" and self.rank == 2:
                scopes.enter_context(self.scope("for x in range(n):", loop="parallel"))
            self.body.variables += [Variable(c, "i32", mutable=False) for c in self.coordinates]
            yield

    def stage(self, budget):
        self.roles, self.shared, self.funcs, self.budget = {}, [], [], budget
        if self.chance(0.5):
            dtype = self.dtype()
            self.declare("u", dtype, self.expression(dtype, 1, uniform=True), mutable=False, uniform=True)

        start = len(self.body.lines)
        with self.parallel_loop():
            results = [self.declare("v", t, self.expression(t, 1)) for t in self.dtypes]
            results.append(self.declare("v", "i32", self.leaf("i32", uniform=True), uniform=True))
            if self.chance(0.5):
                self.vector_declaration()
            while self.budget > 0:
                self.statements(min(self.budget, 3), 4)
            for result in results:
                array = self.array(result.dtype, "cells", f"result {result.name}", fresh=self.chance(0.8))
                self.emit(f"{array}[{self.at()}] = {result.name}")

        loop = self.body.lines[start:]
        del self.body.lines[start:]
        for name, dtype, kind in self.shared:
            initial = {"&": f"~qd.{dtype}(0)", "min": f"qd.{dtype}(100)"}.get(kind, f"qd.{dtype}(1)")
            self.emit(f"{name} = {initial}")
        self.body.lines += loop
        for name, dtype, _ in self.shared:
            self.emit(f"{self.array(dtype, 'table', f'result {name}', fresh=True)}[0] = {name}")
            self.body.variables.append(Variable(name, dtype, mutable=False, uniform=True))

    def program(self):
        # Small neighbouring loops are the likeliest to be fused.
        for budget in self.pick([26], [26], [18, 8], [16, 3, 1], [1, 1, 18]):
            self.stage(budget)
        self.define("kernel", "kernel", [f"{p.name}: qd.{p.dtype}" for p in self.parameters] + self.arrays, self.body)
        kernel, python = ("\n".join(lines) + "\n" for lines in zip(*self.definitions, strict=True))
        return "import quadrants as qd\n" + kernel, python


def cast(value, dtype):
    value = np.asarray(value)
    if value.dtype.kind == "f" and np.dtype(dtype).kind != "f":
        limits = np.iinfo(dtype)
        return dtype(0 if np.isnan(value) else int(min(max(float(value), limits.min), limits.max)))
    return value.astype(dtype)[()]


def i32_range(*bounds):
    return map(np.int32, range(*bounds))


def ndrange(*dims):
    ranges = [i32_range(*dim) if isinstance(dim, tuple) else i32_range(dim) for dim in dims]
    return ranges[0] if len(dims) == 1 else itertools.product(*ranges)


def vector(entries):
    return np.array(entries)


vector.zero = lambda dtype, length: np.zeros(length, dtype)

# What `qd` means to the Python twin.
NUMPY_QD = types.SimpleNamespace(
    **DTYPES,
    Vector=vector,
    abs=np.abs,
    cast=cast,
    ceil=np.ceil,
    floor=np.floor,
    grouped=lambda indices: map(np.atleast_1d, indices),
    max=np.fmax,
    min=np.fmin,
    ndrange=ndrange,
    select=lambda condition, a, b: a if condition else b,
    sqrt=np.sqrt,
    static=lambda value: value,
)


class Program:
    """The kernel for one seed: its `source`, its array parameters, inputs for it, and its expected results."""

    def __init__(self, seed):
        generator = Generator(seed)
        self.seed = seed
        self.rank = generator.rank
        self.arrays = generator.arrays
        self._exact_sums = generator.exact_sums
        self.source, self.python_source = generator.program()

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


if __name__ == "__main__":
    print(Program(int(sys.argv[1])).source)
