#pragma once

#include "quadrants/codegen/gpu/gpu_function.h"
#include "quadrants/core/analysis/resources.h"

namespace qd::codegen {

// Adds the kernel function `name` to the module. A serial task is for one thread, and a parallel one for any grid.
GpuTask emit_gpu_task(GpuModule& gpu, ir::Value task, const std::string& name);

}  // namespace qd::codegen
