"""Compiles our declarations of the GPU drivers, and our constants, against the vendors' own headers."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tools import gpu_images, vendor_files

HERE = Path(__file__).parent
GPU = HERE.parents[1] / "quadrants/runtime/gpu"
CLANG = ["clang++-22", "-std=c++20", "-x", "c++", f"-I{GPU}", f"-I{HERE}"]

# For each constant, a condition in the vendor's terms. `@` stands for the constant.
CUDA_CONSTANTS = {
    "kSuccess": "@ == CUDA_SUCCESS",
    "kOutOfMemory": "@ == CUDA_ERROR_OUT_OF_MEMORY",
    "kDeinitialised": "@ == CUDA_ERROR_DEINITIALIZED",
    "kNoDevice": "@ == CUDA_ERROR_NO_DEVICE",
    "kNotSupported": "@ == CUDA_ERROR_NOT_SUPPORTED",
    "kBlockingStream": "@ == CU_STREAM_DEFAULT",
    "kCudaConditionalVersion": "@ <= CUDA_VERSION && @ > CUDA_VERSION / 2",
    "kCudaConditionalNode": "@ == CU_GRAPH_NODE_TYPE_CONDITIONAL",
    "kCudaIf": "@ == CU_GRAPH_COND_TYPE_IF",
    "kCudaWhile": "@ == CU_GRAPH_COND_TYPE_WHILE",
    "kCudaAssignDefault": "@ == CU_GRAPH_COND_ASSIGN_DEFAULT",
    "kLaunchBufferPointer": "@ == QD_ADDRESS(CU_LAUNCH_PARAM_BUFFER_POINTER)",
    "kLaunchBufferSize": "@ == QD_ADDRESS(CU_LAUNCH_PARAM_BUFFER_SIZE)",
    "kEventWithoutTiming": "@ == CU_EVENT_DISABLE_TIMING",
    "kNonBlockingStream": "@ == CU_STREAM_NON_BLOCKING",
    "kLegacyStream": "@ == QD_ADDRESS(CU_STREAM_LEGACY)",
    # The oldest version is our choice, so only its scale can be checked.
    "kCuda.oldest_version": "@ <= CUDA_VERSION && @ > CUDA_VERSION / 2",
    "kCuda.multiprocessors": "@ == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT",
    "kCuda.threads_per_multiprocessor": "@ == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR",
    "kCuda.shared_bytes_per_block": "@ == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "kCuda.pinned_flags": "@ == CU_MEMHOSTALLOC_DEVICEMAP",
    "kCuda.launch_end": "@ == QD_ADDRESS(CU_LAUNCH_PARAM_END)",
    "kCudaClockKilohertz": "@ == CU_DEVICE_ATTRIBUTE_CLOCK_RATE",
    "kCudaCapabilityMajor": "@ == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
    "kCudaCapabilityMinor": "@ == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR",
    "kCudaDynamicSharedBytes": "@ == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
}
HIP_CONSTANTS = {
    "kSuccess": "@ == hipSuccess",
    "kOutOfMemory": "@ == hipErrorOutOfMemory",
    "kDeinitialised": "@ == hipErrorDeinitialized",
    "kNoDevice": "@ == hipErrorNoDevice",
    "kNotSupported": "@ == hipErrorNotSupported",
    "kBlockingStream": "@ == hipStreamDefault",
    "kLaunchBufferPointer": "@ == QD_ADDRESS(HIP_LAUNCH_PARAM_BUFFER_POINTER)",
    "kLaunchBufferSize": "@ == QD_ADDRESS(HIP_LAUNCH_PARAM_BUFFER_SIZE)",
    "kEventWithoutTiming": "@ == hipEventDisableTiming",
    "kNonBlockingStream": "@ == hipStreamNonBlocking",
    "kLegacyStream": "@ == QD_ADDRESS(hipStreamLegacy)",
    "kHip.oldest_version": "@ < HIP_VERSION * 2 && @ > HIP_VERSION / 2",
    "kHip.multiprocessors": "@ == hipDeviceAttributeMultiprocessorCount",
    "kHip.threads_per_multiprocessor": "@ == hipDeviceAttributeMaxThreadsPerMultiProcessor",
    "kHip.shared_bytes_per_block": "@ == hipDeviceAttributeMaxSharedMemoryPerBlock",
    "kHip.pinned_flags": "@ == (hipHostMallocMapped | hipHostMallocCoherent)",
    "kHip.launch_end": "@ == QD_ADDRESS(HIP_LAUNCH_PARAM_END)",
    "kHip5ArchOffset": "@ == offsetof(Hip5Properties, gcnArchName)",
    "kHip6ArchOffset": "@ == offsetof(hipDeviceProp_tR0600, gcnArchName)",
    "kHipPropertiesRoom": "@ >= sizeof(hipDeviceProp_t) && @ >= sizeof(Hip5Properties)",
}
# For each of our structs, the vendor's and their members.
CUDA_STRUCTS = {
    "CudaKernelNode": (
        "CUDA_KERNEL_NODE_PARAMS_v2",
        "func gridDimX gridDimY gridDimZ blockDimX blockDimY blockDimZ sharedMemBytes kernelParams extra kern ctx",
    ),
    "CudaConditionalNode": (
        "CUgraphNodeParams",
        "type reserved0 conditional.handle conditional.type conditional.size conditional.phGraph_out conditional.ctx "
        "reserved2",
    ),
}
HIP_STRUCTS = {"HipKernelNode": ("hipKernelNodeParams", "blockDim extra func gridDim kernelParams sharedMemBytes")}

HIP_PRELUDE = """
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>
using Hip5Properties = hipDeviceProp_tR0000;
#else
using Hip5Properties = hipDeviceProp_t;
#endif
"""
HEADERS = {
    "cuda": (vendor_files.cuda_headers, "#include <cuda.h>", CUDA_CONSTANTS),
    "hip5": (vendor_files.hip5_headers, HIP_PRELUDE, HIP_CONSTANTS),
    "hip7": (vendor_files.hip7_headers, HIP_PRELUDE, HIP_CONSTANTS),
}
# Symbols that the runtime looks for although driver.def does not name them, each with the one that it replaces.
ALTERNATIVES = {"hipGetDevicePropertiesR0600": "hipGetDeviceProperties"}
# Drivers before 12.8 have only this first version, which the header declares only through its twin, the second.
DECLARED_BY_MACRO = {"cuEventElapsedTime"}
# Everything that a set of headers does not declare.
LACKING = {
    "cuda": set(),
    "hip5": {"hipGetDevicePropertiesR0600", "kHip6ArchOffset", "kLegacyStream"},
    "hip7": {"hipGetDeviceProperties"},
}


def clang(source, *options):
    return subprocess.run([*CLANG, *options, "-"], input=source, capture_output=True, text=True)


def declarations(vendor):
    """Our function type for each of a vendor's symbols."""
    source = (
        '#define QD_DRIVER(member, cuda, hip, result, parameters) @ cuda|hip|result parameters\n#include "driver.def"'
    )
    result = clang(source, "-E", "-P")
    assert result.returncode == 0, result.stderr
    rows = [[" ".join(cell.split()) for cell in row.split("|")] for row in result.stdout.split("@")[1:]]
    assert rows and all(cuda or hip for cuda, hip, _ in rows)
    types = {symbol: type for cuda, hip, type in rows if (symbol := cuda if vendor == "cuda" else hip)}
    return types | {symbol: types[usual] for symbol, usual in ALTERNATIVES.items() if usual in types}


