#include "quadrants/codegen/llvm/access_emitter.h"

#include <algorithm>

#include "quadrants/core/analysis/affine.h"
#include "quadrants/core/artifact/signature.h"

namespace qd::codegen {

using ir::Op;
using llvm::AtomicRMWInst;
using llvm::Value;

namespace {

constexpr auto kRelaxed = llvm::AtomicOrdering::Monotonic;

std::optional<AtomicRMWInst::BinOp> native_atomic(Combine combine, Type type, const Capabilities& can) {
  if ((combine == Combine::Min || combine == Combine::Max) && can.atomic_extremes && is_integer(type)) {
    if (combine == Combine::Min) return is_signed(type) ? AtomicRMWInst::Min : AtomicRMWInst::UMin;
    return is_signed(type) ? AtomicRMWInst::Max : AtomicRMWInst::UMax;
  }
  switch (combine) {
    case Combine::Add:
      if (is_narrow_float(type) && (type != Type::F16 || !can.atomic_half_adds)) return std::nullopt;
      return is_float(type) ? AtomicRMWInst::FAdd : AtomicRMWInst::Add;
    case Combine::And:
      return AtomicRMWInst::And;
    case Combine::Or:
      return AtomicRMWInst::Or;
    case Combine::Xor:
      return AtomicRMWInst::Xor;
    case Combine::Replace:
      return AtomicRMWInst::Xchg;
    default:
      return std::nullopt;
  }
}

}  // namespace

bool AccessEmitter::continues(ir::Value last, ir::Value next) const {
  const ir::Array& array = f_.array_of(last);
  if (f_[next].op != f_[last].op || ir::distance(f_, last, next) != size_of(array.type)) return false;
  if (f_[next].imm != f_[last].imm) {
    const auto differs = [&](ir::Value index) { return !values_.shape(index).is_uniform(); };
    return f_[last].op != Op::Scatter && size_of(f_.array_of(next).type) == size_of(array.type) &&
           std::ranges::any_of(f_.indices(last), differs);
  }
  // Neighbours of an index that counts up are wide accesses already.
  return std::ranges::equal(f_.indices(last), f_.indices(next), [&](ir::Value a, ir::Value b) {
    return a == b || f_.integer(a) || values_.shape(a).is_spread();
  });
}

LlvmValues AccessEmitter::by_record(Run run, llvm::function_ref<LlvmValues(Run)> move) {
  const ir::Array& first = f_.array_of(run[0]);
  llvm::SmallVector<Run, 4> members;
  Value* is_as_guessed = ir_.getTrue();
  for (Run rest = run; !rest.empty(); rest = rest.subspan(members.back().size())) {
    const uint64_t id = f_[rest[0]].imm;
    members.emplace_back(rest.begin(), std::ranges::find_if(rest, [&](ir::Value v) { return f_[v].imm != id; }));
    if (members.size() == 1) continue;
    Value* guess = lanes_.advance(base(f_[run[0]].imm), f_.arrays[id].record_offset - first.record_offset);
    is_as_guessed = ir_.CreateAnd(ir_.CreateICmpEQ(base(id), guess), is_as_guessed);
  }
  const auto apart = [&] {
    LlvmValues moved;
    for (const Run member : members) moved.append(move(member));
    return moved;
  };
  return lanes_.choose(is_as_guessed, [&] { return move(run); }, apart, Lanes::Odds::Likely);
}

size_t AccessEmitter::emit(std::span<const ir::Value> nodes, Value* mask) {
  const ir::Node& first = f_[nodes[0]];
  const bool groups = lanes_.count > 1 && f_.array_of(nodes[0]).space != ir::Space::Local &&
                      (first.op == Op::Load || first.op == Op::Store || first.op == Op::Scatter);
  size_t count = 1;
  while (groups && count < nodes.size() && continues(nodes[count - 1], nodes[count])) ++count;
  const Run run = nodes.first(count);
  switch (first.op) {
    case Op::Load:
    case Op::VolatileLoad: {
      const LlvmValues loaded = by_record(run, [&](Run part) {
        return by_agreement(part[0], mask, [&](const LaneAddress& at) { return load(part, at, mask); });
      });
      for (size_t i = 0; i < count; ++i) values_.set_plain(run[i], from_memory(loaded[i], f_.type_of(run[i])));
      break;
    }
    case Op::Store:
      by_record(run, [&](Run part) {
        return by_agreement(part[0], mask, [&](const LaneAddress& at) {
          emit_store(part, at, mask);
          return LlvmValues{};
        });
      });
      break;
    case Op::Reduce:
      emit_reduce(run[0], mask);
      break;
    default:
      emit_update(run, mask);
  }
  return count;
}

Value* AccessEmitter::base(ir::ArrayId id) {
  const ir::Array& array = f_.arrays[id];
  if (array.space != ir::Space::Local) return target_.base_address(id);
  Value*& slot = locals_[id];
  llvm::Type* element = lanes_.memory_type(array.type);
  if (lanes_.count > 1) element = lanes_.vector_of(element);
  if (!slot) slot = lanes_.stack_slot(llvm::ArrayType::get(element, array.element_count()));
  return slot;
}

Value* AccessEmitter::stride(const ir::Array& array, size_t axis) const {
  const int64_t fixed = array.axes[axis].stride;
  if (fixed == ir::kDynamic)
    return target_.argument(abi::stride_slot(array.slot, array.rank(), axis), ir_.getInt64Ty());
  // A local array holds one element for every lane, then the next.
  return ir_.getInt64(array.space == ir::Space::Local ? fixed * lanes_.count : fixed);
}

// The constant part is added last, where it fits in the instruction, so neighbouring accesses share one address. In a
// small array, the offset without that part still fits an i32.
ir::Value AccessEmitter::undisplaced(ir::Value access, size_t axis, int64_t& displacement) const {
  const ir::Value index = f_.operand(access, axis);
  const auto [base, offset] = values_.displacement(index);
  const int64_t fixed = f_.array_of(access).axes[axis].stride;
  if (fixed == ir::kDynamic || std::abs(offset * fixed) > kMaxDisplacement - std::abs(displacement)) return index;
  displacement += offset * fixed;
  return base;
}

// Sums may wrap on the way.
LaneAddress AccessEmitter::narrow_address(ir::Value access) {
  const ir::Array& array = f_.array_of(access);
  Value* offset = ir_.getInt32(0);
  int64_t displacement = 0;
  for (size_t axis = 0; axis < array.rank(); ++axis) {
    const ir::Value index = undisplaced(access, axis, displacement);
    if (index == ir::kNoValue) continue;
    offset = ir_.CreateAdd(ir_.CreateMul(values_.held(index), ir_.CreateTrunc(stride(array, axis), ir_.getInt32Ty())),
                           offset);
  }
  return {.base = ir_.CreatePtrAdd(base(f_[access].imm), offset),
          .offset = ir_.getInt64(displacement),
          .step = ir_.getInt64(0)};
}

LlvmValues AccessEmitter::by_agreement(ir::Value access, Value* mask,
                                       llvm::function_ref<LlvmValues(const LaneAddress&)> move) {
  const auto apart = [&] { return move(address(access)); };
  if (!values_.shapes().may_agree(f_, access)) return apart();
  Value* lane = mask ? lanes_.first_lane(mask) : ir_.getInt64(0);
  Value* agree = ir_.getTrue();
  for (const ir::Value index : f_.indices(access)) {
    if (!values_.shape(index).is_varying()) continue;
    Value* differs = ir_.CreateICmpNE(values_.held(index), lanes_.splat(values_.in_lane(index, lane)));
    agree = ir_.CreateAnd(ir_.CreateNot(lanes_.any(lanes_.both(mask, lanes_.to_mask(differs)))), agree);
  }
  return lanes_.choose(agree, [&] { return move(address(access, lane)); }, apart, Lanes::Odds::Likely);
}

LaneAddress AccessEmitter::address(ir::Value access, Value* lane) {
  const ir::Array& array = f_.array_of(access);
  if (lanes_.can.narrow_offsets && array.small) return narrow_address(access);
  const bool per_lane = array.space == ir::Space::Local && lanes_.count > 1;
  const ir::ArrayId id = f_[access].imm;
  LaneAddress at{.base = f_[access].op == Op::Scatter ? target_.scatter_address(id) : base(id), .small = array.small};
  const auto add = [&](Value*& sum, Value* term) { sum = sum ? ir_.CreateAdd(sum, term) : term; };
  Value* offset = nullptr;
  Value* step = per_lane ? ir_.getInt64(size_of(array.type)) : nullptr;
  bool erratic = false;
  bool mostly_linear = false;
  int64_t displacement = 0;
  for (size_t axis = 0; axis < array.rank(); ++axis) {
    const ir::Value index =
        array.small && !per_lane ? undisplaced(access, axis, displacement) : f_.operand(access, axis);
    if (index == ir::kNoValue) continue;
    const ir::LaneShape shape = values_.shape(index);
    Value* bytes = stride(array, axis);
    if (shape.is_varying() && lane) {
      add(offset, ir_.CreateMul(ir_.CreateSExt(values_.in_lane(index, lane), ir_.getInt64Ty()), bytes));
    } else if (shape.is_varying()) {
      llvm::Type* type = array.small ? ir_.getInt32Ty() : ir_.getInt64Ty();
      add(at.varying, ir_.CreateMul(ir_.CreateSExt(values_.held(index), lanes_.vector_of(type)),
                                    lanes_.splat(ir_.CreateTrunc(bytes, type))));
      (shape.kind == ir::LaneShape::Kind::MostlyLinear ? mostly_linear : erratic) = true;
    } else {
      add(offset, ir_.CreateMul(ir_.CreateSExt(values_.held(index), ir_.getInt64Ty()), bytes));
      if (shape.stride != 0) add(step, ir_.CreateMul(bytes, ir_.getInt64(shape.stride)));
    }
  }
  if (!offset || displacement != 0) add(offset, ir_.getInt64(displacement));
  at.offset = offset;
  at.step = step ? step : ir_.getInt64(0);
  const bool layout_unknown = array.rank() > 0 && array.axes.back().stride == ir::kDynamic;
  at.may_be_dense = !erratic && !per_lane && (mostly_linear || layout_unknown);
  at.is_lane_private = per_lane && !at.varying;
  return at;
}

Value* AccessEmitter::uniform_address(ir::Value access) {
  const LaneAddress at = address(access);
  return ir_.CreatePtrAdd(at.base, at.offset);
}

void AccessEmitter::apply_total(ir::Value reduce, Value* total, Type total_type) {
  const Type type = f_.array_of(reduce).type;
  Value* address = uniform_address(reduce);
  if (!is_narrow_float(type)) {
    update_atomically(reduce, address, to_memory(math_.cast(total, total_type, type), type), nullptr);
    return;
  }
  // The total alone may overflow where the result does not.
  update_by_swapping(type, address, [&](Value* old) {
    Value* result = math_.combine(f_[reduce].combine, total_type, math_.cast(old, type, total_type), total);
    return math_.cast(result, total_type, type);
  });
}

// A u1 is stored as a byte.
Value* AccessEmitter::to_memory(Value* value, Type type) const {
  return type == Type::U1 ? math_.cast(value, Type::U1, Type::U8) : value;
}

Value* AccessEmitter::from_memory(Value* value, Type type) const {
  return type == Type::U1 ? math_.cast(value, Type::U8, Type::U1) : value;
}

LlvmValues AccessEmitter::stored_vectors(Run run) const {
  LlvmValues vectors;
  for (const ir::Value node : run) {
    Value* vector = to_memory(values_.plain(f_.stored_value(node), true), f_.array_of(node).type);
    vectors.push_back(vectors.empty() ? vector : ir_.CreateBitCast(vector, vectors[0]->getType()));
  }
  return vectors;
}

LlvmValues AccessEmitter::load(Run run, const LaneAddress& at, Value* mask) {
  const Type type = f_.type_of(run[0]);
  const bool is_volatile = f_[run[0]].op == Op::VolatileLoad;
  LlvmValues loaded;
  if (at.is_uniform()) {
    Value* start = ir_.CreatePtrAdd(at.base, at.offset);
    for (int64_t i = 0; i < std::ssize(run); ++i) {
      loaded.push_back(lanes_.load(lanes_.memory_type(type), start, i * size_of(type)));
      llvm::cast<llvm::LoadInst>(loaded.back())->setVolatile(is_volatile);
    }
  } else {
    // A compiler barrier: no earlier load may stand in for these.
    if (is_volatile) ir_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent, llvm::SyncScope::SingleThread);
    const LaneMemory memory(lanes_, at, lanes_.memory_type(type), std::ssize(run), mask);
    values_.note(Remark::Kind::Gather, run[0], memory.irregularity());
    loaded = memory.load();
  }
  for (size_t i = 0; i < run.size(); ++i) {
    // Linear indices can cancel, and leave a load that was expected to vary at one address.
    const bool widen = at.is_uniform() && values_.shape(run[i]).is_varying();
    if (widen) loaded[i] = lanes_.splat(loaded[i]);
    loaded[i] =
        ir_.CreateBitCast(loaded[i], loaded[i]->getType()->getWithNewType(lanes_.memory_type(f_.type_of(run[i]))));
  }
  return loaded;
}

