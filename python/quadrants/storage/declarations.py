"""`qd.field`, for every type of element."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError, QuadrantsSyntaxError
from quadrants.lang.suggestions import suggests_keywords
from quadrants.storage import fields, pending, struct_fields
from quadrants.storage.allocation import Grid, Layout
from quadrants.storage.containers import Field
from quadrants.storage.struct_fields import StructField
from quadrants.types.structs import StructType


def make_field(
    dtype: Any,
    grid: Grid | None,
    name: str = "",
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
) -> Field:
    state.require_host("creating a field")
    if not isinstance(layout, Layout):
        raise TypeError(f"layout must be qd.Layout.AOS or qd.Layout.SOA, not {layout!r}")
    made = struct_fields.declare(dtype, name)
    groups = [leaves := made._leaves()]
    for kind in ["grad"] * bool(needs_grad) + ["dual"] * bool(needs_dual):
        for leaf in leaves:
            if leaf.grad is None:
                raise QuadrantsRuntimeError(f"needs_{kind}=True is for floats, not {leaf.dtype}")
        groups.append([getattr(leaf, kind) for leaf in leaves])
    for group in groups:
        if grid is None:
            for leaf in group:
                pending.add(leaf)
        elif isinstance(made, StructField) and layout is Layout.SOA:
            for leaf in group:
                fields.place([leaf], grid)
        else:
            fields.place(group, grid, layout)
    made._arrangement = layout
    return made


@suggests_keywords
def field(
    dtype: Any,
    shape: Any = None,
    order: str | None = None,
    name: str = "",
    offset: Any = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
) -> Field:
    """Allocate a field, or without a shape declare one for an SNode to place.

    `order` lists the axes, such as "ji", from the outermost in memory to the innermost. `offset` is the lowest index.
    """
    if shape is None and (order is not None or offset is not None):
        raise QuadrantsSyntaxError(f"a field with an {'offset' if order is None else 'order'} needs a shape")
    axes = None if order is None else [ord(letter) - ord("i") for letter in order]
    grid = None if shape is None else Grid.of(shape, axes, offset)
    if grid is not None and sorted(grid.order) != list(range(rank := len(grid.shape))):
        raise QuadrantsSyntaxError(f"order must name each of the {rank} axes once, from i on, but is {order!r}")
    return make_field(dtype, grid, name, needs_grad, needs_dual, layout)


def struct_field(
    members: Mapping[str, Any],
    methods: Mapping[str, Any] | None = None,
    shape: Any = None,
    name: str = "<Struct>",
    offset: Any = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
) -> Field:
    return field(StructType(members, methods), shape, None, name, offset, needs_grad, needs_dual, layout)
