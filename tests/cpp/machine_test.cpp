#include "quadrants/codegen/llvm/machine.h"

#include <gtest/gtest.h>
#include <llvm/IR/IRBuilder.h>

#include "quadrants/core/error.h"

namespace qd::codegen {
namespace {

std::string compile_call_of(llvm::Intrinsic::ID intrinsic) {
  const CommonOptions options;
  Machine machine({"nvptx64-nvidia-cuda", "sm_75", "+ptx80"}, options);
  llvm::IRBuilder<> ir(machine.module.getContext());
  auto* function = llvm::Function::Create(llvm::FunctionType::get(ir.getFloatTy(), {ir.getFloatTy()}, false),
                                          llvm::Function::ExternalLinkage, "f", machine.module);
  ir.SetInsertPoint(llvm::BasicBlock::Create(ir.getContext(), "", function));
  ir.CreateRet(ir.CreateUnaryIntrinsic(intrinsic, function->getArg(0)));
  return machine.emit();
}

TEST(Machine, WhatLlvmCannotSelectIsAnErrorAndTheNextCompileWorks) {
  for (int round = 0; round < 2; ++round) {
    EXPECT_THROW(compile_call_of(llvm::Intrinsic::sin), CompileError);
    EXPECT_NE(compile_call_of(llvm::Intrinsic::sqrt).find("sqrt.rn.f32"), std::string::npos);
  }
}

}  // namespace
}  // namespace qd::codegen

// LLVM cannot be unwound, so what it holds at a fatal error is abandoned.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::used]] int __lsan_is_turned_off() { return 1; }
