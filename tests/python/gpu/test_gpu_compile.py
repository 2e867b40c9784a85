"""`qd.compile` and the real code that it shows. Nothing here needs a driver, and nothing runs."""

import re

import numpy as np
import pytest

import quadrants as qd
from quadrants.simt import block, grid

Array = qd.types.ndarray()
CPUS = ["sse", "avx2", "avx512"]
NVIDIA = ["sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_100", "sm_103", "sm_120"]
AMD = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1101", "gfx1102", "gfx1200", "gfx1201"]
EM_AMDGPU, ET_DYN = 224, 3


def targets(names, usual=("sm_75", "sm_120", "gfx90a", "gfx942", "gfx1100", "gfx1201")):
    cases = [pytest.param(name, marks=() if name in usual else pytest.mark.full) for name in names]
    return pytest.mark.parametrize("target", cases)


@pytest.fixture(autouse=True)
def no_program(monkeypatch):
    monkeypatch.delenv("QD_ARCH", raising=False)
    # The check of dumped kernels takes each image to be for its vendor's oldest target.
    monkeypatch.delenv("QD_GPU_DUMP_DIR", raising=False)
    qd.reset()
    yield
    qd.reset()


def floats(dtype=np.float32):
    return np.zeros(100, dtype)


def instructions(kernel, *args, target):
    """The mnemonics of the kernel's assembly, with a space on each side of each."""
    found = re.findall(r"^\s+(?:@!?%p\d+\s+)?([a-z][\w.:]*)", qd.compile(kernel, *args, target=target).asm, re.M)
    return f" {' '.join(found)} "


def code_between(llvm, first, last):
    """The blocks that can follow one with the instruction `first` before one with `last`, as one text."""
    blocks = dict(re.findall(r"^(\d+):.*\n((?:  .*\n)+)", llvm, re.M))
    pending, reached = [code for code in blocks.values() if first in code], []
    while pending:
        for label in re.findall(r"label %(\d+)", pending.pop()):
            if label in blocks and last not in blocks[label]:
                reached.append(blocks.pop(label))
                pending.append(reached[-1])
    return "".join(reached)


def has(code, pattern):
    return re.search(rf" (?:{pattern})", code) is not None


@qd.kernel
def saxpy(x: Array, y: Array, a: qd.f32):
    for i in x:
        y[i] = a * x[i] + y[i]


@pytest.mark.parametrize("target", CPUS + NVIDIA + AMD)
def test_every_target_compiles_before_init(target):
    y = floats()
    compiled = qd.compile(saxpy, floats() + 1, y, a=2, target=target)
    assert (compiled.name, compiled.target) == ("saxpy", target)
    assert "parallel" in compiled.ir and "define" in compiled.llvm
    if target in NVIDIA:
        assert f".target {target}" in compiled.asm and f".target {target}".encode() in compiled.binary
    elif target in AMD:
        assert f"amdgcn-amd-amdhsa--{target}" in compiled.asm and compiled.binary.startswith(b"\x7fELF")
        assert np.frombuffer(compiled.binary, "<u2", 2, 16).tolist() == [ET_DYN, EM_AMDGPU]
    else:
        assert {"sse": "xmm", "avx2": "ymm", "avx512": "zmm"}[target] in compiled.asm and compiled.binary
    assert qd.cfg is None and not y.any()


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_profilers_see_the_name_of_the_kernel(target):
    @qd.kernel
    def décalage(a: Array):
        for i in a:
            a[i] += 1
        a[0] = a[1]

    binary = qd.compile(décalage, floats(), target=target).binary
    assert b"task0_d__calage" in binary and b"task1_d__calage" in binary


def test_compiling_loads_no_driver(run_python):
    process = run_python("""
        @qd.kernel
        def wave(a: qd.types.ndarray()):
            for i in a:
                a[i] = qd.sin(a[i])

        for target in "sm_90", "gfx942":
            print(qd.compile(wave, np.zeros(4), target=target).target)
        print([name for name in ("libcuda", "libamdhip") if name in open("/proc/self/maps").read()])
        """)
    assert process.stdout.splitlines() == ["sm_90", "gfx942", "[]"], process.stderr


