#include "quadrants/codegen/gpu/collectives.h"

namespace qd::codegen {

using ir::Op;
using llvm::Value;

Value* Collectives::shuffle_through_memory(Value* word, Value* lane, Value* members) {
  const int size = vendor_.subgroup_size();
  if (!exchange_)
    exchange_ = function_.allocate_shared(4 * static_cast<int64_t>(llvm::alignTo(function_.block_size, size)));
  const auto cell = [&](Value* thread) { return ir_.CreateGEP(ir_.getInt32Ty(), exchange_, thread); };
  ir_.CreateStore(word, cell(function_.thread));
  vendor_.subgroup_barrier(ir_, members);
  Value* source = ir_.CreateOr(ir_.CreateAnd(function_.thread, ir_.getInt32(-size)), ir_.CreateAnd(lane, size - 1));
  Value* moved = ir_.CreateLoad(ir_.getInt32Ty(), cell(source));
  vendor_.subgroup_barrier(ir_, members);
  return moved;
}

Value* Collectives::shuffle(Value* value, Value* lane, int width, Value* members) {
  if (function_.block_size <= 32) width = std::min(width, 32);
  const unsigned bits = value->getType()->getScalarSizeInBits();
  llvm::Type* words = ir_.getIntNTy(std::max(bits, 32U));
  Value* own = ir_.CreateZExt(ir_.CreateBitCast(value, ir_.getIntNTy(bits)), words);
  Value* result = llvm::ConstantInt::get(words, 0);
  for (unsigned shift = 0; shift < bits; shift += 32) {
    Value* word = ir_.CreateTrunc(ir_.CreateLShr(own, shift), ir_.getInt32Ty());
    Value* moved = vendor_.shuffle(ir_, function_.gpu.options.target, members, word, lane, width);
    if (!moved) moved = shuffle_through_memory(word, lane, members);
    result = ir_.CreateOr(ir_.CreateShl(ir_.CreateZExt(moved, words), shift), result);
  }
  return ir_.CreateBitCast(ir_.CreateTrunc(result, ir_.getIntNTy(bits)), value->getType());
}

// The first barrier keeps the tally from being cleared while the last one is still being read.
Value* Collectives::counting_barrier(Value* predicate) {
  if (vendor_.has_voting_barrier()) return vendor_.barrier_count(ir_, predicate);
  if (!tally_) tally_ = function_.allocate_shared(4);
  vendor_.barrier(ir_);
  function_.store_flag(ir_.getInt32(0), tally_);
  vendor_.barrier(ir_);
  function_.scalar.when(predicate, [&] { function_.update(llvm::AtomicRMWInst::Add, tally_, ir_.getInt32(1)); });
  vendor_.barrier(ir_);
  return function_.load_flag(tally_, Scope::Block);
}

// A lane may also be missing because it took another branch, so the stop flag decides.
void Collectives::roll_call(Value* members, Value* threads) {
  if (!can_fail_ || std::exchange(present_, members) == members) return;
  const int size = vendor_.subgroup_size();
  Value* lanes = ir_.CreateSub(threads, ir_.CreateAnd(function_.thread, ir_.getInt32(-size)));
  Value* absent =
      ir_.CreateSub(ir_.getInt32(64), ir_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, lanes, ir_.getInt32(size)));
  Value* expected =
      ir_.CreateAnd(members, ir_.CreateLShr(ir_.getInt64(~0ULL), ir_.CreateZExt(absent, ir_.getInt64Ty())));
  Value* missing = ir_.CreateAnd(expected, ir_.CreateNot(vendor_.ballot(ir_, members, ir_.getTrue())));
  function_.scalar.when(
      ir_.CreateIsNotNull(missing), [&] { exits_.leave_if_stopped(Scope::Device); }, {}, Lanes::Odds::Unlikely);
}

Value* Collectives::emit(Op op, llvm::ArrayRef<Value*> operands, Value* threads) {
  Value* result = nullptr;
  switch (op) {
    case Op::ActiveLanes:
      return vendor_.active_lanes(ir_);
    case Op::Barrier:
    case Op::CountingBarrier:
      if (op == Op::Barrier) vendor_.barrier(ir_);
      if (op == Op::CountingBarrier) result = counting_barrier(operands[0]);
      if (can_fail_) exits_.leave_if_stopped(Scope::Block);
      forget_roll_call();
      return result;
    case Op::Shuffle:
      result = shuffle(operands[0], operands[1],
                       static_cast<int>(llvm::cast<llvm::ConstantInt>(operands[2])->getZExtValue()), operands[3]);
      break;
    case Op::Ballot:
      result = ir_.CreateAnd(vendor_.ballot(ir_, operands[1], operands[0]), operands[1]);
      break;
    default:
      vendor_.subgroup_barrier(ir_, operands[0]);
  }
  roll_call(operands.back(), threads);
  return result;
}

}  // namespace qd::codegen
