#include "quadrants/codegen/cpu/tasks.h"

#include <llvm/IR/Module.h>

#include <algorithm>

#include "quadrants/codegen/cpu/accumulator.h"
#include "quadrants/codegen/cpu/cpu_function.h"
#include "quadrants/codegen/cpu/lane_plan.h"

namespace qd::codegen {
namespace {

using ir::Op;
using llvm::Value;

// In each lane of a short f32 sum.
constexpr int64_t kBlockTerms = 16;

struct ParallelTask {
  ParallelTask(const KernelState& kernel, ir::Value task, const CpuOptions& options)
      : f(kernel.function),
        loop(f.parallel_loop_of(task)),
        preamble(std::span(f.region(task).nodes).first(f.region(task).nodes.size() - 1)),
        plan(LanePlanner(f, kernel.uses, options).plan_parallel(loop)) {
    f.walk(f.region(loop), [&](ir::Value value) {
      if ((f[value].op == Op::Reduce || f[value].op == Op::Scatter) && target_of(value) == targets.size()) {
        targets.push_back(value);
      }
    });
  }

  size_t target_of(ir::Value update) const {
    const auto same = [&](ir::Value other) {
      return f[other].op == f[update].op && f[other].imm == f[update].imm &&
             (f[update].op == Op::Scatter || std::ranges::equal(f.indices(other), f.indices(update)));
    };
    return std::ranges::find_if(targets, same) - targets.begin();
  }

  // Emits the values that all iterations share, and returns the length of each axis as an i64.
  LlvmValues emit_preamble(CpuFunction& into) const {
    into.serial.emit(preamble, nullptr);
    const auto bound = [&](size_t i) {
      return into.ir.CreateSExt(into.serial.values.held(f.operand(loop, i)), into.ir.getInt64Ty());
    };
    LlvmValues lengths;
    for (size_t axis = 0; axis < f.region(loop).params.size(); ++axis) {
      Value* begin = bound(2 * axis);
      Value* length = into.ir.CreateSub(bound(2 * axis + 1), begin);
      lengths.push_back(into.ir.CreateBinaryIntrinsic(llvm::Intrinsic::smax, length, into.ir.getInt64(0)));
    }
    return lengths;
  }

  const ir::Function& f;
  ir::Value loop;
  std::span<const ir::Value> preamble;
  LanePlan plan;
  ir::Values targets;  // one update of each abi::Target
};

// The abi::Chunk. It walks its iterations row by row, and each row a vector at a time.
class ChunkFunction : public CpuFunction {
 public:
  ChunkFunction(llvm::Module& module, KernelState& kernel, const std::string& name, const CpuOptions& options,
                const ParallelTask& task)
      : CpuFunction(module, kernel, name, options, parameter_types(module.getContext())),
        task_(task),
        f_(task.f),
        body_(f_.region(task.loop)),
        lanes_(ir, task.plan.lanes, scalar.can),
        sums_(ir, task.plan.accumulator_lanes, scalar.can),
        shapes_(lanes_.count > 1 ? ir::LaneShapes(f_, task.loop) : ir::LaneShapes()),
        interior_shapes_(task.plan.interior.known.empty() ? shapes_
                                                          : ir::LaneShapes(f_, task.loop, task.plan.interior)),
        masked_(kernel, lanes_, shapes_, *this),
        full_(kernel, lanes_, interior_shapes_, *this),
        math_(scalar, *this) {}

  void emit() {
    vector_loops = task_.plan.vector_loops;
    const LlvmValues lengths = task_.emit_preamble(*this);
    for (size_t i = 0; i < task_.targets.size(); ++i) {
      const ir::Value node = task_.targets[i];
      if (f_[node].op != Op::Reduce) continue;
      // An inner loop could put any number of terms into one block.
      accumulators_.try_emplace(i, sums_, math_, f_[node].combine, f_.array_of(node).type, !task_.plan.cost.has_loops);
    }
    emit_rows(lengths);
    for (const auto& [target, accumulator] : accumulators_) scalar.store(accumulator.result(), output(target));
    leave();
  }

  Value* base_address(ir::ArrayId array) override {
    for (size_t i = 0; i < task_.targets.size(); ++i) {
      if (f_[task_.targets[i]].op == Op::Scatter && f_[task_.targets[i]].imm == array) return output(i);
    }
    return CpuFunction::base_address(array);
  }

  Value* is_exclusive(Op op) override {
    const abi::Sharing most = op == Op::Scatter ? abi::Sharing::PrivateScatter : abi::Sharing::Alone;
    return ir.CreateICmpULE(function->getArg(4), ir.getInt8(static_cast<uint8_t>(most)));
  }

