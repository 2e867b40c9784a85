#pragma once

#include "quadrants/core/ir/builder.h"

namespace qd::ad {

// Replaces each Twin. Runs on the front end's form.
//
// Where two eigenvalues meet, their vectors have no derivative, and yet V f(D) Vᵀ has one: the limit of a difference
// quotient of f. A rule for the decomposition alone cannot know f. So a decomposition gives each result a twin, in
// which the values are moved slightly apart, and which carries only that part of the derivative. All arithmetic that
// follows is repeated on the twins, and what reaches memory has the exact value and the sum of both derivatives.
//
// That is right only for an expression that is the same for any choice of the vectors, which one of odd degree in them
// never is. So a Twin whose second operand is a condition, cast to a float, marks an entry of a vector, and says
// whether its value is repeated. The only Twins that remain are such marks, on what reaches memory with an odd degree.
void lower_twins(ir::Function& function);

// Fails at run time if `derivative` passes through a remaining Twin whose second operand, `repeated`, is set.
void check_determined(ir::Builder& b, ir::Value repeated, ir::Value derivative);

}  // namespace qd::ad
