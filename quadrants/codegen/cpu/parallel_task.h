#pragma once

#include <algorithm>

#include "quadrants/codegen/cpu/cpu_function.h"
#include "quadrants/core/analysis/update_targets.h"

namespace qd::codegen {

// What the two functions of a parallel task must agree on.
struct ParallelTask {
  ParallelTask(const KernelState& kernel, ir::Value task, const CpuOptions& options)
      : f(kernel.function),
        loop(f.parallel_loop_of(task)),
        preamble(std::span(f.region(task).nodes).first(f.region(task).nodes.size() - 1)),
        plan(LanePlanner(f, kernel.uses, options).plan_parallel(loop)),
        targets(f, loop) {}

  // Emits the values that all iterations share, and returns the length of each axis as an i64.
  LlvmValues emit_preamble(CpuFunction& into) const {
    into.serial.emit(preamble, nullptr);
    return into.serial.axis_lengths(loop);
  }

  const ir::Function& f;
  ir::Value loop;
  std::span<const ir::Value> preamble;
  LanePlan plan;
  ir::UpdateTargets targets;  // in the order of their abi::Targets
};

// Emits the abi::Chunk that runs a range of the task's iterations.
llvm::Function* emit_chunk(llvm::Module& module, KernelState& kernel, const std::string& name,
                           const CpuOptions& options, const ParallelTask& task);

}  // namespace qd::codegen
