#pragma once

#include <initializer_list>
#include <unordered_map>

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// Appends nodes to a function, folding constants and numbering values as it goes, so a redundant node never exists.
//
// Regions are built first and handed to their control node afterwards; their yields may be set in between.
class Builder {
 public:
  explicit Builder(Declarations declarations = {});

  Function& function() { return function_; }
  const Function& function() const { return function_; }
  Function finish();

  uint32_t location = 0;  // given to each new node

  Value constant(Number number) { return leaf(Op::Const, number.type, number.bits); }
  Value constant(Type type, int64_t value) { return constant(Number::of(type, value)); }
  Value boolean(bool value) { return constant(Type::U1, value); }
  Value undef(Type type) { return leaf(Op::Undef, type, 0); }
  Value leaf(Op op, Type type, uint64_t imm);
  Value extent(ArrayId array, size_t axis);

  Value unary(Op op, Value a) { return emit(op, type_of(a), std::array{a}); }
  Value binary(Op op, Value a, Value b) { return emit(op, result_type(op, type_of(a)), std::array{a, b}); }
  Value binary_constant(Op op, Value a, int64_t b) { return binary(op, a, constant(type_of(a), b)); }
  Value select(Value condition, Value a, Value b) { return emit(Op::Select, type_of(a), std::array{condition, a, b}); }
  Value cast(Value a, Type type) { return emit(Op::Cast, type, std::array{a}); }
  Value bit_cast(Value a, Type type) { return emit(Op::BitCast, type, std::array{a}); }
  Value combine(Combine how, Value old, Value value) {
    if (how == Combine::Replace) return value;
    return cast(binary(op_of(how), cast(old, type_of(value)), value), type_of(old));
  }

  // Whether 0 <= index < extent.
  Value in_range(Value index, Value extent);

  Value load(ArrayId array, std::span<const Value> indices = {});
  void store(ArrayId array, std::span<const Value> indices, Value value) { update(Op::Store, array, indices, value); }
  Value update(Op op, ArrayId array, std::span<const Value> indices, Value value, Combine how = Combine::Add);
  // Declares a local array in the open region at `depth`, ahead of the control node that is under construction there.
  // A scalar may be given a constant to start with.
  ArrayId declare(Array array, size_t depth, Value initial = kNoValue);
  ArrayId declare_scalar(Type type, size_t depth, Value initial = kNoValue);

  // Any node but a leaf or a control node. A check that cannot fail gives kNoValue.
  Value emit(Op op, Type type, std::span<const Value> operands, uint64_t imm = 0, Combine how = Combine::Add);

  Values open_region(std::span<const Type> param_types = {});
  Region close_region(Values yields = {});
  // These return the results.
  Values make_if(Value condition, Region then, Region otherwise = {});
  Values make_control(Op op, std::span<const Value> operands, std::vector<Region> regions);
  Values make_control(Op op, std::span<const Value> operands, Region body);

  Type type_of(Value value) const { return function_.type_of(value); }
  size_t depth() const { return open_.size() - 1; }
  // Regions are numbered as they open. What an open region holds dominates the next node.
  uint32_t current_region() const { return open_.back().id; }
  bool is_open(uint32_t region) const { return is_open_[region]; }
  bool is_visible(Value value) const { return is_open_[region_of_[value]]; }

 private:
  struct OpenRegion {
    Region region;
    uint32_t id;
  };

  Value append(Node node, std::span<const Value> operands, uint32_t region);
  Value append_to(OpenRegion& open, Node node, std::span<const Value> operands);
  Value& numbered(const Node& node, std::span<const Value> operands);
  bool reusable(Value earlier, const Node& node, std::span<const Value> operands) const;

  Function function_;
  std::vector<OpenRegion> open_;
  std::vector<bool> is_open_;
  std::vector<uint32_t> region_of_;
  Value latest_stage_ = kNoValue;
  std::unordered_map<uint64_t, Value> numbering_;  // by hash: a collision only loses a reuse
};

}  // namespace qd::ir
