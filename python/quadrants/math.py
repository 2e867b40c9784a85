"""Shader-style mathematics: GLSL's common and geometric functions, transforms and complex numbers.

These are plain Python functions, not `@func`s. They therefore also run on the host, and a Python constant passed to one
keeps its full precision until it meets a typed value.
"""

from math import e, inf, nan, pi
from typing import Any

from quadrants.lang import ops
from quadrants.lang.expr import Expr
from quadrants.lang.matrix import Matrix, Vector
from quadrants.lang.ops import (
    acos,
    asin,
    atan2,
    ceil,
    clz,
    cos,
    exp,
    ffs,
    floor,
    log,
    log2,
    max,
    min,
    popcnt,
    pow,
    round,
    sin,
    sqrt,
    tan,
    tanh,
)
from quadrants.types import default_up, f32, f64, i32, is_real, matrix, u32, vector

# fmt: off
__all__ = [
    "e", "inf", "nan", "pi",
    "vec2", "vec3", "vec4", "ivec2", "ivec3", "ivec4", "uvec2", "uvec3", "uvec4", "mat2", "mat3", "mat4",
    "acos", "asin", "atan2", "ceil", "cos", "exp", "floor", "log", "log2", "max", "min", "pow", "round", "sin", "sqrt",
    "tan", "tanh", "clz", "ffs", "fns", "popcnt",
    "clamp", "degrees", "fract", "isinf", "isnan", "mix", "mod", "radians", "sign", "smoothstep", "step",
    "cross", "determinant", "distance", "dot", "eye", "inverse", "length", "normalize", "reflect", "refract", "vdir",
    "rot_by_axis", "rot_yaw_pitch_roll", "rotation2d", "rotation3d", "scale", "translate",
    "cconj", "cdiv", "cexp", "cinv", "clog", "cmul", "cpow", "csqrt",
]
# fmt: on

vec2 = vector(2, float)
vec3 = vector(3, float)
vec4 = vector(4, float)
ivec2 = vector(2, int)
ivec3 = vector(3, int)
ivec4 = vector(4, int)
uvec2 = vector(2, default_up)
uvec3 = vector(3, default_up)
uvec4 = vector(4, default_up)
mat2 = matrix(2, 2, float)
mat3 = matrix(3, 3, float)
mat4 = matrix(4, 4, float)


def mix(x: Any, y: Any, a: Any) -> Any:
    """Interpolate linearly, giving exactly `x` at `a = 0` and exactly `y` at `a = 1`."""
    return x * (1.0 - a) + y * a


def clamp(x: Any, xmin: Any, xmax: Any) -> Any:
    """Limit `x` to `[xmin, xmax]`. A bound of `None` is absent, `xmax` wins if they cross, and NaN propagates."""
    x, xmin, xmax = _promoted(x, xmin, xmax)
    if xmin is not None:
        x = ops.maximum(x, xmin)
    if xmax is not None:
        x = ops.minimum(x, xmax)
    return x


def _promoted(*operands: Any) -> list[Any]:
    """Give the run-time operands the type of the result. Promoting pair by pair would round or wrap on the way."""
    typed = [operand for operand in operands if isinstance(operand, Expr)]
    if not typed:
        return list(operands)
    constants = [operand for operand in operands if operand is not None and not isinstance(operand, Expr)]
    common = ops.maximum(*typed, *constants).dtype
    return [operand.cast(common) if isinstance(operand, Expr) else operand for operand in operands]


def step(edge: Any, x: Any) -> Any:
    """Return 1.0 where `x >= edge` and 0.0 elsewhere."""
    return ops.cast(x >= edge, float)


def smoothstep(edge0: Any, edge1: Any, x: Any) -> Any:
    """Rise from 0 at `edge0` to 1 at `edge1` along a cubic that is flat at both ends."""
    t = clamp((x - edge0) / (edge1 - edge0), 0, 1)
    return t * t * (3 - 2 * t)


def fract(x: Any) -> Any:
    """Return `x - floor(x)`."""
    return x - floor(x)


def mod(x: Any, y: Any) -> Any:
    """Return `x - y * floor(x / y)`, which is a float even for integer operands."""
    return x - y * floor(x / y)


def sign(x: Any) -> Any:
    """Return 1.0 for positive `x`, -1.0 for negative `x`, and 0.0 for zero and NaN."""
    return ops.cast(x > 0, float) - ops.cast(x < 0, float)


