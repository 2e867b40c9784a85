#pragma once

#include "quadrants/codegen/llvm/access_emitter.h"

namespace qd::codegen {

// Emits IR for several iterations at once, one in each SIMD lane. With one lane it is an ordinary scalar emitter.
//
// Uniform control flow stays a branch, and divergent control flow runs under a mask. Code that is not pure runs only
// when some lane is on, so its uniform loads, stores and checks need no mask.
class BodyEmitter {
 public:
  BodyEmitter(KernelState& kernel, const Lanes& lanes, const ir::LaneShapes& shapes, TaskTarget& target);

  void emit(std::span<const ir::Value> nodes, llvm::Value* mask);
  // As i64s, never negative.
  LlvmValues axis_lengths(ir::Value parallel) const;

  ValueTable values;
  AccessEmitter memory;

 private:
  class LoopEmitter;

  void emit_node(ir::Value node, llvm::Value* mask);
  void emit_pure(ir::Value node);
  llvm::Value* fused_multiply_add(ir::Value node, bool varying);

  void emit_uniform_if(ir::Value node, llvm::Value* mask);
  void emit_divergent_if(ir::Value node, llvm::Value* mask);
  LlvmValues emit_arm(ir::Value node, size_t arm, llvm::Value* mask);

  void emit_check(ir::Value node, llvm::Value* mask);
  void emit_index_checks(const ir::Values& checks, llvm::Value* mask);
  void emit_index_check(ir::Value node, llvm::Value* mask);
  // `failing` is an i1 or a mask.
  void fail_where(llvm::Value* failing, ir::Value node, std::span<const ir::Value> holes, llvm::Value* mask);
  LlvmValues words(std::span<const ir::Value> holes, llvm::Value* lane) const;

  const KernelState& kernel_;
  const ir::Function& f_;
  const Lanes& lanes_;
  const ir::LaneShapes& shapes_;
  llvm::IRBuilder<>& ir_;
  TaskTarget& target_;
  Arithmetic math_;
};

// The number of iterations, from the lengths of the axes.
llvm::Value* saturating_product(llvm::IRBuilder<>& ir, const LlvmValues& lengths);

}  // namespace qd::codegen
