#include "quadrants/codegen/llvm/body_emitter.h"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <map>
#include <utility>

#include "quadrants/core/analysis/accumulators.h"
#include "quadrants/core/analysis/cost.h"
#include "quadrants/core/error.h"

namespace qd::codegen {

using ir::Op;
using llvm::Value;

namespace {

// Below this, running an arm for nothing costs less than a branch that may be mispredicted.
constexpr float kMaxSpeculatedCycles = 14;

}  // namespace

// One For or Loop. Its LLVM loop carries: the counter, the mask, the IR's carried values, and the kept results.
class BodyEmitter::LoopEmitter {
 public:
  LoopEmitter(BodyEmitter& body, ir::Value node, Value* mask)
      : e_(body),
        f_(body.f_),
        lanes_(body.lanes_),
        values_(body.values),
        node_(node),
        region_(f_.region(node)),
        params_(f_.carried_params(node)),
        results_(f_.control(node).results),
        counts_(f_[node].op == Op::For),
        diverges_(body.shapes_.diverges(f_, node)),
        mask_(mask) {}

  void emit() {
    Value* counter = counts_ ? values_.as(f_.operand(node_, 0), is_varying(region_.params[0])) : lanes_.ir.getInt32(0);
    LlvmValues carried;
    for (size_t i = 0; i < params_.size(); ++i)
      carried.push_back(values_.as(f_.initial_values(node_)[i], is_varying(params_[i])));
    if (counts_ && lanes_.count == 1 && e_.target_.run_ahead(node_, counter, carried)) {
      for (size_t i = 0; i < params_.size(); ++i) values_.set(results_[i], carried[i]);
      return;
    }

    Value* enters = lanes_.ir.getTrue();
    Value* active = mask_;
    if (counts_) narrow(below_end(counter), enters, active);
    if (active != mask_) enters = lanes_.any(active);
    LlvmValues initial{counter, diverges_ ? (active ? active : lanes_.every_lane()) : lanes_.ir.getFalse()};
    initial.append(carried);
    for (size_t i = 0; i < params_.size(); ++i) {
      initial.push_back(is_kept_apart(i) ? values_.vector(f_.initial_values(node_)[i]) : lanes_.ir.getFalse());
    }
    const LlvmValues last = lanes_.choose(enters, [&] { return run(initial); }, [&] { return initial; });
    for (size_t i = 0; i < params_.size(); ++i) values_.set(results_[i], last[is_kept_apart(i) ? kept(i) : kFirst + i]);
  }

 private:
  static constexpr size_t kFirst = 2;
  size_t kept(size_t i) const { return kFirst + params_.size() + i; }

  bool is_varying(ir::Value value) const { return values_.shape(value).is_varying(); }
  // Lanes that have left must keep what they left with.
  bool is_kept(size_t i) const { return diverges_ && e_.kernel_.uses[results_[i]] != 0; }
  // A parameter that is a scalar inside the loop needs a vector beside it for that.
  bool is_kept_apart(size_t i) const { return is_kept(i) && !is_varying(params_[i]); }

  // Whether the yield was blended so that lanes which are off already hold the parameter.
  bool leaves_idle_lanes(size_t i) const {
    const ir::Value yield = region_.yields[i + 1];
    if (f_[yield].op != Op::Result || f_[f_.owner(yield)].op != Op::If) return false;
    const ir::Value branch = f_.owner(yield);
    return e_.shapes_.diverges(f_, branch) && f_.region(branch, 1).yields[f_.position(yield)] == params_[i];
  }

  Value* below_end(Value* counter) const {
    const ir::Value end = f_.operand(node_, 1);
    const ir::LaneShape shape = values_.shape(region_.params[0]);
    if (shape.is_uniform() && values_.shape(end).is_uniform())
      return lanes_.ir.CreateICmpSLT(counter, values_.held(end));
    Value* counters = shape.is_varying() ? counter : lanes_.ramp(counter, shape.stride);
    return lanes_.to_mask(lanes_.ir.CreateICmpSLT(counters, values_.vector(end)));
  }

