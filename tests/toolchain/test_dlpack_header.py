"""Compiles our declarations of DLPack against its own header, as PyTorch ships it."""

import importlib.util
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
STRUCTS = {
    "Version": "DLPackVersion",
    "Device": "DLDevice",
    "DataType": "DLDataType",
    "Tensor": "DLTensor",
    "ManagedTensor": "DLManagedTensor",
    "ManagedTensorVersioned": "DLManagedTensorVersioned",
    "ExchangeApiHeader": "DLPackExchangeAPIHeader",
    "ExchangeApi": "DLPackExchangeAPI",
}
DEVICES = {
    "Cpu": "CPU", "Cuda": "CUDA", "CudaHost": "CUDAHost", "Rocm": "ROCM", "RocmHost": "ROCMHost",
    "CudaManaged": "CUDAManaged",
}  # fmt: skip
CODES = {
    "u1": "Bool", "i8": "Int", "u8": "UInt", "f16": "Float", "bf16": "Bfloat", "f8e4m3fn": "Float8_e4m3fn",
    "f8e4m3fnuz": "Float8_e4m3fnuz", "f8e5m2": "Float8_e5m2", "f8e5m2fnuz": "Float8_e5m2fnuz",
}  # fmt: skip


def find_header():
    if (spec := importlib.util.find_spec("torch")) is None:
        pytest.skip("the header comes with PyTorch")
    # A wheel has it inside the package, and conda at the top of its prefix.
    header = next(path for top in Path(spec.origin).parents if (path := top / "include/ATen/dlpack.h").exists())
    if "DLPackExchangeAPIHeader" not in header.read_text():
        pytest.skip("this PyTorch is from before the C exchange API")
    return header


def test_declarations_match():
    ours = (ROOT / "quadrants/python/dlpack.h").read_text()
    bodies = dict(re.findall(r"^struct (\w+) \{(.*?)^\};", ours, re.MULTILINE | re.DOTALL))
    assert bodies.keys() == STRUCTS.keys()
    checks = ["kReadOnly == DLPACK_FLAG_BITMASK_READ_ONLY", "kIsCopied == DLPACK_FLAG_BITMASK_IS_COPIED"]
    checks += ["kComplex == kDLComplex"]
    checks += ["kVersion.major == DLPACK_MAJOR_VERSION", "kVersion.minor <= DLPACK_MINOR_VERSION"]
    checks += [f"int(DeviceType::{name}) == kDL{theirs}" for name, theirs in DEVICES.items()]
    checks += [f'data_type(*qd::type_named("{name}")).code == kDL{theirs}' for name, theirs in CODES.items()]
    for name, theirs in STRUCTS.items():
        members = re.findall(r"^  [\w*]+ (?:\(\*)?(\w+)[;)]", bodies[name], re.MULTILINE)
        assert len(members) >= 2
        checks.append(f"sizeof({name}) == sizeof({theirs})")
        checks += [f"offsetof({name}, {member}) == offsetof({theirs}, {member})" for member in members]
        checks += [f"sizeof({name}::{member}) == sizeof({theirs}::{member})" for member in members]
    source = f'#include "{find_header()}"\n#include "quadrants/python/dlpack.h"\nusing namespace qd::dlpack;\n'
    source += "".join(f"static_assert({check});\n" for check in checks)
    command = ["clang++-22", "-std=c++20", "-x", "c++", "-fsyntax-only", f"-I{ROOT}", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
