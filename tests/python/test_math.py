"""`qd.math`, in kernels and on the host."""

import cmath
import math

import numpy as np
import pytest

import quadrants as qd
import quadrants.math as qm

pytestmark = pytest.mark.qd

Scalars = qd.types.ndarray()


def in_kernel(function, arguments, result_shape):
    """Call `function` in a kernel, on f64 values that are unknown while compiling."""
    values = [np.array(argument, np.float64) for argument in arguments]
    flat = np.concatenate([value.ravel() for value in values])
    starts = np.cumsum([0] + [value.size for value in values]).tolist()
    shapes = [value.shape for value in values]

    @qd.func
    def load(source: Scalars, start: qd.template(), shape: qd.template()):
        if qd.static(len(shape) == 0):
            return source[start]
        elif qd.static(len(shape) == 1):
            return qd.Vector([source[start + i] for i in range(shape[0])])
        else:
            return qd.Matrix([[source[start + i * shape[1] + j] for j in range(shape[1])] for i in range(shape[0])])

    Result = qd.types.ndarray(element_dim=len(result_shape)) if result_shape else Scalars

    @qd.kernel
    def call(source: Scalars, out: Result):
        out[0] = function(*[load(source, starts[k], shapes[k]) for k in range(len(shapes))])

    out = np.zeros((1, *result_shape))
    call(flat, out)
    return out[0]


def on_host(function, arguments, result_shape):
    def convert(argument):
        return [float, qd.Vector, qd.Matrix][np.ndim(argument)](np.array(argument, np.float64).tolist())

    result = function(*map(convert, arguments))
    return np.array(result.to_numpy() if result_shape else result, np.float64)


def rotation(axis, angle):
    """The right-handed rotation about a unit axis, by Rodrigues' formula."""
    k = np.cross(np.eye(3), axis)
    return np.eye(3) + math.sin(angle) * k + (1 - math.cos(angle)) * k @ k


def homogeneous(linear, offset=(0, 0, 0)):
    return np.block([[linear, np.reshape(offset, (3, 1))], [np.zeros(3), 1]])


def pair(z):
    return [z.real, z.imag]


X, Y, Z = np.eye(3)
U, V = np.array([1.0, -2.0, 2.0]), np.array([0.5, 4.0, -1.25])
M = np.array([[2.0, 1.0, 0.0], [-1.0, 3.0, 0.5], [0.25, 0.0, 1.0]])
A, B = 1.5 - 2j, -0.25 + 3j

CASES = [
    ("mix", (U, V, 0.3), 0.7 * U + 0.3 * V),
    ("mix", (1e20, 0.1, 1.0), 0.1),
    ("clamp", (U, -0.1, 1.7), [1.0, -0.1, 1.7]),
    ("clamp", (0.0, 3.0, 1.0), 1.0),
    ("step", (1.0, U), [1, 0, 1]),
    ("smoothstep", (0.0, 1.5, U), [20 / 27, 0, 1]),
    ("fract", (V,), [0.5, 0, 0.75]),
    ("mod", (V, 1.5), V % 1.5),
    ("mod", (V, -1.5), V % -1.5),
    ("sign", ([-0.1, 0.0, 1e-300, math.nan],), [-1, 0, 1, 0]),
    ("log2", ([8.0, 0.1],), [3, math.log2(0.1)]),
    ("degrees", (U,), np.degrees(U)),
    ("radians", (U,), np.radians(U)),
    ("isnan", ([math.nan, math.inf, 1e300, 0.0],), [1, 0, 0, 0]),
    ("isinf", ([math.nan, -math.inf, 1e300, math.inf],), [0, 1, 0, 1]),
    ("length", (U,), 3),
    ("distance", (U, V), np.linalg.norm(U - V)),
    ("normalize", (U,), U / 3),
    ("dot", (U, V), U @ V),
    ("cross", (U, V), np.cross(U, V)),
    ("reflect", (U, Y), [1, 2, 2]),
    ("refract", ([0.6, -0.8], [0, 1], 0.5), [0.3, -math.sqrt(1 - 0.3**2)]),
    ("refract", ([0.6, -0.8], [0, 1], 2.0), [0, 0]),
    ("determinant", (M,), np.linalg.det(M)),
    ("inverse", (M,), np.linalg.inv(M)),
    ("vdir", (0.3,), [math.cos(0.3), math.sin(0.3)]),
    ("rotation2d", (0.3,), rotation(Z, 0.3)[:2, :2]),
    ("translate", (0.1, 0.2, 0.3), homogeneous(np.eye(3), (0.1, 0.2, 0.3))),
    ("scale", (0.1, 0.2, 0.3), np.diag([0.1, 0.2, 0.3, 1])),
    ("rot_by_axis", (U, 0.7), homogeneous(rotation(U / 3, 0.7).T)),
    ("rot_yaw_pitch_roll", (0.1, 0.5, 0.9), homogeneous((rotation(Y, 0.1) @ rotation(X, 0.5) @ rotation(Z, 0.9)).T)),
    ("rotation3d", (0.5, 0.9, 0.1), homogeneous((rotation(Y, 0.1) @ rotation(X, 0.5) @ rotation(Z, 0.9)).T)),
    ("cmul", (pair(A), pair(B)), pair(A * B)),
    ("cdiv", (pair(A), pair(B)), pair(A / B)),
    ("cdiv", (pair(A * 1e200), pair(B * 1e200)), pair(A / B)),
    ("cconj", (pair(A),), pair(A.conjugate())),
    ("cinv", (pair(B),), pair(1 / B)),
    ("csqrt", (pair(A),), pair(cmath.sqrt(A))),
    ("csqrt", (pair(B),), pair(cmath.sqrt(B))),
    ("csqrt", ([-4, -1e-9],), [2.5e-10, -2]),
    ("csqrt", ([0, 0],), [0, 0]),
    ("cpow", (pair(B), 2.5), pair(B**2.5)),
    ("cpow", ([0, 0], -1), [0, 0]),
    ("cexp", (pair(A),), pair(cmath.exp(A))),
    ("clog", (pair(B),), pair(cmath.log(B))),
    ("clog", (pair(B * 1e-200),), pair(cmath.log(B * 1e-200))),
]


