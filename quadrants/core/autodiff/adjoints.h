// Reverse mode itself.
#pragma once

#include <functional>

#include "quadrants/core/autodiff/activity.h"
#include "quadrants/core/ir/builder.h"

namespace qd::ad {

// The reverse starts with one sweep through the kernel, in its own order, for the values at the top level. That is the
// place for all that must happen once, and before any gradient changes.
struct FirstSweep {
  ir::Values effects;  // nodes that it executes as well
  // Sees each load from an array parameter: the node, and its indices and value in the new function.
  std::function<void(ir::Builder&, ir::Value load, const ir::Values& indices, ir::Value value)> on_load;
  std::function<void(ir::Builder&)> at_end;
};

// The first node of `set` that may give another value if it is executed again, or kNoValue.
ir::Value first_unrepeatable(const ir::Function& function, const Activity::Set& set);

// For `finish`: the arrays whose indices are the user's. Tapes and snapshots are not, and have no names.
std::vector<bool> arrays_to_check(const ir::Function& function, const Options& options, size_t traced_arrays);

// Replaces a prepared function by its reverse.
void make_adjoint(ir::Function& function, const Options& options, const FirstSweep& first);

}  // namespace qd::ad
