"""The source, signature and annotations of a kernel or func."""

from __future__ import annotations
import __future__

import ast
import contextlib
import functools
import inspect
import io
import linecache
import os
import sys
import time
import types
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError
from quadrants.lang.suggestions import did_you_mean

# The attribute in which a function that was pickled by value has the name and the lines of its file.
CARRIED_FILE = "_qd_file"

_STARTED = time.time()
_TIMED_CELL_FILES = ("<timed exec>", "<magic-timeit>")


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


@functools.lru_cache(maxsize=8)
def _compiled(text: str) -> frozenset[types.CodeType]:
    try:
        return frozenset(map(_essence, _nested(compile(text, "", "exec", dont_inherit=True))))
    except (SyntaxError, ValueError):
        return frozenset()


def _essence(code: types.CodeType) -> types.CodeType:
    """Drop the flags that come from the surroundings of a definition, such as an earlier cell."""
    constants = tuple(_essence(each) if isinstance(each, types.CodeType) else each for each in code.co_consts)
    flags = code.co_flags & ~(inspect.CO_NESTED | __future__.annotations.compiler_flag)
    return code.replace(co_flags=flags, co_consts=constants)


def _timed_cells(shell: Any) -> Iterator[str]:
    """Yield the cells that IPython has run under `%%time` or `%%timeit`, newest first. It keeps no lines for them."""
    frame = sys._getframe().f_back
    while frame is not None:
        if frame.f_globals.get("__name__") == "IPython.core.magics.execution" and frame.f_locals.get("cell"):
            yield frame.f_locals["cell"]
        frame = frame.f_back
    for cell in reversed(shell.history_manager.input_hist_raw):
        if cell.lstrip().startswith("%%time"):
            yield cell.lstrip().partition("\n")[2]


def _lines_of(function: types.FunctionType) -> list[str]:
    code = function.__code__
    ipython = sys.modules.get("IPython") if code.co_filename in _TIMED_CELL_FILES else None
    shell = ipython and ipython.get_ipython()
    if shell is None:
        linecache.checkcache(code.co_filename)
        return linecache.getlines(code.co_filename, function.__globals__)
    texts = (text for text in map(shell.transform_cell, _timed_cells(shell)) if _essence(code) in _compiled(text))
    return io.StringIO(next(texts, "")).readlines()


