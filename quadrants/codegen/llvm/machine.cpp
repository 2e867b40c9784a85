#include "quadrants/codegen/llvm/machine.h"

#include <llvm-c/Target.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <map>
#include <mutex>

#include "quadrants/core/error.h"

#define INITIALISE(name)                \
  [] {                                  \
    LLVMInitialize##name##TargetInfo(); \
    LLVMInitialize##name##Target();     \
    LLVMInitialize##name##TargetMC();   \
    LLVMInitialize##name##AsmPrinter(); \
  }

namespace qd::codegen {
namespace {

// LLVM was not built for this, so nothing that it was working on may be touched again, or even destroyed.
struct FatalError : InternalError {
  using InternalError::InternalError;
};

thread_local std::map<std::string, std::unique_ptr<llvm::TargetMachine>> machines;

const llvm::Target& target_for(const llvm::Triple& triple) {
  // The registry is not thread-safe.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  static std::once_flag handled;
  std::call_once(handled, [] {
    llvm::install_fatal_error_handler([](void*, const char* reason, bool) { throw FatalError(reason); });
  });
  (triple.isX86() ? +INITIALISE(X86) : triple.isNVPTX() ? +INITIALISE(NVPTX) : +INITIALISE(AMDGPU))();
  std::string error;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!found) throw InternalError(error);
  return *found;
}

// A target machine is slow to make and is not thread-safe.
llvm::TargetMachine& machine_for(const MachineSpec& spec) {
  std::unique_ptr<llvm::TargetMachine>& machine = machines[spec.processor];
  if (!machine) {
    const llvm::Triple triple(spec.triple);
    // By default LLVM fuses only llvm.fmuladd, which the GPU math library uses and our emitter does not.
    machine.reset(target_for(triple).createTargetMachine(
        triple, spec.processor, spec.features, llvm::TargetOptions(), llvm::Reloc::PIC_, llvm::CodeModel::Small,
        triple.isX86() ? llvm::CodeGenOptLevel::Less : llvm::CodeGenOptLevel::Default));
  }
  return *machine;
}

std::string run_back_end(llvm::Module& module, llvm::TargetMachine& machine, llvm::CodeGenFileType type) {
  struct Run {
    llvm::SmallString<0> bytes;
    llvm::raw_svector_ostream stream{bytes};
    llvm::legacy::PassManager passes;
  };
  auto run = std::make_unique<Run>();
  if (machine.addPassesToEmitFile(run->passes, run->stream, nullptr, type))
    throw InternalError("LLVM cannot emit this code");
  try {
    run->passes.run(module);
  } catch (const FatalError&) {
    std::ignore = run.release();
    throw;
  }
  return std::string(run->bytes);
}

// Without a handler, an error would end the process.
void collect_error(const llvm::DiagnosticInfo* diagnostic, void* errors) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  llvm::raw_string_ostream stream(*static_cast<std::string*>(errors));
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
  stream << '\n';
}

}  // namespace

Machine::Machine(const MachineSpec& spec, const CommonOptions& options)
    : module(owned_->module), target(machine_for(spec)), options_(options) {
  owned_->context.setDiscardValueNames(true);
  owned_->context.setDiagnosticHandlerCallBack(collect_error, &errors_);
  module.setTargetTriple(target.getTargetTriple());
  module.setDataLayout(target.createDataLayout());
}

void Machine::verify() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (options_.verify && llvm::verifyModule(module, &stream)) throw InternalError(text);
}

std::string Machine::emit() {
  using enum llvm::CodeGenFileType;
  std::string code;
  try {
    if (options_.dump) {
      std::string text;
      llvm::raw_string_ostream(text) << module;
      options_.dump("llvm", text);
      // The context owns the copy.
      options_.dump("asm", run_back_end(*llvm::CloneModule(module).release(), target, AssemblyFile));
    }
    code = run_back_end(module, target, target.getTargetTriple().isNVPTX() ? AssemblyFile : ObjectFile);
  } catch (const FatalError& error) {
    std::ignore = owned_.release();
    std::ignore = machines[target.getTargetCPU().str()].release();
    errors_ += error.what();
  }
  if (!errors_.empty()) {
    throw CompileError(CompileError::Kind::Other, "cannot compile for " + target.getTargetCPU().str() + ": " + errors_);
  }
  return code;
}

}  // namespace qd::codegen