  void narrow(Value* condition, Value*& uniform, Value*& active) const {
    if (condition->getType()->isVectorTy()) {
      active = lanes_.both(active, condition);
    } else {
      uniform = uniform == lanes_.ir.getTrue() ? condition : lanes_.ir.CreateAnd(uniform, condition);
    }
  }

  // Long sums start afresh in each block of rounds, and the blocks are totalled in f64. Most loops end in their first
  // block, and one addition in f32 then rounds the same way.
  LlvmValues run(const LlvmValues& initial) {
    llvm::IRBuilder<>& ir = lanes_.ir;
    const auto size = std::ssize(initial);
    const auto place = [&](size_t i) { return is_kept_apart(i) ? kept(i) : kFirst + i; };
    const auto widened = [&](Value* sum) { return e_.math_.cast(sum, Type::F32, Type::F64); };
    llvm::SmallVector<size_t, 4> sums;
    LlvmValues state = initial;  // and then the total of each sum's full blocks, and whether there are any
    for (size_t i = 0; i < params_.size() && e_.kernel_.fast_math; ++i) {
      if (!ir::needs_blocks(f_, node_, i, e_.kernel_.ranges.most_trips(node_)) || e_.kernel_.uses[results_[i]] == 0)
        continue;
      sums.push_back(i);
      state.push_back(
          llvm::ConstantFP::getNegativeZero(initial[place(i)]->getType()->getWithNewType(ir.getDoubleTy())));
    }
    if (sums.empty()) return lanes_.repeat(initial, [&](const LlvmValues& carried) { return round(carried); });
    state.push_back(ir.getFalse());

    const auto for_each_sum = [&](auto combine) {
      LlvmValues combined;
      for (size_t k = 0; k < sums.size(); ++k) combined.push_back(combine(place(sums[k]), size + k));
      return combined;
    };
    state = lanes_.repeat(state, [&](const LlvmValues& before) {
      LlvmValues after = run_block({before.begin(), before.begin() + size}, sums);
      Value* again = after.pop_back_val();
      const auto add_block = [&] {
        LlvmValues totals =
            for_each_sum([&](size_t sum, size_t total) { return ir.CreateFAdd(before[total], widened(after[sum])); });
        totals.push_back(ir.getTrue());
        return totals;
      };
      const auto unchanged = [&] { return LlvmValues(before.begin() + size, before.end()); };
      after.append(lanes_.choose(again, add_block, unchanged, Lanes::Odds::Unlikely));
      after.insert(after.begin(), again);
      return after;
    });
    const auto of_blocks = [&](size_t sum, size_t total) {
      Value* earlier = ir.CreateFAdd(widened(initial[sum]), state[total]);
      return e_.math_.cast(ir.CreateFAdd(earlier, widened(state[sum])), Type::F64, Type::F32);
    };
    const auto of_one_block = [&](size_t sum, size_t) { return ir.CreateFAdd(initial[sum], state[sum]); };
    const LlvmValues results = lanes_.choose(
        state.back(), [&] { return for_each_sum(of_blocks); }, [&] { return for_each_sum(of_one_block); },
        Lanes::Odds::Unlikely);
    for (size_t k = 0; k < sums.size(); ++k) state[place(sums[k])] = results[k];
    state.truncate(size);
    return state;
  }

  // Returns the state, and then whether rounds are left.
  LlvmValues run_block(LlvmValues state, llvm::ArrayRef<size_t> sums) {
    llvm::IRBuilder<>& ir = lanes_.ir;
    for (const size_t i : sums) {
      for (const size_t k : {kFirst + i, is_kept_apart(i) ? kept(i) : kFirst + i})
        state[k] = llvm::ConstantFP::getNegativeZero(state[k]->getType());
    }
    state.append({ir.getTrue(), ir.getInt32(ir::kSumBlock)});
    state = lanes_.repeat(state, [&](const LlvmValues& carried) {
      LlvmValues next = round({carried.begin(), carried.end() - 2});
      Value* left = ir.CreateSub(carried.back(), ir.getInt32(1));
      next.append({next[0], left});
      next[0] = ir.CreateAnd(next[0], ir.CreateIsNotNull(left));
      return next;
    });
    state.pop_back();
    return state;
  }

