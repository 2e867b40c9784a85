#pragma once

#include "quadrants/codegen/options.h"
#include "quadrants/core/artifact/artifact.h"
#include "quadrants/core/artifact/cpu_level.h"
#include "quadrants/core/ir/function.h"

namespace qd::codegen {

struct CpuOptions {
  CpuLevel level = kCpuLevels.front();
  int lanes = 0;          // 1, 4, 8, 16 or 32; 0 chooses for each loop
  bool in_order = false;  // parallel loops must behave as if run in ascending order
  CommonOptions common;
};

// `function` has been through the pass pipeline. The artifact's signature and layouts are left to the caller.
Artifact compile_for_cpu(const ir::Function& function, const CpuOptions& options);

}  // namespace qd::codegen
