#include "compiler/program.h"

#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>

#include <string>
#include <utility>

#include "compiler/image.h"
#include "compiler/passes.h"
#include "compiler/retarget.h"
#include "machine/status.h"

namespace qd::sim {
namespace {

namespace orc = llvm::orc;

void checked(llvm::Error error) {
  if (error) throw Error{Status::kInvalidImage, llvm::toString(std::move(error))};
}

template <typename T>
T checked(llvm::Expected<T> result) {
  checked(result.takeError());
  return std::forward<T>(*result);
}

// Never destroyed, so that modules can be unloaded while the process exits.
orc::LLJIT& jit() {
  static orc::LLJIT* const instance = [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    orc::JITTargetMachineBuilder machine = checked(orc::JITTargetMachineBuilder::detectHost());
    machine.setCodeGenOptLevel(llvm::CodeGenOptLevel::None);
    auto made = checked(orc::LLJITBuilder()
                            .setJITTargetMachineBuilder(std::move(machine))
                            .setPlatformSetUp(orc::setUpInactivePlatform)
                            .create());
    // The back end calls these for operations that the host has no instruction for.
    for (const char* name : {"libm.so.6", "libgcc_s.so.1"}) {
      made->getProcessSymbolsJITDylib()->addGenerator(checked(orc::DynamicLibrarySearchGenerator::Load(name, '\0')));
    }
    return made.release();
  }();
  return *instance;
}

}  // namespace

Program::Program(const void* image, const Hardware& hardware, int driver_version) {
  const std::string path = dump_path(accept_image(image, hardware, driver_version));
  auto context = std::make_unique<llvm::LLVMContext>();
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> module = llvm::parseIRFile(path, problem, *context);
  if (!module) throw Error{Status::kInvalidImage, "cannot read " + path + ": " + problem.getMessage().str()};

  Contents contents;
  try {
    contents = retarget(*module, hardware.vendor, jit().getTargetTriple(), jit().getDataLayout());
  } catch (const Unsupported& unsupported) {
    throw Error{hardware.vendor == Vendor::kCuda ? Status::kInvalidPtx : Status::kInvalidImage,
                "cannot run " + path + ": " + unsupported.what};
  }

  static uint64_t serial = 0;
  library_.reset(&checked(jit().createJITDylib(std::to_string(serial++))));
  checked(jit().addIRModule(*library_, orc::ThreadSafeModule(std::move(module), std::move(context))));
  const auto* address = checked(jit().lookup(*library_, kDirectorySymbol)).toPtr<const uint64_t*>();
  kernels_ = std::move(contents.kernels);
  constants_ = std::move(contents.constants);
  for (Kernel& kernel : kernels_) {
    kernel.entry = reinterpret_cast<decltype(kernel.entry)>(*address++);
    kernel.constants = constants_;
  }
  for (ConstantTable& table : constants_) table.address = *address++;
}

void Program::Unload::operator()(orc::JITDylib* library) const {
  llvm::logAllUnhandledErrors(jit().getExecutionSession().removeJITDylib(*library), llvm::errs());
}

}  // namespace qd::sim
