#include "quadrants/codegen/gpu/tasks.h"

#include <fmt/format.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Support/KnownBits.h>

#include "quadrants/codegen/gpu/gpu_thread.h"
#include "quadrants/core/analysis/affine.h"
#include "quadrants/core/analysis/cost.h"
#include "quadrants/core/analysis/dependence.h"
#include "quadrants/core/analysis/host_formula.h"

namespace qd::codegen {
namespace {

using ir::Op;
using llvm::Value;

constexpr int64_t kMaxLocalBytes = 64 << 10;
constexpr int64_t kMaxBlockSize = 1024;
// Within every device's limit, and a thread's first position fits an i32.
constexpr uint32_t kMaxThreads = uint32_t{1} << 30;

constexpr int kUnrolledSteps = 4;
constexpr int64_t kMaxUnrolledNodes = 48;

// Whether a loop only streams through memory, with checks that a look at its two ends can settle.
bool is_streaming(const ir::Function& f, ir::Value loop) {
  bool plain = f.counters(loop).size() == 1 && ir::cost_of(f, f.region(loop)).nodes <= kMaxUnrolledNodes;
  bool loads = false;
  f.walk(f.region(loop), [&](ir::Value value) {
    const Op op = f[value].op;
    loads |= op == Op::Load;
    plain &= op == Op::CheckIndex ? displacement_of(f, f.operand(value, 0)).base == f.counters(loop)[0] &&
                                        f.is_invariant(f.operand(value, 1), loop)
                                  : info(op).effect == ir::Effect::Pure || op == Op::If || op == Op::Load ||
                                        op == Op::Store || op == Op::Reduce || op == Op::BlockDim;
  });
  return plain && loads;
}

uint32_t block_size_of(const GpuModule& gpu, ir::Value loop) {
  const ir::Function& f = gpu.kernel.function;
  const ir::Values& nodes = f.region(loop).nodes;
  const auto given = std::ranges::find(nodes, Op::BlockDim, [&](ir::Value value) { return f[value].op; });
  const int64_t size = given == nodes.end() ? gpu.options.block_size : *f.integer(f.operand(*given, 0));
  if (size < 1 || size > kMaxBlockSize) {
    refuse(f, f[given == nodes.end() ? loop : *given], CompileError::Kind::Other,
           fmt::format("a block has from 1 to {} threads, not {}", kMaxBlockSize, size));
  }
  return size;
}

// The flag holds from an earlier task on, so a plain load sees it.
Value* was_stopped(GpuThread& thread) {
  Value* flag = thread.function.control(offsetof(abi::GpuControl, stop));
  return thread.ir.CreateIsNotNull(thread.ir.CreateLoad(thread.ir.getInt32Ty(), flag));
}

void return_if(GpuThread& thread, Value* condition) {
  thread.function.scalar.exit_if(condition, [&] { thread.ir.CreateRetVoid(); });
}

// Consecutive threads take consecutive iterations, last axis fastest, and then step on by the size of the grid.
class GridLoop {
 public:
  GridLoop(GpuThread& thread, ir::Value loop)
      : thread_(thread), f_(thread.f), ir_(thread.ir), scalar_(thread.function.scalar), loop_(loop) {
    lengths_ = thread_.body.axis_lengths(loop);
    count_ = saturating_product(ir_, lengths_);
    double most = 1;
    for (size_t axis = 0; axis < lengths_.size(); ++axis)
      most *= static_cast<double>(f_.trip_count(loop, axis).value_or(UINT32_MAX));
    if (most <= UINT32_MAX) count_ = ir_.CreateTrunc(count_, ir_.getInt32Ty());
    block_size_ = ir_.getInt32(thread.function.block_size);
    block_start_ = widen(ir_.CreateNUWMul(thread.function.gpu.vendor.block_index(ir_), block_size_));
    stride_ = widen(ir_.CreateNUWMul(thread.function.number(abi::GpuSlot::Blocks, ir_.getInt32Ty()), block_size_));
  }

  void emit() {
    Reductions& reductions =
        thread_.reductions.emplace(thread_.function, thread_.arithmetic, thread_.body.memory, loop_);
    // Only while the task itself can fail do threads see different flags.
    const bool may_return = !thread_.needs.can_fail || (!thread_.needs.cooperates && reductions.empty());
    if (may_return) {
      return_if(thread_, was_stopped(thread_));
    } else if (!thread_.needs.cooperates) {
      scalar_.exit_if(was_stopped(thread_), [&] { thread_.exits.leave(); });
    }
    Value* threads = thread_.needs.cooperates ? emit_by_blocks() : emit_by_threads();
    if (!reductions.empty()) reductions.finish(threads);
  }