  void reduce(ir::Value node, Value* value) override {
    const Accumulator& accumulator = accumulators_.at(task_.target_of(node));
    if (value->getType()->isVectorTy()) {
      accumulator.add(value);
      return;
    }
    // One iteration on its own adds to the lane that it would have run in.
    Value* position = ir.CreateSub(serial.values.held(body_.params.back()), row_begin_);
    accumulator.add_in_lane(value, ir.CreateAnd(position, sums_.count - 1));
  }

 private:
  static llvm::SmallVector<llvm::Type*, 4> parameter_types(llvm::LLVMContext& context) {
    llvm::IRBuilder<> types(context);
    return {types.getInt64Ty(), types.getInt64Ty(), types.getPtrTy(), types.getInt8Ty()};
  }

  Value* output(size_t target) {
    return load_once(ir.getPtrTy(), function->getArg(3), static_cast<int64_t>(8 * target));
  }

  Value* index_at(size_t axis, Value* position) {
    return ir.CreateAdd(serial.values.held(f_.operand(task_.loop, 2 * axis)),
                        ir.CreateTrunc(position, ir.getInt32Ty()));
  }

  void emit_rows(const LlvmValues& lengths) {
    Value* begin = function->getArg(1);
    Value* count = ir.CreateSub(function->getArg(2), begin);
    const size_t last = lengths.size() - 1;
    if (last == 0) {
      emit_row(index_at(0, begin), count);
      return;
    }
    Value* first_row = ir.CreateUDiv(begin, lengths[last]);
    scalar.repeat({first_row, ir.CreateURem(begin, lengths[last]), count}, [&](const LlvmValues& carried) {
      Value* row = carried[0];
      for (size_t axis = last; axis-- > 1;) {
        serial.values.set(body_.params[axis], index_at(axis, ir.CreateURem(row, lengths[axis])));
        row = ir.CreateUDiv(row, lengths[axis]);
      }
      serial.values.set(body_.params[0], index_at(0, row));
      Value* taken =
          ir.CreateBinaryIntrinsic(llvm::Intrinsic::umin, ir.CreateSub(lengths[last], carried[1]), carried[2]);
      emit_row(index_at(last, carried[1]), taken);
      Value* left = ir.CreateSub(carried[2], taken);
      return LlvmValues{ir.CreateIsNotNull(left), ir.CreateAdd(carried[0], ir.getInt64(1)), ir.getInt64(0), left};
    });
  }

  Value* least(Value* a, Value* b) { return ir.CreateBinaryIntrinsic(llvm::Intrinsic::smin, a, b); }
  Value* greatest(Value* a, Value* b) { return ir.CreateBinaryIntrinsic(llvm::Intrinsic::smax, a, b); }
  Value* narrow(Value* index) { return ir.CreateTrunc(index, ir.getInt32Ty()); }

  Value* limit(const ir::Interior::Limit& limit) {
    if (limit.value == ir::kNoValue) return ir.getInt64(limit.offset);
    Value* bound = ir.CreateSExt(serial.values.held(limit.value), ir.getInt64Ty());
    return ir.CreateAdd(limit.subtracts ? ir.CreateNeg(bound) : bound, ir.getInt64(limit.offset));
  }

  void run(BodyEmitter& emitter, Value* index, Value* mask) {
    emitter.values.set(body_.params.back(), index);
    emitter.emit(body_.nodes, mask);
  }

  // Runs as many full vectors as fit in `room`, and returns the index after them.
  Value* run_full(Value* begin, Value* room) {
    Value* end = ir.CreateAdd(begin, ir.CreateAnd(room, -lanes_.count));
    scalar.count_up(narrow(begin), narrow(end), lanes_.count, [&](Value* index) { run(full_, index, nullptr); });
    return end;
  }

  void run_masked(Value* index, Value* end) {
    Value* left = narrow(least(ir.CreateSub(end, index), ir.getInt64(lanes_.count)));
    run(masked_, narrow(index), lanes_.to_mask(ir.CreateICmpSLT(lanes_.ramp(ir.getInt32(0), 1), lanes_.splat(left))));
  }

  void emit_row(Value* first, Value* count) {
    if (std::ranges::none_of(accumulators_, [](const auto& entry) { return entry.second.has_blocks(); })) {
      emit_stretch(first, count);
      return;
    }
    scalar.repeat({first, count}, [&](const LlvmValues& carried) {
      Value* taken = least(carried[1], ir.getInt64(kBlockTerms * sums_.count));
      emit_stretch(carried[0], taken);
      for (const auto& [target, accumulator] : accumulators_) accumulator.end_block();
      Value* left = ir.CreateSub(carried[1], taken);
      return LlvmValues{ir.CreateIsNotNull(left), ir.CreateAdd(carried[0], narrow(taken)), left};
    });
  }

