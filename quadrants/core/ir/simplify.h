#pragma once

#include "quadrants/core/ir/builder.h"

namespace qd::ir {

// A simpler value equal to the pure node described, or kNoValue. Float rules keep NaN, infinity and signed zero.
Value simplify(Builder& builder, Op op, Type type, std::span<const Value> operands);

// Whether one value is the Not of the other.
bool are_complements(const Function& function, Value a, Value b);

}  // namespace qd::ir
