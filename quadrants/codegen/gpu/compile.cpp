#include "quadrants/codegen/gpu/compile.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>

#include "quadrants/codegen/gpu/exits.h"
#include "quadrants/codegen/gpu/math_library.h"
#include "quadrants/codegen/gpu/optimiser.h"
#include "quadrants/codegen/gpu/tasks.h"
#include "quadrants/core/ir/parameters.h"
#include "quadrants/core/ir/stages.h"

namespace qd::codegen {
namespace {

// What profilers and debuggers show. PTX takes only ASCII, and no digit first.
std::string symbol_of(std::string kernel, size_t task) {
  std::ranges::replace_if(kernel, std::not_fn(llvm::isAlnum), '_');
  return fmt::format("task{}_{}", task, kernel);
}

}  // namespace

Artifact compile_for_gpu(const ir::Function& function, const GpuOptions& options) {
  Artifact artifact = artifact_of(function, options.target.name);
  const Vendor& vendor = options.target.vendor == GpuVendor::Nvidia ? nvptx() : amdgcn();
  Machine machine(vendor.machine(options.target), options.common);
  vendor.prepare(machine.module);

  KernelState kernel(function, options.common.fast_math);
  kernel.remarks = options.common.remarks;
  GpuModule gpu{.module = machine.module,
                .kernel = kernel,
                .vendor = vendor,
                .options = options,
                .has_barriers = ir::controls_with_barriers(function),
                .frame_bytes = function.frame_bytes};
  ir::StagedTasks staged(function);
  for (const auto& [task, branch] : staged.tasks) {
    gpu.branch = branch;
    artifact.gpu_tasks.push_back(emit_gpu_task(gpu, task, symbol_of(artifact.name, artifact.gpu_tasks.size())));
  }
  artifact.launch = std::move(staged.tree);
  artifact.frame_bytes = gpu.frame_bytes;
  options.common.end_stage("emit_llvm");

  link_math_library(machine.module, options.target.vendor);
  machine.verify();
  optimise_for_gpu(machine);
  arm_traps(machine.module);
  if (options.dump_bitcode) options.dump_bitcode(machine.bitcode());
  const std::string image = vendor.link(machine.emit());
  artifact.image.bytes.assign(image.begin(), image.end());
  options.common.end_stage("machine_code");
  return artifact;
}

}  // namespace qd::codegen
