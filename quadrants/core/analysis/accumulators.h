#pragma once

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// How a loop combines terms into the carried value at `position`, if that is all that it does with it. The terms may
// then be combined in any order.
std::optional<Combine> accumulation_of(const Function& function, Value loop, size_t position);
// Whether that is an f32 sum which may have too many terms to be accurate, unless they are added in blocks.
bool needs_blocks(const Function& function, Value loop, size_t position, int64_t most_trips);
// The most terms in such a block.
inline constexpr int kSumBlock = 512;
// If that combine is Add, the values in the loop that hold a partial sum, its parameter among them. Otherwise none.
Values partial_sums(const Function& function, Value loop, size_t position);

}  // namespace qd::ir