void AccessEmitter::emit_store(Run run, LaneAddress at, Value* mask) {
  const Type type = f_.array_of(run[0]).type;
  if (!at.is_uniform()) {
    at.streams = target_.streams(run[0]);
    const LaneMemory memory(lanes_, at, lanes_.memory_type(type), std::ssize(run), mask);
    values_.note(Remark::Kind::Scatter, run[0], memory.irregularity());
    memory.store(stored_vectors(run));
    return;
  }
  Value* start = ir_.CreatePtrAdd(at.base, at.offset);
  Value* last = lanes_.last_lane(mask);
  for (int64_t i = 0; i < std::ssize(run); ++i) {
    Value* value = to_memory(values_.in_lane(f_.stored_value(run[i]), last), f_.array_of(run[i]).type);
    lanes_.store(value, start, i * size_of(type));
  }
}

Value* AccessEmitter::combine_in_memory_form(ir::Value node, Value* old, Value* value) const {
  const Type type = f_.array_of(node).type;
  return to_memory(math_.combine(f_[node].combine, type, from_memory(old, type), from_memory(value, type)), type);
}

Value* AccessEmitter::update_plainly(ir::Value node, Value* address, Value* value) const {
  Value* old = lanes_.load(value->getType(), address);
  lanes_.store(combine_in_memory_form(node, old, value), address);
  return old;
}

