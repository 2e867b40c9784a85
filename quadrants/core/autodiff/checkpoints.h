// Runs a loop's rounds backwards in memory of a fixed size, however many there are.
#pragma once

#include <functional>

#include "quadrants/core/ir/builder.h"

namespace qd::ad {

struct Rounds {
  ir::Value count;
  std::optional<int64_t> most;     // a bound on the count
  std::vector<ir::ArrayId> state;  // what each round leaves for the next; it holds what the first starts with
  // Each emits one round, given its number. `reverse` finds the state as that round found it.
  std::function<void(ir::Value)> advance;
  std::function<void(ir::Value)> reverse;
};

// The state is stored before each round of one block of rounds, and before some of the blocks: written in a radix, a
// block's number is one digit and then zeros away from a checkpoint. Other blocks are computed again from there. So a
// loop of one block advances once, and each further digit costs one more pass.
void run_backwards(ir::Builder& b, const Rounds& rounds, int64_t budget_bytes);

using Body = std::function<void(ir::Value)>;
void emit_for(ir::Builder& b, ir::Value begin, ir::Value end, const Body& body);
// Over all the indices of an array with fixed extents.
void for_each_element(ir::Builder& b, ir::ArrayId array, const std::function<void(const ir::Values&)>& body,
                      ir::Values indices = {});

}  // namespace qd::ad
