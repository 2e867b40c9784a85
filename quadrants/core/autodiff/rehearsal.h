// Values that a kernel writes to an array, reads, and overwrites again are in no memory that the reverse can find. So a
// rehearsal runs the part of the kernel that leads to them, and logs each. The reverse then reads the log.
#pragma once

#include "quadrants/core/autodiff/adjoints.h"
#include "quadrants/core/autodiff/hazards.h"

namespace qd::ad {

// It writes to the doubts that are replayed, so the host saves those and puts them back. It takes three more arrays:
// - The log, of u64.
// - Its state, of i64. The first counts the words of log that it needs: with too few, it must run again. So it must
//   if it sets the second. Then a flag for each doubt says whether to replay it. It raises those whose needed elements
//   it would overwrite.
// - Zeroed marks, of u8, for all elements of the doubts that are not always replayed.
ir::Function rehearsal_of(ir::Function function, const Activity& activity, const Options& options, const Replay& replay,
                          const FirstSweep& also);

// Adds the log as a parameter, and takes from it the values of the logged loads. Their derivatives stay the arrays'.
void read_from_log(ir::Function& function, const Activity& activity, const Replay& replay);

}  // namespace qd::ad
