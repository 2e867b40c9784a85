// The steps that turn a GPU module into one for the host, in their order.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <string>

#include "machine/hardware.h"

namespace qd::sim {

// Thrown for a module that has something the simulator cannot run faithfully.
struct Unsupported {
  std::string what;
};

// Rejects what no later step handles. The module still has the GPU's data layout.
void check_module(const llvm::Module& module, Vendor vendor);

// Makes the conversions of narrow floats behave as the vendor's do.
void lower_conversions(llvm::Module& module, Vendor vendor);

// Replaces target intrinsics with hooks, and rejects any intrinsic that is not known.
void lower_intrinsics(llvm::Module& module, Vendor vendor);

// Sends accesses through the simulated address spaces, and keeps faults and endless loops from reaching the host.
void add_guards(llvm::Module& module);

// A bound on the stack frame that unoptimised host code needs.
uint64_t frame_bytes(const llvm::Function& function);

// Calls a function of machine/hooks.h by its address. Operands are widened to words.
llvm::Value* call_hook(llvm::IRBuilder<>& builder, uint64_t address, llvm::ArrayRef<llvm::Value*> operands);

template <typename Result, typename... Parameters, typename... Operands>
  requires(sizeof...(Parameters) == sizeof...(Operands))
llvm::Value* call_hook(llvm::IRBuilder<>& builder, Result (*hook)(Parameters...), Operands... operands) {
  return call_hook(builder, reinterpret_cast<uint64_t>(hook), llvm::ArrayRef<llvm::Value*>({operands...}));
}

llvm::Value* from_word(llvm::IRBuilder<>& builder, llvm::Value* word, llvm::Type* type);

inline constexpr unsigned kGlobalSpace = 1;
inline constexpr unsigned kSharedSpace = 3;
inline constexpr unsigned kConstantSpace = 4;
inline constexpr unsigned kLocalSpace = 5;

inline bool is_kernel(const llvm::Function& function) {
  return function.getCallingConv() == llvm::CallingConv::PTX_Kernel ||
         function.getCallingConv() == llvm::CallingConv::AMDGPU_KERNEL;
}

}  // namespace qd::sim