Value* AccessEmitter::update_by_swapping(Type type, Value* address, llvm::function_ref<Value*(Value*)> updated) const {
  const llvm::Align align(size_of(type));
  llvm::Type* word = ir_.getIntNTy(8 * align.value());
  llvm::LoadInst* first = ir_.CreateAlignedLoad(word, address, align);
  first->setAtomic(kRelaxed);
  const LlvmValues last = lanes_.repeat({first}, [&](const LlvmValues& seen) {
    Value* desired = ir_.CreateBitCast(updated(ir_.CreateBitCast(seen[0], lanes_.memory_type(type))), word);
    // Most minima and maxima change nothing, and need not own the cache line.
    return lanes_.choose(
        ir_.CreateICmpEQ(desired, seen[0]), [&] { return LlvmValues{ir_.getFalse(), seen[0]}; },
        [&] {
          Value* outcome = ir_.CreateAtomicCmpXchg(address, seen[0], desired, align, kRelaxed, kRelaxed);
          return LlvmValues{ir_.CreateNot(ir_.CreateExtractValue(outcome, 1)), ir_.CreateExtractValue(outcome, 0)};
        });
  });
  return ir_.CreateBitCast(last[0], lanes_.memory_type(type));
}

Value* AccessEmitter::update_atomically(ir::Value node, Value* address, Value* value, Value* lane) const {
  const ir::Array& array = f_.array_of(node);
  const llvm::Align align(size_of(array.type));
  if (f_[node].op == Op::CompareSwap) {
    Value* expected = to_memory(values_.in_lane(f_.operand(node, array.rank()), lane), array.type);
    return ir_.CreateExtractValue(ir_.CreateAtomicCmpXchg(address, expected, value, align, kRelaxed, kRelaxed), 0);
  }
  const auto native = native_atomic(f_[node].combine, array.type, lanes_.can);
  const auto updated = [&](Value* old) { return combine_in_memory_form(node, old, value); };
  const auto swapping = [&] { return LlvmValues{update_by_swapping(array.type, address, updated)}; };
  const auto direct = [&] { return LlvmValues{ir_.CreateAtomicRMW(*native, address, value, align, kRelaxed)}; };
  if (!native) return swapping()[0];
  if (native == AtomicRMWInst::FAdd && array.type == Type::F16) {
    Value* half = ir_.CreateBitCast(value, ir_.getHalfTy());
    return ir_.CreateBitCast(ir_.CreateAtomicRMW(*native, address, half, align, kRelaxed), value->getType());
  }
  if (!lanes_.can.atomic_adds_flush || native != AtomicRMWInst::FAdd || array.type != Type::F32 ||
      array.space == ir::Space::Shared) {
    return direct()[0];
  }
  // From this size on, a subnormal is too small to change the sum, and the sum cannot be one.
  Value* is_tiny =
      ir_.CreateFCmpOLT(math_.apply(Op::Abs, Type::F32, value), llvm::ConstantFP::get(value->getType(), 0x1p-100));
  return lanes_.choose(is_tiny, swapping, direct, Lanes::Odds::Unlikely)[0];
}