def degrees(x: Any) -> Any:
    """Convert radians to degrees."""
    return x * (180 / pi)


def radians(x: Any) -> Any:
    """Convert degrees to radians."""
    return x * (pi / 180)


def isnan(x: Any) -> Any:
    """Test each element for NaN, in its own precision."""
    x = _widened(x)
    return x != x


def isinf(x: Any) -> Any:
    """Test each element for an infinity of either sign, in its own precision."""
    return ops.abs(_widened(x)) == inf


def _widened(x: Any) -> Any:
    """The storage types have no comparisons. f32 holds every narrow float exactly."""
    return x.cast(f32) if isinstance(x, Expr) and is_real(x.dtype) and x.dtype is not f64 else x


def fns(mask: Any, base: Any, offset: Any) -> Any:
    """Find the `abs(offset)`-th set bit of a u32, counting from bit `base` upward, or downward if `offset` is negative.

    An offset of 0 tests `base` itself. Return the position as a u32, or 0xFFFFFFFF if there is no such bit.
    """
    mask, one, offset = ops.cast(mask, u32), ops.cast(1, u32), ops.cast(offset, i32)
    own = one << min(ops.cast(base, u32), 32)
    below = own - one
    bits = mask & ops.select(offset > 0, ~below, ops.select(offset < 0, below | own, own))
    count = popcnt(bits)
    wanted = ops.select(offset < 0, count + offset + 1, max(offset, 1))  # counted from the lowest bit
    # Bisection for the highest position that has fewer than `wanted` bits below it.
    position = ops.cast(0, u32)
    for width in (16, 8, 4, 2, 1):
        candidate = position | ops.cast(width, u32)
        position = ops.select(popcnt(bits & ((one << candidate) - one)) < wanted, candidate, position)
    return ops.select((wanted >= 1) & (wanted <= count), position, ops.cast(0xFFFFFFFF, u32))


def length(x: Any) -> Any:
    """Return the Euclidean length of a vector."""
    return x.norm()


def distance(x: Any, y: Any) -> Any:
    """Return the Euclidean distance between two points."""
    return (x - y).norm()


def normalize(v: Any) -> Any:
    """Scale a vector to unit length."""
    return v.normalized()


def dot(x: Any, y: Any) -> Any:
    """Return the dot product of two vectors."""
    return x.dot(y)


def cross(x: Any, y: Any) -> Any:
    """Return the cross product: a vector in three dimensions, a scalar in two."""
    return x.cross(y)


def reflect(x: Any, n: Any) -> Any:
    """Mirror the incident direction `x` in the surface whose unit normal is `n`."""
    return x - 2.0 * x.dot(n) * n


def refract(x: Any, n: Any, eta: Any) -> Any:
    """Bend the unit direction `x` at a surface with unit normal `n` and ratio of refractive indices `eta`.

    Total internal reflection gives the zero vector.
    """
    cos_in = x.dot(n)
    cos_out_sqr = 1 - eta * eta * (1 - cos_in * cos_in)
    bent = eta * x - (eta * cos_in + sqrt(max(cos_out_sqr, 0))) * n
    return ops.select(cos_out_sqr < 0, 0, bent)


def determinant(m: Any) -> Any:
    """Return the determinant of a square matrix."""
    return m.determinant()


def inverse(mat: Any) -> Any:
    """Return the inverse of a square matrix. Singularity is not checked."""
    return mat.inverse()


def eye(n: int) -> Any:
    """Return the `n` by `n` identity matrix of floats."""
    return Matrix([[float(i == j) for j in range(n)] for i in range(n)])


def vdir(ang: Any) -> Any:
    """Return the unit 2-vector at `ang` radians counter-clockwise from the x axis."""
    return Vector([cos(ang), sin(ang)])


def rotation2d(ang: Any) -> Any:
    """Return the 2x2 matrix that turns counter-clockwise by `ang` radians."""
    c, s = cos(ang), sin(ang)
    return Matrix([[c, -s], [s, c]])


def _homogeneous(linear: list[list[Any]], offset: tuple[Any, Any, Any] = (0.0, 0.0, 0.0)) -> Any:
    return Matrix([[*linear[i], offset[i]] for i in range(3)] + [[0.0, 0.0, 0.0, 1.0]])