def constants():
    """The name of every constant in driver_constants.h, with a struct's members one by one."""
    result = clang(
        '#include "driver_constants.h"', "-fsyntax-only", "-Xclang=-ast-dump=json", "-Xclang=-ast-dump-filter=qd"
    )
    assert result.returncode == 0, result.stderr
    members, names = {}, set()

    def visit(node):
        children = node.get("inner", [])
        if node.get("kind") == "CXXRecordDecl" and children:
            members[node["name"]] = [child["name"] for child in children if child["kind"] == "FieldDecl"]
        if node.get("kind") in ("VarDecl", "EnumConstantDecl"):
            fields = members.get(node["type"]["qualType"].removeprefix("const "))
            names.update([f"{node['name']}.{field}" for field in fields] if fields else [node["name"]])
        for child in children:
            visit(child)

    visit(json.loads(result.stdout))
    return names


def failures(headers, types, conditions):
    """Compile one check for each function and constant. Returns the error of each that fails."""
    find, prelude, _ = HEADERS[headers]
    if (folder := find()) is None:
        pytest.skip("these headers come from Debian")
    source = f'{prelude}\n#include "abi.h"\n#include "driver_constants.h"\nusing namespace qd::runtime;\n'
    source += '#include "driver_structs.h"\nusing Status = int;\n'
    # Headers send old names to new versions through macros, which dlsym knows nothing of.
    source += "".join(f"#undef {symbol}\n" for symbol in types.keys() - DECLARED_BY_MACRO)
    checks = {symbol: f"abi::kCallable<{type}, decltype({symbol})>" for symbol, type in types.items()}
    checks |= {name: condition.replace("@", name) for name, condition in conditions.items()}
    source += "".join(f'#line 1 "{name}"\nstatic_assert({check});\n' for name, check in checks.items())
    result = clang(source, "-fsyntax-only", "-ferror-limit=0", "-fno-spell-checking", "-w", f"-isystem{folder}")
    errors = dict(reversed(re.findall(r"^(\S+?):\d+:\d+: (?:fatal )?error: (.*)", result.stderr, re.MULTILINE)))
    assert errors.keys() <= checks.keys() and bool(errors) == bool(result.returncode), result.stderr
    return errors