// One atomic serves all lanes, as when they claim slots of a list.
void AccessEmitter::emit_counter_update(ir::Value node, Value* address, Value* mask) {
  Value* zeros = llvm::Constant::getNullValue(lanes_.vector_of(lanes_.scalar_type(f_.type_of(node))));
  Value* own = lanes_.blend(mask, values_.plain(f_.stored_value(node), true), zeros);
  Value* running = own;
  for (int shift = 1; shift < lanes_.count; shift *= 2) {
    running = ir_.CreateAdd(running, lanes_.slice(lanes_.concat({zeros, running}), lanes_.count - shift, lanes_.count));
  }
  Value* first = update_atomically(node, address, ir_.CreateExtractElement(running, lanes_.count - 1), nullptr);
  values_.set_plain(node, ir_.CreateAdd(lanes_.splat(first), ir_.CreateSub(running, own)));
}

// Lanes may collide, so they take turns.
void AccessEmitter::emit_update(Run run, Value* mask) {
  const ir::Value node = run[0];
  const Type type = f_.array_of(node).type;
  const bool wanted = kernel_.uses[node] != 0;
  const bool is_vector = lanes_.count > 1;
  const LaneAddress at = address(node);
  if (is_vector && at.is_uniform() && f_[node].op == Op::Atomic && f_[node].combine == Combine::Add &&
      is_integer(type)) {
    emit_counter_update(node, ir_.CreatePtrAdd(at.base, at.offset), mask);
    return;
  }
  const bool may_regroup = is_vector && f_[node].op == Op::Scatter && bits_of(type) >= 32;
  if (may_regroup && at.is_uniform() && (kernel_.fast_math || is_integer(type))) {
    // The lanes combine their terms first.
    Value* identities = lanes_.splat(lanes_.constant(identity_of(f_[node].combine, type)));
    LlvmValues totals = stored_vectors(run);
    for (Value*& total : totals)
      total = math_.across_lanes(f_[node].combine, type, lanes_.blend(mask, total, identities));
    const auto apply = [&](bool plainly) {
      for (int64_t i = 0; i < std::ssize(run); ++i) {
        Value* address = lanes_.advance(ir_.CreatePtrAdd(at.base, at.offset), i * size_of(type));
        plainly ? update_plainly(node, address, totals[i]) : update_atomically(node, address, totals[i], nullptr);
      }
    };
    lanes_.when(target_.is_exclusive(Op::Scatter), [&] { apply(true); }, [&] { apply(false); }, Lanes::Odds::Likely);
    return;
  }
  const LaneMemory memory(lanes_, at, lanes_.memory_type(type), std::ssize(run), mask);
  const auto* step = llvm::dyn_cast<llvm::ConstantInt>(at.step);
  const bool adjacent = may_regroup && !at.varying && step && step->getSExtValue() == std::ssize(run) * size_of(type);
  if (is_vector && !adjacent)
    values_.note(Remark::Kind::Scatter, node, "lanes may update the same element, so they take turns");
  llvm::Type* result_type = is_vector ? lanes_.vector_of(lanes_.memory_type(type)) : lanes_.memory_type(type);
  Value* results = wanted ? lanes_.stack_slot(result_type) : nullptr;
  if (wanted) lanes_.store(llvm::Constant::getNullValue(result_type), results);

  const auto update_all = [&](bool plainly) {
    const auto update = [&](Value* lane, Value* address, Value* row) {
      Value* old = plainly ? update_plainly(node, address, row) : update_atomically(node, address, row, lane);
      if (wanted) lanes_.store(old, is_vector ? ir_.CreateGEP(old->getType(), results, lane) : results);
    };
    if (adjacent && plainly) {
      LlvmValues updated = memory.load();
      const LlvmValues terms = stored_vectors(run);
      for (size_t i = 0; i < run.size(); ++i) updated[i] = combine_in_memory_form(node, updated[i], terms[i]);
      memory.store(updated);
    } else if (is_vector) {
      memory.for_each_row(stored_vectors(run), plainly ? 4 : 1, plainly, update);
    } else {
      update(nullptr, ir_.CreatePtrAdd(at.base, at.offset), to_memory(values_.held(f_.stored_value(node)), type));
    }
  };
  Value* exclusive = f_[node].op == Op::CompareSwap ? ir_.getFalse() : target_.is_exclusive(f_[node].op);
  lanes_.when(
      exclusive, [&] { update_all(true); }, [&] { update_all(false); },
      f_[node].op == Op::Scatter ? Lanes::Odds::Likely : Lanes::Odds::Even);
  if (wanted) values_.set_plain(node, from_memory(lanes_.load(result_type, results), type));
}

void AccessEmitter::emit_reduce(ir::Value node, Value* mask) {
  Value* value = values_.plain(f_.stored_value(node), lanes_.count > 1);
  if (mask)
    value =
        lanes_.blend(mask, value, lanes_.splat(lanes_.constant(identity_of(f_[node].combine, f_.array_of(node).type))));
  target_.reduce(node, value);
}

}  // namespace qd::codegen
