#include <llvm/IR/Module.h>

#include "quadrants/codegen/cpu/accumulator.h"
#include "quadrants/codegen/cpu/parallel_task.h"

namespace qd::codegen {
namespace {

using ir::Op;
using llvm::Value;

// In each lane of a short f32 sum.
constexpr int64_t kBlockTerms = 16;

// Walks its iterations row by row, and each row a vector at a time.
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
    const Accumulator& accumulator = accumulators_.at(task_.targets.position_of(node));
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

}  // namespace

llvm::Function* emit_chunk(llvm::Module& module, KernelState& kernel, const std::string& name,
                           const CpuOptions& options, const ParallelTask& task) {
  ChunkFunction chunk(module, kernel, name, options, task);
  chunk.emit();
  return chunk.function;
}

}  // namespace qd::codegen
