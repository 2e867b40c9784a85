#include "compiler/passes.h"

namespace qd::sim {
namespace {

llvm::Type* integer_like(llvm::IRBuilder<>& builder, llvm::Type* type) {
  const uint64_t bits = type->getPrimitiveSizeInBits();
  if (bits == 0 || bits > 64) throw Unsupported{"an intrinsic's operand does not fit in 64 bits"};
  return builder.getIntNTy(bits);
}

llvm::Value* to_word(llvm::IRBuilder<>& builder, llvm::Value* value) {
  if (value->getType()->isPointerTy()) return builder.CreatePtrToInt(value, builder.getInt64Ty());
  return builder.CreateZExt(builder.CreateBitCast(value, integer_like(builder, value->getType())),
                            builder.getInt64Ty());
}

}  // namespace

llvm::Value* from_word(llvm::IRBuilder<>& builder, llvm::Value* word, llvm::Type* type) {
  if (type->isPointerTy()) return builder.CreateIntToPtr(word, type);
  return builder.CreateBitCast(builder.CreateTrunc(word, integer_like(builder, type)), type);
}

llvm::Value* call_hook(llvm::IRBuilder<>& builder, uint64_t address, llvm::ArrayRef<llvm::Value*> operands) {
  llvm::SmallVector<llvm::Value*> words;
  for (llvm::Value* operand : operands) words.push_back(to_word(builder, operand));
  const llvm::SmallVector<llvm::Type*> types(words.size(), builder.getInt64Ty());
  return builder.CreateCall(llvm::FunctionType::get(builder.getInt64Ty(), types, /*isVarArg=*/false),
                            builder.CreateIntToPtr(builder.getInt64(address), builder.getPtrTy()), words);
}

}  // namespace qd::sim
