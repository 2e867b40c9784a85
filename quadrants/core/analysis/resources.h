// What a piece of code needs of the machine.
#pragma once

#include "quadrants/core/error.h"
#include "quadrants/core/ir/function.h"

namespace qd::ir {

// The size of one iteration's local arrays. Throws a CompileError if it is over `limit`.
int64_t local_bytes(const Function& function, const Region& region, int64_t limit);

// The first node that has a meaning only in a GPU's block of threads, or kNoValue.
Value first_block_operation(const Function& function, const Region& region);

// For each control node, whether a barrier or any other collective stands anywhere inside it.
std::vector<bool> controls_with_barriers(const Function& function);

// Throws a CompileError that quotes the source of `node`.
[[noreturn]] void refuse(const Declarations& function, const Node& node, CompileError::Kind kind,
                         std::string_view reason);

}  // namespace qd::ir
