#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {

Rewriter::Rewriter(Function& function)
    : old(function), b(std::move(static_cast<Declarations&>(function))), map_(function.nodes.size()) {
  old.arrays = b.function().arrays;
}

void Rewriter::run() {
  rewrite_nodes(old.body.nodes);
  old = b.finish();
}

void Rewriter::rewrite_nodes(std::span<const Value> nodes) {
  for (const Value value : nodes) {
    b.location = old[value].location;
    rewrite(value);
  }
}

Value Rewriter::mapped(Value value) {
  const Node& node = old[value];
  if (map_[value] == kNoValue && info(node.op).effect == Effect::Leaf)
    map_[value] = b.leaf(node.op, node.type, node.imm);
  return map_[value];
}

Values Rewriter::mapped(std::span<const Value> values) {
  Values result;
  result.reserve(values.size());
  for (const Value value : values) result.push_back(mapped(value));
  return result;
}

void Rewriter::map(std::span<const Value> from, std::span<const Value> to) {
  for (size_t i = 0; i < from.size(); ++i) map(from[i], to[i]);
}

Values Rewriter::open_like(const Region& region, std::span<const Type> extra) {
  std::vector<Type> types;
  for (const Value param : region.params) types.push_back(old.type_of(param));
  types.insert(types.end(), extra.begin(), extra.end());
  const Values params = b.open_region(types);
  map(region.params, params);
  return {params.begin() + std::ssize(region.params), params.end()};
}

Region Rewriter::copy_region(const Region& region) {
  open_like(region);
  rewrite_nodes(region.nodes);
  return b.close_region(mapped(region.yields));
}

void Rewriter::copy(Value value) {
  const Node& node = old[value];
  const Values operands = mapped(old.operands(value));
  if (!old.is_control(value)) {
    map(value, b.emit(node.op, node.type, operands, node.imm, node.combine));
    return;
  }
  const Control& control = old.control(value);
  if (const auto known = node.op == Op::If ? b.function().integer(operands[0]) : std::nullopt) {
    const Region& arm = control.regions[*known ? 0 : 1];
    rewrite_nodes(arm.nodes);
    map(control.results, mapped(arm.yields));
    return;
  }
  std::vector<Region> regions;
  regions.reserve(control.regions.size());
  for (const Region& region : control.regions) regions.push_back(copy_region(region));
  b.location = node.location;
  map(control.results, node.op == Op::If ? b.make_if(operands[0], std::move(regions[0]), std::move(regions[1]))
                                         : b.make_control(node.op, operands, std::move(regions)));
}

void Rewriter::copy_as_nest(Value parallel, size_t first_axis) {
  const Region& body = old.region(parallel);
  if (first_axis == body.params.size()) {
    rewrite_nodes(body.nodes);
    return;
  }
  map(body.params[first_axis], b.open_region(std::array{Type::I32})[0]);
  copy_as_nest(parallel, first_axis + 1);
  b.location = old[parallel].location;
  b.make_control(Op::For, mapped(old.operands(parallel).subspan(2 * first_axis, 2)), b.close_region({b.boolean(true)}));
}

}  // namespace qd::ir
