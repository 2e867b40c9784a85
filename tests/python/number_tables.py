"""What the tests of numbers share: the types, their edge values, exact casts, and a kernel for many functions."""

import functools
import math
import warnings

import ml_dtypes
import numpy as np
import pytest

import quadrants as qd
from quadrants.types.scalars import BY_NUMPY

INTEGERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
HALVES = ["f16", "bf16"]
FLOATS = [*HALVES, "f32", "f64"]
FP8 = ["f8e4m3fn", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz"]
NARROW = HALVES + FP8
TYPES = ["u1", *INTEGERS, *FLOATS, *FP8]

NUMPY = {name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in [*INTEGERS, "f16", "f32", "f64"]}
NUMPY |= {"u1": np.dtype(bool), "bf16": np.dtype(ml_dtypes.bfloat16)}
NUMPY |= {name: np.dtype(getattr(ml_dtypes, f"float8_{name[2:]}")) for name in FP8}
NAMES = {dtype: name for name, dtype in NUMPY.items()}

quiet_numpy = pytest.mark.filterwarnings("ignore:.* encountered in :RuntimeWarning")


def mostly_full(names, quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.full) for name in names]


def is_float(name):
    return name in FLOATS or name in FP8


def promoted(*names):
    if {"f16", "bf16"} <= set(names):
        names += ("f32",)
    return max(names, key=lambda name: (is_float(name), NUMPY[name].itemsize, name != "u1", name[0] == "u"))


def bits_of(array):
    return array.view(f"u{array.itemsize}")


def every_value(name):
    size = NUMPY[name].itemsize
    return np.arange(256**size).astype(f"u{size}").view(NUMPY[name])


