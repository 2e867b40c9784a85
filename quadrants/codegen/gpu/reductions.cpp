#include "quadrants/codegen/gpu/reductions.h"

#include "quadrants/core/analysis/cost.h"
#include "quadrants/core/analysis/update_targets.h"

namespace qd::codegen {
namespace {

using llvm::Value;

constexpr uint32_t kGroup = 32;

Value* as_bits(llvm::IRBuilder<>& ir, Value* value) {
  return ir.CreateBitCast(value, ir.getIntNTy(value->getType()->getScalarSizeInBits()));
}

Value* from_bits(llvm::IRBuilder<>& ir, Value* bits, llvm::Type* type) {
  return ir.CreateBitCast(ir.CreateTrunc(bits, ir.getIntNTy(type->getScalarSizeInBits())), type);
}

}  // namespace

Reductions::Reductions(GpuFunction& function, const Arithmetic& math, AccessEmitter& memory, ir::Value loop)
    : function_(function), ir_(function.ir), scalar_(function.scalar), math_(math), memory_(memory) {
  const ir::Function& f = function.gpu.kernel.function;
  // Most GPUs are slow at f64, so a thread widens its terms only if it may have any number of them.
  const bool many_terms = ir::cost_of(f, f.region(loop)).has_loops || function.block_size == 1;
  const ir::UpdateTargets updates(f, loop);
  f.walk(f.region(loop), [&](ir::Value node) {
    if (f[node].op != ir::Op::Reduce) return;
    const auto [first, is_new] = target_of_.try_emplace(updates[updates.position_of(node)], targets_.size());
    target_of_[node] = first->second;
    if (!is_new) return;
    const Type type = f.array_of(node).type;
    const Type total = accumulator_type(f[node].combine, type);
    Target& target =
        targets_.emplace_back(node, f[node].combine, type, many_terms ? total : computing_type(type), total);
    target.own = scalar_.stack_slot(scalar_.scalar_type(target.own_type));
    ir_.CreateStore(identity(target, &Target::own_type), target.own);
  });
}

Value* Reductions::identity(const Target& target, Stage stage) const {
  return scalar_.constant(identity_of(target.combine, target.*stage));
}

LlvmValues Reductions::own_results() const {
  LlvmValues values;
  for (const Target& target : targets_)
    values.push_back(ir_.CreateLoad(scalar_.scalar_type(target.own_type), target.own));
  return values;
}

void Reductions::add(ir::Value node, Value* term) {
  const Target& target = targets_[target_of_.at(node)];
  term = math_.cast(term, target.type, target.own_type);
  ir_.CreateStore(math_.combine(target.combine, target.own_type, ir_.CreateLoad(term->getType(), target.own), term),
                  target.own);
}

// If no iteration got as far as an update, its index was never checked.
void Reductions::apply(const LlvmValues& values, Stage stage) {
  for (size_t i = 0; i < targets_.size(); ++i) {
    const Target& target = targets_[i];
    scalar_.when(ir_.CreateICmpNE(as_bits(ir_, values[i]), as_bits(ir_, identity(target, stage))),
                 [&] { memory_.apply_total(target.node, values[i], target.*stage); });
  }
}

void Reductions::apply_own_terms() { apply(own_results(), &Target::own_type); }

// The result is in the first of each 32 lanes.
Value* Reductions::across_lanes(const Target& target, Stage stage, Value* value, Value* threads) {
  const int bits = bits_of(target.*stage);
  for (uint32_t distance = std::min(kGroup, std::bit_ceil(function_.block_size)) / 2; distance > 0; distance /= 2) {
    Value* own = ir_.CreateZExt(as_bits(ir_, value), ir_.getInt64Ty());
    Value* other = ir_.getInt64(0);
    for (int shift = 0; shift < bits; shift += 32) {
      Value* word = function_.gpu.vendor.shuffle_xor(ir_, ir_.CreateTrunc(ir_.CreateLShr(own, shift), ir_.getInt32Ty()),
                                                     distance);
      other = ir_.CreateOr(other, ir_.CreateShl(ir_.CreateZExt(word, ir_.getInt64Ty()), shift));
    }
    Value* combined = math_.combine(target.combine, target.*stage, value, from_bits(ir_, other, value->getType()));
    value = ir_.CreateSelect(ir_.CreateICmpULT(ir_.CreateXor(function_.thread, distance), threads), combined, value);
  }
  return value;
}

Value* Reductions::cell(Value* rows, Value* row, size_t target) {
  return ir_.CreateGEP(ir_.getInt64Ty(), rows,
                       ir_.CreateAdd(ir_.CreateMul(row, ir_.getInt32(targets_.size())), ir_.getInt32(target)));
}

LlvmValues Reductions::across_rows(Value* rows, Stage stored, Stage stage, Value* first, Value* end, Value* step) {
  LlvmValues initial{first};
  for (const Target& target : targets_) initial.push_back(identity(target, stage));
  const auto round = [&](const LlvmValues& carried) {
    Value* next_row = ir_.CreateAdd(carried[0], step);
    LlvmValues next{ir_.CreateICmpULT(next_row, end), next_row};
    for (size_t i = 0; i < targets_.size(); ++i) {
      const Target& target = targets_[i];
      Value* term = ir_.CreateLoad(scalar_.scalar_type(target.*stored), cell(rows, carried[0], i), true);
      next.push_back(math_.combine(target.combine, target.*stage, carried[i + 1],
                                   math_.cast(term, target.*stored, target.*stage)));
    }
    return next;
  };
  const LlvmValues last = scalar_.choose(
      ir_.CreateICmpULT(first, end), [&] { return scalar_.repeat(initial, round); }, [&] { return initial; });
  return {last.begin() + 1, last.end()};
}

// The results are in thread 0.
LlvmValues Reductions::across_block(LlvmValues values, Stage stage, Value* threads) {
  for (size_t i = 0; i < targets_.size(); ++i) values[i] = across_lanes(targets_[i], stage, values[i], threads);
  if (function_.block_size <= kGroup) return values;
  Value* thread = function_.thread;
  scalar_.when(ir_.CreateIsNull(ir_.CreateURem(thread, ir_.getInt32(kGroup))), [&] {
    Value* group = ir_.CreateUDiv(thread, ir_.getInt32(kGroup));
    for (size_t i = 0; i < targets_.size(); ++i) ir_.CreateStore(values[i], cell(groups_, group, i));
  });
  function_.gpu.vendor.barrier(ir_);
  Value* count = ir_.CreateUDiv(ir_.CreateAdd(threads, ir_.getInt32(kGroup - 1)), ir_.getInt32(kGroup));
  return across_rows(groups_, stage, stage, ir_.getInt32(0),
                     ir_.CreateSelect(ir_.CreateIsNull(thread), count, ir_.getInt32(0)), ir_.getInt32(1));
}

void Reductions::finish(Value* threads) {
  GpuModule& gpu = function_.gpu;
  const uint32_t row_bytes = targets_.size() * 8;
  const uint32_t rows_offset = gpu.branch == 0 ? gpu.kernel.function.frame_bytes : gpu.frame_bytes;
  gpu.frame_bytes = std::max(gpu.frame_bytes, rows_offset + row_bytes * abi::kMaxReducingBlocks);
  Value* rows = scalar_.advance(function_.pointer(abi::GpuSlot::Frame), rows_offset);
  Value* blocks = function_.number(abi::GpuSlot::Blocks, ir_.getInt32Ty());
  Value* blocks_done = function_.control(gpu.branch == 0 ? offsetof(abi::GpuControl, blocks_done)
                                                         : offsetof(abi::GpuControl, blocks_done_in_branch) +
                                                               size_t{4} * (gpu.branch - 1));
  Value* is_first = ir_.CreateIsNull(function_.thread);
  Value* rank = function_.allocate_shared(4);
  groups_ = function_.allocate_shared(row_bytes * llvm::divideCeil(function_.block_size, kGroup));

  const LlvmValues of_block = across_block(own_results(), &Target::own_type, threads);
  scalar_.when(is_first, [&] {
    for (size_t i = 0; i < targets_.size(); ++i)
      ir_.CreateStore(of_block[i], cell(rows, gpu.vendor.block_index(ir_), i));
    function_.fence(Scope::Device);
    ir_.CreateStore(function_.update(llvm::AtomicRMWInst::Add, blocks_done, ir_.getInt32(1)), rank);
  });
  gpu.vendor.barrier(ir_);
  scalar_.when(ir_.CreateICmpEQ(ir_.CreateLoad(ir_.getInt32Ty(), rank), ir_.CreateSub(blocks, ir_.getInt32(1))), [&] {
    function_.fence(Scope::Device);
    const LlvmValues shares =
        across_rows(rows, &Target::own_type, &Target::total_type, function_.thread, blocks, threads);
    const LlvmValues totals = across_block(shares, &Target::total_type, threads);
    scalar_.when(is_first, [&] {
      ir_.CreateStore(ir_.getInt32(0), blocks_done);
      apply(totals, &Target::total_type);
    });
  });
}

}  // namespace qd::codegen
