"""`qd.math.fns`, and the library's functions on narrow floats, mixed types and host values."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import quadrants as qd

Array = qd.types.ndarray()
NOT_FOUND = 0xFFFFFFFF


def nth_set_bit(mask, base, offset):
    order = range(base, 32) if offset > 0 else range(min(base, 31), -1, -1) if offset < 0 else [base]
    found = [position for position in order if position < 32 and mask >> position & 1]
    return found[max(abs(offset), 1) - 1] if max(abs(offset), 1) <= len(found) else NOT_FOUND


FNS_CASES = list(
    itertools.product(
        [0, 1, 0x80000000, 0xFFFFFFFF, 0x9234A0F6],
        [0, 1, 17, 31, 32, 2**32 - 1],
        [0, 1, -1, 3, -3, 32, -32, 33, 2**31 - 1, -(2**31)],
    )
)


@pytest.mark.parametrize("default_ip", [qd.i32, qd.i64])
def test_fns(qd_arch, default_ip):
    @qd.kernel
    def find(cases: Array, out: Array):
        for i in out:
            position = qd.math.fns(cases[i, 0], cases[i, 1], cases[i, 2])
            qd.static_assert(position.dtype == qd.u32)
            out[i] = position

    qd.init(qd_arch, default_ip=default_ip)
    out = np.zeros(len(FNS_CASES), np.uint32)
    find(np.array(FNS_CASES), out)
    assert out.tolist() == [nth_set_bit(*case) for case in FNS_CASES]


def test_fns_on_the_host():
    assert [qd.math.fns(*case) for case in FNS_CASES[::3]] == [nth_set_bit(*case) for case in FNS_CASES[::3]]


@pytest.mark.qd
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fnuz])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_classifying_and_splitting_narrow_floats(dtype):
    @qd.kernel
    def inspect(x: Array, mantissa: Array, out: Array):
        for i in x:
            out[i, 0], out[i, 1] = qd.math.isnan(x[i]), qd.math.isinf(x[i])
            mantissa[i], out[i, 2] = qd.frexp(x[i])

    size = np.dtype(dtype).itemsize
    x = np.arange(0, 256**size, 32 ** (size - 1)).astype(f"u{size}").view(dtype)
    mantissa, out = np.zeros_like(x), np.zeros((len(x), 3), np.int32)
    inspect(x, mantissa, out)
    wide = x.astype(np.float64)
    np.testing.assert_array_equal(out.T, [np.isnan(wide), np.isinf(wide), np.frexp(wide)[1]])
    np.testing.assert_array_equal(mantissa.astype(np.float64), np.frexp(wide)[0])


@pytest.mark.qd
@pytest.mark.parametrize("dtype", [qd.f16, qd.bf16])
def test_math_on_narrow_floats_agrees_with_the_host(dtype):
    m = qd.math

    @qd.pyfunc
    def everything(x, v):
        scalars = [m.mix(x, v.x, v.y), m.step(x, v.x), m.smoothstep(v.y, v.x, x), m.fract(v.x), m.mod(v.x, x)]
        scalars2 = [m.sign(x), m.radians(x), m.log2(x), m.length(v), m.distance(v, v.yx), m.clamp(x, 0, v.y)]
        vectors = [m.normalize(v), m.reflect(v, v.yx), m.refract(m.vdir(x), m.normalize(v), x), m.rotation2d(x) @ v]
        numbers = [m.cmul(v, v), m.cdiv(v, v.yx), m.cinv(v), m.csqrt(v), m.cpow(v, x), m.cexp(v), m.clog(v)]
        turned = m.rot_by_axis(qd.Vector([x, v.x, v.y]), x) @ m.rotation3d(x, x, x) @ m.translate(x, x, x)
        return qd.Vector([*scalars, *scalars2, *[z[k] for z in [*vectors, *numbers] for k in range(2)], turned.trace()])

    @qd.kernel
    def in_kernel(x: dtype, v: qd.types.vector(2, dtype)) -> qd.types.vector(34, qd.f32):
        return everything(x, v)

    arguments = 0.75, qd.Vector([1.25, 0.5])
    np.testing.assert_allclose(in_kernel(*arguments).to_numpy(), everything(*arguments).to_numpy(), 0.03, 0.02)


@pytest.mark.qd
@pytest.mark.parametrize("dtype", [qd.f16, qd.bf16])
def test_randn_of_narrow_floats(dtype):
    @qd.kernel
    def draw(out: Array):
        for i in out:
            out[i] = qd.randn(dtype)

    out = np.zeros(4000, np.float32)
    draw(out)
    assert abs(out.mean()) < 0.1 and abs(out.std() - 1) < 0.1


@pytest.mark.qd
def test_clamp_promotes_all_three_operands_first():
    @qd.kernel
    def clamp(a: qd.i32, b: qd.i8, c: qd.f16, d: qd.u8, wide: qd.f64) -> qd.types.vector(3, qd.f64):
        return [qd.math.clamp(a, c, 1e9), qd.math.clamp(b, d, a), qd.math.clamp(b, 0.1, wide)]

    assert clamp(100_001, -5, 0.5, 3, 2).to_list() == [100_001, 3, 0.1]


def test_host_functions_keep_the_kind_of_their_operands():
    cube = np.full((2, 2, 2), 4.0)
    for result in qd.sqrt(cube), qd.min(cube, 2), qd.floor(cube / 1.5):
        assert type(result) is np.ndarray and (result == 2).all()
    assert qd.sqrt(qd.Vector([4, 9])).to_list() == [2, 3]
    assert (qd.atan2(x1=0, x2=1), qd.select(cond=0, x1=1, x2=2), qd.cast(obj=2.5, dtype=int)) == (0, 2, 2)
    with pytest.raises(TypeError):
        qd.sin(cube, cube)


@pytest.mark.qd(default_fp=qd.f16)
def test_f16_as_the_default():
    @qd.kernel
    def third(x: int) -> qd.f64:
        return x / 3

    assert third(1) == float(np.float16(1 / 3)) and qd.field(float, 1).dtype is qd.f16
