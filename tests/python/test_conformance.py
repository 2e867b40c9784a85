"""Every operator and every cast, on every type, arch and vector width, against NumPy and Python's integers."""

import dataclasses
import functools
import operator
from collections.abc import Callable

import numpy as np
import pytest

import quadrants as qd
from number_tables import (
    FP8,
    NARROW,
    NUMPY,
    TYPES,
    assert_rows,
    cast,
    check_casts,
    combinations,
    edge_values,
    evaluate,
    hard_values,
    identical,
    is_float,
    mostly_full,
    quiet_numpy,
    ulp_errors,
    wrap,
)
from quadrants import _core
from quadrants.lang import expr, host_math

pytestmark = quiet_numpy


@dataclasses.dataclass
class Oracle:
    """What an operator means. It refuses the kinds of type for which it has no function."""

    spelling: Callable | None  # None if programs cannot write it as a call or an operator
    integer: Callable | None = None  # of the width and Python integers; the result wraps
    real: Callable | None = None  # of NumPy arrays
    gives: str | None = None  # if not the operands' type
    ulps: int = 0
    counts: bool = True  # it takes a u1 for an i32
    converts: bool = False  # it takes an integer for an f32
    integer_operands: str = "xy"  # `d` is a divisor that is never 0, and `e` an exponent that is never negative
    any_zero: bool = False  # it may choose either of two zeros


def plain(function):
    return lambda bits, *operands: function(*operands)


def both(function, **options):
    return Oracle(function, plain(function), function, **options)


def bitwise(function):
    return Oracle(function, plain(function), counts=False)


def comparison(function):
    return both(function, gives="u1", counts=False)


def elementary(spelling, real, **options):
    return Oracle(spelling, real=real, ulps=4, **options)


def extreme(spelling, integer, real):
    return Oracle(spelling, plain(integer), real, counts=False, any_zero=True)


