#pragma once

#include "quadrants/codegen/cpu/compile.h"
#include "quadrants/codegen/llvm/value_table.h"

namespace qd::codegen {

// Serial code that may take longer lets the host interrupt it.
inline constexpr float kLongCycles = 1e5F;

// Adds the abi::Task `name` to the module. A parallel task describes its loop to the runtime, which calls back for
// each chunk.
void emit_cpu_task(llvm::Module& module, KernelState& kernel, ir::Value task, const std::string& name,
                   const CpuOptions& options);

}  // namespace qd::codegen
