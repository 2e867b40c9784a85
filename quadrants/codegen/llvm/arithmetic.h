#pragma once

#include "quadrants/codegen/llvm/task_target.h"

namespace qd::codegen {

// Lowers the pure ops, on scalars and vectors alike. A u1 is an i1 here, and a narrow float is an integer.
class Arithmetic {
 public:
  Arithmetic(const Lanes& lanes, TaskTarget& target) : lanes_(lanes), ir_(lanes.ir), target_(target) {}

  // For an op whose type rule is not Special. `type` is the operands'.
  llvm::Value* apply(ir::Op op, Type type, llvm::Value* a, llvm::Value* b = nullptr) const;
  llvm::Value* combine(Combine how, Type type, llvm::Value* old, llvm::Value* value) const {
    return how == Combine::Replace ? value : apply(ir::op_of(how), type, old, value);
  }
  llvm::Value* exact_rsqrt(llvm::Value* value) const;
  // Combines all lanes, always in the same order.
  llvm::Value* across_lanes(Combine how, Type type, llvm::Value* vector) const;
  llvm::Value* cast(llvm::Value* value, Type from, Type to) const;
  // The LLVM type for `type` with as many lanes as `model`.
  llvm::Type* type_like(llvm::Value* model, Type type) const;

 private:
  llvm::Value* constant_like(llvm::Value* model, Number number) const;
  llvm::Value* apply_float(ir::Op op, Type type, llvm::Value* a, llvm::Value* b) const;
  llvm::Value* apply_narrow(ir::Op op, Type type, llvm::Value* a, llvm::Value* b) const;
  llvm::Value* apply_integer(ir::Op op, Type type, llvm::Value* a, llvm::Value* b) const;
  llvm::Value* extreme(ir::Op op, llvm::Value* a, llvm::Value* b) const;
  llvm::Value* remainder(Type type, llvm::Value* a, llvm::Value* b) const;
  llvm::Value* quotient(Type type, llvm::Value* a, llvm::Value* b) const;
  llvm::Value* divide(ir::Op op, Type type, llvm::Value* a, llvm::Value* b) const;
  llvm::Value* saturate(llvm::Value* value, Type from, Type to) const;
  llvm::Value* to_narrow(llvm::Value* value, Type from, Type to) const;

  const Lanes& lanes_;
  llvm::IRBuilder<>& ir_;
  TaskTarget& target_;
};

}  // namespace qd::codegen
