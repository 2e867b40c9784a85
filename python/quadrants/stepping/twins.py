"""The Python function that runs in the place of a kernel or func.

It has the original's name, file, lines, variables and control flow, so debuggers and tracebacks take it for that. Each
statement is a call of `_qd` with the statement's number, which runs it by the language's rules. So `x = a[i] + 1`
becomes `x, = _qd(3)`, and the twin's variables are plain copies, for whoever is looking.
"""

from __future__ import annotations

import ast
import types
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from quadrants.tracer.source import Source

RUNNER = "_qd"
_COMPREHENSIONS = (ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp)


class Statement(NamedTuple):
    node: ast.stmt
    scopes: int  # open around it
    shown: tuple[str, ...]  # the variables that it may change


def _names(node: ast.AST) -> Iterator[ast.Name]:
    if isinstance(node, ast.Name):
        yield node
    for child in ast.iter_child_nodes(node):
        for name in _names(child):
            if not (isinstance(node, _COMPREHENSIONS) and isinstance(name.ctx, ast.Store)):
                yield name


def _is_for_python_itself(node: ast.stmt) -> bool:
    """Jumps, and what starts a debugger."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        callee = node.value.func
        return getattr(callee, "id", getattr(callee, "attr", None)) in ("breakpoint", "set_trace")
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_text or isinstance(node, (ast.Break, ast.Continue, ast.Pass, ast.Import))


def _targets(names: Sequence[str]) -> ast.expr:
    return ast.Tuple([ast.Name(name, ast.Store()) for name in names], ast.Store())


class Twin:
    """Its `code` takes the parameters, the closure's variables and then the runner."""

    def __init__(self, source: Source) -> None:
        tree = source.tree
        self.statements: list[Statement] = []
        self.has_several_returns = sum(isinstance(node, ast.Return) for node in ast.walk(tree)) > 1
        self._variables = {*source.names, *(name.id for name in _names(tree) if isinstance(name.ctx, ast.Store))}
        module: Any = ast.parse(f"def {tree.name}({', '.join([*source.names, *source.cells, RUNNER])}): pass")
        definition = module.body[0]
        for node in ast.walk(definition):
            ast.copy_location(node, tree)
        definition.lineno = source.code.co_firstlineno
        definition.body = self._block(tree.body, 2)
        outer = compile(ast.fix_missing_locations(module), source.file, "exec", dont_inherit=True)
        self.code = next(constant for constant in outer.co_consts if isinstance(constant, types.CodeType))

    def _block(self, nodes: Iterable[ast.stmt], scopes: int) -> list[ast.stmt]:
        return [node if _is_for_python_itself(node) else self._statement(node, scopes) for node in nodes]

    def _changed_by(self, node: ast.stmt) -> tuple[str, ...]:
        if isinstance(node, (ast.If, ast.While, ast.With, ast.Return)):
            return ()
        parts: list[ast.AST] = [node.target] if isinstance(node, ast.For) else [node]
        # A call may take any of its arguments by reference.
        if not any(isinstance(each, (ast.Call, ast.NamedExpr)) for each in ast.walk(parts[0])):
            parts = getattr(node, "targets", None) or [getattr(node, "target", node)]
        return tuple({name.id: None for part in parts for name in _names(part) if name.id in self._variables})

    def _statement(self, node: ast.stmt, scopes: int) -> ast.stmt:
        run = ast.Call(ast.Name(RUNNER, ast.Load()), [ast.Constant(len(self.statements))], [])
        shown = self._changed_by(node)
        self.statements.append(Statement(node, scopes, shown))
        made: ast.stmt
        if isinstance(node, ast.If):
            made = ast.If(run, self._block(node.body, scopes + 1), self._block(node.orelse, scopes + 1))
        elif isinstance(node, ast.With):
            made = ast.If(run, self._block(node.body, scopes + 1), [])
        elif isinstance(node, ast.While):
            made = ast.While(run, self._block(node.body, scopes + 2), [])
        elif isinstance(node, ast.For):
            made = ast.For(_targets(shown), run, self._block(node.body, scopes + 2), [])
        elif isinstance(node, ast.Return):
            made = ast.Return(run)
        else:
            made = ast.Assign([_targets(shown)], run)
        return ast.copy_location(made, node)


_TWINS: weakref.WeakKeyDictionary[Source, Twin] = weakref.WeakKeyDictionary()


def twin_of(source: Source) -> Twin:
    return _TWINS.get(source) or _TWINS.setdefault(source, Twin(source))


def is_twin(code: types.CodeType) -> bool:
    return code.co_varnames[: code.co_argcount][-1:] == (RUNNER,)
