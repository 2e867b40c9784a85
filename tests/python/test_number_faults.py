"""Faults in clamp, min, max, // and % that other compilers have shipped."""

import itertools
import operator
import random

import numpy as np
import pytest

import quadrants as qd
from number_tables import (
    FLOATS,
    INTEGERS,
    NUMPY,
    assert_rows,
    cast,
    combinations,
    edge_values,
    evaluate,
    identical,
    is_float,
    promoted,
    quiet_numpy,
    wrap,
)

pytestmark = [pytest.mark.qd, quiet_numpy]

Array = qd.types.ndarray()
MIXED = [*FLOATS, "i8", "u8", "i32", "u64"]


def samples(name):
    """A few values, among them some that no narrower type holds."""
    if is_float(name):
        return np.array([np.nan, -np.inf, -0.3, 0.3, 1 / 3, 2049.3, 7e4]).astype(NUMPY[name])
    info = np.iinfo(NUMPY[name])
    return np.array([info.min, 0, 1, min(2049, info.max - 2), info.max // 2 + 2, info.max - 1, info.max], NUMPY[name])


def clamped(names, *operands):
    name = promoted(*names)
    x, low, high = (cast(operand, name) for operand in operands)
    return np.minimum(np.maximum(x, low), high)


def check_clamps(mixtures):
    names = sorted({name for mixture in mixtures for name in mixture})
    places = combinations(*[np.arange(7)] * 3)
    columns = {(name, role): samples(name)[place] for name in names for role, place in enumerate(places)}

    def function(mixture):
        keys = [list(columns).index((name, role)) for role, name in enumerate(mixture)]
        return lambda *row: qd.math.clamp(*(row[key] for key in keys))

    expected = [clamped(each, *(columns[name, role] for role, name in enumerate(each))) for each in mixtures]
    results = evaluate([function(each) for each in mixtures], [e.dtype for e in expected], list(columns.values()))
    rows = zip(mixtures, results, expected, strict=True)
    assert_rows([(label, actual, wanted, identical(actual, wanted)) for label, actual, wanted in rows], places)


def test_clamp_promotes_its_operands_first():
    """The samples put NaN in each position, and `lo` above `hi`."""
    check_clamps([*itertools.product(["f16", "f32", "i32"], repeat=3), ("f16", "bf16", "f16"), ("i8", "u8", "i32")])


@pytest.mark.full
@pytest.mark.parametrize("first", MIXED)
def test_clamp_of_every_mixture(first):
    check_clamps(list(itertools.product([first], MIXED, MIXED)))


def test_clamp_of_each_type():
    check_clamps([(name,) * 3 for name in INTEGERS + FLOATS])


def test_clamp_with_crossed_or_absent_bounds():
    @qd.kernel
    def clamp(x: qd.f16, low: qd.f32, high: qd.f32) -> tuple[qd.f32, qd.f32, qd.f32, qd.i32]:
        whole = qd.math.clamp(qd.u8(2), qd.u8(low), qd.u8(high))
        return qd.math.clamp(x, low, high), qd.math.clamp(x, low, None), qd.math.clamp(x, None, high), whole

    assert tuple(clamp(2, 3, 1)) == (1, 3, 1, 1)


@qd.kernel
def clamp_rows(x: qd.types.ndarray(element_dim=1), low: Array, high: qd.types.ndarray(element_dim=1), out: Array):
    for i in x:
        row = qd.math.clamp(x[i], low[i], high[0])
        for k in qd.static(range(row.n)):
            out[i, k] = row[k]


def test_clamp_broadcasts_and_no_specialisation_changes_another():
    mixtures = [*itertools.product(["f16", "f32"], repeat=3), ("bf16", "f16", "f16"), ("i32", "f64", "bf16")]
    calls = mixtures + random.Random(0).sample(mixtures, len(mixtures)) + mixtures[::-1]
    for mixture in calls:
        x, low, high = map(samples, mixture)
        x, high, out = np.tile(x, (7, 1)), high[None, ::-1].copy(), np.zeros((7, 7))
        clamp_rows(x, low, high, out)
        expected = clamped(mixture, x.ravel(), np.repeat(low, 7), np.tile(high[0], 7))
        np.testing.assert_array_equal(out.ravel(), expected.astype(np.float64), err_msg=str(mixture))


@pytest.mark.parametrize("name", INTEGERS)
def test_clamp_of_integers_involves_no_float(name):
    @qd.kernel
    def clamp(x: Array):
        for i in range(x.shape[1]):
            x[0, i] = qd.math.clamp(x[0, i], x[1, i], x[2, i])

    compiled = qd.compile(clamp, np.zeros((3, 9), NUMPY[name]))
    assert " min " in compiled.ir and " max " in compiled.ir
    assert not any(word in compiled.ir for word in ("minimum", "maximum", " ne ", "f32", "f64"))
    assert "fcmp" not in compiled.llvm


NARROW_AND_UNSIGNED = ["u8", "u16", "u32", "u64", "i8", "i16"]
PAIRS = [(name, name) for name in NARROW_AND_UNSIGNED]
PAIRS += [("i8", "u8"), ("u16", "i16"), ("i32", "u32"), ("u64", "i64"), ("i8", "u64"), ("u32", "i64"), ("u8", "i16")]
PAIRS += [("u64", "f32"), ("f64", "u64"), ("i16", "f16"), ("bf16", "u32"), ("u8", "f32")]


@pytest.mark.parametrize("left, right", PAIRS)
def test_min_max_and_division_work_in_the_promoted_type(left, right):
    name = promoted(left, right)
    divisors = edge_values(right)
    x, y = combinations(edge_values(left), divisors if is_float(name) else divisors[divisors != 0])
    a, b = cast(x, name), cast(y, name)
    functions = [qd.min, qd.max, operator.floordiv, operator.mod]
    if is_float(name):
        a, b = (column.astype(np.float64 if name == "f64" else np.float32) for column in (a, b))
        expected = [function(a, b).astype(NUMPY[name]) for function in (np.fmin, np.fmax, *functions[2:])]
    else:
        expected = [wrap(map(function, a.tolist(), b.tolist()), name) for function in (min, max, *functions[2:])]
    rows = zip(["min", "max", "//", "%"], evaluate(functions, [NUMPY[name]] * 4, [x, y]), expected, strict=True)
    assert_rows(
        [(op, got, want, identical(got, want) | ((got == want) & op.isalpha())) for op, got, want in rows], [x, y]
    )


@pytest.mark.parametrize("name", INTEGERS)
def test_a_zero_divisor_raises(name):
    @qd.kernel
    def divide(x: Array, modulo: qd.i32):
        for i in range(x.shape[1]):
            x[0, i] = x[0, i] % x[1, i] if modulo else x[0, i] // x[1, i]

    for modulo, line in itertools.product((0, 1), (0, 40)):
        x = np.full((2, 41), 7, NUMPY[name])
        x[1, line] = 0
        with pytest.raises(ZeroDivisionError, match="by zero"):
            divide(x, modulo)
            qd.sync()
