#include "quadrants/codegen/gpu/exits.h"

namespace qd::codegen {

using abi::FailureRecord;
using abi::GpuControl;
using llvm::Value;

namespace {

constexpr llvm::Intrinsic::ID kTrapStandIn = llvm::Intrinsic::debugtrap;

}  // namespace

void arm_traps(llvm::Module& module) {
  llvm::Function* stand_in = llvm::Intrinsic::getDeclarationIfExists(&module, kTrapStandIn);
  if (!stand_in) return;
  stand_in->replaceAllUsesWith(llvm::Intrinsic::getOrInsertDeclaration(&module, llvm::Intrinsic::trap));
  stand_in->eraseFromParent();
}

Exits::Exits(GpuFunction& function, bool votes, bool returns)
    : function_(function), ir_(function.ir), vendor_(function.gpu.vendor), returns_(returns) {
  if (!votes || vendor_.has_voting_barrier()) return;
  ballot_box_ = function_.allocate_shared(4);
  round_ = function_.scalar.stack_slot(ir_.getInt32Ty());
  ir_.CreateStore(ir_.getInt32(0), round_);
  function_.store_flag(ir_.getInt32(0), ballot_box_);
  vendor_.barrier(ir_);
}

Value* Exits::is_stopped(Scope scope) {
  return ir_.CreateIsNotNull(function_.load_flag(function_.control(offsetof(GpuControl, stop)), scope));
}

void Exits::raise_stop_flag() { function_.store_flag(ir_.getInt32(1), function_.control(offsetof(GpuControl, stop))); }

void Exits::leave_if_stopped(Scope scope) {
  function_.scalar.exit_if(is_stopped(scope), [&] { leave(); });
}

void Exits::leave() {
  if (returns_) {
    ir_.CreateRetVoid();
    return;
  }
  if (!pending_) pending_ = function_.scalar.new_block();
  ir_.CreateBr(pending_);
}

Exits::Publisher Exits::emit_publisher(size_t words) {
  const Lanes& scalar = function_.scalar;
  const llvm::IRBuilderBase::InsertPointGuard guard(ir_);
  Publisher made{scalar.new_block()};
  ir_.SetInsertPoint(made.start);
  for (size_t i = 0; i <= words; ++i) made.inputs.push_back(ir_.CreatePHI(ir_.getIntNTy(i == 0 ? 32 : 64), 2));

  Value* claimed =
      function_.update(llvm::AtomicRMWInst::Xchg, function_.control(offsetof(GpuControl, claimed)), ir_.getInt32(1));
  scalar.when(ir_.CreateIsNull(claimed), [&] {
    raise_stop_flag();
    Value* record = scalar.load(ir_.getPtrTy(kGlobalSpace), function_.control(offsetof(GpuControl, record)));
    const auto write = [&](Value* value, size_t offset) {
      ir_.CreateStore(value, scalar.advance(record, offset), true);
    };
    write(made.inputs[0], offsetof(FailureRecord, site));
    write(function_.number(abi::GpuSlot::Module, ir_.getInt64Ty()), offsetof(FailureRecord, module));
    for (size_t i = 0; i < words; ++i) write(made.inputs[i + 1], offsetof(FailureRecord, words) + 8 * i);
    ir_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
    write(ir_.getInt32(1), offsetof(FailureRecord, ready));
    if (!function_.gpu.options.trap) return;
    // Only this thread traps, so none can end the kernel before the record has reached the host.
    ir_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
    ir_.CreateIntrinsic(kTrapStandIn, {});
  });
  if (returns_) {
    // The thread that claimed the record may be slower, and those that miss this one must find the flag raised.
    raise_stop_flag();
    function_.fence(Scope::Device);
  }
  leave();
  return made;
}

void Exits::fail(uint32_t site, llvm::ArrayRef<Value*> words) {
  if (!publishers_.contains(words.size())) publishers_[words.size()] = emit_publisher(words.size());
  const Publisher& publisher = publishers_[words.size()];
  publisher.inputs[0]->addIncoming(ir_.getInt32(site), ir_.GetInsertBlock());
  for (size_t i = 0; i < words.size(); ++i) publisher.inputs[i + 1]->addIncoming(words[i], ir_.GetInsertBlock());
  ir_.CreateBr(publisher.start);
}

void Exits::warn_neighbours_if(Value* failing) {
  Value* any = vendor_.any_in_lockstep(ir_, failing);
  if (!any) return;
  function_.scalar.when(
      any,
      [&] {
        raise_stop_flag();
        if (returns_) function_.fence(Scope::Device);
      },
      {}, Lanes::Odds::Unlikely);
}

Value* Exits::gather() {
  if (!pending_) return ir_.getFalse();
  llvm::BasicBlock* staying = ir_.GetInsertBlock();
  llvm::BasicBlock* meeting = function_.scalar.new_block();
  ir_.CreateBr(meeting);
  ir_.SetInsertPoint(pending_);
  ir_.CreateBr(meeting);
  ir_.SetInsertPoint(meeting);
  llvm::PHINode* has_left = ir_.CreatePHI(ir_.getInt1Ty(), 2);
  has_left->addIncoming(ir_.getFalse(), staying);
  has_left->addIncoming(ir_.getTrue(), std::exchange(pending_, nullptr));
  publishers_.clear();
  return has_left;
}

// A vote names its round, so a fast thread's next one cannot be taken for this one.
Value* Exits::vote_through_memory(Value* predicate) {
  Value* round = ir_.CreateAdd(ir_.CreateLoad(ir_.getInt32Ty(), round_), ir_.getInt32(1));
  ir_.CreateStore(round, round_);
  function_.scalar.when(predicate, [&] { function_.store_flag(round, ballot_box_); }, {}, Lanes::Odds::Unlikely);
  vendor_.barrier(ir_);
  return ir_.CreateICmpEQ(function_.load_flag(ballot_box_, Scope::Block), round);
}

void Exits::barrier(Value* has_left) {
  if (has_left == ir_.getFalse()) return vendor_.barrier(ir_);
  Value* any = ballot_box_ ? vote_through_memory(has_left) : vendor_.barrier_any(ir_, has_left);
  function_.scalar.exit_if(any, [&] { ir_.CreateRetVoid(); });
}

}  // namespace qd::codegen
