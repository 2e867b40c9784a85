#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include "quadrants/codegen/cpu/accumulator.h"
#include "quadrants/codegen/cpu/parallel_task.h"

namespace qd::codegen {
namespace {

using ir::Op;
using llvm::Value;

// In each lane of a short f32 sum.
constexpr int64_t kBlockTerms = 16;
// An output this large would not stay in a shared cache, so reading its lines in first only wastes bandwidth.
constexpr int64_t kStreamedBytes = int64_t{48} << 20;
// Short rows would leave too many lines half written.
constexpr int64_t kStreamedRow = 256;
constexpr int64_t kAlignedStretch = 2048;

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
    decide_streaming(lengths);
    emit_rows(lengths);
    if (streams_) scalar.when(streams_, [&] { ir.CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {}); });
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

  Value* streams(ir::Value store) override {
    return std::ranges::count(task_.plan.streaming_stores, store) != 0 ? streams_ : nullptr;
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

  void decide_streaming(const LlvmValues& lengths) {
    int64_t bytes = 0;
    for (const ir::Value store : task_.plan.streaming_stores) bytes += size_of(f_.array_of(store).type);
    if (bytes == 0) return;
    Value* iterations = ir.getInt64(1);
    for (Value* length : lengths) iterations = ir.CreateMul(iterations, length);
    streams_ = ir.CreateAnd(ir.CreateICmpUGE(iterations, ir.getInt64(kStreamedBytes / bytes)),
                            ir.CreateICmpUGE(lengths.back(), ir.getInt64(kStreamedRow)));
    if (streams_ == ir.getFalse()) streams_ = nullptr;
  }

  // The first index from `index` on at which the first plain store is aligned, if that is worth a few single steps.
  Value* aligned(Value* index, Value* count) {
    if (task_.plan.streaming_stores.empty()) return index;
    const ir::Value store = task_.plan.streaming_stores[0];
    const ir::Array& array = f_.array_of(store);
    const int64_t stride = array.axes[body_.params.size() - 1].stride;
    const auto row = f_.trip_count(task_.loop, body_.params.size() - 1);
    if (array.element_rank != 0 || (!streams_ && row && *row < kAlignedStretch)) return index;
    serial.values.set(body_.params.back(), narrow(index));
    Value* address = ir.CreatePtrToInt(serial.memory.uniform_address(store), ir.getInt64Ty());
    const int64_t alignment = std::min<int64_t>(level.register_bits / 8, stride * lanes_.count);
    Value* skipped = ir.CreateUDiv(ir.CreateAnd(ir.CreateNeg(address), alignment - 1), ir.getInt64(stride));
    Value* pays = ir.CreateICmpSGE(count, ir.getInt64(kAlignedStretch));
    return ir.CreateSelect(streams_ ? ir.CreateOr(streams_, pays) : pays, ir.CreateAdd(index, skipped), index);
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

  // Runs at most a vector of iterations with the second copy of the body.
  void run_edge(Value* index, Value* end) {
    if (task_.plan.tail != LanePlan::Tail::Scalar) return run_masked(index, end);
    scalar.count_up(narrow(index), narrow(end), 1, [&](Value* each) { run(serial, each, nullptr); });
  }

  // Indices are i64 here, so that stepping past the end cannot wrap. In a loop with reductions, vectors always start a
  // multiple of the lane count from the row's beginning.
  void emit_stretch(Value* first, Value* count) {
    const LanePlan& plan = task_.plan;
    row_begin_ = first;
    Value* begin = ir.CreateSExt(first, ir.getInt64Ty());
    Value* end = ir.CreateAdd(begin, count);
    Value* width = ir.getInt64(lanes_.count);
    if (lanes_.count == 1) {
      run_full(begin, count);
      return;
    }
    if (plan.tail == LanePlan::Tail::Merged) {
      scalar.repeat({begin}, [&](const LlvmValues& carried) {
        run_masked(carried[0], end);
        Value* next = ir.CreateAdd(carried[0], width);
        return LlvmValues{ir.CreateICmpSLT(next, end), next};
      });
      return;
    }
    // Full vectors run from `low` to `high`.
    Value* low = begin;
    Value* high = end;
    for (const auto& each : plan.interior.begins) low = greatest(low, limit(each));
    for (const auto& each : plan.interior.ends) high = least(high, limit(each));
    low = aligned(low, count);
    const bool has_edges = low != begin || high != end;
    Value* last_full = ir.CreateSub(high, width);
    scalar.repeat({begin}, [&](const LlvmValues& carried) {
      Value* room = greatest(ir.CreateSub(high, carried[0]), ir.getInt64(0));
      Value* has_begun = ir.CreateICmpSGE(carried[0], low);
      Value* index = run_full(carried[0], ir.CreateSelect(has_begun, room, ir.getInt64(0)));
      Value* stop = least(ir.CreateAdd(index, width), end);
      if (accumulators_.empty()) stop = ir.CreateSelect(has_begun, stop, least(stop, low));
      Value* overlaps = ir.getFalse();
      if (plan.repeatable) {
        overlaps = ir.CreateAnd({has_begun, ir.CreateICmpSLT(index, high), ir.CreateICmpSGE(last_full, low)});
        // It would have to fetch lines that have just been streamed out.
        if (streams_) overlaps = ir.CreateAnd(overlaps, ir.CreateNot(streams_));
      }
      scalar.when(ir.CreateAnd(ir.CreateICmpSLT(index, end), ir.CreateNot(overlaps)), [&] { run_edge(index, stop); });
      Value* next = ir.CreateSelect(overlaps, last_full, stop);
      return LlvmValues{has_edges ? ir.CreateICmpSLT(next, end) : overlaps, next};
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
  Value* streams_ = nullptr;
};

}  // namespace

llvm::Function* emit_chunk(llvm::Module& module, KernelState& kernel, const std::string& name,
                           const CpuOptions& options, const ParallelTask& task) {
  ChunkFunction chunk(module, kernel, name, options, task);
  chunk.emit();
  return chunk.function;
}

}  // namespace qd::codegen
