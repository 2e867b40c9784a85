#pragma once

#include "quadrants/codegen/gpu/exits.h"

namespace qd::codegen {

// Shuffles, ballots and counting barriers, for a task whose threads return as soon as they fail.
//
// No collective waits for a thread that has returned, but what it reads from one is rubbish. So the others look for
// missing threads afterwards, and return too. That takes no meeting that the program does not have already.
class Collectives {
 public:
  Collectives(GpuFunction& function, Exits& exits, bool can_fail)
      : function_(function), ir_(function.ir), vendor_(function.gpu.vendor), exits_(exits), can_fail_(can_fail) {}

  // `threads` is how many of the block's threads take part in this step of the loop.
  llvm::Value* emit(ir::Op op, llvm::ArrayRef<llvm::Value*> operands, llvm::Value* threads);
  // A thread may have left since the last collective.
  void forget_roll_call() { present_ = nullptr; }

 private:
  llvm::Value* shuffle(llvm::Value* value, llvm::Value* lane, int width, llvm::Value* members);
  llvm::Value* shuffle_through_memory(llvm::Value* word, llvm::Value* lane, llvm::Value* members);
  llvm::Value* counting_barrier(llvm::Value* predicate);
  void roll_call(llvm::Value* members, llvm::Value* threads);

  GpuFunction& function_;
  llvm::IRBuilder<>& ir_;
  const Vendor& vendor_;
  Exits& exits_;
  const bool can_fail_;
  llvm::Value* present_ = nullptr;   // members of whom none is missing
  llvm::Value* exchange_ = nullptr;  // in shared memory: a word for each thread
  llvm::Value* tally_ = nullptr;     // in shared memory
};

}  // namespace qd::codegen
