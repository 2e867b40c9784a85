#pragma once

#include <unordered_map>

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// The stretch of a parallel loop's last axis that is clear of its edges. There, clamping and wrapping an index change
// nothing, boundary conditions are decided, and index checks pass.
struct Interior {
  // `offset` plus or minus an i32 that is the same for the whole loop, unless that is kNoValue.
  struct Limit {
    Value value;
    int64_t offset;
    bool subtracts = false;
  };

  std::vector<Limit> begins;  // the index is at least each of these
  std::vector<Limit> ends;    // and below each of these
  // A comparison's outcome, or how far an integer is from the index. For a check the number means nothing.
  std::unordered_map<Value, int64_t> known;
};

// Empty if the loop treats no edge specially.
Interior interior_of(const Function& function, Value parallel);
// A guess that only a few iterations of each row lie outside the interior.
bool has_thin_edges(const Function& function, Value parallel, const Interior& interior);

}  // namespace qd::ir
