"""Adds the user's lines, through each inlined call, to an error that is raised while tracing."""

from __future__ import annotations

import ast
import re

from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsRuntimeError, QuadrantsTypeError
from quadrants.lang.suggestions import did_you_mean
from quadrants.tracer.source import Source

_MAX_QUOTES = 20
# Python's own messages name classes that no user has seen.
_PLAIN_NAMES = {
    "Expr": "'run-time value'",
    "TracedArray": "'ndarray'",
    "TracedNdarray": "'ndarray'",
    "TracedView": "'BufferView'",
    "TracedStruct": "'struct'",
    "DataclassParameter": "'dataclass'",
}
_CLASS_NAME = re.compile(f"'({'|'.join(_PLAIN_NAMES)})'")


class TraceError(Exception):
    """An error on its way out of the trace. It collects the innermost node of each frame that it leaves."""

    def __init__(self, cause: Exception) -> None:
        self.cause = cause
        self.places: dict[int, tuple[Source, ast.stmt | ast.expr]] = {}  # by the depth of the frame

    def to_user_error(self) -> Exception:
        quotes = [source.quote(node) for _, (source, node) in sorted(self.places.items())]
        if len(quotes) > _MAX_QUOTES:
            quotes[_MAX_QUOTES // 2 : -_MAX_QUOTES // 2] = [f"[{len(quotes) - _MAX_QUOTES} more calls]\n"]
        cause = self.cause
        if isinstance(cause, (QuadrantsCompilationError, QuadrantsRuntimeError)):
            kind, text = type(cause), str(cause)
        elif isinstance(cause, RecursionError):
            kind, text = (
                QuadrantsCompilationError,
                "calls or expressions nest too deeply; recursion must end statically",
            )
        else:
            kind = QuadrantsTypeError if isinstance(cause, TypeError) else QuadrantsCompilationError
            text = _CLASS_NAME.sub(lambda name: _PLAIN_NAMES[name[1]], f"{type(cause).__name__}: {cause}")
            if isinstance(cause, AttributeError) and "did you mean" not in text:
                text += did_you_mean(cause.name, dir(cause.obj))
        return kind("\n" + "".join(quotes) + text)


def located(error: Exception, depth: int, source: Source, node: ast.stmt | ast.expr) -> TraceError:
    traced = error if isinstance(error, TraceError) else TraceError(error)
    traced.places.setdefault(depth, (source, node))
    return traced
