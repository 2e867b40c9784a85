"""Compiles our declarations of cuBLASLt against NVIDIA's header."""

import subprocess
from pathlib import Path

import pytest

from tools import vendor_files

HERE = Path(__file__).parent
SOURCE = """
#include <cublasLt.h>
#include "abi.h"
#include "cublaslt_api.h"
#define CHECK_FUNCTION(name, parameters) static_assert(abi::kCallable<int parameters, decltype(name)>);
#define CHECK_CONSTANT(name, value) static_assert(name == value);
QD_CUBLASLT_FUNCTIONS(CHECK_FUNCTION)
QD_CUBLASLT_CONSTANTS(CHECK_CONSTANT)
"""


def test_declarations_and_constants_match():
    if (headers := vendor_files.cublas_headers()) is None:
        pytest.skip("this header comes from conda-forge")
    folders = [f"-I{HERE}", f"-I{HERE.parents[1] / 'quadrants/runtime/gpu'}"]
    folders += [f"-isystem{headers}", f"-isystem{vendor_files.cuda_headers()}"]
    command = ["clang++-22", "-std=c++20", "-fsyntax-only", "-w", *folders, "-x", "c++", "-"]
    result = subprocess.run(command, input=SOURCE, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
