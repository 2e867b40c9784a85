#include "quadrants/codegen/llvm/lanes.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/MDBuilder.h>

namespace qd::codegen {

using llvm::BasicBlock;
using llvm::Value;

llvm::Type* Lanes::scalar_type(Type type) const {
  if (is_integer(type) || is_narrow_float(type)) return ir.getIntNTy(bits_of(type));
  return type == Type::F32 ? ir.getFloatTy() : ir.getDoubleTy();
}

llvm::Constant* Lanes::constant(Number number) const {
  llvm::Type* type = scalar_type(number.type);
  if (is_narrow_float(number.type)) return llvm::ConstantInt::get(type, number.word());
  if (is_float(number.type)) return llvm::ConstantFP::get(type, number.as_real());
  return llvm::ConstantInt::get(type, number.bits, is_signed(number.type));
}

Value* Lanes::ramp(Value* first, int64_t stride) const {
  if (stride == 0) return splat(first);
  llvm::SmallVector<llvm::Constant*, 16> steps;
  for (int lane = 0; lane < count; ++lane)
    steps.push_back(llvm::ConstantInt::getSigned(first->getType(), lane * stride));
  return ir.CreateAdd(splat(first), llvm::ConstantVector::get(steps));
}

Value* Lanes::concat(llvm::ArrayRef<Value*> vectors) const {
  return vectors.size() == 1 ? vectors[0] : llvm::concatenateVectors(ir, vectors);
}

Value* Lanes::slice(Value* vector, int first, int size) const {
  const auto length = static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
  if (first == 0 && size == length) return vector;
  const int present = std::min(size, length - first);
  return ir.CreateShuffleVector(vector, llvm::createSequentialMask(first, present, size - present));
}

Value* Lanes::to_bits(Value* mask) const {
  if (mask->getType()->isIntOrIntVectorTy(1)) return mask;
  return ir.CreateICmpSLT(mask, llvm::Constant::getNullValue(mask->getType()));
}

Value* Lanes::to_mask(Value* bits) const {
  return can.mask_registers || !bits->getType()->isVectorTy() ? bits : ir.CreateSExt(bits, vector_of(ir.getInt32Ty()));
}

Value* Lanes::blend(Value* mask, Value* on, Value* off) const {
  return mask ? ir.CreateSelect(to_bits(mask), on, off) : on;
}

Value* Lanes::as_integer(Value* mask) const { return ir.CreateBitCast(to_bits(mask), ir.getIntNTy(count)); }

// Merging the registers of a mask is quicker than packing them.
Value* Lanes::merged_bits(llvm::Instruction::BinaryOps how, Value* mask) const {
  auto size = static_cast<int>(llvm::cast<llvm::FixedVectorType>(mask->getType())->getNumElements());
  if (!can.mask_registers && mask->getType()->isIntOrIntVectorTy(1)) {
    const auto* comparison = llvm::dyn_cast<llvm::CmpInst>(mask);
    const unsigned width = comparison ? comparison->getOperand(0)->getType()->getScalarSizeInBits() : 32;
    mask = ir.CreateSExt(mask, mask->getType()->getWithNewBitWidth(width));
  }
  while (size * static_cast<int>(mask->getType()->getScalarSizeInBits()) > can.register_bits) {
    size /= 2;
    Value* low = slice(mask, 0, size);
    mask = ir.CreateBinOp(how, low, slice(mask, size, size));
  }
  return ir.CreateBitCast(to_bits(mask), ir.getIntNTy(size));
}

Value* Lanes::any(Value* mask) const { return ir.CreateIsNotNull(merged_bits(llvm::Instruction::Or, mask)); }

Value* Lanes::all(Value* mask) const {
  Value* bits = merged_bits(llvm::Instruction::And, mask);
  return ir.CreateICmpEQ(bits, llvm::Constant::getAllOnesValue(bits->getType()));
}

Value* Lanes::first_lane(Value* mask) const {
  return ir.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, ir.CreateZExt(as_integer(mask), ir.getInt64Ty()),
                                  ir.getTrue());
}

Value* Lanes::last_lane(Value* mask) const {
  if (!mask) return ir.getInt64(count - 1);
  Value* bits = ir.CreateZExt(as_integer(mask), ir.getInt64Ty());
  return ir.CreateSub(ir.getInt64(63), ir.CreateBinaryIntrinsic(llvm::Intrinsic::ctlz, bits, ir.getTrue()));
}

void Lanes::for_each_lane(Value* mask, llvm::function_ref<void(Value*)> visit) const {
  if (!mask) {
    for (int lane = 0; lane < count; ++lane) visit(ir.getInt64(lane));
    return;
  }
  repeat({ir.CreateZExt(as_integer(mask), ir.getInt64Ty())}, [&](const LlvmValues& left) {
    visit(ir.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, left[0], ir.getTrue()));
    Value* rest = ir.CreateAnd(left[0], ir.CreateSub(left[0], ir.getInt64(1)));
    return LlvmValues{ir.CreateIsNotNull(rest), rest};
  });
}

