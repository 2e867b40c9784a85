#include "quadrants/core/ir/function.h"

#include <algorithm>

namespace qd::ir {

Array Array::packed(std::string name, Type type, Space space, std::span<const int64_t> extents) {
  Array array{.name = std::move(name), .type = type, .space = space, .axes = std::vector<Axis>(extents.size())};
  int64_t stride = size_of(type);
  for (size_t axis = extents.size(); axis-- > 0;) {
    array.axes[axis] = {extents[axis], stride};
    stride *= extents[axis];
  }
  return array;
}

bool Array::has_fixed_layout() const {
  return std::ranges::all_of(axes, [](const Axis& axis) { return axis.extent != kDynamic && axis.stride != kDynamic; });
}

int64_t Array::element_count() const {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  return count;
}

ArrayId Declarations::add_array(Array array) {
  const auto id = static_cast<ArrayId>(arrays.size());
  array.alias_class = id;
  arrays.push_back(std::move(array));
  if (arrays[id].space == Space::Frame) move_to_frame(id);
  return id;
}

void Declarations::move_to_frame(ArrayId array) {
  Array& moved = arrays[array];
  moved.space = Space::Frame;
  moved.slot = frame_bytes;
  frame_bytes += (moved.packed_bytes() + 7) / 8 * 8;
}

std::optional<int64_t> Function::trip_count(Value loop, size_t axis) const {
  if (nodes[loop].op == Op::Loop) return std::nullopt;
  const auto begin = integer(operand(loop, 2 * axis));
  const auto end = integer(operand(loop, 2 * axis + 1));
  if (!begin || !end) return std::nullopt;
  return std::max<int64_t>(*end - *begin, 0);
}

std::span<const Value> Function::counter_bounds(Value value) const {
  if (nodes[value].op != Op::Param) return {};
  const Op loop = nodes[owner(value)].op;
  if (loop != Op::Parallel && (loop != Op::For || position(value) != 0)) return {};
  return operands(owner(value)).subspan(2 * position(value), 2);
}

std::vector<uint32_t> Function::count_uses() const {
  std::vector<uint32_t> uses(nodes.size());
  walk(body, [&](Value value) { for_each_use(value, [&](Value used) { ++uses[used]; }); });
  return uses;
}

}  // namespace qd::ir
