#include "quadrants/core/ir/builder.h"

#include <algorithm>

#include "quadrants/core/error.h"
#include "quadrants/core/ir/simplify.h"

namespace qd::ir {
namespace {

// Passes recurse over regions, so their depth is bounded to keep the stack safe.
constexpr size_t kMaxDepth = 1000;

// Two checks of the same operands are the same check, whatever their sites.
uint64_t identifying_imm(const Node& node) { return node.op == Op::CheckIndex || node.op == Op::Check ? 0 : node.imm; }

bool always_passes(const Function& function, Op op, std::span<const Value> operands) {
  const auto first = function.constant(operands[0]);
  if (op == Op::Check) return first && first->bits != 0;
  const auto extent = function.constant(operands[1]);
  return first && extent && first->bits < extent->bits;
}

}  // namespace

Builder::Builder(Declarations declarations) : open_{{{}, 0}}, is_open_{true}, region_of_{0} {
  static_cast<Declarations&>(function_) = std::move(declarations);
}

Function Builder::finish() {
  if (depth() != 0) throw InternalError("a region is still open");
  function_.body = std::move(open_.back().region);
  return std::move(function_);
}

Value Builder::append(Node node, std::span<const Value> operands, uint32_t region) {
  node.location = location;
  node.first_operand = function_.operand_pool.size();
  node.operand_count = operands.size();
  function_.operand_pool.insert(function_.operand_pool.end(), operands.begin(), operands.end());
  function_.nodes.push_back(node);
  region_of_.push_back(region);
  return function_.nodes.size() - 1;
}

Value Builder::append_to(OpenRegion& open, Node node, std::span<const Value> operands) {
  return open.region.nodes.emplace_back(append(node, operands, open.id));
}

Value& Builder::numbered(const Node& node, std::span<const Value> operands) {
  uint64_t hash = static_cast<uint64_t>(node.op) << 8 | static_cast<uint64_t>(node.type);
  const auto mix = [&](uint64_t word) { hash = std::rotl(hash * 0x9E3779B97F4A7C15, 29) + word; };
  mix(identifying_imm(node));
  for (const Value operand : operands) mix(operand);
  return numbering_[hash];
}

bool Builder::reusable(Value earlier, const Node& node, std::span<const Value> operands) const {
  const Node& other = function_[earlier];
  // What came before a Stage may have been skipped, or may still be running.
  if (earlier < latest_stage_ && info(node.op).effect != Effect::Leaf) return false;
  return earlier != kNoValue && is_visible(earlier) && other.op == node.op && other.type == node.type &&
         identifying_imm(other) == identifying_imm(node) && std::ranges::equal(function_.operands(earlier), operands);
}

Value Builder::leaf(Op op, Type type, uint64_t imm) {
  const Node node{.op = op, .type = type, .imm = imm};
  Value& value = numbered(node, {});
  if (!reusable(value, node, {})) value = append(node, {}, 0);
  return value;
}

Value Builder::extent(ArrayId array, size_t axis) {
  const Array& of = function_.arrays[array];
  if (of.axes[axis].extent != kDynamic) return constant(Type::I32, of.axes[axis].extent);
  return leaf(Op::Extent, Type::I32, abi::extent_slot(of.slot, axis));
}

Value Builder::emit(Op op, Type type, std::span<const Value> operands, uint64_t imm, Combine how) {
  const Node node{.op = op, .type = type, .combine = how, .imm = imm};
  if (info(op).effect == Effect::Pure) {
    if (const Value simpler = simplify(*this, op, type, operands)) return simpler;
  } else if (op == Op::Check || op == Op::CheckIndex) {
    if (always_passes(function_, op, operands)) return kNoValue;
  } else {
    const Value made = append_to(open_.back(), node, operands);
    if (op == Op::Stage) latest_stage_ = made;
    return made;
  }
  Value& value = numbered(node, operands);
  if (!reusable(value, node, operands)) value = append_to(open_.back(), node, operands);
  return value;
}

Value Builder::in_range(Value index, Value extent) {
  const Type type = make_type(TypeKind::Unsigned, bits_of(type_of(index)));
  const Value position = cast(index, type);
  return binary(Op::Lt, position, cast(extent, type));
}

Value Builder::load(ArrayId array, std::span<const Value> indices) {
  return emit(Op::Load, function_.arrays[array].type, indices, array);
}

Value Builder::update(Op op, ArrayId array, std::span<const Value> indices, Value value, Combine how) {
  Values operands(indices.begin(), indices.end());
  operands.push_back(value);
  return emit(op, op == Op::Atomic ? function_.arrays[array].type : Type::Void, operands, array, how);
}

ArrayId Builder::declare(Array array, size_t depth, Value initial) {
  const ArrayId id = function_.add_array(std::move(array));
  append_to(open_[depth], {.op = Op::Declare, .imm = id}, {});
  if (initial != kNoValue) append_to(open_[depth], {.op = Op::Store, .imm = id}, std::array{initial});
  return id;
}

ArrayId Builder::declare_scalar(Type type, size_t depth, Value initial) {
  return declare(Array::packed({}, type, Space::Local, {}), depth, initial);
}

Values Builder::open_region(std::span<const Type> param_types) {
  if (depth() >= kMaxDepth) {
    throw CompileError(CompileError::Kind::Other,
                       "branches, loops and early exits are nested more than " + std::to_string(kMaxDepth) + " deep");
  }
  OpenRegion& open = open_.emplace_back(Region{}, static_cast<uint32_t>(is_open_.size()));
  is_open_.push_back(true);
  for (const Type type : param_types)
    open.region.params.push_back(append({.op = Op::Param, .type = type}, {}, open.id));
  return open.region.params;
}

Region Builder::close_region(Values yields) {
  Region region = std::move(open_.back().region);
  is_open_[open_.back().id] = false;
  open_.pop_back();
  region.yields = std::move(yields);
  return region;
}

Values Builder::make_if(Value condition, Region then, Region otherwise) {
  if (then.nodes.empty() && !otherwise.nodes.empty()) {
    return make_if(unary(Op::Not, condition), std::move(otherwise), std::move(then));
  }
  // Inside an arm the condition is known.
  const auto settle = [&](Value yield, bool taken) {
    if (yield == condition) return boolean(taken);
    return are_complements(function_, yield, condition) ? boolean(!taken) : yield;
  };
  // A choice between values from outside needs no branch.
  Values results(then.yields.size(), kNoValue);
  size_t kept = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    const Value a = settle(then.yields[i], true);
    const Value b = settle(otherwise.yields[i], false);
    if (is_visible(a) && is_visible(b)) {
      results[i] = select(condition, a, b);
    } else {
      then.yields[kept] = a;
      otherwise.yields[kept++] = b;
    }
  }
  if (then.nodes.empty()) return results;
  then.yields.resize(kept);
  otherwise.yields.resize(kept);
  std::vector<Region> regions;
  regions.push_back(std::move(then));
  regions.push_back(std::move(otherwise));
  const Values merged = make_control(Op::If, std::array{condition}, std::move(regions));
  auto next = merged.begin();
  for (Value& result : results) {
    if (result == kNoValue) result = *next++;
  }
  return results;
}

Values Builder::make_control(Op op, std::span<const Value> operands, Region body) {
  std::vector<Region> regions;
  regions.push_back(std::move(body));
  return make_control(op, operands, std::move(regions));
}

Values Builder::make_control(Op op, std::span<const Value> operands, std::vector<Region> regions) {
  const Value node = append_to(open_.back(), {.op = op, .imm = function_.controls.size()}, operands);
  Control& control = function_.controls.emplace_back(std::move(regions), Values{});
  const Region& first = control.regions.front();
  for (uint64_t i = 0; i < first.params.size(); ++i) function_.nodes[first.params[i]].imm = i << 32 | node;
  for (const Value yield : std::span(first.yields).subspan(is_loop(op) ? 1 : 0)) {
    const Node result{.op = Op::Result, .type = type_of(yield), .imm = control.results.size() << 32 | node};
    control.results.push_back(append(result, {}, current_region()));
  }
  return control.results;
}

}  // namespace qd::ir
