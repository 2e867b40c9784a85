// The derivative column of the op table.
#pragma once

#include "quadrants/core/ir/builder.h"

namespace qd::ad {

// One pure op, by values of the function under construction. Those that `derivative_inputs` leaves out may be anything.
struct Application {
  ir::Op op;
  std::span<const ir::Value> operands;
  ir::Value result;
};

// Whether a float result changes smoothly with this operand, if that is a float too.
bool has_derivative(ir::Op op, size_t operand);

// `g` times the partial derivative, for a tangent and an adjoint alike. Derivatives are held in the computing_type of
// their values. A zero `g` gives zero even where the slope is not finite; for a product, only if `g` is `masked`, which
// says that it may stem from a choice that was not taken.
ir::Value times_derivative(ir::Builder& b, const Application& node, size_t operand, ir::Value g, bool masked);

// What that reads: a bit for each operand, and kResultBit.
inline constexpr unsigned kResultBit = 8;
unsigned derivative_inputs(ir::Op op, size_t operand);

}  // namespace qd::ad
