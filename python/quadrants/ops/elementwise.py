"""Elementwise operations that are one scalar operator, or a few exact ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from quadrants.fusion import recording
from quadrants.fusion.fused import operation
from quadrants.fusion.placeholder import Placeholder, as_array, copied
from quadrants.fusion.symbols import Symbol
from quadrants.ops.types import astype, full_like, promoted
from quadrants.types.scalars import is_real, u1

# fmt: off
__all__ = [
    "abs", "acos", "add", "asin", "atan2", "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "ceil", "clamp", "clip", "conj", "copysign", "cos", "divide", "equal", "exp",
    "floor", "floor_divide", "greater", "greater_equal", "imag", "isfinite", "isinf", "isnan", "less", "less_equal",
    "log", "log2", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "multiply",
    "negative", "not_equal", "positive", "pow", "real", "reciprocal", "remainder", "round", "rsqrt", "sign", "signbit",
    "sin", "sqrt", "square", "subtract", "tan", "tanh", "trunc", "where",
]
# fmt: on

# These are far quicker as constants than as arguments.
_QUICK_EXPONENTS: tuple[Any, ...] = (2, 0.5)


def apply(name: str, *operands: Any) -> Any:
    owner = recording.current()
    return Placeholder(owner.graph.elementwise(name, [owner.node_of(each) for each in operands]))


def _named(name: str, function: Any) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{name}` of the Python array API standard."
    return operation(function)


def _unary(name: str) -> Any:
    return _named(name, lambda x, /: apply(name, x))


def _binary(name: str) -> Any:
    return _named(name, lambda x1, x2, /: apply(name, x1, x2))


def _fallible(name: str, x1: Any, x2: Any) -> Any:
    with recording.current().located():
        return apply(name, x1, x2)


negative, abs, bitwise_invert, logical_not = map(_unary, ("negative", "abs", "bitwise_invert", "logical_not"))
sqrt, rsqrt, exp, log, log2, tanh = map(_unary, ("sqrt", "rsqrt", "exp", "log", "log2", "tanh"))
sin, cos, tan, asin, acos = map(_unary, ("sin", "cos", "tan", "asin", "acos"))
add, subtract, multiply, divide = map(_binary, ("add", "subtract", "multiply", "divide"))
minimum, maximum, atan2, copysign = map(_binary, ("minimum", "maximum", "atan2", "copysign"))
equal, not_equal, less, less_equal = map(_binary, ("equal", "not_equal", "less", "less_equal"))
greater, greater_equal = map(_binary, ("greater", "greater_equal"))
bitwise_and, bitwise_or, bitwise_xor = map(_binary, ("bitwise_and", "bitwise_or", "bitwise_xor"))
bitwise_left_shift, bitwise_right_shift = map(_binary, ("bitwise_left_shift", "bitwise_right_shift"))
logical_and, logical_or, logical_xor = map(_binary, ("logical_and", "logical_or", "logical_xor"))
positive, conj, real = (_named(name, lambda x, /: copied(x)) for name in ("positive", "conj", "real"))


@operation
def floor_divide(x1: Any, x2: Any, /) -> Any:
    """An integer division by zero raises."""
    return _fallible("floor_divide", x1, x2)


@operation
def remainder(x1: Any, x2: Any, /) -> Any:
    """With the sign of `x2`. An integer division by zero raises."""
    return _fallible("remainder", x1, x2)


@operation
def pow(x1: Any, x2: Any, /) -> Any:
    """An integer to a negative power raises."""
    if type(x2) is Symbol and any(x2 == each for each in _QUICK_EXPONENTS):
        x2 = x2._pinned()
    return _fallible("pow", x1, x2)


@operation
def where(condition: Any, x1: Any, x2: Any, /) -> Any:
    """Choose `x1` where `condition` holds. An integer division in the arm that is not chosen cannot raise."""
    owner = recording.current()
    return Placeholder(owner.graph.where(*map(owner.node_of, (condition, x1, x2))))


@operation
def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """`minimum(maximum(x, min), max)`, in the common type of all three. NaN in any of them gives NaN."""
    x = as_array(x)
    bounds = {maximum: min, minimum: max}
    typed = [each for each in bounds.values() if each is not None and not isinstance(each, int)]
    if not is_real(dtype := promoted("clip", x, *typed)[0]._type) and dtype is not u1:
        # A Python integer that lies beyond the type bounds nothing.
        limits = np.iinfo(dtype.numpy)
        bounds[maximum] = None if isinstance(min, int) and min <= limits.min else min
        bounds[minimum] = None if isinstance(max, int) and max >= limits.max else max
    bounds = {step: bound for step, bound in bounds.items() if bound is not None}
    x, *values = promoted("clip", x, *bounds.values())
    for step, bound in zip(bounds, values, strict=True):
        x = step(x, bound)
    return x


clamp = clip


@operation
def square(x: Any, /) -> Any:
    """`x * x`, in the type of `x`."""
    return multiply(x, x)


@operation
def reciprocal(x: Any, /) -> Any:
    """`1 / x`, which is a float for integers too."""
    return divide(1, x)


@operation
def imag(x: Any, /) -> Any:
    """Zeros, since there are no complex types."""
    return full_like(x, 0)


@operation
def floor(x: Any, /) -> Any:
    """Round down. Integers keep their type."""
    return apply("floor", x) if is_real((x := copied(x))._type) else x


@operation
def ceil(x: Any, /) -> Any:
    """Round up. Integers keep their type."""
    return apply("ceil", x) if is_real((x := copied(x))._type) else x


@operation
def trunc(x: Any, /) -> Any:
    """Round towards zero. Integers keep their type."""
    return copysign(floor(abs(x)), x) if is_real((x := copied(x))._type) else x


@operation
def round(x: Any, /) -> Any:
    """To the nearest integer, and halves to the even one."""
    if not is_real((x := copied(x))._type):
        return x
    away = apply("round_away", x)
    return where(abs(away - x) == 0.5, 2 * apply("round_away", x * 0.5), away)


@operation
def sign(x: Any, /) -> Any:
    """-1, 0 or 1 in the type of `x`, and NaN for NaN."""
    if (x := as_array(x))._type is u1:
        return copied(x)
    return where(isnan(x), x, astype(x > 0, x._type) - astype(x < 0, x._type))


@operation
def signbit(x: Any, /) -> Any:
    """Whether the sign bit is set, as it is for -0.0."""
    return copysign(1, x) < 0 if is_real((x := copied(x))._type) else x < 0


@operation
def isnan(x: Any, /) -> Any:
    """True where `x` is NaN, and so never for integers."""
    return not_equal(x, x)


@operation
def isinf(x: Any, /) -> Any:
    """True for infinities of either sign."""
    return abs(x) == np.inf


@operation
def isfinite(x: Any, /) -> Any:
    """True where `x` is neither infinite nor NaN."""
    return abs(x) < np.inf
