#pragma once

#include "quadrants/core/ir/function.h"

namespace qd::ad {

// Replaces each Twin. Runs on the front end's form.
//
// Where two eigenvalues meet, their vectors have no derivative, and yet V f(D) Vᵀ has one: the limit of a difference
// quotient of f. A rule for the decomposition alone cannot know f. So a decomposition gives each result a twin, in
// which the values are moved slightly apart, and which carries only that part of the derivative. All arithmetic that
// follows is repeated on the twins, and what reaches memory has the exact value and the sum of both derivatives.
void lower_twins(ir::Function& function);

}  // namespace qd::ad
