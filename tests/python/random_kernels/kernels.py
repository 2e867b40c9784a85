"""The top level of a random kernel: its parallel loops, and what lies between them."""

import contextlib

from .statements import StatementWriter
from .writer import Variable


class KernelWriter(StatementWriter):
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
