#pragma once

#include <llvm/IR/IRBuilder.h>

#include "quadrants/codegen/llvm/machine.h"
#include "quadrants/core/artifact/gpu_target.h"
#include "quadrants/core/types.h"

namespace qd::codegen {

// Both vendors number these alike.
inline constexpr unsigned kGlobalSpace = 1;
inline constexpr unsigned kSharedSpace = 3;

enum class Scope : uint8_t { Block, Device };

// All that differs between the instruction sets of GPUs.
class Vendor {
 public:
  virtual ~Vendor() = default;
  using Builder = llvm::IRBuilder<>;

  virtual MachineSpec machine(const GpuTarget& target) const = 0;
  virtual void prepare(llvm::Module& /*module*/) const {}
  virtual void mark_as_kernel(llvm::Function& function, uint32_t block_size) const = 0;
  // Turns the back end's output into what the driver loads.
  virtual std::string link(std::string code) const { return code; }

  virtual llvm::Value* thread_index(Builder& ir) const = 0;
  virtual llvm::Value* block_index(Builder& ir) const = 0;

  virtual llvm::SyncScope::ID scope(llvm::LLVMContext& context, Scope scope) const = 0;
  virtual void tune_atomic(llvm::AtomicRMWInst& /*atomic*/) const {}
  // Also orders the block's memory accesses.
  virtual void barrier(Builder& ir) const = 0;
  virtual bool has_voting_barrier() const { return false; }
  // Such a barrier: it tells whether `predicate` holds for any thread.
  virtual llvm::Value* barrier_any(Builder& /*ir*/, llvm::Value* /*predicate*/) const { return nullptr; }
  // Another such barrier: it tells for how many.
  virtual llvm::Value* barrier_count(Builder& /*ir*/, llvm::Value* /*predicate*/) const { return nullptr; }
  // Whether `predicate` holds for a thread that runs in lockstep with this one. Null if threads run independently.
  virtual llvm::Value* any_in_lockstep(Builder& /*ir*/, llvm::Value* /*predicate*/) const { return nullptr; }
  // Keeps this a point where threads that run in lockstep come together again.
  virtual void reconverge(Builder& /*ir*/) const {}
  // The i32 of the thread whose index is this one's xor `distance`, which is below 32.
  virtual llvm::Value* shuffle_xor(Builder& ir, llvm::Value* word, int distance) const = 0;

  virtual int subgroup_size() const = 0;
  // `members` is an i64 with a bit for each lane that takes part. Lanes that have returned are not waited for.
  // The i32 of `lane`, modulo `width`, in this thread's aligned group of that many. Null if it is out of reach.
  virtual llvm::Value* shuffle(Builder& ir, const GpuTarget& target, llvm::Value* members, llvm::Value* word,
                               llvm::Value* lane, int width) const = 0;
  // These two give an i64. A ballot may also show lanes that are not members.
  virtual llvm::Value* ballot(Builder& ir, llvm::Value* members, llvm::Value* predicate) const = 0;
  virtual llvm::Value* active_lanes(Builder& ir) const = 0;
  // Also orders the members' memory accesses.
  virtual void subgroup_barrier(Builder& ir, llvm::Value* members) const = 0;

  // Of an f32, within 2 ULP.
  virtual llvm::Value* rsqrt(Builder& ir, llvm::Value* value) const = 0;

  // TaskTarget::convert. An intrinsic that the target lacks would end the process.
  virtual llvm::Value* widen(Builder& ir, const GpuTarget& target, llvm::Value* value, Type from) const = 0;
  virtual llvm::Value* narrow(Builder& ir, const GpuTarget& target, llvm::Value* value, Type to) const = 0;
};

const Vendor& nvptx();
const Vendor& amdgcn();

}  // namespace qd::codegen
