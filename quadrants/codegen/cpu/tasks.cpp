#include "quadrants/codegen/cpu/tasks.h"

#include "quadrants/codegen/cpu/parallel_task.h"
#include "quadrants/core/analysis/affine.h"

namespace qd::codegen {
namespace {

using ir::Op;
using llvm::Value;

// The number of elements of an array that is one solid block starting at its base, and otherwise 0. Private copies of
// narrow floats would take longer to merge than they save, so those give 0 too.
Value* solid_elements(CpuFunction& entry, const ir::Array& array) {
  llvm::IRBuilder<>& ir = entry.ir;
  if (is_narrow_float(array.type)) return ir.getInt64(0);
  Value* elements = ir.getInt64(1);
  Value* span = ir.getInt64(size_of(array.type));
  Value* ascending = ir.getTrue();
  for (size_t axis = 0; axis < array.rank(); ++axis) {
    const int64_t fixed = array.axes[axis].extent;
    Value* extent = fixed != ir::kDynamic ? ir.getInt64(fixed)
                                          : entry.argument(abi::extent_slot(array.slot, axis), ir.getInt64Ty());
    Value* stride = entry.serial.memory.stride(array, axis);
    elements = ir.CreateMul(elements, extent);
    span = ir.CreateAdd(span, ir.CreateMul(ir.CreateSub(extent, ir.getInt64(1)), stride));
    ascending = ir.CreateAnd(ascending, ir.CreateIsNotNeg(stride));
  }
  Value* solid = ir.CreateICmpEQ(span, ir.CreateMul(elements, ir.getInt64(size_of(array.type))));
  return ir.CreateSelect(ir.CreateAnd(solid, ascending), elements, ir.getInt64(0));
}

// The scalar cycles of a region, from the trip counts of this launch. Null if one of them is not known before the loop.
Value* cycles_at_launch(CpuFunction& entry, ir::Value outermost, const ir::Region& region) {
  const ir::Function& f = entry.kernel.function;
  llvm::IRBuilder<>& ir = entry.ir;
  const auto real = [&](float value) { return entry.scalar.constant(Number::real(Type::F32, value)); };
  // A bound that is an outer counter, as in a triangular loop, is at worst that counter's own.
  const auto bound = [&](ir::Value loop, size_t side) -> Value* {
    ir::Value value = f.operand(loop, side);
    while (!f.is_invariant(value, outermost)) {
      const auto outer = f.counter_bounds(ir::displacement_of(f, value).base);
      if (outer.empty() || std::abs(ir::displacement_of(f, value).offset) > 1) return nullptr;
      value = outer[side];
    }
    return ir.CreateSIToFP(entry.serial.values.held(value), ir.getFloatTy());
  };
  float fixed = 1;
  Value* total = real(0);
  for (const ir::Value node : region.nodes) {
    fixed += info(f[node].op).cycles;
    if (f[node].op == Op::Loop) return nullptr;
    if (!f.is_control(node)) continue;
    Value* begin = f[node].op == Op::For ? bound(node, 0) : real(0);
    Value* end = f[node].op == Op::For ? bound(node, 1) : real(1);
    for (const ir::Region& inner : f.control(node).regions) {
      Value* once = begin && end ? cycles_at_launch(entry, outermost, inner) : nullptr;
      if (!once) return nullptr;
      total = ir.CreateFAdd(total, ir.CreateFMul(once, ir.CreateMaxNum(ir.CreateFSub(end, begin), real(0))));
    }
  }
  return ir.CreateMinNum(ir.CreateFAdd(total, real(fixed)), real(1e12F));
}

void emit_dispatch(CpuFunction& entry, const ParallelTask& task, llvm::Function* chunk) {
  llvm::IRBuilder<>& ir = entry.ir;
  const Lanes& scalar = entry.scalar;
  const auto byte = [&](auto value) { return ir.getInt8(static_cast<uint8_t>(value)); };
  const auto allocate = [&](size_t bytes) {
    return scalar.stack_slot(llvm::ArrayType::get(ir.getInt64Ty(), bytes / 8));
  };
  const LlvmValues lengths = task.emit_preamble(entry);

  Value* targets = allocate(task.targets.size() * sizeof(abi::Target));
  for (size_t i = 0; i < task.targets.size(); ++i) {
    const ir::Value node = task.targets[i];
    const ir::Array& array = task.f.array_of(node);
    const bool reduces = task.f[node].op == Op::Reduce;
    Value* target = scalar.advance(targets, static_cast<int64_t>(i * sizeof(abi::Target)));
    scalar.store(reduces ? entry.serial.memory.uniform_address(node) : entry.base_address(task.f[node].imm), target,
                 offsetof(abi::Target, address));
    scalar.store(reduces ? ir.getInt64(1) : solid_elements(entry, array), target, offsetof(abi::Target, elements));
    scalar.store(byte(reduces ? abi::Target::Kind::Reduction : abi::Target::Kind::Scatter), target,
                 offsetof(abi::Target, kind));
    scalar.store(byte(array.type), target, offsetof(abi::Target, type));
    scalar.store(byte(task.f[node].combine), target, offsetof(abi::Target, combine));
  }

  Value* iterations = saturating_product(ir, lengths);
  const LanePlan& plan = task.plan;
  using abi::ParallelLoop;
  Value* loop = allocate(sizeof(ParallelLoop));
  scalar.store(chunk, loop, offsetof(ParallelLoop, chunk));
  scalar.store(iterations, loop, offsetof(ParallelLoop, iterations));
  scalar.store(lengths.back(), loop, offsetof(ParallelLoop, row));
  scalar.store(targets, loop, offsetof(ParallelLoop, targets));
  scalar.store(ir.getInt32(task.targets.size()), loop, offsetof(ParallelLoop, target_count));
  scalar.store(ir.getInt32(plan.accumulator_lanes), loop, offsetof(ParallelLoop, lanes));
  Value* counted = plan.cost.unbounded ? cycles_at_launch(entry, task.loop, task.f.region(task.loop)) : nullptr;
  scalar.store(counted ? ir.CreateFDiv(counted, scalar.constant(Number::of(Type::F32, plan.accumulator_lanes)))
                       : scalar.constant(Number::real(Type::F32, plan.cycles)),
               loop, offsetof(ParallelLoop, cycles));
  scalar.store(scalar.constant(Number::real(Type::F32, plan.cost.scatters)), loop, offsetof(ParallelLoop, scatters));
  scalar.store(byte(plan.cost.unbounded && !counted), loop, offsetof(ParallelLoop, unbounded));
  scalar.store(byte(plan.in_order), loop, offsetof(ParallelLoop, in_order));
  entry.call_runtime(abi::kParallelFor, {loop});
}

// Letting the host interrupt costs more than a short loop does, so that waits for a loop that may take long.
void emit_serial(CpuFunction& entry, std::span<const ir::Value> nodes) {
  const ir::Function& f = entry.kernel.function;
  size_t emitted = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const ir::Region alone{.nodes = {nodes[i]}};
    if (!f.is_control(nodes[i]) || !ir::cost_of(f, alone).unbounded) continue;
    entry.serial.emit(nodes.subspan(emitted, i - emitted), nullptr);
    emitted = i;
    Value* cycles = f[nodes[i]].op == Op::For ? cycles_at_launch(entry, nodes[i], alone) : nullptr;
    Value* most = entry.scalar.constant(Number::real(Type::F32, kLongCycles));
    entry.scalar.when(cycles ? entry.ir.CreateFCmpOGT(cycles, most) : entry.ir.getTrue(),
                      [&] { entry.call_runtime(abi::kExpectLongRun, {}); });
  }
  entry.serial.emit(nodes.subspan(emitted), nullptr);
}

}  // namespace

void emit_cpu_task(llvm::Module& module, KernelState& kernel, ir::Value task, const std::string& name,
                   const CpuOptions& options) {
  const ir::Function& f = kernel.function;
  CpuFunction entry(module, kernel, name, options);
  if (f.parallel_loop_of(task) == ir::kNoValue) {
    entry.vector_loops = LanePlanner(f, kernel.uses, options).plan_serial(f.region(task));
    entry.scalar_math = true;
    emit_serial(entry, f.region(task).nodes);
  } else {
    const ParallelTask parallel(kernel, task, options);
    const LanePlan& plan = parallel.plan;
    kernel.note({Remark::Kind::Lanes, parallel.loop, plan.why_one_lane, plan.lanes, !plan.interior.known.empty()});
    emit_dispatch(entry, parallel, emit_chunk(module, kernel, name + "_chunk", options, parallel));
  }
  entry.leave();
}

}  // namespace qd::codegen
