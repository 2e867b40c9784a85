"""One kernel body or inlined call: its variables, its source position, and the dispatch on syntax nodes."""

from __future__ import annotations

import ast
import builtins
import contextlib
import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from quadrants.lang import expr, structs
from quadrants.lang.exception import QuadrantsNameError, QuadrantsSyntaxError
from quadrants.lang.expr import Expr
from quadrants.lang.operand import Operand
from quadrants.lang.suggestions import did_you_mean
from quadrants.tracer import errors
from quadrants.tracer.source import Source
from quadrants.tracer.trace import TouchesAnArray, Trace

if TYPE_CHECKING:
    from quadrants.lang.function import Function
    from quadrants.stepping.frames import SteppedFrame

_Handler = TypeVar("_Handler", bound=Callable[..., Any])

NUMERIC = (int, float, np.generic, Operand)


class Flow(enum.Enum):
    """How a statement ends. None stands for falling through to the next."""

    BREAK = enum.auto()  # out of a static loop
    CONTINUE = enum.auto()
    LEFT = enum.auto()  # by a return, or by a jump at run time


class Loop:
    def __init__(self, is_static: bool, nesting: int) -> None:
        self.is_static = is_static
        self.nesting = nesting
        self.has_break = False


class Frame:
    handlers: ClassVar[dict[type, Callable[..., Any]]] = {}
    inline: ClassVar[Callable[[Frame, Function, Sequence[Any], Mapping[str, Any]], Any]]
    stepper: SteppedFrame | None = None  # itself, while it runs its code instead of tracing it

    def __init__(self, trace: Trace, source: Source, func: Function | None = None) -> None:
        self.trace = trace
        self.builder = trace.builder
        self.source = source
        self.func = func
        self.index = len(trace.frames)
        self.scopes: list[dict[str, Any]] = [{}]
        self.loops: list[Loop] = []
        self.nesting = 0  # run-time branches and loops of this frame around the current statement
        self.entry_depth = self.builder.depth
        self.returns: list[tuple[Expr | None, Any]] = []  # each return's flag, if it needs one, and its value
        self.line = 0
        self.inlined_calls = 0  # of the whole kernel, counted in its own frame
        self._caller = trace.frames[-1].location if trace.frames else 0
        self._locations: dict[int, int] = {}

    @property
    def location(self) -> int:
        return self._locations.get(self.line, self._caller)

    def locate(self, line: int) -> None:
        """Attribute what is built next to `line`."""
        self.line = line
        if line in self._locations:
            self.builder.set_location(self._locations[line])
        else:
            text = self.source.lines[line - 1].strip()
            self._locations[line] = self.builder.add_location(
                self.source.file, line, self.source.name, text, self._caller
            )

    def visit(self, node: ast.stmt | ast.expr) -> Any:
        """Trace a node. An expression that names a variable or an element gives the place, unread."""
        try:
            if node.lineno != self.line:
                self.locate(node.lineno)
            handler = self.handlers.get(type(node))
            if handler is None:
                raise QuadrantsSyntaxError(f"{type(node).__name__} is not supported inside a kernel")
            return handler(self, node)
        except Exception as error:
            raise errors.located(error, self.index, self.source, node) from None

    def value(self, node: ast.expr) -> Any:
        return self.trace.read(self.visit(node))

    def block(self, statements: Sequence[ast.stmt]) -> Flow | None:
        """Trace statements in a scope of their own, up to the first that does not fall through."""
        self.scopes.append({})
        flow = None
        for statement in statements:
            if (flow := self.visit(statement)) is not None:
                break
        self.scopes.pop()
        return flow

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        self.scopes.append({})
        try:
            yield
        finally:
            self.scopes.pop()

    @contextlib.contextmanager
    def dead_code(self) -> Iterator[None]:
        """Trace under a branch that is never taken, and restore all state afterwards, after an error too."""
        trace, builder = self.trace, self.builder
        mark, frames, scopes = builder.mark(), len(trace.frames), len(self.scopes)
        flags = trace.in_dead_code, trace.in_static, trace.next_loop
        trace.in_dead_code = True
        builder.begin_if(False)
        self.scopes.append({})
        try:
            yield
        finally:
            builder.unwind(mark)
            del trace.frames[frames:], self.scopes[scopes:]
            trace.in_dead_code, trace.in_static, trace.next_loop = flags
            self.locate(self.line)

    def trial(self, run: Callable[[], Any]) -> tuple[bool, Any]:
        """Run Python code, since only that shows whether it is static. Return whether it is, and its result."""
        outer, self.trace.in_trial = self.trace.in_trial, True
        try:
            with self.dead_code():
                value = run()
        except TouchesAnArray:
            return False, None
        finally:
            self.trace.in_trial = outer
        return not expr.has_runtime_value(value), value

    def scope_of(self, name: str) -> dict[str, Any] | None:
        for scope in reversed(self.scopes):
            if name in scope:
                return scope
        return None

    def look_up(self, name: str) -> Any:
        if (scope := self.scope_of(name)) is not None:
            return scope[name]
        source, captures = self.source, self.trace.captures
        name, namespace = source.mangle(name), source.function.__globals__
        if name in source.cells:
            try:
                return captures.cell(source.cells[name], name, self.func)
            except ValueError:
                raise QuadrantsNameError(f"name '{name}' has no value yet") from None
        if name in namespace:
            return namespace[name] if source.is_library else captures.global_name(namespace, name)
        if not source.is_library:
            captures.global_name(namespace, name)
        if hasattr(builtins, name):
            value = getattr(builtins, name)
            is_pythons_own = getattr(value, "__module__", None) == "builtins"
            return value if is_pythons_own else captures.global_name(vars(builtins), name)
        hint = "; a variable lives only in the block that first assigns it" if name in source.code.co_varnames else ""
        known = [*(each for scope in self.scopes for each in scope), *source.cells, *namespace, *vars(builtins)]
        raise QuadrantsNameError(f"name '{name}' is not defined{hint or did_you_mean(name, known)}")

    def copy_in(self, name: str, value: Any) -> Any:
        """Give numbers, vectors and structs variables of their own, inside lists too. Anything else is only named."""
        if isinstance(value, NUMERIC):
            return Expr(self.builder.declare(name, expr.native(value)))
        if isinstance(value, structs.Struct):
            return structs.mapped(value, lambda member, item: self.copy_in(f"{name}.{member}", item))
        if type(value) in (list, tuple):
            return type(value)([self.copy_in(name, item) for item in value])
        if type(value) is dict:
            return {key: self.copy_in(name, item) for key, item in value.items()}
        return value


def handles(*kinds: type) -> Callable[[_Handler], _Handler]:
    """Register the decorated function as the way to trace these syntax nodes."""

    def register(handler: _Handler) -> _Handler:
        Frame.handlers.update(dict.fromkeys(kinds, handler))
        return handler

    return register
