"""Pickling and copying containers.

A pickle is a call of `restore` on a dict of Python's own types, so it depends on no class of ours and no version of
NumPy. Every later release must read it: `restore` keeps its module and name, and a changed format gets a new version.

    version  1
    kind     "field" or "ndarray"
    type     {"dtype": "f32", "shape": (3,)}, or {"members": {name: type}, "methods": {name: function}} for a struct
    shape, order, offset
    layout   "AOS" or "SOA"
    name
    data     for each leaf in order, {"value": bytes}, with "grad" and "dual" where they have storage.
             The bytes are row-major and little-endian.
    sender   optional: the arch and the options of `qd.init`, for a process that has not called that
"""

from __future__ import annotations

from typing import Any

import numpy as np

from quadrants.lang import sending
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.storage import fields
from quadrants.storage.allocation import Grid, Layout
from quadrants.storage.containers import Container, Field
from quadrants.storage.declarations import make_field
from quadrants.storage.ndarrays import make_ndarray
from quadrants.storage.struct_fields import StructField
from quadrants.types import scalars
from quadrants.types.matrices import MatrixType
from quadrants.types.structs import StructType

VERSION = 1


def _describe_type(container: Container) -> dict[str, Any]:
    if isinstance(container, StructField):
        members = {key: _describe_type(member) for key, member in container._members.items()}
        return {"members": members, "methods": dict(container._methods)}
    return {"dtype": container._element.dtype.name, "shape": container._element.shape}


def _type_from(description: dict[str, Any]) -> Any:
    if "members" in description:
        members = {key: _type_from(member) for key, member in description["members"].items()}
        return StructType(members, description["methods"])
    dtype = getattr(scalars, description["dtype"])
    return MatrixType(description["shape"], dtype) if description["shape"] else dtype


def _leaves(container: Container) -> list[Any]:
    return container._leaves() if isinstance(container, Field) else [container]


def _parts(leaf: Container) -> dict[str, Container]:
    leaf._live_storage()
    derivatives = {"grad": leaf.grad, "dual": leaf.dual}
    return {"value": leaf, **{kind: part for kind, part in derivatives.items() if part and part._storage is not None}}


def _header(container: Container) -> dict[str, Any]:
    grid, is_field = container._placed_grid(), isinstance(container, Field)
    if any(leaf._placed_grid().bounds != grid.bounds for leaf in _leaves(container)):
        raise QuadrantsRuntimeError("the members of this struct field differ in shape or offset; copy them one by one")
    return {
        "version": VERSION,
        "kind": "field" if is_field else "ndarray",
        "type": _describe_type(container),
        **grid._asdict(),
        "layout": getattr(container, "_arrangement", Layout.AOS).name,
        "name": getattr(container, "_name", ""),
    }


def _blank(header: dict[str, Any], contents: list[dict[str, Any]]) -> tuple[Container, list[tuple[Container, Any]]]:
    """Allocate a container, and pair each of its arrays with what belongs in it."""
    kind, grid = _type_from(header["type"]), Grid.of(header["shape"], header["order"], header["offset"])
    if header["kind"] == "ndarray":
        made: Container = make_ndarray(kind, grid, needs_grad="grad" in contents[0])
    else:
        made = make_field(kind, grid, header["name"], layout=Layout[header["layout"]])
    pairs = []
    for leaf, parts in zip(_leaves(made), contents, strict=True):
        for name, content in parts.items():
            target = leaf if name == "value" else getattr(leaf, name)
            if target._storage is None:
                fields.place([target], grid, leaf._arrangement)
            pairs.append((target, content))
    return made, pairs


def record_of(container: Container) -> dict[str, Any]:
    data = [
        {name: part._host("pickling").elements().tobytes() for name, part in _parts(leaf).items()}
        for leaf in _leaves(container)
    ]
    return {**_header(container), "data": data, "sender": sending.settings()}


def restore(record: dict[str, Any]) -> Container:
    if record["version"] > VERSION:
        raise QuadrantsRuntimeError(
            f"this pickle has format {record['version']}, and this release of Quadrants reads up to {VERSION}"
        )
    sending.start_like(record.get("sender"))
    made, pairs = _blank(record, record["data"])
    for target, data in pairs:
        target.from_numpy(np.frombuffer(data, target.dtype.numpy).reshape(target.shape + target.element_shape))
    return made


def duplicate(container: Container) -> Container:
    """Return what unpickling would, without leaving the device."""
    contents = [_parts(leaf) for leaf in _leaves(container)]
    made, pairs = _blank(_header(container), contents)
    for target, source in pairs:
        target.copy_from(source)
    return made
