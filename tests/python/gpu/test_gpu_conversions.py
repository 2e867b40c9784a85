"""The GPUs' own instructions for narrow floats: that each target uses those it has, and that no result changes."""

import re

import numpy as np
import pytest

import quadrants as qd
from number_tables import FP8, NARROW, NUMPY, check_casts, hard_values, mostly_full, quiet_numpy

pytestmark = quiet_numpy

Array = qd.types.ndarray()

# Narrowing and widening. No target needs an instruction to widen a bf16.
PTX = {
    "f16": ("cvt.rn.f16.f32", "cvt.f32.f16"),
    "bf16": ("cvt.rn.bf16.f32",),
    "f8e4m3fn": ("cvt.rn.satfinite.e4m3x2.f32", "cvt.rn.f16x2.e4m3x2"),
    "f8e5m2": ("cvt.rn.satfinite.e5m2x2.f32", "cvt.rn.f16x2.e5m2x2"),
}
AMD = {
    "f16": ("v_cvt_f16_f32", "v_cvt_f32_f16"),
    "bf16": ("v_cvt_pk_bf16_f32",),
    **dict.fromkeys(["f8e4m3fn", "f8e4m3fnuz"], ("v_cvt_pk_fp8_f32", "v_cvt_f32_fp8")),
    **dict.fromkeys(["f8e5m2", "f8e5m2fnuz"], ("v_cvt_pk_bf8_f32", "v_cvt_f32_bf8")),
}
X86 = {"f16": ("vcvtps2ph", "vcvtph2ps")}
OCP, FNUZ = FP8[:2], FP8[2:]
NATIVE = {
    "sse": [],
    **dict.fromkeys(["avx2", "avx512", "sm_75", "gfx90a", "gfx1100", "gfx1101", "gfx1102"], ["f16"]),
    **dict.fromkeys(["sm_80", "sm_86", "sm_87"], ["f16", "bf16"]),
    **dict.fromkeys(["sm_89", "sm_90", "sm_100", "sm_103", "sm_120", "gfx950"], ["f16", "bf16", *OCP]),
    "gfx942": ["f16", *FNUZ],
    **dict.fromkeys(["gfx1200", "gfx1201"], ["f16", *OCP]),
}


@qd.kernel
def exchange(narrow: Array, wide: Array):
    for i in narrow:
        narrow[i], wide[i] = wide[i], narrow[i]


@pytest.mark.qd(include=["cpu"])
@pytest.mark.parametrize("target", mostly_full(NATIVE, quick=["sse", "avx2", "sm_80", "sm_89", "gfx942", "gfx950"]))
def test_a_target_uses_the_instructions_that_it_has(target, monkeypatch, tmp_path):
    monkeypatch.setenv("QD_GPU_DUMP_DIR", str(tmp_path))  # The shared folder is for the oldest targets only.
    qd.init(qd.cpu)
    instructions = PTX if target.startswith("sm_") else AMD if target.startswith("gfx") else X86
    for name in NARROW:
        code = qd.compile(exchange, np.zeros(9, NUMPY[name]), np.zeros(9, np.float32), target=target).asm
        for mnemonic in instructions.get(name, ()):
            assert (mnemonic in code) == (name in NATIVE[target]), (name, mnemonic)


@pytest.mark.qd(include=["cpu"])
@pytest.mark.parametrize("target", ["gfx90a", "gfx1201"])
def test_amd_gets_no_inexact_f16_instruction(target, monkeypatch, tmp_path):
    """The simulator runs the module from before instructions are chosen, so it would not notice these."""

    @qd.kernel
    def compute(x: Array, wide: Array, out: Array):
        for i in x:
            out[0, i] = wide[0, i] * wide[1, i]
            out[1, i] = qd.f16(1) / x[i]
            out[2, i] = qd.sqrt(x[i]) * x[i]
            wide[2, i] = qd.f32(x[i]) * wide[3, i]

    monkeypatch.setenv("QD_GPU_DUMP_DIR", str(tmp_path))
    qd.init(qd.cpu)
    x, wide = np.zeros(9, np.float16), np.zeros((9, 9), np.float32)
    code = qd.compile(compute, x, wide, wide.astype(np.float16), target=target).asm
    assert not re.findall(r"v_(?:fma_mix(?:lo|hi)|rcp|rsq|sqrt)_f16|v_fma_mix_f32.*, 0\b", code)


@pytest.mark.qd(exclude=["cpu"])
@pytest.mark.parametrize("most", [256, pytest.param(2**20, marks=pytest.mark.full)])
def test_native_conversions_give_the_same_bits(sim, qd_arch, most, monkeypatch, tmp_path):
    monkeypatch.setenv("QD_GPU_DUMP_DIR", str(tmp_path))
    for target in ["sm_89"] if qd_arch == qd.cuda else ["gfx942", "gfx950", "gfx1201"]:
        qd.reset()
        sim.configure(arch=target)
        qd.init(qd_arch, enable_fallback=False)
        for source in ("f32", "f64", "f16", "i32"):
            check_casts(hard_values(source, most), NATIVE[target])
        for source in NATIVE[target][1:]:
            check_casts(hard_values(source, most), ["f32", "i32", *NARROW])
