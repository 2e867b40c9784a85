"""Trees of dense SNodes.

A node only describes indices. Each call of `place` allocates one array of cells, whose axes are in the order in which
the path to the node last names them. An axis that the path names twice is one axis in memory, not blocks, so each field
keeps one stride for each axis: loops over it use whole vectors, and NumPy and PyTorch can alias it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn

from quadrants.lang import expr, loops, matrix, state
from quadrants.lang.exception import QuadrantsRuntimeError, QuadrantsTypeError
from quadrants.storage import fields, pending
from quadrants.storage.allocation import MAX_RANK, Grid, checked_extents
from quadrants.storage.containers import DESTROYED, Field
from quadrants.storage.fields import ScalarField
from quadrants.types.scalars import i64

# fmt: off
__all__ = [
    "SNode", "FieldsBuilder", "root", "axes", "rescale_index", "get_addr",
    "i", "j", "k", "l", "ij", "ik", "il", "jk", "jl", "kl", "ijk", "ijl", "ikl", "jkl", "ijkl",
    "is_active", "activate", "deactivate", "deactivate_all_snodes", "no_activate", "append", "length",
]
# fmt: on


class Axis(NamedTuple):
    number: int


def axes(*numbers: int) -> list[Axis]:
    """Name axes by number for `dense`: `qd.axes(0, 1)` is `qd.ij`."""
    if not all(0 <= operator.index(number) < MAX_RANK for number in numbers):
        raise QuadrantsRuntimeError(f"axes are numbered from 0 to {MAX_RANK - 1}, but these are {numbers}")
    return [Axis(operator.index(number)) for number in numbers]


i, j, k, l = axes(0), axes(1), axes(2), axes(3)
ij, ik, il, jk, jl, kl = i + j, i + k, i + l, j + k, j + l, k + l
ijk, ijl, ikl, jkl, ijkl = ij + k, ij + l, ik + l, jk + l, ij + kl


def _unsupported(name: str, kind: str = "sparse") -> Any:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{name} needs {kind} storage, which is not implemented; only dense SNodes are")

    refuse.__doc__ = f"Not available: it needs {kind} storage."
    return refuse


class SNode:
    """A level of a tree that lays fields out in memory. Trees start at `qd.root` or a `FieldsBuilder`."""

    def __init__(self, parent: SNode | None, dims: Iterable[tuple[int, int]] = (), leaf: Grid | None = None) -> None:
        self._parent = parent
        self._dims: list[tuple[int, int]] = [*(parent._dims if parent else ()), *dims]  # axis and extent, from the root
        self._leaf = leaf  # set in the node of one field

    def __repr__(self) -> str:
        kind = "root" if self._parent is None else "dense" if self._leaf is None else "place"
        return f"<{kind} SNode of shape {self.shape}>"

    @property
    def _root(self) -> SNode:
        return self if self._parent is None else self._parent._root

    def _grid(self, offset: Any = None) -> Grid:
        """Axes that the path never names take no index."""
        named = sorted({axis for axis, _ in self._dims})
        shape = [math.prod(extent for axis, extent in self._dims if axis == each) for each in named]
        fastest_first = list(dict.fromkeys(axis for axis, _ in reversed(self._dims)))
        return self._leaf or Grid.of(shape, map(named.index, reversed(fastest_first)), offset)

    @property
    def shape(self) -> tuple[int, ...]:
        """The extents of a field that is placed here."""
        return self._grid().shape

    def parent(self, n: int = 1) -> SNode | None:
        """Return the node `n` levels up, or None beyond the root."""
        if n < 0:
            raise ValueError(f"parent() takes a number of levels, not {n}")
        return self if n == 0 else self._parent and self._parent.parent(n - 1)

    def _indices(self) -> loops.ndrange:
        if self._parent is None:
            raise QuadrantsTypeError("cannot loop over the root of an SNode tree, which has no indices")
        grid = self._grid()
        return loops.ndrange(*grid.bounds, axes=grid.order)

    def _require_open(self, action: str) -> None:
        state.require_host(action)
        state.require_program()
        if self._leaf is not None:
            raise QuadrantsRuntimeError(f"the SNode of a field has no {action}(); use its parent()")
        if isinstance(builder := self._root, FieldsBuilder) and builder.finalized:
            raise QuadrantsRuntimeError(f"this FieldsBuilder is finalized, so it is too late for {action}()")

    def dense(self, axes: Iterable[Axis], dimensions: Any) -> SNode:
        """Add a level with these extents, or with one extent on all these axes."""
        self._require_open("dense")
        if not isinstance(axes, (list, tuple)) or not all(isinstance(axis, Axis) for axis in axes):
            raise QuadrantsTypeError(f"dense() takes axes such as qd.i, qd.ij or qd.axes(0, 1), not {axes!r}")
        extents = checked_extents(dimensions)
        extents *= len(axes) if len(extents) == 1 else 1
        if len(extents) != len(axes) or len(set(axes)) != len(axes):
            raise QuadrantsRuntimeError(f"dense() needs distinct axes with one extent each, not {axes} and {extents}")
        # Within one level, the axis with the highest number is the fastest.
        node = SNode(self, sorted(zip((axis.number for axis in axes), extents, strict=True)))
        node._grid()
        return node

    def place(self, *args: Any, offset: Any = None) -> SNode:
        """Allocate these fields, interleaved."""
        self._require_open("place")
        fields.place(_leaves_of(args), self._grid(offset), node=self)
        return self

    def _fields_below(self) -> list[Field]:
        def is_below(field: Field) -> bool:
            node: SNode | None = field.snode
            while node is not None and node is not self:
                node = node._parent
            return node is self

        live = list(state.require_program().resources)
        return [each for each in live if isinstance(each, Field) and each._storage is not None and is_below(each)]

    def _place_derivatives(self, kind: str) -> None:
        self._require_open(f"lazy_{kind}")
        for field in self._fields_below():
            derivative = getattr(field, kind)
            is_component = isinstance(field, ScalarField) and field._is_component
            if derivative is not None and derivative._storage is None and not is_component:
                fields.place([derivative], field._placed_grid(), field._arrangement, field._node)

    def lazy_grad(self) -> None:
        """Allocate the gradient of each float field below this node that has none yet."""
        self._place_derivatives("grad")

    def lazy_dual(self) -> None:
        """As `lazy_grad`, for the duals of forward mode."""
        self._place_derivatives("dual")

    def deactivate_all(self) -> None:
        """Do nothing: a dense cell is always active."""

    pointer, bitmasked, dynamic, hash = map(_unsupported, ("pointer()", "bitmasked()", "dynamic()", "hash()"))
    quant_array = _unsupported("quant_array()", "quantised")


root = SNode(None)


def _leaves_of(items: Iterable[Any]) -> list[Field]:
    leaves = []
    for item in items:
        if not isinstance(item, (Field, list, tuple)):
            hint = "; an integer field has no gradient" if item is None else ""
            raise QuadrantsTypeError(f"place() takes fields, not {type(item).__name__}{hint}")
        leaves += item._leaves() if isinstance(item, Field) else _leaves_of(item)
    return leaves


def leaf_of(field: Field) -> SNode:
    """Make the node that stands for one placed field. A field that was given a shape hangs from `qd.root`."""
    grid = field._placed_grid()
    return SNode(field._node or SNode(root, [(axis, grid.shape[axis]) for axis in grid.order]), leaf=grid)


class Lease:
    """Kernels that use a tree's fields guard on this. When it dies they are dropped, and let go of the storage."""


