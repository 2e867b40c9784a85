#pragma once

#include <string>

#include "quadrants/codegen/cpu/compile.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace qd::codegen {

// LLVM's optimiser and x86 back end.
class CpuMachine {
 public:
  explicit CpuMachine(const CpuOptions& options);

  void prepare(llvm::Module& module) const;
  // Returns a relocatable ELF object.
  std::string compile(llvm::Module& module) const;

 private:
  const CpuOptions& options_;
  llvm::TargetMachine& machine_;
};

}  // namespace qd::codegen
