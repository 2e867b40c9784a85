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

  Value* scatter_address(ir::ArrayId array) override {
    for (size_t i = 0; i < task_.targets.size(); ++i) {
      if (f_[task_.targets[i]].op == Op::Scatter && f_[task_.targets[i]].imm == array) return output(i);
    }
    return base_address(array);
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
    double most_bytes = static_cast<double>(bytes);
    Value* iterations = ir.getInt64(1);
    for (size_t axis = 0; axis < lengths.size(); ++axis) {
      most_bytes *= static_cast<double>(f_.trip_count(task_.loop, axis).value_or(INT32_MAX));
      iterations = ir.CreateMul(iterations, lengths[axis]);
    }
    if (most_bytes < kStreamedBytes) return;
    streams_ = ir.CreateAnd(ir.CreateICmpUGE(iterations, ir.getInt64(kStreamedBytes / bytes)),
                            ir.CreateICmpUGE(lengths.back(), ir.getInt64(kStreamedRow)));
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
    Value* rest = function->getArg(1);
    LlvmValues starts(lengths.size());
    for (size_t axis = lengths.size(); axis-- > 1;) {
      starts[axis] = ir.CreateURem(rest, lengths[axis]);
      rest = ir.CreateUDiv(rest, lengths[axis]);
    }
    starts[0] = rest;
    emit_axis(lengths, starts, ir.CreateSub(function->getArg(2), function->getArg(1)));
  }

  // Each axis has a loop, out of which LLVM hoists what depends only on those before it. `starts` has the first
  // position on this axis and the later ones. Runs at most `count` iterations, and returns how many of them are left.
  Value* emit_axis(const LlvmValues& lengths, LlvmValues starts, Value* count) {
    const size_t axis = lengths.size() - starts.size();
    if (starts.size() == 1) {
      Value* taken = axis == 0 ? count : least(ir.CreateSub(lengths[axis], starts[0]), count);
      emit_row(index_at(axis, starts[0]), taken);
      return ir.CreateSub(count, taken);
    }
    starts.push_back(count);
    const LlvmValues last = scalar.repeat(starts, [&](const LlvmValues& carried) {
      serial.values.set(body_.params[axis], index_at(axis, carried[0]));
      Value* left = emit_axis(lengths, {carried.begin() + 1, carried.end() - 1}, carried.back());
      LlvmValues next(carried.size() + 1, ir.getInt64(0));
      next[1] = ir.CreateAdd(carried[0], ir.getInt64(1));
      next[0] = ir.CreateIsNotNull(left);
      if (axis > 0) next[0] = ir.CreateAnd(next[0], ir.CreateICmpNE(next[1], lengths[axis]));
      next.back() = left;
      return next;
    });
    return last.back();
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

  // Runs iterations with the copy of the body that takes any of them. There must be some.
  void run_edge(Value* begin, Value* end) {
    if (task_.plan.tail == LanePlan::Tail::Scalar) {
      scalar.count_up(narrow(begin), narrow(end), 1, [&](Value* index) { run(serial, index, nullptr); });
      return;
    }
    scalar.repeat({begin}, [&](const LlvmValues& carried) {
      run_masked(carried[0], end);
      Value* next = ir.CreateAdd(carried[0], ir.getInt64(lanes_.count));
      return LlvmValues{ir.CreateICmpSLT(next, end), next};
    });
  }

  // Runs full vectors from `low` towards `high`, and returns the index after them.
  Value* run_interior(Value* low, Value* high) {
    if (!task_.plan.repeatable) return run_full(low, ir.CreateSub(high, low));
    return scalar.repeat({low}, [&](const LlvmValues& carried) {
      Value* reached = run_full(carried[0], ir.CreateSub(high, carried[0]));
      Value* overlaps = ir.CreateICmpSLT(reached, high);
      // It would have to fetch lines that have just been streamed out.
      if (streams_) overlaps = ir.CreateAnd(overlaps, ir.CreateNot(streams_));
      return LlvmValues{overlaps, ir.CreateSelect(overlaps, ir.CreateSub(high, ir.getInt64(lanes_.count)), reached)};
    })[0];
  }

  // Indices are i64 here, so that stepping past the end cannot wrap.
  void emit_stretch(Value* first, Value* count) {
    const LanePlan& plan = task_.plan;
    row_begin_ = first;
    Value* begin = ir.CreateSExt(first, ir.getInt64Ty());
    Value* end = ir.CreateAdd(begin, count);
    if (lanes_.count == 1 || plan.tail == LanePlan::Tail::Merged) return run_edge(begin, end);
    Value* low = begin;
    Value* high = end;
    for (const auto& each : plan.interior.begins) low = greatest(low, limit(each));
    for (const auto& each : plan.interior.ends) high = least(high, limit(each));
    low = aligned(low, count);
    const bool has_leading_edge = low != begin;
    // Chunks are whole vectors, so rows that are too need no second copy of the body.
    const bool is_whole = f_.trip_count(task_.loop, body_.params.size() - 1).value_or(1) % lanes_.count == 0;
    if (is_whole && !has_leading_edge && high == end) {
      run_full(begin, count);
      return;
    }
    // Each term of a reduction goes to the lane that its distance from the row's beginning gives.
    if (!accumulators_.empty() && has_leading_edge)
      low = ir.CreateSub(begin, ir.CreateAnd(ir.CreateSub(begin, low), -lanes_.count));
    low = ir.CreateSelect(ir.CreateICmpSGE(ir.CreateSub(high, low), ir.getInt64(lanes_.count)), low, end);
    // The first round is the leading edge, if there is one. The last is the interior and the trailing edge.
    scalar.repeat({begin}, [&](const LlvmValues& carried) {
      Value* at_interior = ir.CreateICmpEQ(carried[0], low);
      Value* index =
          scalar.choose(at_interior, [&] { return LlvmValues{run_interior(low, high)}; }, [&] { return carried; })[0];
      Value* stop = has_leading_edge ? ir.CreateSelect(at_interior, end, low) : end;
      scalar.when(ir.CreateICmpSLT(index, stop), [&] { run_edge(index, stop); });
      return LlvmValues{has_leading_edge ? ir.CreateICmpNE(stop, end) : ir.getFalse(), stop};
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
