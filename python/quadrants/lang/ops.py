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


def _named(name: str, doc: str, function: Callable[..., Any]) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _unary(name: str, doc: str) -> Callable[..., Any]:
    return _named(name, doc, lambda x: apply(name, x))


def _binary(name: str, doc: str, operator: str | None = None) -> Callable[..., Any]:
    return _named(name, doc, lambda x1, x2: apply(operator or name, x1, x2))


def _variadic(name: str, doc: str) -> Callable[..., Any]:
    def function(*operands: Any) -> Any:
        if not operands:
            raise QuadrantsSyntaxError(f"{name} needs at least one operand")
        return functools.reduce(functools.partial(apply, name), operands)

    return _named(name, doc, function)


def _rounding(name: str, rule: str) -> Callable[..., Any]:
    def function(x: Any, dtype: Any = None) -> Any:
        whole = apply(name, x)
        return whole if dtype is None else cast(whole, dtype)

    return _named(name, f"{rule} The result is a float, unless `dtype` is given.", function)


sin = _unary("sin", "Of an angle in radians.")
cos = _unary("cos", "Of an angle in radians.")
tan = _unary("tan", "Of an angle in radians.")
asin = _unary("asin", "In radians, and NaN outside [-1, 1].")
acos = _unary("acos", "In radians, and NaN outside [-1, 1].")
atan2 = _binary("atan2", "The angle of the point with x = `x2` and y = `x1`, from -pi to pi.")
tanh = _unary("tanh", "The hyperbolic tangent.")
exp = _unary("exp", "e to the power of `x`.")
log = _unary("log", "To the base e. Zero gives -inf, and a negative number NaN.")
log2 = _unary("log2", "To the base 2. Zero gives -inf, and a negative number NaN.")
sqrt = _unary("sqrt", "A negative number gives NaN.")
rsqrt = _unary("rsqrt", "`1 / sqrt(x)`. On a GPU, f32 uses an approximate instruction.")
abs = _unary("abs", "In a kernel, the lowest value of a signed integer type wraps to itself.")
raw_div = _binary("raw_div", "As in C, the quotient of integers is truncated towards zero.", "quot")
raw_mod = _binary("raw_mod", "As in C, the remainder has the sign of `x1`.", "rem")
bit_shr = _binary("bit_shr", "Shift right, filling with zeros whatever the sign.")
popcnt = _unary("popcnt", "The number of bits that are set.")
clz = _unary("clz", "The number of zeros above the highest bit that is set.")
ffs = _unary("ffs", "The position of the lowest bit that is set, counting from 1, or 0 if none is.")
min: Callable[..., Any] = _variadic("min", "A NaN operand is skipped.")
max: Callable[..., Any] = _variadic("max", "A NaN operand is skipped.")
minimum = _variadic("minimum", "A NaN operand gives NaN.")
maximum = _variadic("maximum", "A NaN operand gives NaN.")
floor = _rounding("floor", "Round down.")
ceil = _rounding("ceil", "Round up.")
round = _rounding("round", "Ties go away from zero.")


def pow(base: Any, exponent: Any) -> Any:
    """As `base ** exponent`. In a kernel, an integer to a negative power is an error."""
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
