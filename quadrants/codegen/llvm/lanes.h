#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/IR/IRBuilder.h>

#include "quadrants/core/types.h"

namespace qd::codegen {

using LlvmValues = llvm::SmallVector<llvm::Value*, 4>;

// What the instructions of a target can do. The defaults describe a scalar machine.
struct Capabilities {
  bool fma = false;
  bool gather = false;
  bool mask_registers = false;
  int register_bits = 0;           // of a vector
  bool atomic_extremes = false;    // of integers
  bool atomic_adds_flush = false;  // f32 subnormals, except in shared memory
  bool narrow_offsets = false;     // 32-bit address arithmetic is cheaper
  bool atomic_half_adds = false;
};

// An IRBuilder with the vocabulary of SIMD lanes, and structured control flow.
//
// A mask is a varying u1, and null stands for "every lane". Without mask registers it is held as 32-bit lanes, because
// LLVM packs and unpacks an <N x i1> each time that it crosses a basic block.
class Lanes {
 public:
  Lanes(llvm::IRBuilder<>& builder, int count, Capabilities capabilities)
      : ir(builder), count(count), can(capabilities) {}

  llvm::IRBuilder<>& ir;
  const int count;
  const Capabilities can;

  llvm::Type* scalar_type(Type type) const;
  llvm::Type* memory_type(Type type) const { return scalar_type(type == Type::U1 ? Type::U8 : type); }
  llvm::Type* vector_of(llvm::Type* element) const { return llvm::FixedVectorType::get(element, count); }
  llvm::Constant* constant(Number number) const;

  llvm::Value* splat(llvm::Value* scalar) const { return ir.CreateVectorSplat(count, scalar); }
  // first, first + stride, ...
  llvm::Value* ramp(llvm::Value* first, int64_t stride) const;
  llvm::Value* concat(llvm::ArrayRef<llvm::Value*> vectors) const;
  // Past the end of the vector, lanes are poison.
  llvm::Value* slice(llvm::Value* vector, int first, int size) const;

  // Between masks and <N x i1>. Scalars pass through.
  llvm::Value* to_bits(llvm::Value* mask) const;
  llvm::Value* to_mask(llvm::Value* bits) const;
  llvm::Value* every_lane() const { return to_mask(splat(ir.getTrue())); }
  llvm::Value* both(llvm::Value* mask, llvm::Value* other) const { return mask ? ir.CreateAnd(mask, other) : other; }
  llvm::Value* blend(llvm::Value* mask, llvm::Value* on, llvm::Value* off) const;
  llvm::Value* any(llvm::Value* mask) const;
  llvm::Value* all(llvm::Value* mask) const;
  llvm::Value* first_lane(llvm::Value* mask) const;
  llvm::Value* last_lane(llvm::Value* mask) const;
  // In ascending order: unrolled if the mask is null, otherwise a loop. Some lane must be on.
  void for_each_lane(llvm::Value* mask, llvm::function_ref<void(llvm::Value* lane)> visit) const;

  llvm::BasicBlock* new_block() const;
  enum class Odds : uint8_t { Even, Likely, Unlikely };
  void branch(llvm::Value* condition, llvm::BasicBlock* yes, llvm::BasicBlock* no, Odds odds = Odds::Even) const;
  // Runs one arm and merges what the arms return. A missing second arm gives zeros.
  using Arm = llvm::function_ref<LlvmValues()>;
  LlvmValues choose(llvm::Value* condition, Arm yes, Arm no = {}, Odds odds = Odds::Even) const;
  void when(llvm::Value* condition, llvm::function_ref<void()> yes, llvm::function_ref<void()> no = {},
            Odds odds = Odds::Even) const;
  // For what is unlikely. `exit` ends its block, and code goes on where the condition is false.
  void exit_if(llvm::Value* condition, llvm::function_ref<void()> exit) const;
  // A do-while loop. `body` maps the carried values to "go on?" followed by the next ones. Returns the last.
  LlvmValues repeat(const LlvmValues& initial, llvm::function_ref<LlvmValues(const LlvmValues&)> body) const;
  // Runs `round` for each i32 from `begin`, in steps that land on `end` exactly.
  void count_up(llvm::Value* begin, llvm::Value* end, int step, llvm::function_ref<void(llvm::Value*)> round) const;

  llvm::Value* stack_slot(llvm::Type* type) const;
  llvm::Value* load(llvm::Type* type, llvm::Value* address, int64_t offset = 0) const;
  void store(llvm::Value* value, llvm::Value* address, int64_t offset = 0) const;
  llvm::Value* advance(llvm::Value* address, int64_t bytes) const;

 private:
  llvm::Value* as_integer(llvm::Value* mask) const;
  llvm::Value* merged_bits(llvm::Instruction::BinaryOps how, llvm::Value* mask) const;
};

}  // namespace qd::codegen