BasicBlock* Lanes::new_block() const {
  return BasicBlock::Create(ir.getContext(), "", ir.GetInsertBlock()->getParent());
}

void Lanes::branch(Value* condition, BasicBlock* yes, BasicBlock* no, Odds odds) const {
  llvm::MDBuilder metadata(ir.getContext());
  ir.CreateCondBr(condition, yes, no,
                  odds == Odds::Even     ? nullptr
                  : odds == Odds::Likely ? metadata.createBranchWeights(64, 1)
                                         : metadata.createUnlikelyBranchWeights());
}

LlvmValues Lanes::choose(Value* condition, Arm yes, Arm no, Odds odds) const {
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition); known && (known->isOne() || no)) {
    return known->isOne() ? yes() : no();
  }
  BasicBlock* start = ir.GetInsertBlock();
  BasicBlock* yes_start = new_block();
  ir.SetInsertPoint(yes_start);
  LlvmValues results = yes();
  BasicBlock* yes_end = ir.GetInsertBlock();

  BasicBlock* no_start = no ? new_block() : nullptr;
  ir.SetInsertPoint(no ? no_start : start);
  const LlvmValues others = no ? no() : LlvmValues{};
  BasicBlock* no_end = ir.GetInsertBlock();

  BasicBlock* merge = new_block();
  if (no) ir.CreateBr(merge);
  ir.SetInsertPoint(yes_end);
  ir.CreateBr(merge);
  ir.SetInsertPoint(start);
  branch(condition, yes_start, no ? no_start : merge, odds);

  ir.SetInsertPoint(merge);
  for (size_t i = 0; i < results.size(); ++i) {
    llvm::PHINode* phi = ir.CreatePHI(results[i]->getType(), 2);
    phi->addIncoming(results[i], yes_end);
    phi->addIncoming(no ? others[i] : llvm::Constant::getNullValue(phi->getType()), no_end);
    results[i] = phi;
  }
  return results;
}

void Lanes::when(Value* condition, llvm::function_ref<void()> yes, llvm::function_ref<void()> no, Odds odds) const {
  const auto without_results = [](llvm::function_ref<void()> arm) {
    return [arm] {
      arm();
      return LlvmValues{};
    };
  };
  const auto otherwise = without_results(no);
  choose(condition, without_results(yes), no ? Arm(otherwise) : Arm(), odds);
}

void Lanes::exit_if(Value* condition, llvm::function_ref<void()> exit) const {
  BasicBlock* leaving = new_block();
  BasicBlock* staying = new_block();
  branch(condition, leaving, staying, Odds::Unlikely);
  ir.SetInsertPoint(leaving);
  exit();
  ir.SetInsertPoint(staying);
}

LlvmValues Lanes::repeat(const LlvmValues& initial, llvm::function_ref<LlvmValues(const LlvmValues&)> body) const {
  BasicBlock* before = ir.GetInsertBlock();
  BasicBlock* header = new_block();
  ir.CreateBr(header);
  ir.SetInsertPoint(header);
  LlvmValues carried;
  for (Value* value : initial) {
    llvm::PHINode* phi = ir.CreatePHI(value->getType(), 2);
    phi->addIncoming(value, before);
    carried.push_back(phi);
  }
  const LlvmValues next = body(carried);
  for (size_t i = 0; i < carried.size(); ++i) {
    llvm::cast<llvm::PHINode>(carried[i])->addIncoming(next[i + 1], ir.GetInsertBlock());
  }
  BasicBlock* after = new_block();
  branch(next[0], header, after);
  ir.SetInsertPoint(after);
  return {next.begin() + 1, next.end()};
}

void Lanes::count_up(Value* begin, Value* end, int step, llvm::function_ref<void(Value*)> round) const {
  when(ir.CreateICmpNE(begin, end), [&] {
    repeat({begin}, [&](const LlvmValues& index) {
      round(index[0]);
      Value* next = ir.CreateNSWAdd(index[0], ir.getInt32(step));
      return LlvmValues{ir.CreateICmpNE(next, end), next};
    });
  });
}

Value* Lanes::stack_slot(llvm::Type* type) const {
  BasicBlock& entry = ir.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

Value* Lanes::advance(Value* address, int64_t bytes) const {
  return bytes == 0 ? address : ir.CreatePtrAdd(address, ir.getInt64(bytes));
}

// Foreign arrays may be unaligned.
Value* Lanes::load(llvm::Type* type, Value* address, int64_t offset) const {
  return ir.CreateAlignedLoad(type, advance(address, offset), llvm::Align(1));
}

void Lanes::store(Value* value, Value* address, int64_t offset) const {
  ir.CreateAlignedStore(value, advance(address, offset), llvm::Align(1));
}

}  // namespace qd::codegen