 private:
  Value* widen(Value* number) { return ir_.CreateZExt(number, count_->getType()); }

  LlvmValues split(Value* position) {
    LlvmValues indices(lengths_.size());
    for (size_t axis = lengths_.size(); axis-- > 1;) {
      Value* length = ir_.CreateTrunc(lengths_[axis], position->getType());
      Value* rest = ir_.CreateUDiv(position, length);
      indices[axis] = ir_.CreateTrunc(ir_.CreateSub(position, ir_.CreateMul(rest, length)), ir_.getInt32Ty());
      position = rest;
    }
    indices[0] = ir_.CreateTrunc(position, ir_.getInt32Ty());
    return indices;
  }

  void emit_iteration(Value* position) {
    const auto narrow = [&] { return split(ir_.CreateTrunc(position, ir_.getInt32Ty())); };
    // A 64-bit division takes several times as long.
    const LlvmValues offsets = count_->getType()->isIntegerTy(32)
                                   ? narrow()
                                   : scalar_.choose(
                                         ir_.CreateICmpULE(count_, ir_.getInt64(UINT32_MAX)), narrow,
                                         [&] { return split(position); }, Lanes::Odds::Likely);
    ValueTable& values = thread_.body.values;
    for (size_t axis = 0; axis < offsets.size(); ++axis) {
      values.set(f_.counters(loop_)[axis], ir_.CreateAdd(values.held(f_.operand(loop_, 2 * axis)), offsets[axis]));
    }
    thread_.position = position;
    thread_.body.emit(f_.region(loop_).nodes, nullptr);
  }

  Value* passes_all_checks() {
    const auto wide = [&](ir::Value value) {
      return ir_.CreateSExt(thread_.body.values.held(value), ir_.getInt64Ty());
    };
    Value* passes = ir_.getTrue();
    f_.walk(f_.region(loop_), [&](ir::Value check) {
      if (f_[check].op != Op::CheckIndex) return;
      Value* offset = ir_.getInt64(displacement_of(f_, f_.operand(check, 0)).offset);
      passes = ir_.CreateAnd(
          {passes, ir_.CreateIsNotNeg(ir_.CreateAdd(wide(f_.operand(loop_, 0)), offset)),
           ir_.CreateICmpSLE(ir_.CreateAdd(wide(f_.operand(loop_, 1)), offset), wide(f_.operand(check, 1)))});
    });
    return passes;
  }

  // One load in flight for each thread cannot keep the memory busy, and a check between two would keep them apart. This
  // takes whole groups of steps that leave another to follow, and returns the position of that one.
  Value* emit_unrolled(Value* first) {
    const auto has_group = [&](Value* position) {
      return ir_.CreateICmpUGT(ir_.CreateUDiv(ir_.CreateSub(count_, position), ir_.getInt32(kUnrolledSteps)), stride_);
    };
    const auto group = [&](const LlvmValues& carried) {
      Value* position = carried[0];
      for (int step = 0; step < kUnrolledSteps; ++step, position = ir_.CreateAdd(position, stride_))
        emit_iteration(position);
      return LlvmValues{has_group(position), position};
    };
    thread_.skips_checks = true;
    const LlvmValues next = scalar_.choose(
        ir_.CreateAnd(has_group(first), passes_all_checks()), [&] { return scalar_.repeat({first}, group); },
        [&] { return LlvmValues{first}; });
    thread_.skips_checks = false;
    return next[0];
  }

  // Both return how many of the block's threads are still there.
  Value* emit_by_threads() {
    Value* first = ir_.CreateNUWAdd(block_start_, widen(thread_.function.thread));
    scalar_.when(ir_.CreateICmpULT(first, count_), [&] {
      scalar_.repeat({is_streaming(f_, loop_) ? emit_unrolled(first) : first}, [&](const LlvmValues& position) {
        emit_iteration(position[0]);
        Value* more = ir_.CreateICmpUGT(ir_.CreateSub(count_, position[0]), stride_);
        if (thread_.needs.can_fail) {
          more = scalar_.choose(more,
                                [&] { return LlvmValues{ir_.CreateNot(thread_.exits.is_stopped(Scope::Block))}; })[0];
        }
        return LlvmValues{more, ir_.CreateAdd(position[0], stride_)};
      });
    });
    thread_.exits.gather();
    return block_size_;
  }

