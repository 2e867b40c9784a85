"""One call of a kernel or func. Its twin steers, and the tracer's own handlers run each statement."""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from quadrants import _core
from quadrants.lang import expr, state
from quadrants.lang.exception import QuadrantsSyntaxError
from quadrants.lang.expr import Expr
from quadrants.stepping.twins import Statement, twin_of
from quadrants.tracer import errors, stages
from quadrants.tracer.choices import carry_out, merge, settled
from quadrants.tracer.expressions import is_static
from quadrants.tracer.frame import Flow, Frame
from quadrants.tracer.inlining import inline_body
from quadrants.tracer.statements import condition_of
from quadrants.types.scalars import i32, is_scalar_type

if TYPE_CHECKING:
    from quadrants.stepping.launches import SteppedBuilder, SteppedTrace


class SteppedFrame(Frame):
    """Inside an open region of the builder it traces, like any frame. That gives the types of code that is skipped."""

    trace: SteppedTrace
    builder: SteppedBuilder

    @property
    def stepper(self) -> SteppedFrame | None:  # type: ignore[override]
        return self if self.builder.depth == 0 else None

    def locate(self, line: int) -> None:
        self.line = line  # A failure is raised at once, so it is located as a compile error is.

    def block(self, statements: Sequence[ast.stmt]) -> Flow | None:
        if self.builder.depth > 0:
            is_skipped = self.trace.in_dead_code
            return super().block([node for node in statements if not is_skipped or self._may_decide_a_type(node)])
        if statements is not self.source.tree.body:
            return None  # The handler of a `with` or a do_while has checked it, and the twin will run its body.
        trace, source, parameters = self.trace, self.source, dict(self.scopes[0])
        self._twin, self._has_branched = twin_of(source), False
        self._repeating: set[int] = set()  # the do_whiles that have had a round
        # For each number of scopes, the run-time branches and loops around them, those of callers too.
        self._nestings = {2: self.builder.nesting}
        self.scopes.append({})
        function = types.FunctionType(self._twin.code, source.function.__globals__)
        run = function if source.is_library else functools.partial(_core.traced, function)
        shown = [*map(trace.plain, map(parameters.get, source.names)), *map(_contents, source.cells.values())]
        state.thread.trace = None  # At a breakpoint, containers are the host's.
        try:
            run(*shown, self._untraced(self._run))
        finally:
            state.thread.trace, self.builder.nesting = trace, self._nestings[2]
        if self.func is None:
            trace.results = [result for _, result in self.returns]
        elif self.returns and self._has_branched and self._twin.has_several_returns:
            self._promote_result(parameters)
        return Flow.LEFT if self.returns else None

    def _may_decide_a_type(self, node: ast.stmt) -> bool:
        """Of the calls that stand alone, only a method of a variable can, by filling a list."""
        if not isinstance(node, ast.Expr):
            return not isinstance(node, ast.Import)
        owner = getattr(getattr(node.value, "func", None), "value", None)
        return isinstance(owner, ast.Name) and self.scope_of(owner.id) is not None

    def _promote_result(self, parameters: dict[str, Any]) -> None:
        """Give the result the type that all of the func's `return` statements have together."""
        result, annotation = self.returns[-1][1], self.source.annotations.get("return")
        if result is None or is_scalar_type(annotation) or self.func is None or self.func.call_convention:
            return
        try:
            with self.dead_code():
                model = carry_out(self, inline_body(self, self.func, parameters), 0)
        except errors.TraceError:
            return  # The func calls Python with run-time values, so it has no compiled form to agree with.
        if expr.has_runtime_value(model):
            self.returns[-1] = None, settled(merge(expr.to_expr(True), result, model))

    def _untraced(self, function: Callable[..., Any], *args: Any) -> Callable[..., Any]:
        """Return what the twin calls. It is native, so a debugger steps over it, and into the twins of funcs."""
        return functools.partial(_core.untraced, self._as_kernel_code, function, *args)

    def _as_kernel_code(self, function: Callable[..., Any], number: int) -> Any:
        statement, trace = self._twin.statements[number], self.trace
        del self.scopes[statement.scopes :]
        self.line = statement.node.lineno
        state.thread.trace = trace
        try:
            trace.begin_statement(self._nestings[statement.scopes])
            result = function(statement, number)
            self.builder.catch_up()
            return result
        except Exception as error:
            raise errors.located(error, self.index, self.source, statement.node) from None
        finally:
            state.thread.trace = None

    def _run(self, statement: Statement, number: int) -> Any:
        node = statement.node
        if isinstance(node, ast.If):
            if is_static(self, node.test):
                return self._enter(1, False, bool(self.value(node.test)))
            return self._enter(1, True, self._holds(condition_of(self, node.test)))
        if isinstance(node, ast.While):
            if node.orelse:
                raise QuadrantsSyntaxError("a loop cannot have an `else` inside a kernel")
            if stages.is_do_while(self, node.test):
                return self._enter(2, False, self._repeats(number, stages.do_while(self, node)))
            self._enter(1, True)
            return self._enter(1, False, self._holds(condition_of(self, node.test)))
        self.visit(node)
        if isinstance(node, ast.With):
            return self._enter(1, False)
        if isinstance(node, ast.For):
            return iter(self._untraced(functools.partial(self._advance, self._iterations), number), None)
        return (
            self.trace.plain(self.returns[-1][1])
            if isinstance(node, ast.Return) and self.returns
            else self._shown(statement)
        )

    def _enter(self, scopes: int, at_run_time: bool, result: bool = True) -> bool:
        self._has_branched |= at_run_time
        self.builder.nesting += at_run_time
        self.scopes += [{} for _ in range(scopes)]
        self._nestings[len(self.scopes)] = self.builder.nesting
        return result

    def _shown(self, statement: Statement) -> list[Any]:
        self.builder.catch_up()
        return [self.trace.plain((self.scope_of(name) or {}).get(name)) for name in statement.shown]

    def _holds(self, condition: Any) -> bool:
        self.builder.begin_if(condition)  # It refuses what is no condition.
        self.builder.end()
        return bool(condition if isinstance(condition, int) else Expr(condition))

    def _repeats(self, number: int, flag: Expr) -> bool:
        if number not in self._repeating or flag.read():
            self._repeating.add(number)
            return True
        self._repeating.remove(number)
        return False

    def _advance(self, iterations: Iterator[None], statement: Statement, number: int) -> list[Any] | None:
        for _ in iterations:
            self._enter(1, False)
            return self._shown(statement)
        return None

    # The tracer calls the rest where it would unroll, or build a loop or a branch.

    def unroll(self, items: Iterable[Any], bind: Callable[[Any], None]) -> None:
        def iterations() -> Iterator[None]:
            for item in items:
                self._enter(1, False)
                bind(item)
                yield

        self._iterations = iterations()

    def count(self, names: list[str], bounds: list[list[Any]], is_serial: bool, arrange: Callable[..., Any]) -> None:
        builder = self.builder
        builder.begin_for(bounds, False)  # It checks the bounds.
        builder.break_loop()
        builder.end()
        ranges = [range(*(int(Expr(builder.cast(bound, i32.code))) for bound in axis)) for axis in bounds]
        is_parallel = builder.nesting == 0 and not is_serial
        builder.parallel_loops += is_parallel
        self._has_branched = True

        def iterations(loop: int) -> Iterator[None]:
            for position, indices in enumerate(_product(ranges)):
                if is_parallel:
                    builder.choose_random_stream(loop, *divmod(position, len(ranges[-1]) if ranges else 1))
                values = arrange([Expr(builder.input(i32.code, (), index)) for index in indices])
                if len(values) != len(names):
                    raise QuadrantsSyntaxError(f"this loop gives {len(values)} values to {len(names)} targets")
                self._enter(1, True)
                self.scopes[-1].update(zip(names, map(self.copy_in, names, values), strict=True))
                yield

        self._iterations = iterations(builder.parallel_loops)

    def choose(self, condition: Expr, yes: Callable[[], Any], no: Callable[[], Any]) -> tuple[Any, Any]:
        holds = self._holds(condition.node)
        self.builder.nesting += 1
        with self.scope():
            taken = (yes if holds else no)()
        self.builder.nesting -= 1
        with self.dead_code():
            skipped = carry_out(self, (no if holds else yes)(), 0)
        return (taken, skipped) if holds else (skipped, taken)


def _product(ranges: Sequence[range]) -> Iterator[tuple[int, ...]]:
    """`itertools.product` would first make a tuple of each range."""
    if not ranges or not all(ranges):
        return itertools.repeat((), not ranges)
    return ((first, *rest) for first in ranges[0] for rest in _product(ranges[1:]))


def _contents(cell: types.CellType) -> Any:
    with contextlib.suppress(ValueError):
        return cell.cell_contents
