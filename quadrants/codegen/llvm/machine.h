#pragma once

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

#include <span>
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
    std::unique_ptr<llvm::Module> module;
  };
  static std::unique_ptr<Owned> open(std::string_view bitcode);
  std::unique_ptr<Owned> owned_;

 public:
  // The module starts empty, or as `bitcode`, whose functions are not read until `keep_only` is called.
  Machine(const MachineSpec& spec, const CommonOptions& options, std::string_view bitcode = {});

  std::string bitcode() const;
  // Leaves only declarations of the other functions, unless they are private to the module.
  void keep_only(std::span<const std::string> functions) const;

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
