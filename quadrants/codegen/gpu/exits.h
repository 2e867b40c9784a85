#pragma once

#include "quadrants/codegen/gpu/gpu_function.h"

namespace qd::codegen {

// How a thread stops early. Others may be about to wait for it, so it skips ahead, with no further effect, to the next
// point where the block's threads meet. It cannot tell which shuffles it would skip, so in a task that has any it
// raises the stop flag and returns.
class Exits {
 public:
  // With `votes`, the threads may meet at barriers while some have failed.
  Exits(GpuFunction& function, bool votes, bool returns);

  // These end the current block. Only the first thread to fail writes the record.
  void leave();
  void fail(uint32_t site, llvm::ArrayRef<llvm::Value*> words);
  // Whether a thread has failed. Reading it within the block's scope costs little, but may miss other blocks' news.
  llvm::Value* is_stopped(Scope scope);
  void leave_if_stopped(Scope scope);
  // Raises the stop flag at once. In lockstep, a failing thread goes on only when its neighbours have left their loop.
  void warn_neighbours_if(llvm::Value* failing);

  bool any_pending() const { return pending_ != nullptr; }
  // Threads that have left since the last meeting point arrive here. Returns whether this one is among them.
  llvm::Value* gather();
  // A barrier, at which the whole block returns if `has_left` holds for any of its threads.
  void barrier(llvm::Value* has_left);

 private:
  // The code that publishes a failure with some number of words.
  struct Publisher {
    llvm::BasicBlock* start;
    llvm::SmallVector<llvm::PHINode*, 4> inputs;  // the site, then the words
  };

  Publisher emit_publisher(size_t words);
  void raise_stop_flag();
  llvm::Value* vote_through_memory(llvm::Value* predicate);

  GpuFunction& function_;
  llvm::IRBuilder<>& ir_;
  const Vendor& vendor_;
  const bool returns_;
  llvm::BasicBlock* pending_ = nullptr;
  std::map<size_t, Publisher> publishers_;  // that lead to `pending_`
  llvm::Value* ballot_box_ = nullptr;       // in shared memory: the last round in which a thread voted yes
  llvm::Value* round_ = nullptr;
};

// Call it after optimising: until then a trap seems to return. One that ended its path would be an exit, and a wave
// takes its exits last, so the other lanes would pass barriers before the failure was published. On gfx11, LLVM also
// cannot emit a function in which code follows such a trap.
void arm_traps(llvm::Module& module);

}  // namespace qd::codegen
