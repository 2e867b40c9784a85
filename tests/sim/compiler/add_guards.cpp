#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/LowerAtomic.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "compiler/passes.h"
#include "machine/hooks.h"

namespace qd::sim {
namespace {

constexpr uint64_t kWidestAccess = 16;

// The size of a local array, or of a constant table that is only read. Otherwise zero.
uint64_t object_bytes(const llvm::Value* object, const llvm::DataLayout& layout, hooks::Word mode) {
  if (const auto* local = llvm::dyn_cast<llvm::AllocaInst>(object)) return *local->getAllocationSize(layout);
  const auto* table = llvm::dyn_cast<llvm::GlobalVariable>(object);
  return table && !(mode & hooks::kWrites) ? layout.getTypeAllocSize(table->getValueType()).getFixedValue() : 0;
}

// A call costs far less to compile than an inline check, which would split the block.
llvm::Value* host_pointer(llvm::IRBuilder<>& builder, llvm::Value* pointer, llvm::Value* bytes, hooks::Word mode) {
  auto* object = const_cast<llvm::Value*>(llvm::getUnderlyingObjectAggressive(pointer));
  const uint64_t size = object_bytes(object, builder.GetInsertBlock()->getDataLayout(), mode);
  const unsigned space = pointer->getType()->getPointerAddressSpace();
  llvm::Value* host = nullptr;
  if (size != 0) {
    host = call_hook(builder, hooks::access_object, pointer, bytes, builder.getInt64(mode), object,
                     builder.getInt64(size));
  } else if (space == kSharedSpace) {
    host = call_hook(builder, hooks::access_shared, pointer, bytes, builder.getInt64(mode));
  } else {
    if (space != kGlobalSpace && space != kConstantSpace) mode |= hooks::kGeneric;
    host = call_hook(builder, hooks::access, pointer, bytes, builder.getInt64(mode));
  }
  return builder.CreateIntToPtr(host, builder.getPtrTy());
}

// A back end splits an access that is wider than its stated alignment, so only that alignment is required.
template <typename Access>
void translate(llvm::IRBuilder<>& builder, Access& access, llvm::Type* type) {
  const uint64_t bytes = access.getDataLayout().getTypeStoreSize(type);
  hooks::Word mode = std::min({access.getAlign().value(), std::bit_ceil(bytes), kWidestAccess}) - 1;
  if (!llvm::isa<llvm::LoadInst>(access)) mode |= hooks::kWrites;
  if (access.isAtomic() || access.isVolatile()) mode |= hooks::kPolls;
  access.setOperand(Access::getPointerOperandIndex(),
                    host_pointer(builder, access.getPointerOperand(), builder.getInt64(bytes), mode));
  access.setAlignment(llvm::Align((mode & hooks::kAlignmentMask) + 1));
}

void guard_atomic(llvm::IRBuilder<>& builder, llvm::AtomicRMWInst& atomic) {
  translate(builder, atomic, atomic.getType());
  if (atomic.getOperation() != llvm::AtomicRMWInst::FAdd || !atomic.getType()->isFloatTy()) {
    llvm::lowerAtomicRMWInst(&atomic);
    return;
  }
  llvm::Value* old = call_hook(builder, hooks::atomic_add_f32, atomic.getPointerOperand(), atomic.getValOperand());
  atomic.replaceAllUsesWith(from_word(builder, old, atomic.getType()));
  atomic.eraseFromParent();
}

void guard_bulk(llvm::IRBuilder<>& builder, llvm::MemIntrinsic& bulk) {
  llvm::Value* bytes = bulk.getLength();
  llvm::Value* destination = host_pointer(builder, bulk.getRawDest(), bytes, hooks::kWrites);
  if (auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(&bulk)) {
    builder.CreateMemMove(destination, {}, host_pointer(builder, copy->getRawSource(), bytes, 0), {}, bytes);
  } else {
    builder.CreateMemSet(destination, llvm::cast<llvm::MemSetInst>(bulk).getValue(), bytes, {});
  }
  bulk.eraseFromParent();
}

// Where x86 would raise a signal, a GPU gives some value.
void guard_division(llvm::IRBuilder<>& builder, llvm::Instruction& division) {
  llvm::Value* divisor = division.getOperand(1);
  llvm::Type* type = divisor->getType();
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(divisor);
  if (constant && !constant->isZero() && !constant->isMinusOne()) return;
  llvm::Value* signals = builder.CreateIsNull(divisor);
  if (division.getOpcode() == llvm::Instruction::SDiv || division.getOpcode() == llvm::Instruction::SRem) {
    llvm::Value* lowest = llvm::ConstantInt::get(type, llvm::APInt::getSignedMinValue(type->getScalarSizeInBits()));
    llvm::Value* is_lowest = builder.CreateICmpEQ(division.getOperand(0), lowest);
    llvm::Value* negates = builder.CreateICmpEQ(divisor, llvm::Constant::getAllOnesValue(type));
    signals = builder.CreateOr(signals, builder.CreateAnd(is_lowest, negates));
  }
  division.setOperand(1, builder.CreateSelect(signals, llvm::ConstantInt::get(type, 1), divisor));
}

// Threads take turns only inside hooks, so atomics become plain code and fences have nothing to order.
void guard(llvm::Instruction& instruction) {
  llvm::IRBuilder<> builder(&instruction);
  if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
    translate(builder, *load, load->getType());
    load->setAtomic(llvm::AtomicOrdering::NotAtomic);
  } else if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
    translate(builder, *store, store->getValueOperand()->getType());
    store->setAtomic(llvm::AtomicOrdering::NotAtomic);
  } else if (auto* atomic = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
    guard_atomic(builder, *atomic);
  } else if (auto* exchange = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction)) {
    translate(builder, *exchange, exchange->getCompareOperand()->getType());
    llvm::lowerAtomicCmpXchgInst(exchange);
  } else if (auto* bulk = llvm::dyn_cast<llvm::MemIntrinsic>(&instruction)) {
    guard_bulk(builder, *bulk);
  } else if (llvm::isa<llvm::FenceInst>(instruction)) {
    instruction.eraseFromParent();
  } else if (llvm::isa<llvm::UnreachableInst>(instruction)) {
    call_hook(builder, hooks::unreachable);
  } else if (instruction.isIntDivRem()) {
    guard_division(builder, instruction);
  }
}

