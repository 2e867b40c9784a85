#pragma once

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// How a loop combines terms into the carried value at `position`, if that is all that it does with it. The terms may
// then be combined in any order.
std::optional<Combine> accumulation_of(const Function& function, Value loop, size_t position);
// If that combine is Add, the values in the loop that hold a partial sum, its parameter among them. Otherwise none.
Values partial_sums(const Function& function, Value loop, size_t position);

}  // namespace qd::ir
