"""The statements that shape a launch: `do_while`, checkpoints, and sections that may overlap."""

from __future__ import annotations

import ast
import enum
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from quadrants import graph
from quadrants.lang import checkpoints, expr, streams
from quadrants.lang.exception import QuadrantsSyntaxError
from quadrants.storage.containers import Container
from quadrants.tracer import errors
from quadrants.tracer.arrays import TracedArray
from quadrants.tracer.expressions import array_of, calls, is_static
from quadrants.tracer.frame import Frame, handles
from quadrants.types.scalars import i32


def _is_marked(frame: Frame) -> bool:
    """Whether graphs and sections reach the IR. A derivative, and `qd.python`, take the statements in order."""
    return not (frame.trace.differentiates or frame.trace.runs_now)


def trace_body(frame: Frame, body: Sequence[ast.stmt]) -> None:
    """Trace the statements of the kernel itself."""
    if frame.source.is_graph and _is_marked(frame):
        frame.builder.make_graph()
    if frame.source.has_checkpoints:
        frame.locate(frame.source.tree.lineno)
        frame.builder.make_resumable(expr.native(frame.scopes[0].pop(checkpoints.PARAMETER)))
    frame.block(body)
    if frame.trace.has_parallel_streams and _is_marked(frame):
        frame.builder.end_stage()


def _refuse(frame: Frame, node: ast.stmt, reason: str) -> Exception:
    return errors.located(QuadrantsSyntaxError(reason), frame.index, frame.source, node)


def _jumps(statements: Sequence[ast.stmt], kinds: tuple[type, ...]) -> Iterator[ast.stmt]:
    for node in statements:
        if isinstance(node, kinds):
            yield node
        inner = (ast.Return,) if isinstance(node, (ast.For, ast.While)) else kinds
        yield from _jumps([*getattr(node, "body", ()), *getattr(node, "orelse", ())], inner)


def _trace_whole(frame: Frame, node: ast.While | ast.With, what: str) -> None:
    for jump in _jumps(node.body, (ast.Break, ast.Continue, ast.Return)):
        raise _refuse(frame, jump, f"`{type(jump).__name__.lower()}` cannot leave {what}")
    frame.block(node.body)
    frame.locate(node.lineno)


