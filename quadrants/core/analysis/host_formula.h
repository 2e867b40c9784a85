#pragma once

#include "quadrants/core/artifact/formula.h"
#include "quadrants/core/ir/function.h"

namespace qd::ir {

// The number of iterations of a Parallel, as an f64, if its bounds follow from the arguments alone.
Formula iteration_formula(const Function& function, Value parallel);

}  // namespace qd::ir
