#include "quadrants/codegen/cpu/argument_loads.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>

namespace qd::codegen {
namespace {

constexpr size_t kMaxLoadsOnEntry = 48;
constexpr size_t kMaxSmallLoopSize = 400;  // in instructions

// For each block of a small loop, the block ahead of the outermost such loop.
void find_small_loops(const llvm::Loop& loop, llvm::DenseMap<llvm::BasicBlock*, llvm::BasicBlock*>& ahead) {
  size_t size = 0;
  for (const llvm::BasicBlock* block : loop.blocks()) size += block->size();
  if (size > kMaxSmallLoopSize || !loop.getLoopPredecessor()) {
    for (const llvm::Loop* inner : loop) find_small_loops(*inner, ahead);
    return;
  }
  for (llvm::BasicBlock* block : loop.blocks()) ahead[block] = loop.getLoopPredecessor();
}

}  // namespace

void sink_argument_loads(llvm::Function& function) {
  if (function.isDeclaration()) return;
  llvm::BasicBlock& entry = function.getEntryBlock();
  std::vector<llvm::LoadInst*> loads;
  for (llvm::Instruction& instruction : entry) {
    if (instruction.hasMetadata(llvm::LLVMContext::MD_invariant_load))
      loads.push_back(llvm::cast<llvm::LoadInst>(&instruction));
  }
  if (loads.size() <= kMaxLoadsOnEntry) return;

  llvm::DenseMap<llvm::BasicBlock*, llvm::BasicBlock*> ahead;
  const llvm::LoopInfo loops{llvm::DominatorTree(function)};
  for (const llvm::Loop* loop : loops) find_small_loops(*loop, ahead);
  for (llvm::LoadInst* load : loads) {
    auto* address = llvm::dyn_cast<llvm::GetElementPtrInst>(load->getPointerOperand());
    if (!address) continue;
    for (llvm::Use& use : llvm::make_early_inc_range(load->uses())) {
      auto* before = llvm::cast<llvm::Instruction>(use.getUser());
      if (auto* phi = llvm::dyn_cast<llvm::PHINode>(before)) before = phi->getIncomingBlock(use)->getTerminator();
      if (llvm::BasicBlock* outside = ahead.lookup(before->getParent())) before = outside->getTerminator();
      if (before->getParent() == &entry) continue;
      // The copy is not marked as invariant, or LLVM would hoist it again. It does merge neighbouring copies.
      llvm::IRBuilder<> ir(before);
      use.set(ir.CreateLoad(load->getType(), ir.Insert(address->clone())));
    }
  }
}

}  // namespace qd::codegen
