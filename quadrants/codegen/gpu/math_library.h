// Math functions for GPUs, from libclc's bitcode. LLVM's own intrinsics are either fatal there or far too coarse.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "quadrants/core/artifact/gpu_target.h"
#include "quadrants/core/ir/ops.h"

namespace qd::codegen {

llvm::Value* call_math_library(llvm::IRBuilder<>& ir, ir::Op op, Type type, llvm::ArrayRef<llvm::Value*> operands);

// Adds the functions that the module calls.
void link_math_library(llvm::Module& module, GpuVendor vendor);

}  // namespace qd::codegen
