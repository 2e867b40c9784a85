#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>

#include "compiler/passes.h"

namespace qd::sim {
namespace {

void check_global(const llvm::GlobalVariable& global) {
  const std::string name = global.getName().str();
  if (global.getAddressSpace() != kSharedSpace) {
    if (!global.isConstant() || global.isDeclaration()) throw Unsupported{"@" + name + " is not a constant table"};
  } else if (!global.isDeclaration() || global.getDataLayout().getTypeAllocSize(global.getValueType()) != 0) {
    throw Unsupported{"@" + name + " is static shared memory"};
  }
}

void check_kernel(const llvm::Function& kernel, Vendor vendor) {
  const std::string name = kernel.getName().str();
  if ((kernel.getCallingConv() == llvm::CallingConv::PTX_Kernel) != (vendor == Vendor::kCuda)) {
    throw Unsupported{name + " has the other vendor's calling convention"};
  }
  if (!kernel.use_empty()) throw Unsupported{"the kernel " + name + " is used by other code"};
  if (kernel.arg_size() * 8 > kMaxParameterBytes) throw Unsupported{name + " has more than 4096 bytes of parameters"};
  for (const llvm::Argument& parameter : kernel.args()) {
    if (kernel.getDataLayout().getTypeAllocSize(parameter.getType()) != 8 || parameter.hasPointeeInMemoryValueAttr()) {
      throw Unsupported{name + " has a parameter that is not 8 bytes"};
    }
  }
}

// Every pointer has 64 bits on the host, so a narrower one cannot pass through memory or an integer.
void check_instruction(const llvm::Instruction& instruction) {
  const auto is_narrow_pointer = [&](llvm::Type* type) {
    return type->isPtrOrPtrVectorTy() && instruction.getDataLayout().getPointerTypeSizeInBits(type) != 64;
  };
  if (llvm::isa<llvm::LoadInst, llvm::StoreInst>(instruction)) {
    if (is_narrow_pointer(llvm::getLoadStoreType(&instruction))) throw Unsupported{"a 32-bit pointer in memory"};
  } else if (const auto* cast = llvm::dyn_cast<llvm::IntToPtrInst>(&instruction)) {
    if (cast->getAddressSpace() != kSharedSpace && is_narrow_pointer(cast->getType())) {
      throw Unsupported{"a 32-bit pointer made from an integer"};
    }
  } else if (const auto* local = llvm::dyn_cast<llvm::AllocaInst>(&instruction)) {
    if (!local->isStaticAlloca()) throw Unsupported{"a dynamic alloca"};
  } else if (const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction)) {
    if (const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand())) {
      // With no text, and its result tied to its operand, this only hides a value from the optimiser.
      if (assembly->getAsmString().empty() && assembly->getConstraintString() == "=v,0") return;
      throw Unsupported{"inline assembly"};
    }
    const llvm::Function* callee = call->getCalledFunction();
    if (!callee) throw Unsupported{"an indirect call"};
    if (callee->isDeclaration() && !callee->isIntrinsic()) {
      throw Unsupported{"the undefined function " + callee->getName().str()};
    }
  }
}

}  // namespace

void check_module(const llvm::Module& module, Vendor vendor) {
  const llvm::Triple& triple = module.getTargetTriple();
  if (triple.getArch() != (vendor == Vendor::kCuda ? llvm::Triple::nvptx64 : llvm::Triple::amdgcn)) {
    throw Unsupported{"the target " + triple.str()};
  }
  if (!module.getModuleInlineAsm().empty()) throw Unsupported{"inline assembly"};
  for (const llvm::GlobalVariable& global : module.globals()) check_global(global);
  for (const llvm::Function& function : module) {
    if (is_kernel(function)) check_kernel(function, vendor);
    for (const llvm::Instruction& instruction : llvm::instructions(function)) check_instruction(instruction);
  }
}

}  // namespace qd::sim
