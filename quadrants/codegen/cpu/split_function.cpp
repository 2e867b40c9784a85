#include "quadrants/codegen/cpu/split_function.h"

#include <llvm/IR/CFG.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <algorithm>
#include <vector>

namespace qd::codegen {
namespace {

using llvm::BasicBlock;
using llvm::Instruction;
using llvm::Value;

// In instructions. Going from one piece to the next costs a few dozen.
constexpr size_t kPieceSize = 3000;
constexpr size_t kMaxWholeSize = 3 * kPieceSize;
constexpr size_t kMaxBlockSize = kPieceSize / 2;
// A loop that has been cut pays for that in each round. Branches keep the back end nearly linear for longer.
constexpr size_t kMaxBranchyLoopSize = 8 * kPieceSize;
constexpr size_t kMaxSizeForEachJoin = 150;
const llvm::Align kFrameAlignment(64);

void promote_stack_slots(llvm::Function& function) {
  std::vector<llvm::AllocaInst*> slots;
  for (Instruction& instruction : function.getEntryBlock()) {
    auto* slot = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
    if (slot && llvm::isAllocaPromotable(slot)) slots.push_back(slot);
  }
  llvm::DominatorTree dominators(function);
  llvm::PromoteMemToReg(slots, dominators);
}

void split_long_blocks(llvm::Function& function) {
  std::vector<Instruction*> cuts;
  for (BasicBlock& block : llvm::drop_begin(function)) {
    size_t count = 0;
    for (Instruction& instruction : llvm::make_range(block.getFirstNonPHIIt(), block.end())) {
      if (++count % kMaxBlockSize == 0) cuts.push_back(&instruction);
    }
  }
  // From the end, so that each instruction moves once.
  for (Instruction* cut : llvm::reverse(cuts)) cut->getParent()->splitBasicBlock(cut);
}

// The first piece is the function itself, with only its entry block. The others are runs of consecutive blocks. A loop
// that spans several starts one, so within a piece whatever dominated a use still does.
class Splitter {
 public:
  explicit Splitter(llvm::Function& function) : whole_(function), ir_(function.getContext()) {}

  void split() {
    BasicBlock& entry = whole_.getEntryBlock();
    ir_.SetInsertPoint(&entry, entry.begin());
    llvm::AllocaInst* frame = ir_.CreateAlloca(ir_.getInt8Ty(), ir_.getInt64(0));
    frame->setAlignment(kFrameAlignment);
    frame_ = frame;
    const std::vector<BasicBlock*> blocks = distribute_blocks();
    for (BasicBlock* block : blocks) redirect_jumps(*block);
    for (llvm::Function* piece : pieces_) {
      for (BasicBlock& block : *piece) reload_operands(block);
    }
    frame->setOperand(0, ir_.getInt64(frame_bytes_));
    for (Instruction& instruction : llvm::make_early_inc_range(entry)) {
      if (llvm::isa<llvm::AllocaInst>(instruction) && instruction.use_empty()) instruction.eraseFromParent();
    }
  }

 private:
  // How other pieces reach a block.
  struct Gate {
    llvm::ConstantInt* label = nullptr;
    std::vector<uint64_t> offsets;  // of the values for its phis
  };

  // The frame is not `noalias`: an address within a stack slot can come from an earlier piece, through memory.
  llvm::Function* add_piece() {
    auto* type = llvm::FunctionType::get(ir_.getVoidTy(), {ir_.getPtrTy(), ir_.getInt32Ty()}, false);
    auto* piece = llvm::Function::Create(type, whole_.getLinkage(),
                                         whole_.getName() + "_" + llvm::Twine(pieces_.size()), whole_.getParent());
    piece->setVisibility(whole_.getVisibility());
    piece->addFnAttrs({ir_.getContext(), whole_.getAttributes().getFnAttrs()});
    BasicBlock* entry = BasicBlock::Create(ir_.getContext(), "", piece);
    ir_.SetInsertPoint(BasicBlock::Create(ir_.getContext(), "", piece));
    BasicBlock* nowhere = ir_.CreateUnreachable()->getParent();
    ir_.SetInsertPoint(entry);
    ir_.CreateSwitch(piece->getArg(1), nowhere);
    return pieces_.emplace_back(piece);
  }