def test_bad_arguments():
    with pytest.raises(ValueError, match="no target 'sm_52'.* avx2 .*sm_75 .*gfx90a"):
        qd.compile(saxpy, floats(), floats(), 2, target="sm_52")
    with pytest.raises(TypeError, match="target must be a name"):
        qd.compile(saxpy, floats(), floats(), 2, target=qd.cuda)
    with pytest.raises(TypeError, match="needs a @qd.kernel"):
        qd.compile(floats, target="sm_90")
    with pytest.raises(qd.QuadrantsSyntaxError):
        qd.compile(saxpy, floats(), target="sm_90")
    assert qd.cfg is None


def test_kernel_is_traced_for_the_target_and_still_runs_here():
    @qd.data_oriented
    class Probe:
        @qd.kernel
        def arch(self) -> qd.i32:
            return qd.static(77000 + int(qd.cfg.arch))

    qd.init(qd.cpu)
    probe = Probe()
    for target, arch in [("sm_90", qd.cuda), ("gfx942", qd.amdgpu), ("avx2", qd.cpu)]:
        assert str(77000 + int(arch)) in qd.compile(probe.arch, target=target).ir
        assert probe.arch() == 77000 + int(qd.cpu)


@pytest.mark.parametrize("feature", ["SharedArray", "sync", "thread_idx", "global_thread_idx"])
def test_block_operations_are_refused_on_the_cpu(feature):
    @qd.kernel
    def cooperate(a: Array):
        for i in a:
            if qd.static(feature == "SharedArray"):
                tile = block.SharedArray(4, qd.f32)
                tile[i % 4] = 1
                a[i] = tile[0]
            elif qd.static(feature == "sync"):
                block.sync()
            else:
                a[i] = getattr(block, feature)()

    qd.init(qd.cpu)
    with pytest.raises(qd.QuadrantsSyntaxError, match="need a GPU"):
        cooperate(floats())
    assert ".entry" in qd.compile(cooperate, floats(), target="sm_90").asm


@targets(NVIDIA + AMD)
def test_only_trap_mode_traps(target):
    @qd.kernel
    def checked(a: Array, b: Array):
        assert b[0] > 0
        for i in a:
            assert a[i] > 0, f"{i}"
            block.sync()
            b[i] = 10 // a[i]

    arguments = floats(np.int32), floats(np.int32)
    assert not has(instructions(checked, *arguments, target=target), "trap|s_trap|s_sethalt|brkpt")
    qd.init(qd.cpu, assert_mode="trap")
    assert has(instructions(checked, *arguments, target=target), "trap " if target in NVIDIA else "s_trap ")
    # A wave leaves a path that has no way on for last, and its other lanes would run ahead of the failure.
    assert "unreachable" not in qd.compile(checked, *arguments, target=target).llvm


@targets(NVIDIA + AMD)
def test_atomics_are_native(target):
    @qd.kernel
    def scatter(index: Array, bins: Array):
        for i in index:
            bins[index[i]] += 1

    @qd.kernel
    def in_shared(index: Array):
        for i in index:
            bins = block.SharedArray(8, qd.i32)
            index[i] = qd.atomic_max(bins[index[i]], i)

    index = floats(np.int32)
    native = {
        np.int32: r"(atom|red)\S*\.add\.u32|global_atomic_add(_u32)? ",
        np.int64: r"(atom|red)\S*\.add\.u64|global_atomic_add_(x2|u64) ",
        np.float32: r"(atom|red)\S*\.add\.f32|global_atomic_add_f32 ",
    }
    if not target.startswith("gfx1"):
        native[np.float64] = r"(atom|red)\S*\.add\.f64|global_atomic_add_f64 "
    for dtype, pattern in native.items():
        code = instructions(scatter, index, floats(dtype), target=target)
        assert has(code, pattern) and not has(code, r"\S*\.cas\.|\S*cmpswap"), dtype
    assert has(instructions(in_shared, index, target=target), r"atom\S*\.shared\.max\.s32|ds_max_rtn_i32")


@pytest.mark.parametrize("how", ["volatile", "atomic"])
@pytest.mark.parametrize(
    ("target", "coherent", "plain"),
    [
        ("sm_90", r"st\.relaxed\.gpu\S*16\s", r"st\.global\.\w8\s"),
        ("gfx942", r"global_store_short .* sc1\n", r"global_store_byte .*(off|\])\n"),
    ],
    ids=["sm_90", "gfx942"],
)
def test_store_that_another_thread_waits_for_reaches_the_whole_device(how, target, coherent, plain):
    @qd.kernel
    def hand_over(data: Array, flag: Array):
        for i in data:
            if i == 0:
                data[i] = qd.i8(7)
                grid.mem_fence()
                flag[0] = qd.i16(1)
            while (qd.volatile_load(flag[0]) if qd.static(how == "volatile") else qd.atomic_or(flag[0], flag[1])) == 0:
                pass

    asm = qd.compile(hand_over, floats(np.int8), floats(np.int16), target=target).asm
    assert re.search(coherent, asm) and re.search(plain, asm)


