#pragma once

#include "quadrants/codegen/gpu/collectives.h"
#include "quadrants/codegen/gpu/reductions.h"
#include "quadrants/codegen/llvm/body_emitter.h"

namespace qd::codegen {

// What a task asks of its threads.
struct ThreadNeeds {
  ThreadNeeds(const KernelState& kernel, const ir::Region& task);

  bool can_fail = false;
  bool cooperates = false;  // it uses the block, so no thread may go its own way
  bool exchanges = false;   // it has collectives other than plain barriers
  bool spins = false;       // a loop may wait for another thread
};

// One thread of a GPU, as the target of a task's body.
class GpuThread : public TaskTarget {
 public:
  GpuThread(GpuModule& gpu, uint32_t block_size, ThreadNeeds needs);

  llvm::Value* argument(uint32_t slot, llvm::Type* type) override { return function.argument(slot, type); }
  llvm::Value* base_address(ir::ArrayId array) override;
  llvm::Value* is_exclusive(ir::Op /*op*/) override { return ir.getFalse(); }
  void reduce(ir::Value node, llvm::Value* value) override { reductions->add(node, value); }
  llvm::Value* math(ir::Op op, Type type, llvm::ArrayRef<llvm::Value*> operands) override;
  llvm::Value* convert(llvm::Value* value, Type from, Type to) override;
  llvm::Value* block_operation(ir::Value node) override;
  void rejoin(ir::Value control) override;
  void around_loop(ir::Value loop, llvm::function_ref<void()> emit) override;
  void print(uint32_t site, llvm::ArrayRef<llvm::Value*> words) override;
  void fail_if(llvm::Value* failing, ir::Value check, llvm::function_ref<LlvmValues()> words) override;
  void poll(ir::Value loop) override;

  const ThreadNeeds needs;
  const ir::Function& f;
  GpuFunction function;
  llvm::IRBuilder<>& ir;
  Exits exits;
  Collectives collectives;
  const ir::LaneShapes uniform;
  BodyEmitter body;
  const Arithmetic arithmetic;
  std::optional<Reductions> reductions;
  bool skips_checks = false;         // they are known to pass
  uint32_t imitated_block_size = 0;  // if this one thread takes the turns of all the loop's threads
  llvm::Value* position;             // of the current iteration in its loop
  llvm::Value* thread_count;         // in the block, without those past the loop's end

 private:
  std::map<ir::ArrayId, llvm::Value*> shared_arrays_;
};

}  // namespace qd::codegen