def truncated(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def shift_count(bits, count):
    return count if 0 <= count < bits else bits


def lowest_set_bit(x):
    return (x & -x).bit_length()


def round_half_away(x):
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


ORACLES = {
    "neg": both(operator.neg),
    "abs": both(abs, counts=False),
    "add": both(operator.add),
    "sub": both(operator.sub),
    "mul": both(operator.mul),
    "div": Oracle(operator.truediv, real=np.divide, converts=True),
    "floor_div": both(operator.floordiv, integer_operands="xd"),
    "mod": both(operator.mod, integer_operands="xd"),
    "quot": Oracle(qd.raw_div, plain(truncated), np.divide, integer_operands="xd"),
    "rem": Oracle(qd.raw_mod, lambda bits, x, y: x - y * truncated(x, y), np.fmod, integer_operands="xd"),
    "pow": Oracle(operator.pow, lambda bits, x, y: pow(x, y, 2**64), np.power, ulps=3, integer_operands="xe"),
    "min": extreme(qd.min, min, np.fmin),
    "max": extreme(qd.max, max, np.fmax),
    "minimum": extreme(qd.minimum, min, np.minimum),
    "maximum": extreme(qd.maximum, max, np.maximum),
    "not": bitwise(operator.invert),
    "and": bitwise(operator.and_),
    "or": bitwise(operator.or_),
    "xor": bitwise(operator.xor),
    "shl": Oracle(operator.lshift, lambda bits, x, y: x << shift_count(bits, y)),
    "shr": Oracle(operator.rshift, lambda bits, x, y: x >> shift_count(bits, y)),
    "bit_shr": Oracle(qd.bit_shr, lambda bits, x, y: x % 2**bits >> shift_count(bits, y)),
    "popcnt": Oracle(qd.math.popcnt, lambda bits, x: (x % 2**bits).bit_count(), gives="i32"),
    "clz": Oracle(qd.math.clz, lambda bits, x: bits - (x % 2**bits).bit_length(), gives="i32"),
    "ffs": Oracle(qd.math.ffs, plain(lowest_set_bit), gives="i32"),
    "ctz": Oracle(None, lambda bits, x: lowest_set_bit(x | 2**bits) - 1, counts=False),
    **{name: comparison(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "logical_not": Oracle(None, lambda bits, x: not x, gives="u1"),
    "logical_and": Oracle(None, lambda bits, x, y: x and y, counts=False),
    "logical_or": Oracle(None, lambda bits, x, y: x or y, counts=False),
    "select": Oracle(qd.select, lambda bits, c, x, y: x if c else y, np.where, counts=False),
    "copysign": Oracle(None, real=np.copysign),
    **{name: Oracle(None, real=lambda x, y: x) for name in ("attach", "twin")},
    "floor": Oracle(qd.floor, real=np.floor),
    "ceil": Oracle(qd.ceil, real=np.ceil),
    "round": Oracle(qd.round, real=round_half_away),
    "sqrt": Oracle(qd.sqrt, real=np.sqrt, converts=True),
    "rsqrt": elementary(qd.rsqrt, lambda x: 1 / np.sqrt(x), converts=True),
    "exp": elementary(qd.exp, np.exp, converts=True),
    "log": elementary(qd.log, np.log, converts=True),
    "log2": elementary(qd.math.log2, np.log2, converts=True),
    "sin": elementary(qd.sin, np.sin),
    "cos": elementary(qd.cos, np.cos),
    "tan": elementary(qd.tan, np.tan),
    "tanh": elementary(qd.tanh, np.tanh),
    "asin": elementary(qd.asin, np.arcsin),
    "acos": elementary(qd.acos, np.arccos),
    "atan2": elementary(qd.atan2, np.arctan2),
}


def accepts(op, name):
    oracle = ORACLES[op]
    if name in FP8:
        return op == "select"
    return bool(oracle.real if is_float(name) else oracle.integer or oracle.converts)


def spelled(op):
    return ORACLES[op].spelling or (lambda *operands: expr.apply(op, operands))


def operands_of(op, name):
    if op == "select":
        return "cxy"
    return ("xy" if is_float(name) else ORACLES[op].integer_operands)[: _core.OPERATORS[op]]


def columns_of(name):
    x, y = combinations(edge_values(name), edge_values(name))
    columns = {"x": x, "y": y, "c": np.arange(len(x)) % 3 == 0}
    if not is_float(name):
        columns |= {"d": np.where(y == 0, np.ones_like(y), y), "e": np.where(y < 0, ~y, y)}
    return columns


def expectation(op, name, operands):
    """Return the expected results, and for an inexact function the exact ones."""
    oracle = ORACLES[op]
    if oracle.integer and not is_float(name):
        name = "i32" if name == "u1" and oracle.counts else name
        bits = 1 if name == "u1" else 8 * NUMPY[name].itemsize
        values = [oracle.integer(bits, *map(int, row)) for row in zip(*operands, strict=True)]
        result = oracle.gives or name
        return wrap([value & 1 if result == "u1" else value for value in values], result), None
    name = name if is_float(name) else "f32"
    result = oracle.gives or ("f32" if op == "atan2" and name != "f64" else name)
    working = np.float64 if name == "f64" else np.float32
    operands = [column.astype(working) for column in operands]
    if oracle.ulps:
        exact = oracle.real(*(column.astype(np.longdouble) for column in operands))
        return exact.astype(np.float64).astype(NUMPY[result]), exact
    return oracle.real(*operands).astype(NUMPY[result]), None


@functools.cache
def table_of(name):
    columns = columns_of(name)
    ops = [op for op in _core.OPERATORS if accepts(op, name)]
    return columns, {op: expectation(op, name, [columns[key] for key in operands_of(op, name)]) for op in ops}


def check_operators(name):
    columns, table = table_of(name)

    def function(op):
        places = [list(columns).index(key) for key in operands_of(op, name)]
        return lambda *row: spelled(op)(*(row[place] for place in places))

    dtypes = [expected.dtype for expected, _ in table.values()]
    results = evaluate([function(op) for op in table], dtypes, list(columns.values()))
    rows = []
    for actual, (op, (expected, exact)) in zip(results, table.items(), strict=True):
        if exact is None:
            right = identical(actual, expected) | (ORACLES[op].any_zero & (actual == expected))
        else:
            right = ulp_errors(actual, exact) <= (ORACLES[op].ulps if actual.itemsize > 2 else 0.51)
        rows.append((op, actual, expected, right))
    assert_rows(rows, [columns["x"], columns["y"]])


def test_every_operator_and_type_is_in_the_table():
    assert set(ORACLES) == set(_core.OPERATORS)
    assert set(TYPES) == set(_core.TYPES[1:])


@pytest.mark.parametrize("name", TYPES)
def test_operators(qd_arch, name):
    check_operators(name)


@pytest.mark.parametrize("name", mostly_full(TYPES, quick=["u1", "i8", "f16", "bf16"]))
def test_operators_at_each_width(cpu_variant, name):
    check_operators(name)


@pytest.mark.qd(include=["cpu"])
@pytest.mark.parametrize("name", TYPES)
def test_operators_refuse_the_other_types(name):
    dtype = getattr(qd, name)
    for op in (op for op in _core.OPERATORS if not accepts(op, name)):
        function, arity = spelled(op), _core.OPERATORS[op]

        @qd.kernel
        def apply(x: dtype):
            function(*[x for _ in range(arity)])

        with pytest.raises(qd.QuadrantsTypeError, match=f"{name}.*cast it" if name in FP8 else f"not {name}"):
            apply(1)


@pytest.mark.parametrize("source", TYPES)
def test_casts(qd_arch, source):
    check_casts(hard_values(source, 256), TYPES)


@pytest.mark.parametrize("source", mostly_full(TYPES, quick=["i64", "f16", "f32", "f64"]))
def test_casts_at_each_width(cpu_variant, source):
    check_casts(hard_values(source, 256), TYPES)


@pytest.mark.parametrize("source", TYPES)
def test_casts_on_the_host(source):
    values = hard_values(source, 1000)
    results = {name: (host_math.cast(values, getattr(qd, name)), cast(values, name)) for name in TYPES}
    assert_rows([(name, *pair, identical(*pair)) for name, pair in results.items()], [values])


# From 8 and 16 bits this is every value, and from wider types every tie with its neighbours.
def check_casts_exhaustively(source):
    check_casts(hard_values(source, 2**20), TYPES if source in NARROW else NARROW)


@pytest.mark.parametrize("source", mostly_full(TYPES, quick=["f32"]))
def test_casts_exhaustively(qd_arch, source):
    check_casts_exhaustively(source)


@pytest.mark.full
@pytest.mark.parametrize("source", [*NARROW, "f32"])
def test_casts_exhaustively_at_each_width(cpu_variant, source):
    check_casts_exhaustively(source)


@pytest.mark.full
@pytest.mark.qd(include=["cpu"])
@pytest.mark.parametrize("target", NARROW[1:])
def test_cast_of_every_f32(target):
    @qd.kernel
    def convert(x: qd.types.ndarray(), out: qd.types.ndarray()):
        for i in x:
            out[i] = x[i]

    low, out = np.arange(2**20, dtype=np.uint32), np.zeros(2**20, NUMPY[target])
    for high in range(2**12):
        x = (low + np.uint32(high << 20)).view(np.float32)
        convert(x, out)
        assert out.tobytes() == x.astype(out.dtype).tobytes(), hex(high)