  std::vector<BasicBlock*> distribute_blocks() {
    std::vector<BasicBlock*> blocks;
    std::vector<size_t> starts{0};  // in instructions
    std::vector<size_t> joins{0};   // at which values meet, before each block
    llvm::DenseMap<BasicBlock*, size_t> positions;
    for (BasicBlock& block : whole_) {
      positions[&block] = blocks.size();
      blocks.push_back(&block);
      starts.push_back(starts.back() + block.size());
      joins.push_back(joins.back() + (block.phis().empty() ? 0 : 1));
    }
    llvm::Function* piece = nullptr;
    size_t piece_start = 0;
    size_t loop_end = 0;  // of the outermost loop that stays whole
    size_t small_loop_end = 0;
    for (size_t i = 1; i < blocks.size(); ++i) {
      size_t end = 0;
      for (BasicBlock* from : llvm::predecessors(blocks[i])) end = std::max(end, positions[from] + 1);
      const size_t loop_size = end > i ? starts[end] - starts[i] : 0;
      const bool is_branchy =
          end > i && loop_size <= std::min(kMaxBranchyLoopSize, (joins[end] - joins[i]) * kMaxSizeForEachJoin);
      const bool starts_large_loop = i >= loop_end && loop_size > kPieceSize && !is_branchy;
      if (!piece || starts_large_loop || (i >= loop_end && starts[i] - piece_start >= kPieceSize)) {
        piece = add_piece();
        piece_start = starts[i];
      }
      if (!starts_large_loop) loop_end = std::max(loop_end, end);
      if (loop_size <= kPieceSize) small_loop_end = std::max(small_loop_end, end);
      if (i < small_loop_end) in_small_loops_.insert(blocks[i]);
      piece->splice(piece->end(), &whole_, blocks[i]->getIterator());
    }
    return blocks;
  }

  uint64_t reserve(uint64_t bytes) {
    const uint64_t offset = llvm::alignTo(frame_bytes_, std::min(std::bit_ceil(bytes), kFrameAlignment.value()));
    frame_bytes_ = offset + bytes;
    return offset;
  }
  uint64_t reserve(llvm::Type* type) { return reserve(whole_.getDataLayout().getTypeAllocSize(type)); }

  Value* frame() {
    llvm::Function* current = ir_.GetInsertBlock()->getParent();
    if (current == &whole_) return frame_;
    return current->getArg(0);
  }
  Value* address(uint64_t offset) { return ir_.CreateInBoundsPtrAdd(frame(), ir_.getInt64(offset)); }
  Value* load(llvm::Type* type, uint64_t offset) {
    return ir_.CreateAlignedLoad(type, address(offset), llvm::Align(1));
  }
  void store(Value* value, uint64_t offset) { ir_.CreateAlignedStore(value, address(offset), llvm::Align(1)); }

  const Gate& gate_to(BasicBlock& target) {
    Gate& gate = gates_[&target];
    if (gate.label) return gate;
    BasicBlock* arrival = BasicBlock::Create(ir_.getContext(), "", target.getParent(), &target);
    auto* dispatch = llvm::cast<llvm::SwitchInst>(target.getParent()->getEntryBlock().getTerminator());
    gate.label = ir_.getInt32(dispatch->getNumCases());
    dispatch->addCase(gate.label, arrival);
    ir_.SetInsertPoint(arrival);
    for (llvm::PHINode& phi : target.phis()) {
      gate.offsets.push_back(reserve(phi.getType()));
      phi.addIncoming(load(phi.getType(), gate.offsets.back()), arrival);
    }
    ir_.CreateBr(&target);
    return gate;
  }

