#pragma once

#include <functional>
#include <string_view>

#include "quadrants/core/artifact/artifact.h"
#include "quadrants/core/artifact/cpu_level.h"
#include "quadrants/core/ir/function.h"

namespace qd::codegen {

struct CpuOptions {
  CpuLevel level = kCpuLevels.front();
  int lanes = 0;  // 1, 4, 8, 16 or 32; 0 chooses for each loop
  bool fast_math = true;
  bool in_order = false;  // parallel loops must behave as if run in ascending order
  bool verify = false;
  // Receives the optimised LLVM module and the assembly, as stages "llvm" and "asm".
  std::function<void(std::string_view stage, std::string_view text)> dump;
};

// `function` has been through the pass pipeline. The artifact's signature and layouts are left to the caller.
Artifact compile_for_cpu(const ir::Function& function, const CpuOptions& options);

}  // namespace qd::codegen
