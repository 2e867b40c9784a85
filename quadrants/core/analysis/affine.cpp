#include "quadrants/core/analysis/affine.h"

namespace qd::ir {

Displacement displacement_of(const Function& function, Value value) {
  if (const auto constant = function.integer(value)) return {kNoValue, *constant};
  if (function[value].op == Op::Add) {
    if (const auto constant = function.integer(function.operand(value, 1))) {
      return {function.operand(value, 0), *constant};
    }
  }
  return {value, 0};
}

bool are_distinct(const Function& function, std::span<const Value> a, std::span<const Value> b) {
  for (size_t axis = 0; axis < a.size(); ++axis) {
    const Displacement first = displacement_of(function, a[axis]);
    const Displacement second = displacement_of(function, b[axis]);
    if (first.base == second.base && first.offset != second.offset) return true;
  }
  return false;
}

}  // namespace qd::ir
