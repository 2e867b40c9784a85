"""Random expressions, as text."""

import numpy as np

from .writer import DTYPES, ROW, TABLE, Writer, is_float


class ExpressionWriter(Writer):
    """A subclass supplies `call`, since a func is made of statements."""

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
