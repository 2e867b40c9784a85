#include "quadrants/codegen/cpu/compile.h"

#include <llvm/IR/Module.h>

#include "quadrants/codegen/cpu/linker.h"
#include "quadrants/codegen/cpu/machine.h"
#include "quadrants/codegen/cpu/tasks.h"
#include "quadrants/core/analysis/cost.h"

namespace qd::codegen {
namespace {

constexpr float kLongCycles = 1e5F;

}  // namespace

Artifact compile_for_cpu(const ir::Function& function, const CpuOptions& options) {
  Artifact artifact{.name = function.name,
                    .target = std::string(options.level.name),
                    .frame_bytes = function.frame_bytes,
                    .sites = function.sites,
                    .locations = function.locations};
  for (const ir::ArrayId result : function.results) {
    artifact.results.push_back({function.arrays[result].type, function.arrays[result].slot});
  }
  for (const ir::Node& node : function.nodes) {
    artifact.uses_random |= node.op == ir::Op::Arg && node.imm == abi::kRandomKeySlot;
  }

  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("kernel", context);
  const CpuMachine machine(options);
  machine.prepare(module);
  KernelState kernel(function, options.fast_math);
  std::vector<std::string> entries;
  for (const ir::Value task : function.body.nodes) {
    entries.push_back("task" + std::to_string(entries.size()));
    emit_cpu_task(module, kernel, task, entries.back(), options);
    if (function.parallel_loop_of(task) == ir::kNoValue) {
      const ir::Cost cost = ir::cost_of(function, function.region(task));
      artifact.may_run_long |= cost.unbounded || cost.cycles > kLongCycles;
    }
  }

  LinkedImage linked = link_image(machine.compile(module));
  artifact.image = std::move(linked.image);
  for (const std::string& entry : entries) {
    artifact.launch.children.push_back({.kind = LaunchNode::Kind::Task, .entry = linked.symbols.at(entry)});
  }
  return artifact;
}

}  // namespace qd::codegen
