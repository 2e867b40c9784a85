#include "quadrants/core/analysis/affine.h"

#include <algorithm>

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

std::optional<int64_t> distance(const Function& function, Value from, Value to) {
  const Array& first = function.array_of(from);
  const Array& second = function.array_of(to);
  const bool is_one = &first == &second;
  if (!is_one && (first.record == 0 || first.record != second.record)) return std::nullopt;
  int64_t bytes = second.record_offset - first.record_offset;
  for (size_t axis = 0; axis < std::max(first.rank(), second.rank()); ++axis) {
    const auto part = [&](Value access, const Array& array) {
      return axis < array.rank()
                 ? std::pair(displacement_of(function, function.operand(access, axis)), array.axes[axis].stride)
                 : std::pair(Displacement{}, int64_t{0});
    };
    const auto [a, a_stride] = part(from, first);
    const auto [b, b_stride] = part(to, second);
    if (a.base != b.base || (a.base != kNoValue && a_stride != b_stride)) return std::nullopt;
    if (is_one && a.offset == b.offset) continue;
    if (a_stride == kDynamic || std::max(a_stride, b_stride) > INT32_MAX) return std::nullopt;
    bytes += b.offset * b_stride - a.offset * a_stride;
  }
  return bytes;
}

Value adjacent_index(const Function& function, Value access) {
  const Array& array = function.array_of(access);
  const size_t axes = array.rank() - array.element_rank;
  int64_t element = size_of(array.type);
  for (size_t axis = axes; axis < array.rank(); ++axis) element *= array.axes[axis].extent;
  for (size_t axis = axes; axis-- > 0 && array.space != Space::Local;) {
    const int64_t stride = array.axes[axis].stride;
    if (stride == element || stride == size_of(array.type)) return function.operand(access, axis);
  }
  return kNoValue;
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
