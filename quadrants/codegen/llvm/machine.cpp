#include "quadrants/codegen/llvm/machine.h"

#include <llvm-c/Target.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/CodeGen/Passes.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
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

// LLVM takes every constant out of a loop, however many there are, and then needs cubic time to put them back.
bool has_too_many_constants(const llvm::Function& function) {
  constexpr size_t kMaxHoisted = 128;
  llvm::DenseSet<const llvm::Value*> constants;
  for (const llvm::Instruction& instruction : llvm::instructions(function)) {
    for (const llvm::Value* operand : instruction.operand_values()) {
      if (llvm::isa<llvm::Constant>(operand) &&
          (operand->getType()->isFloatTy() || operand->getType()->isDoubleTy() || operand->getType()->isVectorTy())) {
        constants.insert(operand);
      }
    }
  }
  return constants.size() > kMaxHoisted;
}

struct BackEndPasses : llvm::legacy::PassManager {
  void add(llvm::Pass* pass) override {
    if (!hoists && pass->getPassID() == &llvm::EarlyMachineLICMID) {
      left_out.emplace_back(pass);
    } else {
      PassManager::add(pass);
    }
  }

  bool hoists = true;
  std::vector<std::unique_ptr<llvm::Pass>> left_out;
};

std::string run_back_end(llvm::Module& module, llvm::TargetMachine& machine, llvm::CodeGenFileType type) {
  struct Run {
    llvm::SmallString<0> bytes;
    llvm::raw_svector_ostream stream{bytes};
    BackEndPasses passes;
  };
  auto run = std::make_unique<Run>();
  run->passes.hoists = !machine.getTargetTriple().isX86() || llvm::none_of(module, has_too_many_constants);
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

std::unique_ptr<Machine::Owned> Machine::open(std::string_view bitcode) {
  auto owned = std::make_unique<Owned>();
  owned->context.setDiscardValueNames(true);
  owned->module = bitcode.empty() ? std::make_unique<llvm::Module>("kernel", owned->context)
                                  : llvm::cantFail(llvm::getLazyBitcodeModule({bitcode, "kernel"}, owned->context));
  return owned;
}

Machine::Machine(const MachineSpec& spec, const CommonOptions& options, std::string_view bitcode)
    : owned_(open(bitcode)), module(*owned_->module), target(machine_for(spec)), options_(options) {
  owned_->context.setDiagnosticHandlerCallBack(collect_error, &errors_);
  module.setTargetTriple(target.getTargetTriple());
  module.setDataLayout(target.createDataLayout());
}

std::string Machine::bitcode() const {
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  llvm::WriteBitcodeToFile(module, stream);
  return bytes;
}

void Machine::keep_only(std::span<const std::string> functions) const {
  for (llvm::Function& function : module) {
    if (!function.hasLocalLinkage() && !llvm::is_contained(functions, function.getName())) function.deleteBody();
  }
  if (llvm::Error error = module.materializeAll()) throw InternalError(llvm::toString(std::move(error)));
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
