// Which parts of its arrays a launch touches, so that saving a row of x[step, i] does not cost the whole array.
#pragma once

#include "quadrants/core/autodiff/hazards.h"

namespace qd::ad {

// Sets `uses`, `doubts`, `bounds` and, if a launch's arguments choose any part, `footprints`. That takes an i64 array,
// and stores there a first and a last index for each axis but the element's. They may lie outside the array.
void describe_uses(const ir::Function& function, const Activity& activity, const Replay& replay, Derived& made);

}  // namespace qd::ad