  LlvmValues round(const LlvmValues& carried) {
    Value* const active = diverges_ ? carried[1] : mask_;
    if (counts_) values_.set(region_.params[0], carried[0]);
    for (size_t i = 0; i < params_.size(); ++i) values_.set(params_[i], carried[kFirst + i]);
    e_.target_.poll(node_);
    e_.emit(region_.nodes, active);
    e_.target_.rejoin(node_);

    LlvmValues next = carried;
    for (size_t i = 0; i < params_.size(); ++i) {
      Value*& value = next[kFirst + i];
      value = values_.as(region_.yields[i + 1], is_varying(params_[i]));
      if (is_kept_apart(i)) {
        next[kept(i)] = lanes_.blend(active, values_.vector(region_.yields[i + 1]), carried[kept(i)]);
      } else if (is_kept(i) && !leaves_idle_lanes(i)) {
        value = lanes_.blend(active, value, carried[kFirst + i]);
      }
    }
    Value* again = lanes_.ir.getTrue();
    Value* remaining = active;
    narrow(values_.held(region_.yields[0]), again, remaining);
    if (counts_) {
      const bool exact = values_.shape(region_.params[0]).is_uniform();
      next[0] = lanes_.ir.CreateAdd(carried[0], llvm::ConstantInt::get(carried[0]->getType(), 1), "", false, exact);
      narrow(below_end(next[0]), again, remaining);
    }
    if (diverges_) {
      next[1] = remaining;
      narrow(lanes_.any(remaining), again, remaining);
    }
    next.insert(next.begin(), again);
    return next;
  }

  BodyEmitter& e_;
  const ir::Function& f_;
  const Lanes& lanes_;
  ValueTable& values_;
  ir::Value node_;
  const ir::Region& region_;
  std::span<const ir::Value> params_;
  std::span<const ir::Value> results_;
  bool counts_;
  bool diverges_;
  Value* mask_;
};

BodyEmitter::BodyEmitter(KernelState& kernel, const Lanes& lanes, const ir::LaneShapes& shapes, TaskTarget& target)
    : values(kernel, lanes, shapes, target),
      memory(kernel, lanes, values, target),
      kernel_(kernel),
      f_(kernel.function),
      lanes_(lanes),
      shapes_(shapes),
      ir_(lanes.ir),
      target_(target),
      math_(lanes, target) {}

// Pure nodes are total, so checks of varying indices can wait behind them and share one branch.
void BodyEmitter::emit(std::span<const ir::Value> nodes, Value* mask) {
  ir::Values waiting;
  while (!nodes.empty()) {
    const ir::Value node = nodes[0];
    const Op op = f_[node].op;
    size_t count = 1;
    if (op == Op::CheckIndex && values.shape(f_.operand(node, 0)).is_varying() &&
        f_.type_of(f_.operand(node, 0)) == Type::I32 && values.shape(f_.operand(node, 1)).is_uniform()) {
      waiting.push_back(node);
    } else {
      if (info(op).effect != ir::Effect::Pure) emit_index_checks(std::exchange(waiting, {}), mask);
      if (is_access(op)) {
        count = memory.emit(nodes, mask);
      } else {
        emit_node(node, mask);
      }
    }
    nodes = nodes.subspan(count);
  }
  emit_index_checks(waiting, mask);
}

// Offsets from one value need a single comparison between them. The checks run one by one only if some would fail.
void BodyEmitter::emit_index_checks(const ir::Values& checks, Value* mask) {
  const auto one_by_one = [&] {
    for (const ir::Value check : checks) emit_node(check, mask);
  };
  if (checks.size() <= 1) return one_by_one();
  struct Span {
    ir::Value lowest;
    int64_t low, high;
  };
  std::map<std::pair<ir::Value, ir::Value>, Span> spans;  // by base and extent
  for (const ir::Value check : checks) {
    const ir::Value index = f_.operand(check, 0);
    const auto [base, offset] = ir::displacement_of(f_, index);
    Span& span = spans.try_emplace({base, f_.operand(check, 1)}, Span{index, offset, offset}).first->second;
    if (offset < span.low) span = {index, offset, span.high};
    span.high = std::max(span.high, offset);
  }
  Value* outside = nullptr;
  for (const auto& [key, span] : spans) {
    Value* room = values.held(key.second);
    if (span.high != span.low) {
      room = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::usub_sat, room, ir_.getInt32(span.high - span.low));
    }
    Value* here = lanes_.to_mask(ir_.CreateICmpUGE(values.held(span.lowest), lanes_.splat(room)));
    outside = outside ? ir_.CreateOr(outside, here) : here;
  }
  lanes_.when(lanes_.any(lanes_.both(mask, outside)), one_by_one, {}, Lanes::Odds::Unlikely);
}

