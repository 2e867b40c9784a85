#pragma once

#include "quadrants/codegen/llvm/task_target.h"

namespace qd::codegen {

// Converts between f32 and the narrow floats, on scalars and vectors alike.
//
// A narrow float is held as the integer of its width, so that LLVM never calls a library for it or changes its NaNs.
// The target's instructions are used where it has them, and integer and f32 operations elsewhere.
class NarrowFloats {
 public:
  NarrowFloats(llvm::IRBuilder<>& ir, TaskTarget& target) : ir_(ir), target_(target) {}

  llvm::Value* widen(llvm::Value* value, Type from) const;
  // Rounds an f32 to nearest even. A NaN gives any NaN, or with `sign_source`, the usual one with that value's top bit.
  llvm::Value* narrow(llvm::Value* value, Type to, llvm::Value* sign_source = nullptr) const;

  // These round to odd, so that a narrow float made from the result is rounded only once.
  llvm::Value* sticky_f32(llvm::Value* f64) const;
  llvm::Value* sticky_f64(llvm::Value* integer, bool is_signed) const;

 private:
  llvm::Value* bits(llvm::Value* value) const;
  llvm::Value* real(llvm::Value* bits) const;
  llvm::Value* magnitude(llvm::Value* value) const;
  llvm::Value* sign_bit(llvm::Value* value, int width) const;
  llvm::Value* decode(llvm::Value* word, Type from) const;
  llvm::Value* encode(llvm::Value* value, Type to, llvm::Value* sign) const;

  llvm::IRBuilder<>& ir_;
  TaskTarget& target_;
};

// TaskTarget::convert through LLVM's own `half`, for a target that has instructions for it. Null unless one side is
// f16.
llvm::Value* convert_half(llvm::IRBuilder<>& ir, llvm::Value* value, Type from, Type to);

}  // namespace qd::codegen
