#include "quadrants/codegen/cpu/compile.h"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Pass.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>

#include "quadrants/codegen/cpu/linker.h"
#include "quadrants/codegen/cpu/tasks.h"
#include "quadrants/codegen/llvm/machine.h"
#include "quadrants/core/analysis/cost.h"
#include "quadrants/core/analysis/resources.h"
#include "quadrants/core/ir/parameters.h"

namespace qd::codegen {
namespace {

constexpr float kLongCycles = 1e5F;

// Our own passes have done the rest. InstCombine would also undo the 32-bit form of masks.
void optimise(Machine& machine) {
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.target.getTargetIRAnalysis()));
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createInstSimplifyLegacyPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createLICMPass());
  passes.run(machine.module);
}

}  // namespace

Artifact compile_for_cpu(const ir::Function& function, const CpuOptions& options) {
  if (const ir::Value node = first_block_operation(function, function.body)) {
    refuse(function, function[node], CompileError::Kind::Syntax,
           "shared arrays, barriers and thread indices need a GPU, and this kernel is compiled for the CPU");
  }
  Artifact artifact = artifact_of(function, options.level.name);

  Machine machine(
      {"x86_64-unknown-linux-gnu", std::string(options.level.llvm_cpu), options.level.has_gather ? "+fast-gather" : ""},
      options.common);
  KernelState kernel(function, options.common.fast_math);
  kernel.remarks = options.common.remarks;
  std::vector<std::string> entries;
  for (const ir::Value task : function.body.nodes) {
    entries.push_back("task" + std::to_string(entries.size()));
    emit_cpu_task(machine.module, kernel, task, entries.back(), options);
    if (function.parallel_loop_of(task) == ir::kNoValue) {
      const ir::Cost cost = ir::cost_of(function, function.region(task));
      artifact.may_run_long |= cost.unbounded || cost.cycles > kLongCycles;
    }
  }

  machine.verify();
  optimise(machine);
  LinkedImage linked = link_image(machine.emit());
  artifact.image = std::move(linked.image);
  for (const std::string& entry : entries) {
    artifact.launch.children.push_back({.kind = LaunchNode::Kind::Task, .entry = linked.symbols.at(entry)});
  }
  return artifact;
}

}  // namespace qd::codegen