void BodyEmitter::emit_node(ir::Value node, Value* mask) {
  if (const auto known = shapes_.interior().known.find(node); known != shapes_.interior().known.end()) {
    if (f_.type_of(node) == Type::U1) values.set(node, ir_.getInt1(known->second != 0));
    if (f_.type_of(node) == Type::I32)
      values.set(node, ir_.CreateAdd(values.held(shapes_.lane_index()), ir_.getInt32(known->second)));
    return;
  }
  const Op op = f_[node].op;
  if (is_block_operation(op)) return values.set(node, target_.block_operation(node));
  if (f_.is_control(node)) target_.rejoin(node);
  switch (op) {
    case Op::Declare:
    case Op::BlockDim:
      return;
    case Op::If:
      return shapes_.diverges(f_, node) ? emit_divergent_if(node, mask) : emit_uniform_if(node, mask);
    case Op::For:
    case Op::Loop:
      return target_.around_loop(node, [&] { LoopEmitter(*this, node, mask).emit(); });
    case Op::Check:
      values.note(Remark::Kind::Check, node, "its condition is known only at run time");
      return emit_check(node, mask);
    case Op::CheckIndex:
      values.note(Remark::Kind::Check, node, "the index is not proven to be in range");
      return emit_index_check(node, mask);
    case Op::Clock: {
      // Some AMD GPUs count cycles in only 20 bits.
      const bool is_amd = ir_.GetInsertBlock()->getModule()->getTargetTriple().isAMDGCN();
      return values.set(node, ir_.CreateIntrinsic(
                                  is_amd ? llvm::Intrinsic::readsteadycounter : llvm::Intrinsic::readcyclecounter, {}));
    }
    case Op::Print:
      return lanes_.for_each_lane(mask,
                                  [&](Value* lane) { target_.print(f_[node].imm, words(f_.operands(node), lane)); });
    default:
      if (info(op).effect != ir::Effect::Pure) throw InternalError("cannot emit " + std::string(info(op).name));
      emit_pure(node);
  }
}

// Fusing here, and not in LLVM, gives the same bits at every width.
Value* BodyEmitter::fused_multiply_add(ir::Value node, bool varying) {
  const Op op = f_[node].op;
  const bool is_wide = is_float(f_.type_of(node)) && !is_narrow_float(f_.type_of(node));
  if ((op != Op::Add && op != Op::Sub) || !is_wide || !kernel_.fast_math || !lanes_.can.fma) return nullptr;
  for (const size_t side : {0, 1}) {
    const ir::Value product = f_.operand(node, side);
    if (f_[product].op != Op::Mul || kernel_.uses[product] != 1) continue;
    Value* factor = values.as(f_.operand(product, 0), varying);
    Value* addend = values.as(f_.operand(node, 1 - side), varying);
    Value*& subtracted = side == 1 ? factor : addend;
    if (op == Op::Sub) subtracted = ir_.CreateFNeg(subtracted);
    return ir_.CreateFMA(factor, values.as(f_.operand(product, 1), varying), addend);
  }
  return nullptr;
}

