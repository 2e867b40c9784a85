#include "quadrants/codegen/cpu/machine.h"

#include <llvm-c/Target.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <map>

#include "quadrants/core/error.h"

namespace qd::codegen {
namespace {

const llvm::Target& x86_target(const llvm::Triple& triple) {
  static const llvm::Target* const target = [&] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    std::string error;
    const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, error);
    if (!found) throw InternalError(error);
    return found;
  }();
  return *target;
}

// A target machine is slow to make and is not thread-safe.
llvm::TargetMachine& machine_for(const CpuLevel& level) {
  thread_local std::map<std::string_view, std::unique_ptr<llvm::TargetMachine>> machines;
  std::unique_ptr<llvm::TargetMachine>& machine = machines[level.name];
  if (!machine) {
    const llvm::Triple triple("x86_64-unknown-linux-gnu");
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    machine.reset(x86_target(triple).createTargetMachine(triple, level.llvm_cpu, level.has_gather ? "+fast-gather" : "",
                                                         options, llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                                         llvm::CodeGenOptLevel::Less));
  }
  return *machine;
}

// Our own passes have done the rest. InstCombine would also undo the 32-bit form of masks.
void optimise(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createInstSimplifyLegacyPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createLICMPass());
  passes.run(module);
}

std::string emit(llvm::Module& module, llvm::TargetMachine& machine, llvm::CodeGenFileType type) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type)) throw InternalError("LLVM cannot emit x86 code");
  passes.run(module);
  return std::string(bytes);
}

}  // namespace

CpuMachine::CpuMachine(const CpuOptions& options) : options_(options), machine_(machine_for(options.level)) {}

void CpuMachine::prepare(llvm::Module& module) const {
  module.setTargetTriple(machine_.getTargetTriple());
  module.setDataLayout(machine_.createDataLayout());
}

std::string CpuMachine::compile(llvm::Module& module) const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (options_.verify && llvm::verifyModule(module, &stream)) throw InternalError(text);
  optimise(module, machine_);
  if (options_.dump) {
    stream << module;
    options_.dump("llvm", text);
    options_.dump("asm", emit(*llvm::CloneModule(module), machine_, llvm::CodeGenFileType::AssemblyFile));
  }
  return emit(module, machine_, llvm::CodeGenFileType::ObjectFile);
}

}  // namespace qd::codegen
