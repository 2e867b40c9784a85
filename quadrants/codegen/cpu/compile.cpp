#include "quadrants/codegen/cpu/compile.h"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Pass.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>

#include "quadrants/codegen/cpu/argument_loads.h"
#include "quadrants/codegen/cpu/linker.h"
#include "quadrants/codegen/cpu/split_function.h"
#include "quadrants/codegen/cpu/tasks.h"
#include "quadrants/codegen/llvm/machine.h"
#include "quadrants/core/analysis/cost.h"
#include "quadrants/core/analysis/resources.h"
#include "quadrants/core/ir/parameters.h"
#include "quadrants/core/ir/stages.h"

namespace qd::codegen {
namespace {

// In LLVM instructions. Below this, handing a unit to another thread would cost too large a part of compiling it.
constexpr size_t kMinUnitSize = 1000;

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

// Groups of functions that are compiled separately. They do not depend on the number of threads, so neither does the
// code.
std::vector<std::vector<std::string>> units_of(const llvm::Module& module) {
  std::vector<std::vector<std::string>> units(1);
  size_t size = 0;
  size_t left = module.getInstructionCount();
  for (const llvm::Function& function : module) {
    if (function.isDeclaration() || function.hasLocalLinkage()) continue;
    if (size >= kMinUnitSize && left >= kMinUnitSize) {
      units.emplace_back();
      size = 0;
    }
    units.back().push_back(function.getName().str());
    size += function.getInstructionCount();
    left -= function.getInstructionCount();
  }
  return units;
}

std::vector<std::string> objects_of(std::unique_ptr<Machine> whole, const MachineSpec& spec,
                                    const CommonOptions& options) {
  const auto units = units_of(whole->module);
  if (units.size() == 1 || options.dump) {
    optimise(*whole);
    return {whole->emit()};
  }
  // A context serves one thread, and bitcode is the way from one to another.
  const std::string bitcode = std::exchange(whole, nullptr)->bitcode();
  std::vector<std::string> objects(units.size());
  options.for_each(units.size(), [&](size_t unit) {
    Machine machine(spec, options, bitcode);
    machine.keep_only(units[unit]);
    optimise(machine);
    objects[unit] = machine.emit();
  });
  return objects;
}

void set_entries(LaunchNode& node, std::span<const std::string> names, const LinkedImage& linked) {
  if (node.kind == LaunchNode::Kind::Task) node.entry = linked.symbols.at(names[node.entry]);
  for (LaunchNode& child : node.children) set_entries(child, names, linked);
}

}  // namespace

Artifact compile_for_cpu(const ir::Function& function, const CpuOptions& options) {
  if (const ir::Value node = first_block_operation(function, function.body)) {
    refuse(function, function[node], CompileError::Kind::Syntax,
           "shared arrays, barriers, shuffles and thread indices need a GPU, and this kernel is compiled for the CPU");
  }
  Artifact artifact = artifact_of(function, options.level.name);

  const MachineSpec spec{"x86_64-unknown-linux-gnu", std::string(options.level.llvm_cpu),
                         options.level.has_gather ? "+fast-gather" : ""};
  auto machine = std::make_unique<Machine>(spec, options.common);
  KernelState kernel(function, options.common.fast_math);
  kernel.remarks = options.common.remarks;
  std::vector<std::string> entries;
  ir::StagedTasks staged(function);
  for (const auto& [task, branch] : staged.tasks) {
    entries.push_back("task" + std::to_string(entries.size()));
    emit_cpu_task(machine->module, kernel, task, entries.back(), options);
    if (function.parallel_loop_of(task) == ir::kNoValue)
      artifact.may_run_long |= ir::cost_of(function, function.region(task)).cycles > kLongCycles;
  }

  for (llvm::Function* emitted : llvm::to_vector(llvm::make_pointer_range(machine->module))) {
    sink_argument_loads(*emitted);
    split_if_large(*emitted);
  }
  machine->verify();
  options.common.end_stage("emit_llvm");

  LinkedImage linked = link_image(objects_of(std::move(machine), spec, options.common));
  options.common.end_stage("machine_code");
  artifact.image = std::move(linked.image);
  artifact.launch = std::move(staged.tree);
  set_entries(artifact.launch, entries, linked);
  return artifact;
}

}  // namespace qd::codegen