@targets(AMD)
@pytest.mark.parametrize("checked", [False, True])
def test_wave_signals_before_it_waits_and_unlocks_before_it_tries_again(target, checked):
    @qd.kernel
    def signal(flag: Array, out: Array):
        for i in range(64):
            if i == 0:
                qd.atomic_xor(flag[0], 1)
            if i == 5:
                while qd.atomic_cas(flag[0], 1, 2) == 0:
                    pass
                out[0] = 1

    @qd.kernel
    def take_turns(lock: Array, out: Array):
        for i in range(64):
            value = qd.volatile_load(out[i])
            while True:
                if qd.atomic_cas(lock[0], 0, 1) == 0:
                    out[0] = value
                    qd.atomic_xor(lock[0], 1)
                    break

    qd.init(qd.cpu, check_out_of_bound=checked)
    arguments = floats(np.int32), floats(np.int32)
    assert re.findall("global_atomic_(xor|cmpswap)", qd.compile(signal, *arguments, target=target).asm)[0] == "xor"
    llvm = qd.compile(take_turns, *arguments, target=target).llvm
    assert "cmpxchg" in code_between(llvm, "atomicrmw xor", "load volatile")


@targets(NVIDIA + AMD)
def test_reduction_uses_shuffles_and_a_barrier(target):
    @qd.kernel
    def total(a: Array) -> qd.f32:
        result = 0.0
        for i in a:
            result += a[i]
        return result

    code = instructions(total, floats(), target=target)
    assert has(code, r"shfl\.sync|ds_bpermute|ds_swizzle|\S*_dpp") and has(code, r"bar(rier)?\.|s_barrier")


@targets(NVIDIA + AMD)
def test_arithmetic_is_exact_and_keeps_subnormals(target):
    @qd.kernel
    def quotient(x: Array, y: Array):
        for i in x:
            y[i] = qd.sqrt(x[i]) / y[i]

    asm = qd.compile(quotient, floats(), floats(), target=target).asm
    if target in NVIDIA:
        assert "div.rn.f32" in asm and "sqrt.rn.f32" in asm and ".ftz" not in asm
    else:
        assert "v_div_fixup_f32" in asm and ".amdhsa_float_denorm_mode_32 3" in asm


@targets(NVIDIA + AMD)
def test_strict_math_leaves_nothing_to_fuse(target):
    fused = r"fma\.|v_(pk_|dual_)?(fma|mad|mac)\w*_f32"
    assert has(instructions(saxpy, floats(), floats(), 2, target=target), fused)
    qd.init(qd.cpu, fast_math=False)
    # ptxas fuses a multiplication and an addition that name no rounding mode.
    assert not has(instructions(saxpy, floats(), floats(), 2, target=target), rf"{fused}|(mul|add)\.f32")


APPROXIMATE = r"v_(exp|log|sin|cos)_f32|(ex2|lg2|sin|cos)\.approx"


@targets(NVIDIA + AMD)
@pytest.mark.parametrize("exponent", [None, 50, 50.0, 2.5], ids=str)
def test_pow_is_not_rewritten_to_exp2_and_log2(target, exponent):
    @qd.kernel
    def power(x: Array, y: Array):
        for i in x:
            y[i] = abs(x[i]) ** (y[i] if qd.static(exponent is None) else exponent)

    qd.init(qd.cpu, fast_math=True)
    code = instructions(power, floats(), floats(), target=target)
    assert has(code, r"fma\.|v_fma") and not has(code, APPROXIMATE)


@targets(NVIDIA + AMD)
def test_sin_and_cos_are_not_the_approximate_instructions(target):
    @qd.kernel
    def wave(x: Array):
        for i in x:
            x[i] = qd.sin(x[i]) + qd.cos(2 * x[i])

    qd.init(qd.cpu, fast_math=True)
    code = instructions(wave, floats(), target=target)
    assert has(code, r"fma\.|v_fma") and not has(code, APPROXIMATE)
