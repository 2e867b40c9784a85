// Finds where a kernel overwrites an element whose value its reverse needs.
#pragma once

#include "quadrants/core/autodiff/activity.h"

namespace qd::ad {

// Refuses a write that follows a needed load of the very same element. Where the indices only might be equal, and it
// can be told at the load whether a later write will hit it, adds a Check there. Their sites come after all others.
void guard_against_overwrites(ir::Function& function, const Options& options);

// For each array parameter that is touched. `needed` has the loads that count.
std::map<ir::ArrayId, ArrayUse> array_uses(const ir::Function& function, const Activity& activity,
                                           const Activity::Set& needed);

}  // namespace qd::ad
