"""What a fused function sees in the place of an array."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

import quadrants
from quadrants.fusion import recording, symbols
from quadrants.fusion.element_types import ElementType
from quadrants.fusion.recording import Recorded
from quadrants.lang.exception import QuadrantsIndexError, QuadrantsTypeError
from quadrants.types.scalars import BY_CODE, DataType, is_real

_OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "pow", "matmul": "matmul", "and": "bitwise_and", "or": "bitwise_or",
    "xor": "bitwise_xor", "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift",
}  # fmt: skip
_ONE_WAY = {
    "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal",
    "neg": "negative", "pos": "positive", "abs": "abs", "invert": "bitwise_invert",
}  # fmt: skip
# Where NumPy's names differ from the standard's.
_NUMPY_NAMES = {
    "absolute": "abs", "power": "pow", "invert": "bitwise_invert", "rint": "round", "conjugate": "conj",
    "amax": "max", "amin": "min", "left_shift": "bitwise_left_shift", "right_shift": "bitwise_right_shift",
}  # fmt: skip
_NUMPY_OPTIONS = {"ddof": "correction", "a_min": "min", "a_max": "max"}


def _in_numpys_terms(name: str, /, *args: Any, **options: Any) -> Any:
    return getattr(quadrants.ops, name)(*args, **{_NUMPY_OPTIONS.get(key, key): each for key, each in options.items()})


class Placeholder(Recorded):
    """An array with a type and a shape, but no elements yet."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, node: int, is_shared: bool = False) -> None:
        self._recording, self._id = recording.current(), node
        self._is_shared = is_shared  # in NumPy, an update in place would show in another array

    def _view(self, node: int) -> Placeholder:
        self._is_shared = True
        return Placeholder(node, is_shared=True)

    def _node(self) -> int:
        self._graph()
        return self._id

    @property
    def _type(self) -> DataType:
        return BY_CODE[self._recording.graph.type_of(self._id)]

    @property
    def dtype(self) -> ElementType:
        return ElementType(self._type)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(symbols.number(self._recording, extent) for extent in self._recording.graph.shape_of(self._id))

    @property
    def ndim(self) -> int:
        return len(self._recording.graph.shape_of(self._id))

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:
        return quadrants.ops.permute_dims(self, tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Any:
        return quadrants.ops.matrix_transpose(self)

    def __repr__(self) -> str:
        return f"<placeholder for {self._recording.graph.describe(self._id)}>"

    def __len__(self) -> int:
        if self.ndim == 0:
            raise QuadrantsTypeError("an array with no axes has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Placeholder]:
        return (self[index] for index in range(len(self)))

    def _lacks_elements(self, *args: Any, **options: Any) -> NoReturn:
        raise QuadrantsTypeError(
            "the elements of an array are not known while a fused function is recorded, so Python and other libraries "
            "cannot use them; use qd.ops, and qd.ops.where in the place of `if`"
        )

    __bool__ = __int__ = __float__ = __array__ = item = tolist = _lacks_elements

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise QuadrantsTypeError("a fused function cannot assign to elements; use qd.ops.where")

    def _update(self, name: str, other: Any) -> Any:
        if self.ndim == 0 and not self._is_shared:
            return NotImplemented  # It stands for a scalar, which is immutable.
        if self._is_shared:
            raise QuadrantsTypeError(
                "a fused function cannot change an argument, or an array with views; write `x = x + y` for `x += y`"
            )
        result = getattr(quadrants.ops, name)(self, other)
        if is_real(result._type) and not is_real(self._type):
            raise QuadrantsTypeError(f"{self._graph().describe(self._id)} cannot hold a result of {result._type}")
        self._id = quadrants.ops.broadcast_to(result.astype(self._type), self.shape)._node()
        return self

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return quadrants.ops

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = _NUMPY_NAMES.get(ufunc.__name__, ufunc.__name__.replace("arc", "a"))
        if method != "__call__" or options or name not in quadrants.ops.__all__:
            raise QuadrantsTypeError(f"a fused function cannot call np.{ufunc.__name__} in this way; use qd.ops")
        return getattr(quadrants.ops, name)(*inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = _NUMPY_NAMES.get(function.__name__, function.__name__)
        if name in ("shape", "ndim"):
            return getattr(args[0], name)
        if name == "transpose":
            return args[0].transpose(*args[1:], *options.values())
        if name not in quadrants.ops.__all__:
            raise QuadrantsTypeError(f"a fused function cannot call np.{function.__name__}, which qd.ops lacks")
        return _in_numpys_terms(name, *args, **options)

    def transpose(self, *axes: Any) -> Any:
        order = axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes
        return self.T if order is None or len(order) == 0 else quadrants.ops.permute_dims(self, order)

    def __getitem__(self, key: Any) -> Placeholder:
        graph, node, keys = self._graph(), self._id, list(key) if isinstance(key, tuple) else [key]
        ellipses = [position for position, each in enumerate(keys) if each is Ellipsis]
        indexed = sum(each is not None for each in keys) - len(ellipses)
        if indexed > self.ndim or len(ellipses) > 1:
            raise QuadrantsIndexError(f"these are too many indices for {graph.describe(node)}")
        if ellipses:
            keys[ellipses[0] : ellipses[0] + 1] = [slice(None)] * (self.ndim - indexed)
        axis = 0
        for each in keys:
            if each is None:
                node = graph.expand_dims(node, axis)
            elif isinstance(each, slice):
                start, stop = (
                    0 if end is None else symbols.host_integer(end, "a slice's bound")
                    for end in (each.start, each.stop)
                )
                step = 1 if each.step is None else graph.pin(symbols.host_integer(each.step, "a slice's step"))
                node = graph.slice(node, axis, start, stop, step)
            else:
                index = symbols.host_integer(each, "an index that is no slice, None or ...")
                node = graph.drop_axes(graph.take(node, axis, index), [axis])
                axis -= 1
            axis += 1
        return self._view(node)

    def reshape(self, *shape: Any) -> Any:
        return quadrants.ops.reshape(self, shape[0] if len(shape) == 1 else shape)


def _add_methods() -> None:
    def forward(name: str) -> Callable[..., Any]:
        return lambda *args, **options: _in_numpys_terms(name, *args, **options)

    def reflected(name: str) -> Callable[..., Any]:
        return lambda self, other: getattr(quadrants.ops, name)(other, self)

    def in_place(name: str) -> Callable[..., Any]:
        return lambda self, other: self._update(name, other)

    for operator, name in _OPERATORS.items():
        setattr(Placeholder, f"__{operator}__", forward(name))
        setattr(Placeholder, f"__r{operator}__", reflected(name))
        setattr(Placeholder, f"__i{operator}__", in_place(name))
    for operator, name in _ONE_WAY.items():
        setattr(Placeholder, f"__{operator}__", forward(name))
    for name in ("astype", "clip", "copy", "sum", "prod", "mean", "var", "std", "min", "max", "any", "all", "squeeze"):
        setattr(Placeholder, name, forward(name))


_add_methods()


def as_array(value: Any) -> Placeholder:
    """A Python number becomes an array of the widest type of its kind."""
    if type(value) is Placeholder:
        return value
    owner = recording.current()
    node = owner.node_of(value)
    return Placeholder(owner.graph.cast(node, owner.graph.type_of(node)), is_shared=True)


def copied(value: Any) -> Placeholder:
    """Return an array that an update in place does not share with `value`."""
    return Placeholder(as_array(value)._node())
