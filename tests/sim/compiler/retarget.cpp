#include "compiler/retarget.h"

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Verifier.h>

#include <algorithm>

#include "compiler/passes.h"
#include "machine/memory.h"

namespace qd::sim {
namespace {

llvm::SmallVector<uint32_t> attribute_numbers(const llvm::Function& function, llvm::StringRef name) {
  llvm::SmallVector<uint32_t> numbers;
  if (!function.hasFnAttribute(name)) return numbers;
  for (const llvm::StringRef part : llvm::split(function.getFnAttribute(name).getValueAsString(), ',')) {
    if (part.trim().getAsInteger(10, numbers.emplace_back())) throw Unsupported{"a malformed " + name.str()};
  }
  return numbers;
}

Kernel describe(const llvm::Function& function) {
  Kernel kernel{.name = function.getName().str(), .parameter_bytes = static_cast<uint32_t>(function.arg_size() * 8)};
  const auto bound = [&](uint32_t least, uint32_t most) {
    kernel.min_threads = std::max(kernel.min_threads, least);
    kernel.max_threads = std::min(kernel.max_threads, most);
  };
  if (const auto most = attribute_numbers(function, "nvvm.maxntid"); !most.empty()) bound(1, llvm::product_of(most));
  if (const auto exact = attribute_numbers(function, "nvvm.reqntid"); !exact.empty()) bound(exact[0], exact[0]);
  if (const auto range = attribute_numbers(function, "amdgpu-flat-work-group-size"); !range.empty()) {
    bound(range.front(), range.back());
  }
  return kernel;
}

// Moves a kernel's body to a function that takes the parameter buffer.
llvm::Function* make_entry(llvm::Function& kernel) {
  llvm::IRBuilder<> builder(&*kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  auto* type = llvm::FunctionType::get(builder.getVoidTy(), {builder.getPtrTy()}, /*isVarArg=*/false);
  auto* entry = llvm::Function::Create(type, llvm::Function::InternalLinkage, "", kernel.getParent());
  for (llvm::Argument& parameter : kernel.args()) {
    if (parameter.use_empty()) continue;
    llvm::Value* slot = builder.CreateConstGEP1_32(builder.getInt64Ty(), entry->getArg(0), parameter.getArgNo());
    parameter.replaceAllUsesWith(builder.CreateLoad(parameter.getType(), slot));
  }
  entry->splice(entry->end(), &kernel);
  kernel.eraseFromParent();
  return entry;
}

void place_shared_memory(llvm::Module& module) {
  llvm::IRBuilder<> builder(module.getContext());
  for (llvm::GlobalVariable& global : llvm::make_early_inc_range(module.globals())) {
    if (global.getAddressSpace() != kSharedSpace) continue;
    global.replaceAllUsesWith(builder.CreateIntToPtr(builder.getInt64(kSharedBase), global.getType()));
    global.eraseFromParent();
  }
}

// Internal names keep a module's own functions apart from the C library's, which the host's back end may call.
void forget_target(llvm::Function& function) {
  function.setLinkage(llvm::Function::InternalLinkage);
  function.setName("");
  function.setComdat(nullptr);
  function.setCallingConv(llvm::CallingConv::C);
  function.setAttributes(function.getAttributes().removeFnAttributes(function.getContext()));
  function.setDoesNotThrow();
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
      call->setCallingConv(llvm::CallingConv::C);
      call->setTailCall(false);
    }
  }
}

}  // namespace

Contents retarget(llvm::Module& module, Vendor vendor, const llvm::Triple& host, const llvm::DataLayout& host_layout) {
  for (const char* name : {"llvm.used", "llvm.compiler.used"}) {
    if (llvm::GlobalVariable* list = module.getGlobalVariable(name)) list->eraseFromParent();
  }
  for (const llvm::Function& function : module) function.removeDeadConstantUsers();
  llvm::StripDebugInfo(module);
  check_module(module, vendor);

  // Address spaces stay in the IR: x86 treats them all as one, with 64-bit pointers.
  module.setTargetTriple(host);
  module.setDataLayout(host_layout);
  place_shared_memory(module);
  lower_conversions(module, vendor);
  lower_intrinsics(module, vendor);
  add_guards(module);

  llvm::SmallVector<llvm::Function*> kernels;
  uint64_t callee_frames = 0;
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    if (is_kernel(function)) {
      kernels.push_back(&function);
    } else {
      callee_frames += frame_bytes(function);
    }
  }
  Contents contents;
  llvm::SmallVector<llvm::Constant*> directory;
  for (llvm::Function* function : kernels) {
    Kernel& kernel = contents.kernels.emplace_back(describe(*function));
    llvm::Function* entry = make_entry(*function);
    kernel.frame_bytes = frame_bytes(*entry) + callee_frames;
    directory.push_back(entry);
  }
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) forget_target(function);
  }
  auto* pointer = llvm::PointerType::getUnqual(module.getContext());
  for (llvm::GlobalVariable& table : module.globals()) {
    table.setLinkage(llvm::GlobalValue::InternalLinkage);
    table.setComdat(nullptr);
    contents.constants.push_back({.size = host_layout.getTypeAllocSize(table.getValueType())});
    directory.push_back(llvm::ConstantExpr::getPointerBitCastOrAddrSpaceCast(&table, pointer));
  }
  auto* type = llvm::ArrayType::get(pointer, directory.size());
  module.getOrInsertGlobal(kDirectorySymbol, type)->setInitializer(llvm::ConstantArray::get(type, directory));

  // The back end would end the process.
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) throw Unsupported{"invalid IR: " + problems};
  return contents;
}

}  // namespace qd::sim
