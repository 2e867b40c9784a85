#pragma once

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// A rough account of running a region once.
struct Cost {
  float cycles = 0;
  float scatters = 0;
  int64_t nodes = 0;  // static size
  bool has_loops = false;
  bool unbounded = false;  // some trip count was guessed
  bool pure = true;        // it touches no memory and cannot fail
};

Cost cost_of(const Function& function, const Region& region);

}  // namespace qd::ir
