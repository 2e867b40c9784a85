#pragma once

#include "quadrants/codegen/options.h"
#include "quadrants/core/artifact/artifact.h"
#include "quadrants/core/artifact/gpu_target.h"
#include "quadrants/core/ir/function.h"

namespace qd::codegen {

struct GpuOptions {
  GpuTarget target = kGpuTargets.front();
  int block_size = 128;  // of a loop that names none
  bool trap = false;     // after publishing a failure
  CommonOptions common;
  // Receives the optimised module, which is what the image is made from.
  std::function<void(std::string_view bitcode)> dump_bitcode;
};

// `function` has been through the pass pipeline. The artifact's signature and layouts are left to the caller.
Artifact compile_for_gpu(const ir::Function& function, const GpuOptions& options);

}  // namespace qd::codegen
