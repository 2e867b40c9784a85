#pragma once

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// Checks dominance, types and structure. Throws an InternalError that names the first bad node.
void verify(const Function& function);

// The type rule of a pure op.
bool is_well_typed(const Function& function, Op op, Type type, std::span<const Value> operands);

}  // namespace qd::ir