void guard_body(llvm::Function& function) {
  std::vector<llvm::Instruction*> original;
  for (llvm::Instruction& instruction : llvm::instructions(function)) original.push_back(&instruction);
  for (llvm::Instruction* instruction : original) guard(*instruction);

  llvm::SmallVector<std::pair<const llvm::BasicBlock*, const llvm::BasicBlock*>> back_edges;
  llvm::FindFunctionBackedges(function, back_edges);
  for (const auto& [latch, header] : back_edges) {
    auto* block = const_cast<llvm::BasicBlock*>(header);
    llvm::IRBuilder<> builder(block, block->getFirstInsertionPt());
    call_hook(builder, hooks::loop_back);
  }
}

}  // namespace

uint64_t frame_bytes(const llvm::Function& function) {
  const llvm::DataLayout& layout = function.getDataLayout();
  uint64_t bytes = 256;
  for (const llvm::Instruction& instruction : llvm::instructions(function)) {
    // Any value may get a spill slot, and so may the temporaries that it is lowered through.
    if (instruction.getType()->isSized()) bytes += 16 + 2 * layout.getTypeAllocSize(instruction.getType());
    if (const auto* local = llvm::dyn_cast<llvm::AllocaInst>(&instruction)) {
      bytes += *local->getAllocationSize(layout) + local->getAlign().value();
    }
  }
  return bytes;
}

void add_guards(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) guard_body(function);
  }
  for (llvm::Function& function : module) {
    if (function.isDeclaration() || function.use_empty()) continue;
    const uint64_t bytes = frame_bytes(function);
    for (llvm::User* user : function.users()) {
      auto* call = llvm::dyn_cast<llvm::CallInst>(user);
      if (!call) continue;
      llvm::IRBuilder<> builder(call);
      call_hook(builder, hooks::before_call, builder.getInt64(bytes));
    }
  }
}

}  // namespace qd::sim
