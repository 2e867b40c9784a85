#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "compiler/passes.h"
#include "machine/conversions.h"

namespace qd::sim {
namespace {

namespace id = llvm::Intrinsic;
using llvm::Value;

class Conversion {
 public:
  explicit Conversion(llvm::Instruction& instruction) : builder_(&instruction), old_(instruction) {}

  // Null if the instruction is no conversion that differs on the host.
  Value* lowered(Vendor vendor) {
    if (const auto* call = llvm::dyn_cast<llvm::CallInst>(&old_)) {
      return vendor == Vendor::kCuda ? nvptx(call->getIntrinsicID()) : amdgpu(call->getIntrinsicID());
    }
    if (!llvm::isa<llvm::FPTruncInst, llvm::FPExtInst>(old_)) return nullptr;
    llvm::Type* from = operand(0)->getType();
    // The host's instruction for this flushes subnormals.
    if (from->isFloatTy() && old_.getType()->isBFloatTy()) return to_bf16();
    if (vendor != Vendor::kCuda || !(from->isHalfTy() || old_.getType()->isHalfTy())) return nullptr;
    // PTX gives its one NaN.
    const uint64_t nan = ~uint64_t{0} >> (65 - old_.getType()->getScalarSizeInBits());
    Value* is_nan = builder_.CreateFCmpUNO(operand(0), operand(0));
    return builder_.CreateSelect(is_nan, result(builder_.getInt64(nan)), builder_.Insert(old_.clone()));
  }

 private:
  Value* operand(unsigned index) { return old_.getOperand(index); }
  Value* result(Value* word) { return from_word(builder_, word, old_.getType()); }
  Value* to_bf16() { return result(call_hook(builder_, hooks::round_to_bf16, operand(0))); }

  Value* pair(hooks::Word (*convert)(hooks::Word, hooks::Word), bool is_e5m2, Value* low, Value* high) {
    Value* kind = builder_.getInt1(is_e5m2);
    Value* upper = builder_.CreateShl(call_hook(builder_, convert, kind, high), 8);
    return builder_.CreateOr(upper, call_hook(builder_, convert, kind, low));
  }

  Value* widened_byte(bool is_e5m2, uint64_t byte) {
    Value* kind = builder_.getInt1(is_e5m2);
    Value* word = call_hook(builder_, hooks::widen_fp8, kind, builder_.CreateLShr(operand(0), 8 * byte));
    return from_word(builder_, word, builder_.getFloatTy());
  }

  Value* nvptx(id::ID intrinsic) {
    switch (intrinsic) {
      case id::nvvm_f2bf16_rn:
        return to_bf16();
      case id::nvvm_ff_to_e4m3x2_rn:
      case id::nvvm_ff_to_e5m2x2_rn:
        return result(pair(hooks::saturate_to_fp8, intrinsic == id::nvvm_ff_to_e5m2x2_rn, operand(1), operand(0)));
      case id::nvvm_e4m3x2_to_f16x2_rn:
      case id::nvvm_e5m2x2_to_f16x2_rn: {
        Value* halves = llvm::PoisonValue::get(old_.getType());
        for (const uint64_t byte : {0, 1}) {
          Value* wide = widened_byte(intrinsic == id::nvvm_e5m2x2_to_f16x2_rn, byte);
          halves = builder_.CreateInsertElement(halves, builder_.CreateFPTrunc(wide, builder_.getHalfTy()), byte);
        }
        return halves;
      }
      default:
        return nullptr;
    }
  }

  Value* amdgpu(id::ID intrinsic) {
    const auto selector = [&](unsigned index) { return llvm::cast<llvm::ConstantInt>(operand(index))->getZExtValue(); };
    switch (intrinsic) {
      case id::amdgcn_cvt_f32_fp8:
      case id::amdgcn_cvt_f32_bf8:
        return widened_byte(intrinsic == id::amdgcn_cvt_f32_bf8, selector(1));
      case id::amdgcn_cvt_pk_fp8_f32:
      case id::amdgcn_cvt_pk_bf8_f32: {
        // The pair replaces one half of the third operand.
        const uint64_t shift = 16 * selector(3);
        Value* bytes =
            result(pair(hooks::round_to_fp8, intrinsic == id::amdgcn_cvt_pk_bf8_f32, operand(0), operand(1)));
        Value* kept = builder_.CreateAnd(operand(2), 0xFFFF0000U >> shift);
        return builder_.CreateOr(kept, builder_.CreateShl(bytes, shift));
      }
      default:
        return nullptr;
    }
  }

  llvm::IRBuilder<> builder_;
  llvm::Instruction& old_;
};

}  // namespace

void lower_conversions(llvm::Module& module, Vendor vendor) {
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
      if (Value* lowered = Conversion(instruction).lowered(vendor)) {
        instruction.replaceAllUsesWith(lowered);
        instruction.eraseFromParent();
      }
    }
  }
}

}  // namespace qd::sim
