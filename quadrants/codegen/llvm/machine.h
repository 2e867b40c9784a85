#pragma once

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

#include <string>

#include "quadrants/codegen/options.h"

namespace llvm {
class TargetMachine;
}

namespace qd::codegen {

struct MachineSpec {
  std::string triple;
  std::string processor;
  std::string features;
};

// One module, and LLVM's back end for it.
class Machine {
  struct Owned {
    llvm::LLVMContext context;
    llvm::Module module{"kernel", context};
  };
  std::unique_ptr<Owned> owned_ = std::make_unique<Owned>();

 public:
  Machine(const MachineSpec& spec, const CommonOptions& options);

  // Does nothing unless the options ask for it.
  void verify() const;
  // Returns a relocatable ELF object, or PTX. The module is used up. Throws a CompileError if LLVM gives up.
  std::string emit();

  llvm::Module& module;
  llvm::TargetMachine& target;

 private:
  const CommonOptions& options_;
  std::string errors_;
};

}  // namespace qd::codegen
