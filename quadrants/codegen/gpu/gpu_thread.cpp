#include "quadrants/codegen/gpu/gpu_thread.h"

#include <fmt/format.h>

#include "quadrants/codegen/gpu/math_library.h"
#include "quadrants/core/analysis/dependence.h"
#include "quadrants/core/analysis/resources.h"

namespace qd::codegen {
namespace {

using ir::Op;
using llvm::Value;

// Collectives do not count: a block that fails leaves its loop at one.
bool may_wait(const KernelState& kernel, ir::Value loop) {
  const ir::Function& f = kernel.function;
  bool found = false;
  f.walk(f.region(loop),
         [&](ir::Value value) { found |= !is_collective(f[value].op) && synchronises(f, value, kernel.uses); });
  return found;
}

// Whether lanes may leave a For at different times, wait for nothing inside it, and update an array that they share.
bool updates_unevenly(const KernelState& kernel, ir::Value loop) {
  const ir::Function& f = kernel.function;
  if (f[loop].op != Op::For || f.trip_count(loop)) return false;
  std::set<ir::ArrayId> read;
  bool updates = false;
  bool waits = false;
  f.walk(f.region(loop), [&](ir::Value value) {
    waits |= synchronises(f, value, kernel.uses);
    if (!is_access(f[value].op) || f.array_of(value).space == ir::Space::Local) return;
    if (f[value].op == Op::Load) read.insert(f[value].imm);
    updates |= is_write(f[value].op) && read.contains(f[value].imm);
  });
  return updates && !waits;
}

}  // namespace

ThreadNeeds::ThreadNeeds(const KernelState& kernel, const ir::Region& task)
    : cooperates(first_block_operation(kernel.function, task) != ir::kNoValue) {
  kernel.function.walk(task, [&](ir::Value value) {
    const Op op = kernel.function[value].op;
    can_fail |= op == Op::Check || op == Op::CheckIndex;
    exchanges |= is_collective(op) && op != Op::Barrier;
    spins = spins || (op == Op::Loop && may_wait(kernel, value));
  });
}

GpuThread::GpuThread(GpuModule& gpu, uint32_t block_size, ThreadNeeds needs)
    : needs(needs),
      f(gpu.kernel.function),
      function(gpu, block_size),
      ir(function.ir),
      exits(function, needs.cooperates && needs.can_fail, needs.exchanges),
      collectives(function, exits, needs.can_fail),
      body(gpu.kernel, function.scalar, uniform, *this),
      arithmetic(function.scalar, *this),
      position(ir.getInt32(0)),
      thread_count(ir.getInt32(block_size)) {}

Value* GpuThread::base_address(ir::ArrayId id) {
  const ir::Array& array = f.arrays[id];
  if (array.space == ir::Space::Argument) return function.pointer(array.slot);
  if (array.space == ir::Space::Frame)
    return function.scalar.advance(function.pointer(abi::GpuSlot::Frame), array.slot);
  Value*& address = shared_arrays_[id];
  if (!address) address = function.allocate_shared(array.packed_bytes());
  return address;
}

Value* GpuThread::math(Op op, Type type, llvm::ArrayRef<Value*> operands) {
  if (op != Op::Rsqrt) return call_math_library(ir, op, type, operands);
  return type == Type::F32 ? function.gpu.vendor.rsqrt(ir, operands[0]) : arithmetic.exact_rsqrt(operands[0]);
}

Value* GpuThread::convert(Value* value, Type from, Type to) {
  const GpuModule& gpu = function.gpu;
  return to == Type::F32 ? gpu.vendor.widen(ir, gpu.options.target, value, from)
                         : gpu.vendor.narrow(ir, gpu.options.target, value, to);
}

Value* GpuThread::block_operation(ir::Value node) {
  const Op op = f[node].op;
  if (op == Op::ThreadIndex) {
    if (imitated_block_size == 0) return function.thread;
    Value* size = llvm::ConstantInt::get(position->getType(), imitated_block_size);
    return ir.CreateTrunc(ir.CreateURem(position, size), ir.getInt32Ty());
  }
  if (op == Op::GlobalThreadIndex) return ir.CreateTrunc(position, ir.getInt32Ty());
  if (op == Op::ThreadCount) return thread_count;
  if (is_collective(op) && needs.exchanges) {
    LlvmValues operands;
    for (const ir::Value operand : f.operands(node)) operands.push_back(body.values.held(operand));
    return collectives.emit(op, operands, thread_count);
  }
  if (op == Op::Barrier) {
    exits.barrier(exits.gather());
  } else {
    function.fence(op == Op::BlockFence ? Scope::Block : Scope::Device);
  }
  return nullptr;
}

void GpuThread::rejoin(ir::Value control) {
  // Otherwise LLVM may turn two branches in a row into alternatives, or move a loop's last round behind it. In
  // lockstep, a thread would then wait for a write that comes earlier in the source but is yet to run.
  if (needs.spins) function.gpu.vendor.reconverge(ir);
  if (function.gpu.has_barriers[control]) collectives.forget_roll_call();
  // A thread that has failed cannot tell which way the others go next, so they settle it first.
  if (function.gpu.has_barriers[control] && exits.any_pending()) exits.barrier(exits.gather());
}

// Programs count on lanes that enter such a loop together to go on together, which GPUs usually do but do not promise.
// A failed thread that skips ahead to a barrier could not be waited for.
void GpuThread::around_loop(ir::Value loop, llvm::function_ref<void()> emit) {
  const bool can_wait = needs.exchanges || (needs.cooperates && !needs.can_fail);
  if (!can_wait || !updates_unevenly(function.gpu.kernel, loop)) return emit();
  Value* together = function.gpu.vendor.active_lanes(ir);
  emit();
  function.gpu.vendor.subgroup_barrier(ir, together);
}

void GpuThread::print(uint32_t site, llvm::ArrayRef<Value*> words) {
  Value* printed = function.pointer(abi::GpuSlot::Printed);
  Value* used = function.update(llvm::AtomicRMWInst::Add, printed, ir.getInt64(1 + words.size()));
  function.scalar.when(ir.CreateICmpULT(used, ir.getInt64(abi::kPrintedWords)), [&] {
    Value* before = ir.CreateGEP(ir.getInt64Ty(), printed, used);
    function.scalar.store(ir.getInt64(site), before, 8);
    for (int64_t i = 0; i < std::ssize(words); ++i) function.scalar.store(words[i], before, 8 * (i + 2));
  });
}

void GpuThread::fail_if(Value* failing, ir::Value check, llvm::function_ref<LlvmValues()> words) {
  if (f.sites[f[check].imm].message.types.size() > abi::kMaxFailureWords) {
    refuse(f, f[check], CompileError::Kind::Other,
           fmt::format("on a GPU, an assertion's message can show at most {} numbers", abi::kMaxFailureWords));
  }
  if (skips_checks) return;
  collectives.forget_roll_call();
  if (needs.spins || needs.exchanges) exits.warn_neighbours_if(failing);
  function.scalar.exit_if(failing, [&] { exits.fail(f[check].imm, words()); });
}

// Any other loop ends by itself, and all threads reading one word would be slower than most bodies.
void GpuThread::poll(ir::Value loop) {
  if (!needs.can_fail || !may_wait(function.gpu.kernel, loop)) return;
  exits.leave_if_stopped(Scope::Device);
  collectives.forget_roll_call();
}

}  // namespace qd::codegen
