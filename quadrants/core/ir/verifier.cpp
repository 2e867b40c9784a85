#include "quadrants/core/ir/verifier.h"

#include <fmt/format.h>

#include <algorithm>

#include "quadrants/core/error.h"
#include "quadrants/core/ir/stages.h"

namespace qd::ir {
namespace {

class Verifier {
 public:
  explicit Verifier(const Function& function) : f_(function), visible_(function.nodes.size()) {}

  void region(const Region& region, Value owner) {
    set_visible(region.params, true);
    for (const Value value : region.nodes) node(value, owner);
    for (const Value yield : region.yields) require(usable(yield), owner, "yields a value that is not in scope");
    set_visible(region.params, false);
    set_visible(region.nodes, false);
    for (const Value value : region.nodes) {
      if (f_.is_control(value)) set_visible(f_.control(value).results, false);
    }
  }

 private:
  void require(bool holds, Value value, std::string_view complaint) const {
    if (!holds) throw InternalError(fmt::format("node {} ({}) {}", value, info(f_[value].op).name, complaint));
  }
  void set_visible(std::span<const Value> values, bool visible) {
    for (const Value value : values) visible_[value] = visible;
  }
  bool usable(Value value) const {
    const Node& node = f_[value];
    if (node.op == Op::Arg || node.op == Op::Extent) return node.imm < f_.argument_slots;
    return node.type != Type::Void && (visible_[value] || info(node.op).effect == Effect::Leaf);
  }
  bool all_of_type(std::span<const Value> values, Type type) const {
    return std::ranges::all_of(values, [&](Value value) { return f_.type_of(value) == type; });
  }
  bool same_types(std::span<const Value> a, std::span<const Value> b) const {
    return std::ranges::equal(a, b, [&](Value x, Value y) { return f_.type_of(x) == f_.type_of(y); });
  }

  void node(Value value, Value parent) {
    const OpInfo& op = info(f_[value].op);
    const auto operands = f_.operands(value);
    require(op.effect != Effect::Leaf && op.effect != Effect::Projection, value, "cannot stand in a region");
    require(op.arity == kVariadic || std::ssize(operands) == op.arity, value, "has the wrong number of operands");
    for (const Value operand : operands) require(usable(operand), value, "uses a value that is not in scope");
    if (op.effect == Effect::Control) {
      require(well_formed_control(value, parent), value, "is malformed");
      for (const Region& inner : f_.control(value).regions) region(inner, value);
      set_visible(f_.control(value).results, true);
    } else {
      require(well_typed(value), value, "has the wrong types");
      visible_[value] = true;
    }
  }

  bool well_typed(Value value) const {
    const Node& node = f_[value];
    const auto operands = f_.operands(value);
    if (info(node.op).effect == Effect::Pure) return is_well_typed(f_, node.op, node.type, operands);
    if (is_access(node.op)) return well_typed_access(value);
    switch (node.op) {
      case Op::Declare:
        return node.imm < f_.arrays.size() && f_.array_of(value).space == Space::Local;
      case Op::Check:
        return !operands.empty() && f_.type_of(operands[0]) == Type::U1 && fills_site(value, operands.subspan(1));
      case Op::CheckIndex:
        return is_integer(f_.type_of(operands[0])) && all_of_type(operands, f_.type_of(operands[0])) &&
               fills_site(value, operands);
      case Op::Print:
        return fills_site(value, operands);
      case Op::Random:
        return node.type == Type::U32;
      case Op::Clock:
        return node.type == Type::I64;
      case Op::BlockDim:
        return f_.integer(operands[0]).value_or(0) > 0;
      case Op::CountingBarrier:
        return node.type == Type::I32 && f_.type_of(operands[0]) == Type::U1;
      case Op::Shuffle:
        return node.type == f_.type_of(operands[0]) && f_.type_of(operands[1]) == Type::I32 &&
               std::has_single_bit(static_cast<uint64_t>(f_.integer(operands[2]).value_or(0))) &&
               f_.integer(operands[2]) <= 64 && f_.type_of(operands[3]) == Type::U64;
      case Op::Ballot:
        return node.type == Type::U64 && f_.type_of(operands[0]) == Type::U1 && f_.type_of(operands[1]) == Type::U64;
      case Op::SubgroupBarrier:
        return node.type == Type::Void && f_.type_of(operands[0]) == Type::U64;
      case Op::ActiveLanes:
        return node.type == Type::U64;
      default:
        return node.type == (info(node.op).effect == Effect::Read ? Type::I32 : Type::Void);
    }
  }

