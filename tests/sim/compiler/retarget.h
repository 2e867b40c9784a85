// Turns a GPU module into one that the host can run, a thread at a time.
#pragma once

#include <llvm/IR/Module.h>

#include <string>
#include <vector>

#include "machine/kernel.h"

namespace qd::sim {

// The symbol of an array with the address of each kernel's entry, and then of each constant table.
inline constexpr const char* kDirectorySymbol = "sim.directory";

// In the directory's order, and lacking only the addresses.
struct Contents {
  std::vector<Kernel> kernels;
  std::vector<ConstantTable> constants;
};

// Throws Unsupported.
Contents retarget(llvm::Module& module, Vendor vendor, const llvm::Triple& host, const llvm::DataLayout& host_layout);

}  // namespace qd::sim