@pytest.mark.parametrize("evaluate", [in_kernel, on_host])
@pytest.mark.parametrize("name, arguments, expected", CASES, ids=[case[0] for case in CASES])
def test_function_has_f64_accuracy_under_f32_defaults(evaluate, name, arguments, expected):
    actual = evaluate(getattr(qm, name), arguments, np.shape(expected))
    np.testing.assert_allclose(actual, expected, rtol=1e-14, atol=1e-15)


def test_constants_and_reexports():
    assert (qm.pi, qm.e, qm.inf) == (math.pi, math.e, math.inf)
    assert math.isnan(qm.nan)
    for name in "sin cos tan asin acos atan2 tanh exp log sqrt pow min max floor ceil round".split():
        assert getattr(qm, name) is getattr(qd, name)


def test_eye():
    @qd.kernel
    def eye() -> qm.mat3:
        m = qm.eye(3)
        m[0, 1] = 0.5
        return m

    assert eye().to_list() == [[1, 0.5, 0], [0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize("bits", [32, 64])
def test_types_follow_the_current_defaults(bits):
    qd.init(arch=qd.cfg.arch, default_fp=getattr(qd, f"f{bits}"), default_ip=getattr(qd, f"i{bits}"))

    @qd.kernel
    def convert(x: qd.f64, n: qd.i64) -> tuple[qd.f64, qd.f64, qd.i64, qd.u64]:
        return qm.vec3(x).z, qm.mat2(x)[1, 0], qm.ivec2(n).y, qm.uvec4(-n).w

    x, n = float(np.dtype(f"f{bits // 8}").type(0.1)), 2**40 + 5
    assert tuple(convert(0.1, n)) == (x, x, n % 2**bits, -n % 2**bits)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_clamp_matches_numpy_on_special_values(dtype):
    @qd.kernel
    def clamp(x: Scalars, low: Scalars, high: Scalars, out: Scalars):
        for i in x:
            out[0, i] = qm.clamp(x[i], low[i], high[i])
            out[1, i] = qm.clamp(x[i], low[i], None)
            out[2, i] = qm.clamp(x[i], None, high[i])
            out[3, i] = qm.clamp(x[i], 0.1, 0.7)

    values = np.array([-np.inf, -1, 0.3, 2, np.inf, np.nan], dtype)
    x, low, high = (axis.ravel() for axis in np.meshgrid(values, values, values))
    out = np.zeros((4, len(x)), dtype)
    clamp(x, low, high, out)
    expected = [np.minimum(np.maximum(x, low), high), np.maximum(x, low), np.minimum(x, high), np.clip(x, 0.1, 0.7)]
    np.testing.assert_array_equal(out, expected)


def test_clamp_of_integers_is_exact_and_promotes():
    @qd.kernel
    def clamp(x: qd.i64, y: qd.u32) -> tuple[qd.i64, qd.u32, qd.f32]:
        return qm.clamp(x, 0, x - 1), qm.clamp(y, qd.u32(1), qd.u32(0xFFFFFFF0)), qm.clamp(x, 0, 2.5)

    assert tuple(clamp(2**62 + 3, 2**32 - 1)) == (2**62 + 2, 0xFFFFFFF0, 2.5)


def test_isnan_and_isinf_see_computed_values():
    @qd.kernel
    def classify(x: qd.f32, y: qd.f32) -> tuple[qd.i32, qd.i32]:
        return qm.isnan(x / y), qm.isinf(x / y)

    assert [tuple(classify(*p)) for p in [(0, 0), (-1, 0), (1, 2), (1e30, 1e-30)]] == [(1, 0), (0, 1), (0, 0), (0, 1)]


def test_integer_operands_of_float_functions():
    @qd.kernel
    def apply(n: qd.i32, u: qd.u32) -> tuple[qd.f32, qd.f32, qd.f32, qd.f32]:
        return qm.sign(n), qm.sign(u), qm.mod(n, 4), qm.smoothstep(-9, -5, n)

    assert tuple(apply(-7, 2**32 - 1)) == (-1.0, 1.0, 1.0, 0.5)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_bit_counting(dtype):
    @qd.kernel
    def count(a: Scalars, out: Scalars):
        for i in a:
            out[i, 0] = qm.popcnt(a[i])
            out[i, 1] = qm.clz(a[i])
            out[i, 2] = qm.ffs(a[i])

    bits = 8 * np.dtype(dtype).itemsize
    patterns = [0, 2**bits - 1, 0x5A5A00, *(1 << k for k in range(bits))]
    out = np.zeros((len(patterns), 3), np.int32)
    count(np.array(patterns, np.uint64).astype(dtype), out)
    assert out.tolist() == [[p.bit_count(), bits - p.bit_length(), (p & -p).bit_length()] for p in patterns]