def _run_time_statements(frame: Frame, statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Look through static branches and loops, and leave out what does nothing at run time."""
    for node in statements:
        if (isinstance(node, ast.If) and is_static(frame, node.test)) or (
            isinstance(node, ast.For) and is_static(frame, node.iter)
        ):
            yield from _run_time_statements(frame, [*node.body, *node.orelse])
        elif isinstance(node, (ast.Expr, ast.Assign)):
            if not is_static(frame, node.value) and not (type(node) is ast.Expr and type(node.value) is ast.Constant):
                yield node
        elif not isinstance(node, ast.Pass):
            yield node


def _require_only(frame: Frame, statements: Sequence[ast.stmt], function: Callable[..., Any], reason: str) -> None:
    for node in _run_time_statements(frame, statements):
        if not (isinstance(node, ast.With) and calls(frame, node.items[0].context_expr, function)):
            raise _refuse(frame, node, reason)


def _require_graph(frame: Frame, what: str) -> None:
    if not frame.trace.frames[0].source.is_graph:
        raise QuadrantsSyntaxError(f"{what} needs @qd.kernel(graph=True)")


def _arguments(call: ast.Call, function: Callable[..., Any]) -> dict[str, ast.expr]:
    try:
        keywords = {str(each.arg): each.value for each in call.keywords}
        return inspect.signature(function).bind(*call.args, **keywords).arguments
    except TypeError as error:
        raise QuadrantsSyntaxError(f"{ast.unparse(call.func)}: {error}") from None


def _flag(frame: Frame, node: ast.expr) -> TracedArray:
    flag = frame.visit(node)
    flag = array_of(frame, flag) if isinstance(flag, Container) else flag
    if not isinstance(flag, TracedArray) or (flag.dtype, flag.rank, flag.element_shape) != (i32, 0, ()):
        raise QuadrantsSyntaxError(
            f"the flag '{ast.unparse(node)}' must be a whole i32 array of rank 0, such as qd.ndarray(qd.i32, ())"
        )
    return flag


def is_do_while(frame: Frame, test: ast.expr) -> bool:
    if isinstance(test, ast.Call) and getattr(test.func, "attr", None) == "graph_do_while":
        return frame.visit(test.func) is graph.do_while
    return calls(frame, test, graph.do_while)


def do_while(frame: Frame, node: ast.While) -> expr.Expr:
    """Return the flag."""
    assert isinstance(node.test, ast.Call)
    _require_graph(frame, "qd.graph.do_while")
    if frame.trace.differentiates:
        raise QuadrantsSyntaxError("a do_while cannot be differentiated; repeat the kernel from Python instead")
    flag = _flag(frame, _arguments(node.test, graph.do_while)["condition"])
    if not frame.stepper:
        frame.builder.begin_repeat()
    _trace_whole(frame, node, "a do_while; set its flag to 0")
    if not frame.stepper:
        frame.builder.end_stage(expr.native(flag[()]))
    return flag[()]


def _checkpoint(frame: Frame, node: ast.With, cp_id: ast.expr, yield_on: ast.expr) -> None:
    if not frame.trace.frames[0].source.has_checkpoints:
        raise QuadrantsSyntaxError("qd.checkpoint needs @qd.kernel(graph=True, checkpoints=True)")
    label, flag = frame.value(cp_id), _flag(frame, yield_on)
    if isinstance(label, (bool, expr.Expr)) or not hasattr(label, "__index__") or abs(operator.index(label)) >= 2**63:
        raise QuadrantsSyntaxError("a checkpoint's label must be a static 64-bit int, or a member of an IntEnum")
    for loose in _run_time_statements(frame, node.body):
        if not isinstance(loose, (ast.For, ast.While, ast.With, ast.Expr)):
            raise _refuse(frame, loose, "a checkpoint holds only loops and calls; put this in `for _ in range(1):`")
    frame.builder.begin_checkpoint(number := operator.index(label))
    frame.trace.checkpoint_labels[number] = label if isinstance(label, enum.Enum) else number
    _trace_whole(frame, node, "a checkpoint")
    frame.builder.end_stage(expr.native(flag[()]))


def _overlapping(frame: Frame, node: ast.With, begin: Callable[[], None]) -> None:
    if _is_marked(frame):
        begin()
    frame.trace.open_overlaps += 1
    _trace_whole(frame, node, "a parallel section")
    frame.trace.open_overlaps -= 1
    if _is_marked(frame):
        frame.builder.end_stage()


def _context(frame: Frame, node: ast.With) -> None:
    _require_graph(frame, "qd.graph.parallel_context")
    _require_only(frame, node.body, graph.parallel, "a parallel context holds only `with qd.graph.parallel():`")
    _overlapping(frame, node, frame.builder.begin_fork)


def _section(frame: Frame, node: ast.With) -> None:
    _require_graph(frame, "qd.graph.parallel")
    _overlapping(frame, node, frame.builder.begin_section)


def _stream(frame: Frame, node: ast.With) -> None:
    if frame.index != 0:
        raise QuadrantsSyntaxError("qd.stream_parallel cannot be used in a func")
    if frame.source.is_graph:
        raise QuadrantsSyntaxError("qd.stream_parallel cannot be used with graph=True; use qd.graph.parallel")
    if not frame.trace.has_parallel_streams:
        reason = "a kernel with `with qd.stream_parallel():` blocks can have no other statements at its top level"
        _require_only(frame, frame.source.tree.body, streams.stream_parallel, reason)
        frame.trace.has_parallel_streams = True
        if _is_marked(frame):
            frame.builder.begin_fork()
    _overlapping(frame, node, frame.builder.begin_section)


_BLOCKS: dict[Callable[..., Any], Callable[..., None]] = {
    checkpoints.checkpoint: _checkpoint,
    graph.parallel_context: _context,
    graph.parallel: _section,
    streams.stream_parallel: _stream,
}


@handles(ast.With)
def _with(frame: Frame, node: ast.With) -> None:
    call = node.items[0].context_expr
    for function, trace_block in _BLOCKS.items():
        if isinstance(call, ast.Call) and calls(frame, call, function):
            if len(node.items) > 1 or node.items[0].optional_vars:
                raise QuadrantsSyntaxError("a `with` inside a kernel takes one item, and no `as`")
            return trace_block(frame, node, **_arguments(call, function))
    raise QuadrantsSyntaxError(
        "`with` is not supported inside a kernel, except for qd.checkpoint, qd.graph.parallel_context, "
        "qd.graph.parallel and qd.stream_parallel"
    )
