// The language's scalar operators: promotion, checks, and expansion into IR ops.
#pragma once

#include "quadrants/core/frontend/context.h"

namespace qd::frontend {

struct Operator {
  std::string_view name;
  int arity;
  ir::Op op;
  ir::Value (*build)(Context&, const Operator&, std::span<const Scalar> operands);
};

// Any typed row of the op table is an operator too, on operands promoted to one type.
std::span<const Operator> operators();
// Throws for an unknown name.
const Operator& operator_named(std::string_view name);

}  // namespace qd::frontend
