#pragma once

#include <algorithm>

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// Whether each iteration of a loop walks a long stretch of memory, and so gains nothing from lanes. A library says so
// with a size of block that no GPU has.
inline bool walks_stretches(const Function& f, Value loop) {
  return std::ranges::any_of(f.region(loop).nodes, [&](Value value) {
    return f[value].op == Op::BlockDim && f.integer(f.operand(value, 0)) == INT32_MAX;
  });
}

}  // namespace qd::ir
