// Counter-based random numbers, as IR.
//
// The launch, the loop and the row are hashed into a 64-bit key, with SplitMix64's finaliser. All that differs between
// lanes is then 32-bit arithmetic, which suits every vector unit: the column picks a counter and a salt, and a draw
// steps the counter and scrambles it with the salt.
#pragma once

#include "quadrants/core/ir/builder.h"

namespace qd::ir {

struct RandomStream {
  Value counter;
  Value salt;
};

// `number` is 1 for a kernel's serial code, and goes on through its parallel loops. `column` is a u32, the rest u64.
RandomStream start_random_stream(Builder& b, Value launch_key, uint64_t number, Value row, Value column);
Value next_random_counter(Builder& b, Value counter);
Value random_bits(Builder& b, RandomStream stream);

}  // namespace qd::ir
