"""Loops and comprehensions, at run time and unrolled."""

from __future__ import annotations

import ast
import operator
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from quadrants.lang import expr
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.lang.loops import LoopConfig, grouped, ndrange
from quadrants.storage.containers import Container
from quadrants.storage.snode import SNode
from quadrants.tracer import stages
from quadrants.tracer.arrays import TracedArray
from quadrants.tracer.expressions import array_of, calls, expand, is_static
from quadrants.tracer.frame import Flow, Frame, Loop, handles
from quadrants.tracer.statements import condition_of, unpack

MAX_UNROLLED = 200_000


def _unrolled(frame: Frame, items: Iterable[Any]) -> Iterator[Any]:
    trace = frame.trace
    too_many = QuadrantsCompilationError(f"a kernel can unroll at most {MAX_UNROLLED} iterations; use a run-time loop")
    if trace.unrolled + operator.length_hint(items) > MAX_UNROLLED:
        raise too_many
    for item in items:
        trace.unrolled += 1
        if trace.unrolled > MAX_UNROLLED:
            raise too_many
        yield item


def _bind_static(frame: Frame, target: ast.expr, value: Any) -> None:
    if isinstance(target, ast.Name):
        frame.scopes[-1][target.id] = value
    elif isinstance(target, (ast.Tuple, ast.List)):
        for part, item in unpack(target.elts, value):
            _bind_static(frame, part, item)
    else:
        raise QuadrantsSyntaxError("the targets of a loop must be names")


def _static_for(frame: Frame, node: ast.For, items: Any) -> Flow | None:
    limit = frame.trace.config.unrolling_limit
    single = isinstance(items, ndrange) and len(items.bounds) == 1 and isinstance(node.target, ast.Name)
    if frame.stepper:
        frame.stepper.unroll(items, lambda item: _bind_static(frame, node.target, item[0] if single else item))
        return None
    frame.loops.append(Loop(True, frame.nesting))
    flow = None
    for count, item in enumerate(_unrolled(frame, items)):
        if limit and count == limit and not frame.source.is_library:
            message = (
                f"this static loop is unrolled more than {limit} times, which slows compiling (see unrolling_limit)"
            )
            warnings.warn_explicit(message, SyntaxWarning, frame.source.file, node.lineno)
        with frame.scope():
            _bind_static(frame, node.target, item[0] if single else item)
            flow = frame.block(node.body)
        if flow in (Flow.BREAK, Flow.LEFT):
            break
    frame.loops.pop()
    return flow if flow is Flow.LEFT else None


def _runtime_body(frame: Frame, node: ast.For | ast.While) -> Loop:
    frame.nesting += 1
    frame.loops.append(Loop(False, frame.nesting))
    frame.block(node.body)
    frame.nesting -= 1
    frame.locate(node.lineno)  # The loop's node is made last.
    frame.builder.end()
    return frame.loops.pop()


def _runtime_for(frame: Frame, node: ast.For, ranges: list[tuple[Any, ...]], arrange: Any, may_shadow: bool) -> None:
    """`arrange` turns the list of indices into one value for each target."""
    targets = node.target.elts if isinstance(node.target, (ast.Tuple, ast.List)) else [node.target]
    names = [target.id for target in targets if isinstance(target, ast.Name)]
    if len(names) != len(targets):
        raise QuadrantsSyntaxError("the targets of a loop must be names")
    for name in names:
        if not may_shadow and name != "_" and frame.scope_of(name) is not None:
            raise QuadrantsSyntaxError(f"'{name}' is already a variable here; give the loop another name for its index")
    config, frame.trace.next_loop = frame.trace.next_loop, LoopConfig()
    frame.locate(node.lineno)
    bounds = [[expr.native(bound) for bound in axis] for axis in ranges]
    if frame.stepper:
        return frame.stepper.count(names, bounds, config.is_serial, arrange)
    is_parallel = frame.builder.depth == 0 and not config.is_serial
    if frame.builder.depth == 0:
        frame.trace.block_dim = (config.block_dim or frame.trace.config.default_gpu_block_dim) if is_parallel else 1
    values = arrange([Expr(index) for index in frame.builder.begin_for(bounds, is_parallel)])
    if is_parallel and config.block_dim is not None:
        frame.builder.set_block_dim(config.block_dim)
    if len(values) != len(names):
        raise QuadrantsSyntaxError(
            f"this loop gives {len(values)} values at a time, but has {len(names)} targets; "
            "qd.grouped gives indices as one vector"
        )
    with frame.scope():
        for name, value in zip(names, values, strict=True):
            frame.scopes[-1][name] = frame.copy_in(name, value)
        _runtime_body(frame, node)


