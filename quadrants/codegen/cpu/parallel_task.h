#pragma once

#include <algorithm>

#include "quadrants/codegen/cpu/cpu_function.h"

namespace qd::codegen {

// What the two functions of a parallel task must agree on.
struct ParallelTask {
  ParallelTask(const KernelState& kernel, ir::Value task, const CpuOptions& options)
      : f(kernel.function),
        loop(f.parallel_loop_of(task)),
        preamble(std::span(f.region(task).nodes).first(f.region(task).nodes.size() - 1)),
        plan(LanePlanner(f, kernel.uses, options).plan_parallel(loop)) {
    f.walk(f.region(loop), [&](ir::Value value) {
      if ((f[value].op == ir::Op::Reduce || f[value].op == ir::Op::Scatter) && target_of(value) == targets.size()) {
        targets.push_back(value);
      }
    });
  }

  size_t target_of(ir::Value update) const {
    const auto same = [&](ir::Value other) {
      return f[other].op == f[update].op && f[other].imm == f[update].imm &&
             (f[update].op == ir::Op::Scatter || std::ranges::equal(f.indices(other), f.indices(update)));
    };
    return std::ranges::find_if(targets, same) - targets.begin();
  }

  // Emits the values that all iterations share, and returns the length of each axis as an i64.
  LlvmValues emit_preamble(CpuFunction& into) const {
    into.serial.emit(preamble, nullptr);
    const auto bound = [&](size_t i) {
      return into.ir.CreateSExt(into.serial.values.held(f.operand(loop, i)), into.ir.getInt64Ty());
    };
    LlvmValues lengths;
    for (size_t axis = 0; axis < f.region(loop).params.size(); ++axis) {
      llvm::Value* begin = bound(2 * axis);
      llvm::Value* length = into.ir.CreateSub(bound(2 * axis + 1), begin);
      lengths.push_back(into.ir.CreateBinaryIntrinsic(llvm::Intrinsic::smax, length, into.ir.getInt64(0)));
    }
    return lengths;
  }

  const ir::Function& f;
  ir::Value loop;
  std::span<const ir::Value> preamble;
  LanePlan plan;
  ir::Values targets;  // one update of each abi::Target
};

// Emits the abi::Chunk that runs a range of the task's iterations.
llvm::Function* emit_chunk(llvm::Module& module, KernelState& kernel, const std::string& name,
                           const CpuOptions& options, const ParallelTask& task);

}  // namespace qd::codegen
