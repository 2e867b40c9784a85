#pragma once

#include "quadrants/codegen/gpu/gpu_function.h"
#include "quadrants/codegen/llvm/access_emitter.h"

namespace qd::codegen {

// The reductions of a parallel loop. Each thread combines its own terms, then each 32 lanes, then the block. The last
// block to finish combines the blocks' results, in a fixed order, and updates memory once.
class Reductions {
 public:
  Reductions(GpuFunction& function, const Arithmetic& math, AccessEmitter& memory, ir::Value loop);

  bool empty() const { return targets_.empty(); }
  void add(ir::Value node, llvm::Value* term);
  // For a thread that will not be there for finish().
  void apply_own_terms();
  // The block's first `threads` threads all come here.
  void finish(llvm::Value* threads);

 private:
  struct Target {
    ir::Value node;
    Combine combine;
    Type type;
    Type own_type;    // of a thread's or a block's result
    Type total_type;  // of all blocks' together
    llvm::Value* own;
  };
  using Stage = Type Target::*;

  llvm::Value* identity(const Target& target, Stage stage) const;
  LlvmValues own_results() const;
  llvm::Value* across_lanes(const Target& target, Stage stage, llvm::Value* value, llvm::Value* threads);
  LlvmValues across_block(LlvmValues values, Stage stage, llvm::Value* threads);
  // Combines rows `first`, `first + step`, ... below `end`. A row has a word for each target, of the stage `stored`.
  LlvmValues across_rows(llvm::Value* rows, Stage stored, Stage stage, llvm::Value* first, llvm::Value* end,
                         llvm::Value* step);
  llvm::Value* cell(llvm::Value* rows, llvm::Value* row, size_t target);
  void apply(const LlvmValues& values, Stage stage);

  GpuFunction& function_;
  llvm::IRBuilder<>& ir_;
  const Lanes& scalar_;
  const Arithmetic& math_;
  AccessEmitter& memory_;
  std::vector<Target> targets_;
  std::map<ir::Value, size_t> target_of_;
  llvm::Value* groups_ = nullptr;  // in shared memory: a row for each 32 lanes
};

}  // namespace qd::codegen