  // Indices are i64 here, so that stepping past the end cannot wrap. Vectors always start a multiple of the lane count
  // from the row's beginning.
  void emit_stretch(Value* first, Value* count) {
    row_begin_ = first;
    Value* begin = ir.CreateSExt(first, ir.getInt64Ty());
    Value* end = ir.CreateAdd(begin, count);
    if (task_.plan.tail == LanePlan::Tail::Scalar) {
      Value* rest = run_full(begin, count);
      if (lanes_.count > 1)
        scalar.count_up(narrow(rest), narrow(end), 1, [&](Value* index) { run(serial, index, nullptr); });
      return;
    }
    Value* interior_begin = begin;
    Value* interior_end = end;
    for (const auto& each : task_.plan.interior.begins) interior_begin = greatest(interior_begin, limit(each));
    for (const auto& each : task_.plan.interior.ends) interior_end = least(interior_end, limit(each));
    scalar.repeat({begin}, [&](const LlvmValues& carried) {
      Value* index = carried[0];
      if (task_.plan.tail == LanePlan::Tail::Merged) {
        run_masked(index, end);
      } else {
        Value* room = greatest(ir.CreateSub(interior_end, index), ir.getInt64(0));
        index = run_full(index, ir.CreateSelect(ir.CreateICmpSGE(index, interior_begin), room, ir.getInt64(0)));
        scalar.when(ir.CreateICmpSLT(index, end), [&] { run_masked(index, end); });
      }
      Value* next = ir.CreateAdd(index, ir.getInt64(lanes_.count));
      const bool has_edges = task_.plan.tail == LanePlan::Tail::Merged || !task_.plan.interior.known.empty();
      return LlvmValues{has_edges ? ir.CreateICmpSLT(next, end) : ir.getFalse(), next};
    });
  }

  const ParallelTask& task_;
  const ir::Function& f_;
  const ir::Region& body_;
  const Lanes lanes_;
  const Lanes sums_;
  const ir::LaneShapes shapes_;
  const ir::LaneShapes interior_shapes_;
  BodyEmitter masked_;
  BodyEmitter full_;
  Arithmetic math_;
  std::map<size_t, Accumulator> accumulators_;  // by target
  Value* row_begin_ = nullptr;
};

// The number of elements of an array that is one solid block starting at its base, and otherwise 0.
Value* solid_elements(CpuFunction& entry, const ir::Array& array) {
  llvm::IRBuilder<>& ir = entry.ir;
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

  Value* iterations = ir.getInt64(1);
  for (Value* length : lengths) {
    // A count that wrapped would run too few iterations. One that is capped here never ends either way.
    Value* product = ir.CreateMul(ir.CreateZExt(iterations, ir.getInt128Ty()), ir.CreateZExt(length, ir.getInt128Ty()));
    product = ir.CreateBinaryIntrinsic(llvm::Intrinsic::umin, product, ir.getIntN(128, uint64_t{1} << 62));
    iterations = ir.CreateTrunc(product, ir.getInt64Ty());
  }
  const LanePlan& plan = task.plan;
  using abi::ParallelLoop;
  Value* loop = allocate(sizeof(ParallelLoop));
  scalar.store(chunk, loop, offsetof(ParallelLoop, chunk));
  scalar.store(iterations, loop, offsetof(ParallelLoop, iterations));
  scalar.store(lengths.back(), loop, offsetof(ParallelLoop, row));
  scalar.store(targets, loop, offsetof(ParallelLoop, targets));
  scalar.store(ir.getInt32(task.targets.size()), loop, offsetof(ParallelLoop, target_count));
  scalar.store(ir.getInt32(plan.accumulator_lanes), loop, offsetof(ParallelLoop, lanes));
  scalar.store(scalar.constant(Number::real(Type::F32, plan.cycles)), loop, offsetof(ParallelLoop, cycles));
  scalar.store(scalar.constant(Number::real(Type::F32, plan.cost.scatters)), loop, offsetof(ParallelLoop, scatters));
  scalar.store(byte(plan.cost.unbounded), loop, offsetof(ParallelLoop, unbounded));
  scalar.store(byte(plan.in_order), loop, offsetof(ParallelLoop, in_order));
  entry.call_runtime(abi::kParallelFor, {loop});
}

}  // namespace

void emit_cpu_task(llvm::Module& module, KernelState& kernel, ir::Value task, const std::string& name,
                   const CpuOptions& options) {
  const ir::Function& f = kernel.function;
  CpuFunction entry(module, kernel, name, options);
  if (f.parallel_loop_of(task) == ir::kNoValue) {
    entry.vector_loops = LanePlanner(f, kernel.uses, options).plan_serial(f.region(task));
    entry.scalar_math = true;
    entry.serial.emit(f.region(task).nodes, nullptr);
  } else {
    const ParallelTask parallel(kernel, task, options);
    ChunkFunction chunk(module, kernel, name + "_chunk", options, parallel);
    chunk.emit();
    emit_dispatch(entry, parallel, chunk.function);
  }
  entry.leave();
}

}  // namespace qd::codegen