// A linear result is the same operation on lane 0's scalars.
void BodyEmitter::emit_pure(ir::Value node) {
  const Op op = f_[node].op;
  const Type type = f_.type_of(node);
  const auto operands = f_.operands(node);
  const Type from = f_.type_of(operands[0]);
  const bool varying = values.shape(node).is_varying();
  const auto held = [&](size_t i) { return i < operands.size() ? values.as(operands[i], varying) : nullptr; };
  const auto plain = [&](size_t i) { return i < operands.size() ? values.plain(operands[i], varying) : nullptr; };

  if (Value* fused = fused_multiply_add(node, varying)) {
    values.set(node, fused);
  } else if (op == Op::Select) {
    Value* condition = values.held(operands[0]);
    Value* yes = held(1);
    values.set(node, lanes_.blend(condition, yes, held(2)));
  } else if (op == Op::Cast) {
    values.set_plain(node, math_.cast(plain(0), from, type));
  } else if (op == Op::BitCast) {
    Value* bits = held(0);
    values.set(node, ir_.CreateBitCast(bits, math_.type_like(bits, type)));
  } else if (op == Op::And || op == Op::Or || op == Op::Xor || op == Op::Not) {
    // These work on masks as they are.
    Value* first = held(0);
    values.set(node, math_.apply(op, type, first, held(1)));
  } else {
    Value* first = plain(0);
    values.set_plain(node, math_.apply(op, from, first, plain(1)));
  }
}

LlvmValues BodyEmitter::emit_arm(ir::Value node, size_t arm, Value* mask) {
  const ir::Region& region = f_.region(node, arm);
  emit(region.nodes, mask);
  target_.rejoin(node);
  LlvmValues yields;
  for (const ir::Value result : f_.control(node).results) {
    yields.push_back(values.as(region.yields[yields.size()], values.shape(result).is_varying()));
  }
  return yields;
}

void BodyEmitter::emit_uniform_if(ir::Value node, Value* mask) {
  const LlvmValues merged = lanes_.choose(
      values.held(f_.operand(node, 0)), [&] { return emit_arm(node, 0, mask); },
      [&] { return emit_arm(node, 1, mask); });
  for (size_t i = 0; i < merged.size(); ++i) values.set(f_.control(node).results[i], merged[i]);
}

void BodyEmitter::emit_divergent_if(ir::Value node, Value* mask) {
  Value* condition = values.held(f_.operand(node, 0));
  const std::array masks{lanes_.both(mask, condition), lanes_.both(mask, ir_.CreateNot(condition))};
  std::array<LlvmValues, 2> yields;
  for (size_t arm = 0; arm < 2; ++arm) {
    const ir::Cost cost = ir::cost_of(f_, f_.region(node, arm));
    Value* needed = cost.pure && cost.cycles <= kMaxSpeculatedCycles ? ir_.getTrue() : lanes_.any(masks[arm]);
    yields[arm] = lanes_.choose(needed, [&] { return emit_arm(node, arm, masks[arm]); });
    // What an arm merely passes on is there even if the arm was skipped. A loop's idle lanes rely on that.
    const ir::Region& region = f_.region(node, arm);
    for (size_t i = 0; i < region.yields.size(); ++i) {
      if (region.nodes.empty() || region.yields[i] >= region.nodes.front()) continue;
      yields[arm][i] = values.as(region.yields[i], values.shape(f_.control(node).results[i]).is_varying());
    }
  }
  const ir::Values& results = f_.control(node).results;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto is_undefined = [&](size_t arm) { return f_[f_.region(node, arm).yields[i]].op == Op::Undef; };
    values.set(results[i], is_undefined(1)   ? yields[0][i]
                           : is_undefined(0) ? yields[1][i]
                                             : lanes_.blend(masks[0], yields[0][i], yields[1][i]));
  }
}