  bool fills_site(Value value, std::span<const Value> holes) const {
    return f_[value].imm < f_.sites.size() &&
           std::ranges::equal(holes, f_.sites[f_[value].imm].message.types, {}, [&](Value v) { return f_.type_of(v); });
  }

  bool well_typed_access(Value value) const {
    const Node& node = f_[value];
    if (node.imm >= f_.arrays.size()) return false;
    const Array& array = f_.array_of(value);
    const size_t values = node.op == Op::CompareSwap ? 2 : is_write(node.op) ? 1 : 0;
    const bool gives_value = !is_write(node.op) || node.op == Op::Atomic || node.op == Op::CompareSwap;
    return node.operand_count == array.rank() + values && all_of_type(f_.indices(value), Type::I32) &&
           (f_.is_scaling(value) || all_of_type(f_.operands(value).last(values), array.type)) &&
           node.type == (gives_value ? array.type : Type::Void);
  }

  bool well_formed_control(Value value, Value parent) const {
    const Op op = f_[value].op;
    const Control& control = f_.control(value);
    const auto operands = f_.operands(value);
    if (control.regions.size() != (op == Op::If ? 2 : 1)) return false;
    const Region& body = control.regions[0];
    switch (op) {
      case Op::If:
        return f_.type_of(operands[0]) == Type::U1 && std::ranges::all_of(control.regions, [&](const Region& arm) {
                 return arm.params.empty() && same_types(arm.yields, control.results);
               });
      case Op::Routine:
        return f_.integer(operands[0]).value_or(0) > 0 && body.params.empty() && body.yields.empty();
      case Op::Task:
        return parent == kNoValue && body.params.empty() && body.yields.empty();
      case Op::Parallel:
        return (parent == kNoValue || f_[parent].op == Op::Task) && body.yields.empty() && !operands.empty() &&
               operands.size() == 2 * body.params.size() && all_of_type(operands, Type::I32) &&
               all_of_type(body.params, Type::I32);
      default:
        if (op == Op::For && (operands.size() < 2 || body.params.empty() ||
                              !all_of_type(std::array{operands[0], operands[1], body.params[0]}, Type::I32))) {
          return false;
        }
        return f_.type_of(body.yields[0]) == Type::U1 && same_types(f_.initial_values(value), control.results) &&
               same_types(f_.carried_params(value), control.results);
    }
  }

  const Function& f_;
  std::vector<bool> visible_;
};

}  // namespace

bool is_well_typed(const Function& function, Op op, Type type, std::span<const Value> operands) {
  const Type first = function.type_of(operands[0]);
  const auto all_are = [&](size_t from, Type wanted) {
    return std::ranges::all_of(operands.subspan(from), [&](Value value) { return function.type_of(value) == wanted; });
  };
  if (op == Op::Select) return first == Type::U1 && all_are(1, type);
  if (op == Op::Cast) return type != Type::Void;
  if (op == Op::BitCast) return bits_of(type) == bits_of(first);
  return accepts(op, first) && all_are(1, first) && type == result_type(op, first);
}

void verify(const Function& function) {
  for (const ArrayId result : function.results) {
    if (result >= function.arrays.size() || function.arrays[result].space != Space::Frame) {
      throw InternalError(fmt::format("the result {} is not in the frame", result));
    }
  }
  Verifier(function).region(function.body, kNoValue);
  if (!are_marks_well_formed(function)) throw InternalError("the stages are malformed");
}

}  // namespace qd::ir
