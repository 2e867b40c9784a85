#pragma once

#include "quadrants/codegen/llvm/lanes.h"
#include "quadrants/core/ir/function.h"

namespace qd::codegen {

// All that the body of a task needs to know about the machine, and about the function that wraps it.
class TaskTarget {
 public:
  virtual ~TaskTarget() = default;

  virtual llvm::Value* argument(uint32_t slot, llvm::Type* type) = 0;
  // Of an array that is not local.
  virtual llvm::Value* base_address(ir::ArrayId array) = 0;
  // Where Scatters go instead, which may be a private copy that holds none of the array's values.
  virtual llvm::Value* scatter_address(ir::ArrayId array) { return base_address(array); }
  // An i1 that is true when no other thread can touch what an Atomic or a Scatter updates.
  virtual llvm::Value* is_exclusive(ir::Op op) = 0;
  // Takes a Reduce node's value: a scalar, or a vector with the identity in the lanes that are off.
  virtual void reduce(ir::Value node, llvm::Value* value) = 0;
  // An i1 that is true when a Store should bypass the cache, or null if it never should.
  virtual llvm::Value* streams(ir::Value /*store*/) { return nullptr; }

  // Lets the target run the leading rounds of a scalar For in a way of its own. It advances the counter and the carried
  // values past them. True if that is always all of them.
  virtual bool run_ahead(ir::Value /*loop*/, llvm::Value*& /*counter*/,
                         llvm::MutableArrayRef<llvm::Value*> /*carried*/) {
    return false;
  }

  // A transcendental function, a reciprocal square root or a float remainder, of scalars or of vectors.
  virtual llvm::Value* math(ir::Op op, Type type, llvm::ArrayRef<llvm::Value*> operands) = 0;

  // Between f32 and a narrow float, rounding to nearest even, or null if the target has no instruction for it. A NaN
  // may give any NaN, and an FP8's overflow and NaN may give anything.
  virtual llvm::Value* convert(llvm::Value* value, Type from, Type to) = 0;

  // A barrier, a fence or a thread's index.
  virtual llvm::Value* block_operation(ir::Value node) = 0;
  // Called before a control node, and at the end of each of its regions.
  virtual void rejoin(ir::Value /*control*/) {}
  virtual void around_loop(ir::Value /*loop*/, llvm::function_ref<void()> emit) { emit(); }

  // These hand a site's values, as 64-bit words, to the host. `words` is emitted only where the check fails.
  virtual void print(uint32_t site, llvm::ArrayRef<llvm::Value*> words) = 0;
  virtual void fail_if(llvm::Value* failing, ir::Value check, llvm::function_ref<LlvmValues()> words) = 0;
  // At the start of a loop's round: ends the thread's work if the launch has been stopped.
  virtual void poll(ir::Value loop) = 0;
};

}  // namespace qd::codegen
