#pragma once

#include "quadrants/core/autodiff/prepare.h"

namespace qd::ad {

// Replaces each Twin. Runs after promote_locals.
//
// Where two eigenvalues meet, their vectors have no derivative, and yet V f(D) Vᵀ has one: the limit of a difference
// quotient of f. A rule for the decomposition alone cannot know f. So a decomposition gives each result a twin, in
// which the values are moved slightly apart, and which carries only that part of the derivative. All arithmetic that
// follows is repeated on the twins, and what reaches memory has the exact value and the sum of both derivatives.
//
// That is right only for an expression that is the same for any choice of the vectors, which one of odd degree in them
// never is. So a Twin whose second operand is a condition, attached to the constant number of a column, marks an entry
// of a vector, and says whether its value is repeated.
//
// On a tape, twins follow factors through memory. The companion of an array of values holds how far each was moved, and
// that of an array of vectors holds the condition. These are added as parameters, and returned.
//
// The only Twins that remain are marks where twins cannot follow: on what reaches memory with an odd degree, and on a
// vector that is scaled by what may be its own value, loaded from memory.
Companions lower_twins(ir::Function& function, const Options& options, Mode mode);

// Fails at run time if `derivative` passes through a remaining Twin whose second operand, `repeated`, is set.
void check_determined(ir::Builder& b, ir::Value repeated, ir::Value derivative);

}  // namespace qd::ad
