"""Writes docs/api.md from the package's signatures and docstrings."""

from __future__ import annotations

import collections
import enum
import functools
import importlib
import inspect
import re
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import quadrants as qd
from quadrants.lang.sending import find
from tools.shell import ROOT

PAGE = ROOT / "docs/api.md"
NAMESPACES = """math types ops ad aot cache profiler tools algorithms graph simt simt.block simt.grid simt.subgroup
    simt.warp""".split()
# Users meet these as the types of what they are given.
UNEXPORTED = {"A kernel": "quadrants.lang.kernel:Kernel", "A fused function": "quadrants.fusion.fused:Fused"}
# Their methods serve the rest of the package.
OPAQUE = ("FwdMode", "Tape")
# A name with no docstring, under one of these prefixes, is described with its family in that section.
FAMILIES = {
    "qd.create_event": "graphs.md#streams-and-events",
    "qd.Event": "graphs.md#streams-and-events",
    "qd.simt.Tile": "cooperation.md#tiles",
    "qd.simt.block": "cooperation.md#blocks",
    "qd.simt.subgroup": "cooperation.md#subgroups",
    "qd.simt.warp": "cooperation.md#warps",
}
HEADER = """# API reference

`./dev docs` writes this page from the package's signatures and docstrings. [language.md](language.md) has the rules of
the language, and the options of `qd.init`.
"""


class _Row(NamedTuple):
    name: str
    suffix: str  # a signature, or a list of bases or members
    text: str


def _is_ours(value: Any) -> bool:
    return (getattr(value, "__module__", None) or "").partition(".")[0] == "quadrants"


def _public(module: types.ModuleType) -> dict[str, Any]:
    def is_its_own(value: Any) -> bool:
        return isinstance(value, (int, float)) or (getattr(value, "__module__", None) or "").startswith(module.__name__)

    names = getattr(module, "__all__", None) or [
        name for name, value in vars(module).items() if name[0] != "_" and name != "annotations" and is_its_own(value)
    ]
    found = {name: getattr(module, name) for name in [*names, *["fuse"] * (module is qd)]}
    ordered = sorted(found.items(), key=lambda item: (item[0].lower(), item[0]))
    return {name: value for name, value in ordered if not inspect.ismodule(value) and name != "TYPE_CHECKING"}


def _signature(function: Any) -> str:
    """Annotations are left out: inside a kernel, nearly all of them would be `Any`."""

    class Shown(str):
        __repr__ = str.__str__

    def plain(parameter: inspect.Parameter) -> inspect.Parameter:
        default = parameter.default
        if default is not parameter.empty:
            is_named = isinstance(default, type) or inspect.isroutine(default)
            default = Shown(default.__name__ if is_named else re.sub(r"^<([\w.]+):.*", r"\1", repr(default)))
        return parameter.replace(annotation=parameter.empty, default=default)

    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return ""
    return str(inspect.Signature([plain(each) for each in parameters if each.name not in ("self", "cls")]))


def _row(name: str, suffix: str, documented: Any) -> _Row:
    text = (documented.__doc__ or "") if _is_ours(documented) else ""
    is_made_up = re.match(r"\w+\(.*\)$", text)  # by dataclass or NamedTuple
    return _Row(name, suffix, "" if is_made_up else " ".join(text.split()))


def _members(cls: type, listed_elsewhere: set[type]) -> Iterator[_Row]:
    members: dict[str, Any] = {}
    inherited = {base for other in listed_elsewhere if issubclass(cls, other) for base in other.__mro__}
    for base in reversed(cls.__mro__):
        members |= vars(base) if _is_ours(base) and base not in inherited else {}
    for name, member in sorted(members.items()):
        if name[0] == "_":
            continue
        if isinstance(member, (property, functools.cached_property)):
            yield _row(name, "", member.fget if isinstance(member, property) else member.func)
        elif callable(function := getattr(member, "__func__", member)):
            yield _row(name, _signature(function), function)


def _reference(path: str) -> str:
    links = (link for prefix, link in FAMILIES.items() if path.startswith(prefix))
    return next((f"See [{link.partition('#')[0]}]({link})." for link in links), "")


def _table(owner: str, rows: Iterable[_Row]) -> str:
    """Names that have one signature and one description share a row."""
    groups = collections.defaultdict(list)
    for name, suffix, text in rows:
        groups[suffix, text or _reference(f"{owner}.{name}")].append(name)
    lines = ["| Name | Meaning |", "|---|---|"]
    for (suffix, text), names in groups.items():
        cells = ", ".join(f"`{name}{suffix}`" for name in names), text
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


def _section(title: str, module: types.ModuleType, seen: set[type]) -> Iterator[str]:
    public, rows, constants = _public(module), [], collections.defaultdict(list)
    classes = {name: value for name, value in public.items() if isinstance(value, type) and _is_ours(value)}
    for name, value in public.items():
        if name in classes and issubclass(value, (enum.Enum, BaseException)):
            kinds = value.__members__ if issubclass(value, enum.Enum) else [each.__name__ for each in value.__bases__]
            rows.append(_row(name, f": {', '.join(kinds)}", value))
        elif name in classes or inspect.isroutine(value) or hasattr(value, "__wrapped__"):
            rows.append(_row(name, _signature(value), value))
        else:
            constants[type(value).__name__].append(f"`{name}`")
    yield f"## `{title}`\n\n{inspect.getdoc(module)}\n"
    if rows:
        yield _table(title, rows)
    if constants:
        yield "".join(f"- Of type `{kind}`: {', '.join(names)}\n" for kind, names in sorted(constants.items()))
    for name, cls in classes.items():
        others = set(classes.values()) - {cls}
        if cls not in seen and name not in OPAQUE and (members := list(_members(cls, others))):
            seen.add(cls)
            bases = "".join(f"Also all of `{key}`. " for key, base in classes.items() if base in cls.__bases__)
            path = f"{title}.{name}"
            yield f"### `{path}`\n\n" + (bases.rstrip() + "\n\n") * bool(bases) + _table(path, members)


def render() -> str:
    seen: set[type] = set()
    parts = [HEADER, *_section("qd", qd, seen)]
    for title, path in UNEXPORTED.items():
        module, _, name = path.partition(":")
        parts.append(
            f"### {title}\n\n" + _table(title, _members(getattr(importlib.import_module(module), name), set()))
        )
    for name in NAMESPACES:
        if namespace := find("quadrants", name):
            parts += _section(f"qd.{name}", namespace, seen)
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render())