def translate(dx: Any, dy: Any, dz: Any) -> Any:
    """Return the 4x4 translation, with the offset in the last column."""
    return _homogeneous([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]], (dx, dy, dz))


def scale(sx: Any, sy: Any, sz: Any) -> Any:
    """Return the 4x4 scaling along the three axes."""
    return _homogeneous([[sx, 0.0, 0.0], [0.0, sy, 0.0], [0.0, 0.0, sz]])


def rot_by_axis(axis: Any, ang: Any) -> Any:
    """Return the 4x4 *transpose* of the right-handed rotation by `ang` about `axis`, which need not be a unit."""
    c, s = cos(ang), sin(ang)
    unit = axis.normalized()
    x, y, z = unit[0], unit[1], unit[2]
    t = 1 - c
    return _homogeneous(
        [
            [t * x * x + c, t * x * y + s * z, t * x * z - s * y],
            [t * x * y - s * z, t * y * y + c, t * y * z + s * x],
            [t * x * z + s * y, t * y * z - s * x, t * z * z + c],
        ]
    )


def rot_yaw_pitch_roll(yaw: Any, pitch: Any, roll: Any) -> Any:
    """Return the 4x4 *transpose* of `Ry(yaw) @ Rx(pitch) @ Rz(roll)`."""
    cy, sy = cos(yaw), sin(yaw)
    cp, sp = cos(pitch), sin(pitch)
    cr, sr = cos(roll), sin(roll)
    return _homogeneous(
        [
            [cy * cr + sy * sp * sr, cp * sr, cy * sp * sr - sy * cr],
            [sy * sp * cr - cy * sr, cp * cr, sy * sr + cy * sp * cr],
            [sy * cp, -sp, cy * cp],
        ]
    )


def rotation3d(ang_x: Any, ang_y: Any, ang_z: Any) -> Any:
    """Return `rot_yaw_pitch_roll(ang_z, ang_x, ang_y)`."""
    return rot_yaw_pitch_roll(ang_z, ang_x, ang_y)


def cmul(z1: Any, z2: Any) -> Any:
    """Multiply two complex numbers, each a 2-vector of real and imaginary part."""
    return Vector([z1[0] * z2[0] - z1[1] * z2[1], z1[0] * z2[1] + z1[1] * z2[0]])


def cconj(z: Any) -> Any:
    """Return the complex conjugate."""
    return Vector([z[0], -z[1]])


def cdiv(z1: Any, z2: Any) -> Any:
    """Divide the complex number `z1` by `z2`."""
    size, reduced = _split_size(z2)
    return cmul(z1, cconj(reduced) / reduced.norm_sqr()) / size


def cinv(z: Any) -> Any:
    """Return the complex reciprocal."""
    size, reduced = _split_size(z)
    return cconj(reduced) / reduced.norm_sqr() / size


def csqrt(z: Any) -> Any:
    """Return the complex square root whose real part is not negative."""
    # Only the larger part comes from a root. The formula for the smaller one would cancel near the real axis.
    large = sqrt(0.5 * _modulus(z) + 0.5 * ops.abs(z[0]))
    small = z[1] / ops.select(large == 0, 1, 2 * large)
    left = z[0] < 0
    signed_large = ops.select(z[1] < 0, -large, large)
    return Vector([ops.select(left, ops.abs(small), large), ops.select(left, signed_large, small)])


def cpow(z: Any, n: Any) -> Any:
    """Raise a complex number to the real power `n`, on the principal branch. Every power of zero is zero."""
    modulus = _modulus(z)
    zero = modulus == 0
    return ops.select(zero, 0, pow(ops.select(zero, 1, modulus), n)) * vdir(n * atan2(z[1], z[0]))


def cexp(z: Any) -> Any:
    """Return the complex exponential."""
    return exp(z[0]) * vdir(z[1])


def clog(z: Any) -> Any:
    """Return the complex logarithm, with the imaginary part in `[-pi, pi]`."""
    return Vector([log(_modulus(z)), atan2(z[1], z[0])])


def _split_size(z: Any) -> tuple[Any, Any]:
    """Factor `z` into a positive size and a number that can be squared without overflow or underflow."""
    size = max(ops.abs(z[0]), ops.abs(z[1]))
    size = ops.select(size == 0, 1, size)
    return size, z / size


def _modulus(z: Any) -> Any:
    size, reduced = _split_size(z)
    return size * reduced.norm()