def _loop_over(frame: Frame, node: ast.For, source: Any) -> None:
    is_grouped = isinstance(source, grouped)
    box = source.indices if is_grouped else source
    if isinstance(box, Container):
        box = array_of(frame, box)
    if over_array := isinstance(box, (TracedArray, SNode)):
        # Upstream allows one under an `if` whose condition folds to a constant, so only loops are refused.
        if any(not loop.is_static for each in frame.trace.frames for loop in each.loops):
            raise QuadrantsSyntaxError(
                "a loop over a field or ndarray cannot be inside a run-time loop; use qd.ndrange(*a.shape)"
            )
        box = box.indices() if isinstance(box, TracedArray) else box._indices()
    if not isinstance(box, ndrange):
        raise QuadrantsTypeError(
            f"cannot loop over {type(box).__name__} at run time; use range, qd.ndrange, a field or an ndarray, "
            "or unroll the loop with qd.static"
        )

    def arrange(indices: list[Expr]) -> Any:
        ordered = box.in_declared_order(indices)
        return [expr.assemble((len(ordered),), ordered) if ordered else ()] if is_grouped else ordered

    _runtime_for(frame, node, [box.bounds[axis] for axis in box.axes], arrange, not over_array)


def _iterable(frame: Frame, node: ast.expr) -> Any:
    value = frame.visit(node)
    return value if isinstance(value, Container) else frame.trace.read(value)


@handles(ast.For)
def _for(frame: Frame, node: ast.For) -> Flow | None:
    if node.orelse:
        raise QuadrantsSyntaxError("a loop cannot have an `else` inside a kernel")
    source = node.iter
    while isinstance(source, ast.IfExp):
        if isinstance(condition := frame.value(source.test), Expr):
            raise QuadrantsSyntaxError("the choice of what to loop over must be static")
        source = source.body if condition else source.orelse
    if is_static(frame, source):
        return _static_for(frame, node, frame.trace.refer(frame.visit(source)))
    if isinstance(source, ast.Call) and calls(frame, source, range):
        bounds = tuple(expand(frame, source.args))
        if not 1 <= len(bounds) <= 3 or source.keywords:
            raise QuadrantsSyntaxError("range takes one to three positional arguments")
        _runtime_for(frame, node, [(0, *bounds) if len(bounds) == 1 else bounds], list, False)
    elif isinstance(items := _iterable(frame, source), range):
        _runtime_for(frame, node, [(items.start, items.stop, items.step)], list, False)
    else:
        _loop_over(frame, node, items)
    return None


@handles(ast.While)
def _while(frame: Frame, node: ast.While) -> Flow | None:
    if node.orelse:
        raise QuadrantsSyntaxError("a loop cannot have an `else` inside a kernel")
    if stages.is_do_while(frame, node.test):
        stages.do_while(frame, node)
        return None
    builder = frame.builder
    builder.begin_loop()
    with frame.scope():
        condition = condition_of(frame, node.test)
        endless = isinstance(condition, int) and bool(condition)
        if not endless:
            builder.begin_if(condition)
            builder.begin_else()
            builder.break_loop()
            builder.end()
        loop = _runtime_body(frame, node)
    return Flow.LEFT if endless and not loop.has_break and frame.returns else None


@handles(ast.Break, ast.Continue)
def _jump(frame: Frame, node: ast.Break | ast.Continue) -> Flow:
    loop, is_break = frame.loops[-1], isinstance(node, ast.Break)
    if loop.is_static:
        if frame.nesting != loop.nesting:
            raise QuadrantsSyntaxError("in a static loop, `break` and `continue` need a static condition")
        return Flow.BREAK if is_break else Flow.CONTINUE
    loop.has_break |= is_break
    if is_break:
        frame.builder.break_loop()
    else:
        frame.builder.continue_loop()
    return Flow.LEFT


def _comprehend(frame: Frame, generators: list[ast.comprehension]) -> Iterator[None]:
    """Yield once for each combination, with its names bound."""
    if not generators:
        yield
        return
    for item in _unrolled(frame, frame.value(generators[0].iter)):
        with frame.scope():
            _bind_static(frame, generators[0].target, item)
            if all(frame.value(condition) for condition in generators[0].ifs):
                yield from _comprehend(frame, generators[1:])


@handles(ast.ListComp)
def _list_comprehension(frame: Frame, node: ast.ListComp) -> list[Any]:
    return [frame.value(node.elt) for _ in _comprehend(frame, node.generators)]


@handles(ast.DictComp)
def _dict_comprehension(frame: Frame, node: ast.DictComp) -> dict[Any, Any]:
    return {frame.value(node.key): frame.value(node.value) for _ in _comprehend(frame, node.generators)}
