"""Random statements, and the funcs that are made of them."""

from .expressions import ExpressionWriter
from .writer import LONG_VECTOR, TABLE, Array, Body, Variable, is_float

MAX_LOOP_DEPTH = 3


class StatementWriter(ExpressionWriter):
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
