#pragma once

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// Checks dominance, types and structure. Throws an InternalError that names the first bad node.
void verify(const Function& function);

}  // namespace qd::ir
