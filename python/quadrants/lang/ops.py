"""The language's functions. Each works per element, on run-time values and on host numbers and vectors."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from quadrants.lang import expr, host_math, matrix, state
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.lang.matrix import Matrix, Vector, from_numpy
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import f32, f64, i32, i64, is_real, resolve

# fmt: off
__all__ = [
    "abs", "acos", "asin", "atan2", "ceil", "cos", "exp", "floor", "frexp", "log", "max", "maximum", "min", "minimum",
    "pow", "round", "rsqrt", "sin", "sqrt", "tan", "tanh",
    "bit_cast", "bit_shr", "cast", "one", "random", "raw_div", "raw_mod", "select", "zero",
    "static", "static_assert", "static_print", "assume_in_range", "block_local", "cache_read_only", "mesh_local",
]
# fmt: on


def apply(name: str, *operands: Any) -> Any:
    """Apply an operator. On the host, NumPy arrays give a NumPy array."""
    result = matrix.apply(name, *operands)
    if isinstance(result, Matrix) and state.thread.trace is None:
        if np.ndarray in (kinds := set(map(type, operands))) and not kinds & {Matrix, Vector}:
            return result.entries
    return result


def _named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    return function


def _unary(name: str) -> Callable[..., Any]:
    return _named(name, lambda x: apply(name, x))


def _binary(name: str, operator: str | None = None) -> Callable[..., Any]:
    return _named(name, lambda x1, x2: apply(operator or name, x1, x2))


def _variadic(name: str) -> Callable[..., Any]:
    def function(*operands: Any) -> Any:
        if not operands:
            raise QuadrantsSyntaxError(f"{name} needs at least one operand")
        return functools.reduce(functools.partial(apply, name), operands)

    return _named(name, function)


def _rounding(name: str) -> Callable[..., Any]:
    def function(x: Any, dtype: Any = None) -> Any:
        whole = apply(name, x)
        return whole if dtype is None else cast(whole, dtype)

    return _named(name, function)


sin = _unary("sin")
cos = _unary("cos")
tan = _unary("tan")
asin = _unary("asin")
acos = _unary("acos")
atan2 = _binary("atan2")
tanh = _unary("tanh")
exp = _unary("exp")
log = _unary("log")
log2 = _unary("log2")
sqrt = _unary("sqrt")
rsqrt = _unary("rsqrt")
abs = _unary("abs")
raw_div = _binary("raw_div", "quot")
raw_mod = _binary("raw_mod", "rem")
bit_shr = _binary("bit_shr")
popcnt = _unary("popcnt")
clz = _unary("clz")
ffs = _unary("ffs")
min: Callable[..., Any] = _variadic("min")
max: Callable[..., Any] = _variadic("max")
minimum = _variadic("minimum")
maximum = _variadic("maximum")
floor = _rounding("floor")
ceil = _rounding("ceil")
round = _rounding("round")
min.__doc__ = max.__doc__ = "A NaN operand is skipped."
minimum.__doc__ = maximum.__doc__ = "A NaN operand gives NaN."
floor.__doc__ = ceil.__doc__ = "The result is a float, unless `dtype` is given."
round.__doc__ = "Ties go away from zero. The result is a float, unless `dtype` is given."
raw_div.__doc__ = raw_mod.__doc__ = "As in C, the quotient of integers is truncated towards zero."
bit_shr.__doc__ = "Shift right, filling with zeros whatever the sign."


def pow(base: Any, exponent: Any) -> Any:
    return apply("pow", base, exponent)


def select(cond: Any, x1: Any, x2: Any) -> Any:
    """Choose `x1` where `cond` holds and `x2` elsewhere. Both are evaluated."""
    return apply("select", cond, x1, x2)


def cast(obj: Any, dtype: Any) -> Any:
    """Convert each element. Floats truncate and saturate, and NaN gives 0."""
    dtype = resolve(dtype.element if isinstance(dtype, MatrixType) else dtype)
    if state.thread.trace is None:
        return from_numpy(host_math.cast(obj, dtype))
    return Expr(state.builder().cast(expr.native(obj), dtype.code))


def bit_cast(obj: Any, dtype: Any) -> Any:
    """Reinterpret each element as a type of the same width."""
    if state.thread.trace is not None:
        return Expr(state.builder().bit_cast(expr.native(obj), resolve(dtype).code))
    array = np.asarray(obj)
    if isinstance(obj, (int, float)):
        array = host_math.cast(obj, resolve(type(obj)))
    if array.itemsize != resolve(dtype).numpy.itemsize:
        raise QuadrantsTypeError(f"bit_cast needs types of one width, not {array.dtype} and {dtype}")
    return from_numpy(array.view(resolve(dtype).numpy))


def frexp(x: Any) -> tuple[Any, Any]:
    """Split a float into a mantissa of magnitude in [0.5, 1) and an i32 exponent. 0, inf and NaN have exponent 0."""
    if not expr.has_runtime_value(x):
        mantissa, exponent = np.frexp(np.asarray(x))
        return from_numpy(mantissa), from_numpy(exponent)
    x = expr.to_expr(x).read()
    if not is_real(x.dtype):
        raise QuadrantsTypeError(f"frexp needs a float, not {x.dtype}")
    if x.dtype is not f32 and x.dtype is not f64:
        mantissa, exponent = frexp(cast(x, f32))
        return cast(mantissa, x.dtype), exponent
    info, word = np.finfo(x.dtype.numpy), i32 if x.dtype is f32 else i64
    width, all_ones, of_half = info.nmant, 2**info.nexp - 1, -info.minexp
    is_subnormal = abs(x) < cast(info.smallest_normal, x.dtype)
    bits = bit_cast(select(is_subnormal, x * cast(2**width, x.dtype), x), word)
    biased = cast(bits >> width, i32) & all_ones
    is_special = (biased == 0) | (biased == all_ones)
    halved = bit_cast((bits & cast(~(all_ones << width), word)) | cast(of_half << width, word), x.dtype)
    power = select(is_special, 0, biased - of_half - select(is_subnormal, width, 0))
    return select(is_special, x, halved), cast(power, i32)


def _like(x: Any, value: int) -> Any:
    if not isinstance(x, Expr):
        return from_numpy(np.full_like(x, value))
    return expr.assemble(x.get_shape(), [value] * int(np.prod(x.get_shape())), x.dtype)


def zero(x: Any) -> Any:
    """Return zeros of the type and shape of `x`."""
    return _like(x, 0)


def one(x: Any) -> Any:
    """Return ones of the type and shape of `x`."""
    return _like(x, 1)


def random(dtype: Any = float) -> Expr:
    """Return a float in [0, 1), or any integer."""
    return Expr(state.require_trace("qd.random").builder.random(resolve(dtype).code))


def static(value: Any, *more: Any) -> Any:
    """Mark a value as known while compiling: a branch on it is chosen, and a loop over it is unrolled."""
    if builtins.any(isinstance(each, Expr) for each in (value, *more)):
        raise QuadrantsCompilationError("qd.static needs a value that is known while compiling, not a run-time one")
    return [value, *more] if more else value


def static_assert(cond: Any, msg: str | None = None) -> None:
    """Fail while compiling, unless `cond` holds."""
    if not static(cond):
        raise AssertionError(msg or "static assertion failed")


def static_print(*values: Any, **options: Any) -> None:
    """Print while compiling."""
    print(*values, **options)


def assume_in_range(val: Any, base: Any, low: Any, high: Any) -> Any:
    """A hint that has no effect."""
    return val


def block_local(*arrays: Any) -> None:
    """A hint that has no effect."""


cache_read_only = mesh_local = block_local