def edge_values(name):
    dtype = NUMPY[name]
    if name == "u1":
        return np.array([False, True])
    if is_float(name):
        info = ml_dtypes.finfo(dtype)
        eps = float(info.eps)
        # Adding a half and truncating rounds the last two wrongly.
        sizes = [0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1, 1 + eps, 2.5, 3, 7, float(info.max) ** 0.26]
        sizes = np.array([*map(float, sizes), float(info.max), np.inf, 0.5 - eps / 4, 1 / eps + 1])
        return np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)
    info = np.iinfo(dtype)
    values = {0, 1, 2, 3, 7, -1, -2, -7, info.bits - 1, info.bits, 100, 2**24 + 1, 2**53 + 1}
    values |= {info.min, info.min + 1, info.max // 2 + 1, info.max - 1, info.max}
    return np.array(sorted(v for v in values if info.min <= v <= info.max), dtype)


def combinations(*columns):
    """One array for each column, which together go through every combination of their values."""
    places = np.meshgrid(*(np.arange(len(column)) for column in columns), indexing="ij")
    return [column[place.ravel()] for column, place in zip(columns, places, strict=True)]


def wrap(values, name):
    return np.array([v % 2**64 for v in values], np.uint64).astype(NUMPY[name])


def _nearest(array, name):
    """Round to the digits of a float, with no upper limit. A long double holds every value of every type."""
    info, exact = ml_dtypes.finfo(NUMPY[name]), array.astype(np.longdouble)
    step = np.ldexp(np.longdouble(1), np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant)
    return np.where(np.isfinite(exact), np.rint(exact / step) * step, exact).astype(np.float64)


def cast(array, name):
    """The language's cast. It is ml_dtypes', apart from where some releases of that round twice."""
    source = NAMES[array.dtype]
    if name in INTEGERS and is_float(source):
        info = np.iinfo(NUMPY[name])
        values = array.astype(np.float64).tolist()
        return np.array([0 if math.isnan(x) else int(min(max(x, info.min), info.max)) for x in values], NUMPY[name])
    if name in ("bf16", *FP8) and source in ("i32", "i64", "u32", "u64", "f64"):
        array = _nearest(array, name)
    elif source in FP8 and name != source:
        array = array.astype(np.float32)
    return array.astype(NUMPY[name])


def ulp_errors(actual, exact):
    """`exact` is a long double. An infinity, a NaN or a zero's sign that differs counts as an infinite error."""
    info = ml_dtypes.finfo(actual.dtype)
    rounded = exact.astype(np.float64).astype(actual.dtype).astype(np.float64)
    actual = actual.astype(np.float64)
    step = np.ldexp(1.0, np.frexp(np.maximum(np.abs(rounded), float(info.tiny)))[1] - 1 - info.nmant)
    errors = np.where(np.isfinite(rounded), np.nan_to_num(np.abs(actual - exact) / step, nan=np.inf), np.inf)
    errors[(actual == rounded) | (np.isnan(actual) & np.isnan(rounded))] = 0
    errors[(exact == 0) & (np.signbit(actual) != np.signbit(exact))] = np.inf
    return errors


def identical(actual, expected):
    """Element by element: the same bits, or both NaN."""
    return (bits_of(actual) == bits_of(expected)) | (np.isnan(actual) & np.isnan(expected))


def assert_identical(actual, expected):
    assert actual.dtype == expected.dtype
    wrong = ~identical(actual, expected)
    assert not wrong.any(), f"at {np.argwhere(wrong)[:5].tolist()}: {actual[wrong][:5]}, not {expected[wrong][:5]}"


def assert_rows(rows, operands):
    """Each row is a label, the results, the expected ones, and which are right. Reports every row that is wrong."""
    complaints = [
        f"{label}{tuple(column[i] for column in operands)} gave {actual[i]!r} ({bits_of(actual)[i]:#x}), "
        f"not {expected[i]!r}"
        for label, actual, expected, right in rows
        for i in np.flatnonzero(~right)[:3]
    ]
    assert not complaints, "\n".join(complaints)


def _field(array):
    field = qd.field(BY_NUMPY[array.dtype], array.shape)
    field.from_numpy(array)
    return field


def evaluate(functions, dtypes, columns):
    """Apply each function to each row of the columns, all in one kernel. Each must give its NumPy type in `dtypes`."""
    inputs = [_field(column) for column in columns]
    outputs = [qd.field(BY_NUMPY[dtype], columns[0].shape) for dtype in dtypes]

    def result(k, *operands):
        value = functions[k](*operands)
        assert value.dtype is outputs[k].dtype, f"{functions[k]} gave {value.dtype}, not {outputs[k].dtype}"
        return value

    @qd.kernel
    def table():
        for i in inputs[0]:
            for k in qd.static(range(len(outputs))):
                outputs[k][i] = result(k, *[column[i] for column in inputs])

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(unrolling_limit|is not a func)")
        table()
    return [output.to_numpy() for output in outputs]


def check_casts(values, targets):
    """NaNs too must have ml_dtypes' bits, apart from those between NumPy's own floats, which the hardware chooses."""
    functions = [functools.partial(qd.cast, dtype=getattr(qd, name)) for name in targets]
    results = evaluate(functions, [NUMPY[name] for name in targets], [values])
    rows = []
    for name, actual in zip(targets, results, strict=True):
        expected = cast(values, name)
        any_nan = name == "f64" or {name, NAMES[values.dtype]} <= {"f16", "f32", "f64"}
        right = identical(actual, expected) if any_nan else bits_of(actual) == bits_of(expected)
        rows.append((name, actual, expected, right))
    assert_rows(rows, [values])


@functools.cache
def near_ties(target, source):
    """Values of `source` at each value of `target` and each tie between two, and one step to either side."""
    values = np.unique(every_value(target).astype(np.float64))
    values = values[np.isfinite(values)]
    beyond = 2 * values[-1] - values[-2]
    values = np.concatenate([[-beyond], values, [beyond]])
    points = np.concatenate([values, (values[:-1] + values[1:]) / 2])
    if is_float(source):
        points = points.astype(NUMPY[source])
        return np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf)])
    info = np.iinfo(NUMPY[source])
    whole = {int(point) + step for point in points for step in (-1, 0, 1)}
    return np.array(sorted(value for value in whole if info.min <= value <= info.max), NUMPY[source])


def hard_values(source, most):
    """Edge values, NaNs with payloads, and up to about `most` near ties for each narrow float. Narrow types: all."""
    dtype = NUMPY[source]
    if source == "u1":
        return edge_values(source)
    if dtype.itemsize <= 2:
        return np.concatenate([edge_values(source), every_value(source)[:: max(1, 256**dtype.itemsize // most) | 1]])
    parts = [edge_values(source)]
    for ties in (near_ties(target, source) for target in NARROW):
        parts += [ties[:: max(1, len(ties) // most) | 1], ties[-5:]]
    if is_float(source):
        limits = np.array(
            [float(end) for name in INTEGERS for end in (np.iinfo(NUMPY[name]).min, np.iinfo(NUMPY[name]).max)], dtype
        )
        infinities = bits_of(np.array([np.inf, -np.inf], dtype))
        parts += [limits, np.nextafter(limits, np.inf), np.nextafter(limits, -np.inf)]
        parts += [(infinities + 1).view(dtype), (infinities | infinities[0] - 1).view(dtype)]
        parts.append(np.array([1 + 2.0**-24, 1 + 3 * 2.0**-24, 1 + 2.0**-24 + 2.0**-50, 1e-42], dtype))
    elif dtype.itemsize == 8:
        parts.append(np.array([2**60 + 2**36 + 1], dtype))  # a tie for f32 only after rounding to f64
    return np.concatenate(parts)