LlvmValues BodyEmitter::axis_lengths(ir::Value parallel) const {
  const auto bound = [&](size_t i) { return ir_.CreateSExt(values.held(f_.operand(parallel, i)), ir_.getInt64Ty()); };
  LlvmValues lengths;
  for (size_t axis = 0; axis < f_.counters(parallel).size(); ++axis) {
    Value* begin = bound(2 * axis);
    Value* length = ir_.CreateSub(bound(2 * axis + 1), begin);
    const bool is_whole_axis =
        f_.integer(f_.operand(parallel, 2 * axis)) == 0 && f_[f_.operand(parallel, 2 * axis + 1)].op == Op::Extent;
    lengths.push_back(is_whole_axis ? length
                                    : ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, length, ir_.getInt64(0)));
  }
  return lengths;
}

// A count that wrapped would run too few iterations. One that is capped here never ends either way.
Value* saturating_product(llvm::IRBuilder<>& ir, const LlvmValues& lengths) {
  Value* product = lengths[0];
  for (size_t axis = 1; axis < lengths.size(); ++axis) {
    if (axis == 1) {
      product = ir.CreateMul(product, lengths[axis]);
    } else {
      product = ir.CreateMul(ir.CreateZExt(product, ir.getInt128Ty()), ir.CreateZExt(lengths[axis], ir.getInt128Ty()));
    }
    product = ir.CreateBinaryIntrinsic(llvm::Intrinsic::umin, product,
                                       llvm::ConstantInt::get(product->getType(), uint64_t{1} << 62));
    product = ir.CreateTrunc(product, ir.getInt64Ty());
  }
  return product;
}

LlvmValues BodyEmitter::words(std::span<const ir::Value> holes, Value* lane) const {
  LlvmValues words;
  for (const ir::Value hole : holes) {
    Value* bits = ir_.CreateBitCast(values.in_lane(hole, lane), ir_.getIntNTy(bits_of(f_.type_of(hole))));
    words.push_back(ir_.CreateZExt(bits, ir_.getInt64Ty()));
  }
  return words;
}

void BodyEmitter::fail_where(Value* failing, ir::Value node, std::span<const ir::Value> holes, Value* mask) {
  const bool varying = failing->getType()->isVectorTy();
  Value* culprits = varying ? lanes_.both(mask, failing) : mask;
  target_.fail_if(varying ? lanes_.any(culprits) : failing, node,
                  [&] { return words(holes, culprits ? lanes_.first_lane(culprits) : ir_.getInt64(0)); });
}

void BodyEmitter::emit_check(ir::Value node, Value* mask) {
  fail_where(ir_.CreateNot(values.held(f_.operand(node, 0))), node, f_.operands(node).subspan(1), mask);
}

void BodyEmitter::emit_index_check(ir::Value node, Value* mask) {
  const ir::Value index = f_.operand(node, 0);
  const ir::Value extent = f_.operand(node, 1);
  const ir::LaneShape shape = values.shape(index);
  const auto check_each_lane = [&] {
    Value* indices = values.as(index, !shape.is_uniform());
    Value* outside = ir_.CreateICmpUGE(indices, values.as(extent, !shape.is_uniform()));
    fail_where(lanes_.to_mask(outside), node, f_.operands(node), mask);
  };
  if (shape.is_varying() || shape.stride <= 0 || f_.type_of(index) != Type::I32) {
    check_each_lane();
    return;
  }
  // One scalar comparison clears a whole ascending run.
  const auto widened = [&](ir::Value value) { return ir_.CreateZExt(values.held(value), ir_.getInt64Ty()); };
  Value* room = ir_.CreateSub(widened(extent), ir_.getInt64(shape.stride * (lanes_.count - 1)));
  lanes_.when(ir_.CreateICmpSGE(widened(index), room), check_each_lane, {}, Lanes::Odds::Unlikely);
}

}  // namespace qd::codegen