  // A constant where every block is evidently full, as in `range(n * 32)`, so that collectives lose their edge cases.
  Value* threads_among(Value* iterations) {
    const llvm::KnownBits known = llvm::computeKnownBits(count_, thread_.function.gpu.module.getDataLayout());
    const uint64_t factor = known.isConstant() ? known.getConstant().getZExtValue()
                                               : uint64_t{1} << std::min(known.countMinTrailingZeros(), 32U);
    if (factor % thread_.function.block_size == 0) return block_size_;
    return ir_.CreateTrunc(ir_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, iterations, widen(block_size_)),
                           ir_.getInt32Ty());
  }

  // Threads past the end of the range return, and a barrier does not wait for those that have.
  Value* emit_by_blocks() {
    Reductions& reductions = *thread_.reductions;
    Exits& exits = thread_.exits;
    const auto step = [&](const LlvmValues& carried) {
      Value* left = ir_.CreateSub(count_, carried[0]);
      Value* own = widen(thread_.function.thread);
      scalar_.exit_if(ir_.CreateICmpUGE(own, left), [&] {
        reductions.apply_own_terms();
        ir_.CreateRetVoid();
      });
      Value* more = ir_.CreateICmpUGT(left, stride_);
      if (thread_.needs.can_fail) exits.leave_if_stopped(Scope::Block);
      thread_.thread_count = threads_among(left);
      emit_iteration(ir_.CreateNUWAdd(carried[0], own));
      // The next step uses the same shared memory.
      Value* has_left = exits.gather();
      scalar_.when(reductions.empty() ? more : ir_.getTrue(), [&] { exits.barrier(has_left); });
      // Threads that have returned cannot vote, and a reduction needs all or none.
      if (thread_.needs.exchanges && thread_.needs.can_fail && !reductions.empty())
        exits.barrier(exits.is_stopped(Scope::Block));
      return LlvmValues{more, ir_.CreateAdd(carried[0], stride_), thread_.thread_count};
    };
    LlvmValues initial{block_start_, block_size_};
    return scalar_.choose(
        ir_.CreateICmpULT(block_start_, count_), [&] { return scalar_.repeat(initial, step); },
        [&] { return initial; })[1];
  }

  GpuThread& thread_;
  const ir::Function& f_;
  llvm::IRBuilder<>& ir_;
  const Lanes& scalar_;
  ir::Value loop_;
  LlvmValues lengths_;
  Value* count_;  // an i32 if it is sure to fit one, unsigned
  Value* block_size_;
  Value* block_start_;
  Value* stride_;
};

bool must_run_in_order(const KernelState& kernel, ir::Value loop) {
  return std::ranges::any_of(memory_usage(kernel.function, loop, kernel.uses).by_class,
                             [](const auto& entry) { return entry.second == ir::Usage::Ordered; });
}

}  // namespace

GpuTask emit_gpu_task(GpuModule& gpu, ir::Value task, const std::string& name) {
  const ir::Function& f = gpu.kernel.function;
  const ir::Region& region = f.region(task);
  const ir::Value loop = f.parallel_loop_of(task);
  local_bytes(f, region, kMaxLocalBytes);
  ThreadNeeds needs(gpu.kernel, region);
  needs.can_fail |= gpu.branch != 0;  // Another branch may raise the stop flag at any moment.
  const bool is_serial = loop == ir::kNoValue || (!gpu.has_barriers[loop] && must_run_in_order(gpu.kernel, loop));

  GpuThread thread(gpu, is_serial ? 1 : block_size_of(gpu, loop), needs);
  if (loop == ir::kNoValue) {
    return_if(thread, was_stopped(thread));
    thread.body.emit(region.nodes, nullptr);
    thread.exits.gather();
  } else {
    if (is_serial && needs.cooperates) thread.imitated_block_size = block_size_of(gpu, loop);
    thread.body.emit(std::span(region.nodes).first(region.nodes.size() - 1), nullptr);
    GridLoop(thread, loop).emit();
  }
  thread.ir.CreateRetVoid();

  GpuTask made = thread.function.finish(name, region);
  if (is_serial) return made;
  made.iterations = iteration_formula(f, loop);
  const bool reduces = !thread.reductions->empty();
  // Reducing and streaming want many steps for each thread. Elsewhere many blocks even out the load, unless most might
  // find nothing to do.
  made.max_waves = reduces || is_streaming(f, loop) ? 1
                   : made.iterations.steps.empty()  ? 4
                   : needs.cooperates               ? UINT32_MAX
                                                    : 64;
  made.max_blocks = reduces ? abi::kMaxReducingBlocks : kMaxThreads / made.block_size;
  return made;
}

}  // namespace qd::codegen
