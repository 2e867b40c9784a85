"""Kernels on 16-bit floats. Upstream has no bf16, so there that case shifts the bits of a u16, as its users do."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import quadrants as qd

Case = tuple[Callable[[], Any], Callable[[], np.ndarray]]

COUNT = 1 << 20
SIDE = 1 << 10


def noise(dtype: Any, numpy_type: Any, shape: Any = COUNT) -> Any:
    field = qd.field(dtype, shape)
    field.from_numpy(np.random.default_rng(0).uniform(-1, 1, shape).astype(numpy_type))
    return field


def elementwise(formula: Any) -> Case:
    x, out = noise(qd.f16, np.float16), qd.field(qd.f16, COUNT)

    @qd.kernel
    def apply():
        for i in x:
            out[i] = formula(x[i])

    return apply, out.to_numpy


@qd.func
def polynomial(x):
    return (x * x + x) * x - x


@qd.func
def gelu(x):
    return 0.5 * x * (1 + qd.tanh(0.7978846 * (x + 0.044715 * x * x * x)))


@qd.func
def clamp(x):
    return qd.math.clamp(x, -0.3, 0.6)


def convert(source: Any, numpy_type: Any) -> Case:
    x, out = noise(source, numpy_type), qd.field(qd.f16, COUNT)

    @qd.kernel
    def narrow():
        for i in x:
            out[i] = qd.cast(x[i], qd.f16)

    return narrow, out.to_numpy


def total() -> Case:
    x = noise(qd.f16, np.float16)

    @qd.kernel
    def add_up() -> qd.f32:
        result = 0.0
        for i in x:
            result += abs(x[i])
        return result

    return add_up, lambda: np.array(add_up())


def matrix_vector() -> Case:
    a, x, out = noise(qd.f16, np.float16, (SIDE, SIDE)), noise(qd.f16, np.float16, SIDE), qd.field(qd.f32, SIDE)

    @qd.kernel
    def multiply():
        for i in out:
            dot = 0.0
            for j in range(SIDE):
                dot += qd.cast(a[i, j], qd.f32) * x[j]
            out[i] = dot

    return multiply, out.to_numpy


@qd.func
def from_bits(bits):
    return qd.bit_cast(qd.cast(bits, qd.u32) << 16, qd.f32)


@qd.func
def to_bits(x):
    bits = qd.bit_cast(x, qd.u32)
    return qd.cast((bits + qd.u32(0x7FFF) + ((bits >> 16) & qd.u32(1))) >> 16, qd.u16)


def scale_bf16() -> Case:
    x, out = qd.field(qd.u16, COUNT), qd.field(qd.u16, COUNT)
    x.from_numpy(np.random.default_rng(0).integers(0x3000, 0x4800, COUNT).astype(np.uint16))
    built_in = hasattr(qd, "bf16")

    @qd.kernel
    def scale():
        for i in x:
            if qd.static(built_in):
                out[i] = qd.bit_cast(qd.bf16(qd.bit_cast(x[i], qd.bf16) * 0.3), qd.u16)
            else:
                out[i] = to_bits(from_bits(x[i]) * 0.3)

    return scale, out.to_numpy


CASES = {
    "f16 polynomial": functools.partial(elementwise, polynomial),
    "f16 gelu": functools.partial(elementwise, gelu),
    "f16 clamp": functools.partial(elementwise, clamp),
    "f32 to f16": functools.partial(convert, qd.f32, np.float32),
    "f64 to f16": functools.partial(convert, qd.f64, np.float64),
    "f16 sum": total,
    "f16 matrix-vector": matrix_vector,
    "bf16 scale": scale_bf16,
}
