#pragma once

#include "quadrants/codegen/llvm/lanes.h"
#include "quadrants/core/ir/ops.h"

namespace qd::codegen {

// The commonest math functions as straight code, for targets with fused multiply-add. A call would spill every vector
// register, and could share nothing between a sine and a cosine. Scalars and vectors get the same bits.
//
// Returns null for any other op. `library` emits the same function, and is run only for operands that are hard.
llvm::Value* inline_math(const Lanes& lanes, ir::Op op, llvm::ArrayRef<llvm::Value*> operands,
                         llvm::function_ref<llvm::Value*()> library);

}  // namespace qd::codegen