def _columns(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


class Source:
    # A kernel's options.
    is_graph = False
    has_checkpoints = False

    def __init__(self, function: Callable[..., Any]) -> None:
        if not isinstance(function, types.FunctionType) or function.__name__ == "<lambda>":
            raise QuadrantsSyntaxError(f"only a function defined with `def` can be a kernel or func, not {function!r}")
        self.function = function
        self.code = code = function.__code__
        self.name = code.co_name
        self.file = code.co_filename.encode(errors="backslashreplace").decode()  # Native code takes only UTF-8.
        if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS) or code.co_kwonlyargcount:
            raise QuadrantsSyntaxError(
                f"{self.heading()}kernels and funcs cannot take *args, **kwargs or keyword-only parameters"
            )
        self.names = code.co_varnames[: code.co_argcount]
        self.cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        self.is_library = function.__globals__.get("__name__", "").partition(".")[0] == "quadrants"
        # Read now, because the file may have been edited by the time of the first call.
        self.file, carried = vars(function).get(CARRIED_FILE, (self.file, None))
        self.lines: list[str] = carried or _lines_of(function)
        # A notebook's cell has no time. Its debugger may write it to a file, which does not compile as the cell did.
        self._is_from_file = not carried and linecache.cache.get(code.co_filename, ())[1:2] != (None,)
        self._annotations = dict(function.__annotations__)
        if any(isinstance(annotation, str) for annotation in self._annotations.values()):
            self._evaluate_annotations(self._defining_locals(), strict=False)

    def heading(self, line: int | None = None) -> str:
        return f'File "{self.file}", line {line or self.code.co_firstlineno}, in {self.name}:\n'

    def _defining_locals(self) -> Mapping[str, Any]:
        """Return the variables around the `def`, which string annotations may name."""
        found: dict[str, Any] = {}
        code, frame = self.code, sys._getframe().f_back
        while frame is not None:
            if any(constant is code for constant in frame.f_code.co_consts):
                found, code = {**frame.f_locals, **found}, frame.f_code
            frame = frame.f_back
        return found

    def _evaluate_annotations(self, local_names: Mapping[str, Any], strict: bool) -> None:
        for name, annotation in self._annotations.items():
            try:
                while isinstance(annotation, str):
                    annotation = eval(annotation, self.function.__globals__, local_names)
                self._annotations[name] = annotation
            except Exception as error:
                if strict:
                    raise QuadrantsSyntaxError(
                        f"{self.heading()}cannot evaluate the annotation {annotation}: {error}"
                    ) from None

    @functools.cached_property
    def annotations(self) -> dict[str, Any]:
        self._evaluate_annotations({}, strict=True)
        return {name: annotation for name, annotation in self._annotations.items() if annotation not in (Any, None)}

    @functools.cached_property
    def class_name(self) -> str | None:
        """The class that this is a method of."""
        outer = self.function.__qualname__.split(".")[:-1]
        return outer[-1] if outer and outer[-1] != "<locals>" else None

    def mangle(self, name: str) -> str:
        is_private = name.startswith("__") and not name.endswith("__")
        return f"_{self.class_name.lstrip('_')}{name}" if is_private and self.class_name else name

    def was_edited(self) -> bool:
        """Whether the lines are not those that Python compiled, as when an inner `def` runs after an edit."""
        path = self.code.co_filename
        if not self._is_from_file or not os.path.isfile(path) or os.path.getmtime(path) < _STARTED:
            return False
        # pytest rewrites assertions, with names that no source can have, and then the code cannot be compared.
        is_comparable = all(map(str.isidentifier, self.code.co_names))
        return is_comparable and _essence(self.code) not in _compiled("".join(self.lines))

    @functools.cached_property
    def tree(self) -> ast.FunctionDef:
        """The definition, with the file's own line and column numbers."""
        if self.was_edited():
            raise QuadrantsCompilationError(f"{self.file} changed after it was imported; reload it to use {self.name}")
        node = self._parse_definition()
        if not isinstance(node, ast.FunctionDef) or node.name != self.name:
            raise QuadrantsCompilationError(
                f"Python cannot supply the source of {self.name} from {self.file}; define kernels and funcs in a file "
                "or a notebook, not at the interactive prompt or with exec()"
            )
        return node

    def _parse_definition(self) -> ast.stmt | None:
        """Parse up to the first dedented line that ends a statement. `inspect.getblock` is slow to start."""
        first, lines = self.code.co_firstlineno, self.lines
        indent = _indent(lines[first - 1]) if first <= len(lines) else 0
        # A wrapper keeps columns and multi-line strings as they are, which dedenting would not.
        head = "\n" * (first - 2) + "if 1:\n" if indent else "\n" * (first - 1)
        for end in range(max(line or first for _, _, line in self.code.co_lines()), len(lines) + 1):
            if end == len(lines) or (_indent(lines[end]) <= indent and lines[end].strip()[:1] not in ("", "#")):
                with contextlib.suppress(SyntaxError, IndexError):
                    node = ast.parse(head + "".join(lines[first - 1 : end])).body[0]
                    return node.body[0] if isinstance(node, ast.If) else node
        return None

    def quote(self, node: ast.stmt | ast.expr) -> str:
        """Return the node's first line, with carets under the node."""
        line = self.lines[node.lineno - 1].rstrip().encode()  # Columns count UTF-8 bytes.
        end = node.end_col_offset if node.end_lineno == node.lineno else len(line)
        left, right = (_columns(line[:stop].decode().lstrip().expandtabs()) for stop in (node.col_offset, end))
        text = line.decode().lstrip().expandtabs()
        return f"{self.heading(node.lineno)}    {text}\n    {' ' * left}{'^' * max(right - left, 1)}\n"

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[Any]:
        """Return one argument for each parameter."""
        if not kwargs and len(args) == len(self.names):
            return args
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            unknown = next((name for name in kwargs if name not in self.names), None)
            cause = error if unknown is None else f"got an unexpected keyword argument '{unknown}'"
            hint = did_you_mean(unknown, self.names)
            raise QuadrantsSyntaxError(f"{self.name}({', '.join(self.names)}): {cause}{hint}") from None
        bound.apply_defaults()
        return bound.args

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function, follow_wrapped=False)
