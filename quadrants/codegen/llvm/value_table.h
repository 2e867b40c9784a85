#pragma once

#include "quadrants/codegen/llvm/task_target.h"
#include "quadrants/codegen/remarks.h"
#include "quadrants/core/analysis/affine.h"
#include "quadrants/core/analysis/lane_shapes.h"
#include "quadrants/core/analysis/ranges.h"

namespace qd::codegen {

// What the emitters of one kernel share.
struct KernelState {
  explicit KernelState(const ir::Function& function, bool fast_math)
      : function(function),
        uses(function.count_uses()),
        ranges(function),
        values(function.nodes.size()),
        fast_math(fast_math) {}

  void note(const Remark& remark) const {
    if (remarks) remarks->push_back(remark);
  }

  const ir::Function& function;
  const std::vector<uint32_t> uses;
  const ir::Ranges ranges;
  std::vector<llvm::Value*> values;
  const bool fast_math;
  std::vector<Remark>* remarks = nullptr;
};

// The LLVM value of each IR value. A varying one is a vector; a uniform or linear one is lane 0's scalar.
class ValueTable {
 public:
  ValueTable(KernelState& kernel, const Lanes& lanes, const ir::LaneShapes& shapes, TaskTarget& target)
      : kernel_(kernel), lanes_(lanes), shapes_(shapes), target_(target) {}

  const ir::LaneShapes& shapes() const { return shapes_; }
  ir::LaneShape shape(ir::Value value) const { return shapes_[value]; }
  ir::Displacement displacement(ir::Value index) const {
    const auto known = shapes_.interior().known.find(index);
    if (known != shapes_.interior().known.end()) return {shapes_.lane_index(), known->second};
    return ir::displacement_of(kernel_.function, index);
  }
  void set(ir::Value value, llvm::Value* held) { kernel_.values[value] = held; }

  llvm::Value* held(ir::Value value) const {
    const ir::Node& node = kernel_.function[value];
    switch (node.op) {
      case ir::Op::Const:
        return lanes_.constant({node.type, node.imm});
      case ir::Op::Undef:
        return lanes_.constant(Number::of(node.type, 0));
      case ir::Op::Arg:
      case ir::Op::Extent:
        return target_.argument(node.imm, lanes_.scalar_type(node.type));
      default:
        return kernel_.values[value];
    }
  }

  // A u1 gives a mask.
  llvm::Value* vector(ir::Value value) const {
    if (shape(value).is_varying()) return held(value);
    llvm::Value* lanes = lanes_.ramp(held(value), shape(value).stride);
    return kernel_.function.type_of(value) == Type::U1 ? lanes_.to_mask(lanes) : lanes;
  }

  llvm::Value* as(ir::Value value, bool varying) const { return varying ? vector(value) : held(value); }

  // As Arithmetic takes it: a u1 is i1 lanes.
  llvm::Value* plain(ir::Value value, bool varying) const {
    llvm::Value* result = as(value, varying);
    return kernel_.function.type_of(value) == Type::U1 ? lanes_.to_bits(result) : result;
  }
  void set_plain(ir::Value value, llvm::Value* plain) {
    set(value, kernel_.function.type_of(value) == Type::U1 ? lanes_.to_mask(plain) : plain);
  }

  llvm::Value* in_lane(ir::Value value, llvm::Value* lane) const {
    return shape(value).is_uniform() ? held(value) : lanes_.ir.CreateExtractElement(plain(value, true), lane);
  }

  // An empty reason notes nothing.
  void note(Remark::Kind kind, ir::Value node, std::string_view reason) const {
    if (!reason.empty()) kernel_.note({kind, node, reason, lanes_.count, !shapes_.interior().known.empty()});
  }

 private:
  KernelState& kernel_;
  const Lanes& lanes_;
  const ir::LaneShapes& shapes_;
  TaskTarget& target_;
};

}  // namespace qd::codegen