  void redirect_jumps(BasicBlock& block) {
    Instruction* jump = block.getTerminator();
    for (unsigned i = 0; i < jump->getNumSuccessors(); ++i) {
      BasicBlock& target = *jump->getSuccessor(i);
      if (target.getParent() == block.getParent()) continue;
      const Gate& gate = gate_to(target);
      ir_.SetInsertPoint(BasicBlock::Create(ir_.getContext(), "", block.getParent()));
      jump->setSuccessor(i, ir_.GetInsertBlock());
      for (const auto& [phi, offset] : llvm::zip(target.phis(), gate.offsets))
        store(phi.removeIncomingValue(&block, false), offset);
      llvm::CallInst* call = ir_.CreateCall(target.getParent(), {frame(), gate.label});
      if (block.getParent() != &whole_) call->setTailCallKind(llvm::CallInst::TCK_MustTail);
      ir_.CreateRetVoid();
    }
  }

  // Where a stack slot lies in the frame, or where any other value is saved.
  uint64_t offset_of(Value* value) {
    const auto [found, is_new] = offsets_.try_emplace(value);
    if (!is_new) return found->second;
    if (const auto* slot = llvm::dyn_cast<llvm::AllocaInst>(value))
      return found->second = reserve(*slot->getAllocationSize(whole_.getDataLayout()));
    auto* definition = llvm::dyn_cast<Instruction>(value);
    ir_.SetInsertPoint(*(definition ? definition : frame_)->getInsertionPointAfterDef());
    store(value, found->second = reserve(value->getType()));
    return found->second;
  }

  void reload_operands(BasicBlock& block) {
    for (Instruction& user : block) {
      for (llvm::Use& use : user.operands()) {
        Value* value = use.get();
        const auto* definition = llvm::dyn_cast<Instruction>(value);
        const auto* parameter = llvm::dyn_cast<llvm::Argument>(value);
        const llvm::Function* home = definition  ? definition->getFunction()
                                     : parameter ? parameter->getParent()
                                                 : nullptr;
        if (!home || home == block.getParent()) continue;
        Instruction* before = &user;
        if (auto* phi = llvm::dyn_cast<llvm::PHINode>(&user)) before = phi->getIncomingBlock(use)->getTerminator();
        // No other piece runs while this one does, so a loop can have its values ahead of time.
        if (in_small_loops_.contains(before->getParent())) before = block.getParent()->getEntryBlock().getTerminator();
        use.set(reloaded(value, *before));
      }
    }
  }

  Value* reloaded(Value* value, Instruction& before) {
    // What was loaded at the end of a block, for a phi, comes too late for the block's own instructions.
    Value*& copy = (before.isTerminator() ? at_ends_ : in_blocks_)[{value, before.getParent()}];
    if (copy) return copy;
    const uint64_t offset = offset_of(value);
    ir_.SetInsertPoint(&before);
    return copy = llvm::isa<llvm::AllocaInst>(value) ? address(offset) : load(value->getType(), offset);
  }

  llvm::Function& whole_;
  llvm::IRBuilder<> ir_;
  Instruction* frame_ = nullptr;
  uint64_t frame_bytes_ = 0;
  std::vector<llvm::Function*> pieces_;
  llvm::DenseSet<BasicBlock*> in_small_loops_;
  llvm::DenseMap<BasicBlock*, Gate> gates_;
  llvm::DenseMap<Value*, uint64_t> offsets_;
  llvm::DenseMap<std::pair<Value*, BasicBlock*>, Value*> in_blocks_;
  llvm::DenseMap<std::pair<Value*, BasicBlock*>, Value*> at_ends_;
};

}  // namespace

void split_if_large(llvm::Function& function) {
  if (function.getInstructionCount() <= kMaxWholeSize) return;
  promote_stack_slots(function);
  split_long_blocks(function);
  Splitter(function).split();
}

}  // namespace qd::codegen