class FieldsBuilder(SNode):
    """The root of a tree that can be destroyed."""

    def __init__(self) -> None:
        super().__init__(None)
        self.finalized = False
        self._lease: Lease | None = Lease()
        state.require_program().resources.add(self)
        pending.add(self)

    def _unfinished(self) -> str | None:
        return None if self.finalized else "a FieldsBuilder is not finalized: call its finalize()"

    def _release(self) -> None:
        self.finalized, self._lease = True, None

    def finalize(self, raise_warning: bool = True) -> SNodeTree:
        """Close the tree to further fields, and return an object whose `destroy()` frees it."""
        self._require_open("finalize")
        self.finalized = True
        return SNodeTree(self)


class SNodeTree:
    def __init__(self, builder: FieldsBuilder) -> None:
        self._builder = builder
        self.destroyed = False

    def destroy(self) -> None:
        """Free the tree's fields. Views that NumPy or PyTorch hold stay valid."""
        state.require_host("destroy")
        with state.lock:
            if self.destroyed:
                raise QuadrantsRuntimeError("this SNode tree is already destroyed")
            self.destroyed = True
            if self._builder._lease is not None:  # or else a reset came first
                for field in self._builder._fields_below():
                    field._release(DESTROYED)
                self._builder._release()


def builder_of(field: Field) -> FieldsBuilder | None:
    return top if isinstance(top := field._node and field._node._root, FieldsBuilder) else None


def rescale_index(a: Field | SNode, b: Field | SNode, I: Any) -> Any:
    """Turn an index of `a` into the index of `b` at the same relative position."""
    if not (isinstance(a, (Field, SNode)) and isinstance(b, (Field, SNode))):
        raise QuadrantsTypeError("the first two arguments of rescale_index must be fields or SNodes")
    indices = matrix.flatten([I])
    for axis, (index, own, other) in enumerate(zip(indices, a.shape, b.shape, strict=False)):
        indices[axis] = index // (own // other) if own > other else index * (other // own)
    return matrix.Vector(indices)


def get_addr(f: Field, indices: Any) -> Any:
    """Return the address of an element on the device, as a u64. The indices are not checked."""
    trace = state.require_trace("qd.get_addr")
    if not isinstance(f, Field):
        raise QuadrantsTypeError(f"get_addr needs a field, not {type(f).__name__}")
    leaf = f._leaves()[0]
    trace.array(leaf)[indices]  # This checks their number and type, and makes the kernel keep the storage.
    storage, lowest = leaf._live_storage(), leaf._placed_grid().offset
    address = trace.pass_address(storage)
    parts, strides = matrix.flatten(() if indices is None else [indices]), storage.strides
    for index, stride, low in zip(parts, strides, lowest, strict=False):
        address += (expr.to_expr(index).cast(i64) - low) * stride
    return address


def no_activate(*args: Any) -> None:
    """Do nothing: writing to a dense cell activates nothing."""


def deactivate_all_snodes() -> None:
    """Do nothing: a dense cell is always active."""


is_active, activate, deactivate = map(_unsupported, ("qd.is_active", "qd.activate", "qd.deactivate"))
append, length = map(_unsupported, ("qd.append", "qd.length"))