@pytest.mark.parametrize("headers", HEADERS)
def test_declarations_and_constants_match(headers):
    errors = failures(headers, declarations("cuda" if headers == "cuda" else "hip"), HEADERS[headers][2])
    for name in LACKING[headers]:
        assert re.search("undeclared identifier|unknown type name", errors.pop(name, "")), f"{headers} has {name}"
    assert errors == {}


@pytest.mark.parametrize("headers", HEADERS)
def test_structs_match(headers):
    conditions = {}
    for ours, (theirs, members) in (CUDA_STRUCTS if headers == "cuda" else HIP_STRUCTS).items():
        conditions[ours] = f"sizeof({ours}) == sizeof({theirs})"
        for member in members.split():
            conditions[f"{ours}.{member}"] = (
                f"offsetof({ours}, {member}) == offsetof({theirs}, {member})"
                f" && sizeof({ours}{{}}.{member}) == sizeof((({theirs}*)0)->{member})"
            )
    assert failures(headers, {}, conditions) == {}


@pytest.mark.parametrize("target", ["sm_75", "sm_120"])
def test_the_kernel_that_sets_conditions_assembles(target):
    ptx = (GPU / "set_condition.def").read_text().removeprefix('R"ptx(').removesuffix(')ptx"\n')
    assert gpu_images.find_faults([ptx.encode()], target) == [None]


def test_every_constant_has_a_check():
    assert constants() == CUDA_CONSTANTS.keys() | HIP_CONSTANTS.keys()


def test_everything_is_in_some_header():
    assert not LACKING["cuda"] and not LACKING["hip5"] & LACKING["hip7"]


def test_mistakes_are_found():
    types = {
        "cuInit": "Status()",
        "cuMemAlloc": "Status(void**, size_t)",
        "cuMemAlloc_v2": "Status(void**, unsigned)",
        "cuDeviceTotalMem_v2": "Status(int*, int)",
        "cuMemsetD8_v2": "Status(void*, unsigned char, void*)",
        "cuGetErrorName": "const char*(int, const char**)",
    }
    conditions = {"kNoDevice": "@ == CUDA_SUCCESS", "kLaunchBufferSize": "@ == QD_ADDRESS(CU_LAUNCH_PARAM_END)"}
    assert failures("cuda", types, conditions).keys() == types.keys() | conditions.keys()
