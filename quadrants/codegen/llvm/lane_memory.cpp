#include "quadrants/codegen/llvm/lane_memory.h"

#include <llvm/Analysis/VectorUtils.h>

namespace qd::codegen {

using llvm::Value;

namespace {

constexpr int kRow = 4;
constexpr int64_t kPage = 4096;
const llvm::Align kUnaligned(1);

}  // namespace

LaneMemory::LaneMemory(const Lanes& lanes, LaneAddress address, llvm::Type* element, int components, Value* mask)
    : lanes_(lanes),
      ir_(lanes.ir),
      at_(address),
      element_(element),
      size_(element->getScalarSizeInBits() / 8),
      components_(components),
      mask_(mask) {}

Value* LaneMemory::lane_offsets() const {
  llvm::Type* type = at_.small ? ir_.getInt32Ty() : ir_.getInt64Ty();
  Value* linear =
      ir_.CreateMul(lanes_.ramp(llvm::ConstantInt::get(type, 0), 1), lanes_.splat(ir_.CreateTrunc(at_.step, type)));
  return at_.varying ? ir_.CreateAdd(at_.varying, linear) : linear;
}

LaneMemory::Density LaneMemory::density() const {
  const int64_t run = size_ * components_;
  const bool known = !at_.varying && llvm::isa<llvm::Constant>(at_.step);
  if (components_ > kRow || !(known || at_.may_be_dense)) return {ir_.getFalse(), nullptr};
  if (!at_.varying) return {ir_.CreateICmpEQ(at_.step, ir_.getInt64(run)), origin()};
  Value* offsets = lane_offsets();
  Value* first = ir_.CreateExtractElement(offsets, uint64_t{0});
  Value* strays = lanes_.both(mask_, lanes_.to_mask(ir_.CreateICmpNE(offsets, lanes_.ramp(first, run))));
  return {ir_.CreateNot(lanes_.any(strays)), ir_.CreatePtrAdd(origin(), first)};
}

std::string_view LaneMemory::irregularity() const {
  if (components_ > kRow) return "an element has more than four components, so each lane moves its own in rows";
  if (at_.may_be_dense) return "only where a test at run time finds that the lanes are not adjacent in memory";
  if (at_.varying) return "the index is computed separately in each lane";
  const auto* step = llvm::dyn_cast<llvm::ConstantInt>(at_.step);
  if (step && step->getSExtValue() == size_ * components_) return {};
  return "neighbouring iterations are not adjacent in memory";
}

// Reading lanes back from the stack takes fewer instructions than extracting them.
Value* LaneMemory::spill(Value* vector) const {
  Value* slot = lanes_.stack_slot(vector->getType());
  lanes_.store(vector, slot);
  return slot;
}

std::function<Value*(Value*)> LaneMemory::lane_addresses(bool safe) const {
  if (!at_.varying && !(safe && mask_)) {
    Value* first = origin();
    return [this, first](Value* lane) { return ir_.CreatePtrAdd(first, ir_.CreateMul(lane, at_.step)); };
  }
  Value* offsets = lane_offsets();
  llvm::Type* type = offsets->getType()->getScalarType();
  Value* from = origin();
  if (safe && mask_) {
    offsets = ir_.CreateAdd(offsets, lanes_.splat(ir_.CreateTrunc(at_.offset, type)));
    offsets = lanes_.blend(mask_, offsets, llvm::Constant::getNullValue(offsets->getType()));
    from = at_.base;
  }
  return [this, from, type, slot = spill(offsets)](Value* lane) {
    return ir_.CreatePtrAdd(from, lanes_.load(type, ir_.CreateGEP(type, slot, lane)));
  };
}

llvm::Type* LaneMemory::row_type(int size) const {
  return size == 1 ? element_ : llvm::FixedVectorType::get(element_, size);
}

// Transposes each 4x4 block of four vectors, with shuffles that stay inside a block. Missing vectors are poison.
LlvmValues LaneMemory::transpose(llvm::ArrayRef<Value*> vectors) const {
  const auto shuffle = [&](Value* a, Value* b, std::array<int, kRow> pattern) {
    llvm::SmallVector<int, 16> indices;
    for (int lane = 0; lane < lanes_.count; ++lane) {
      const int pick = pattern[lane % kRow];
      indices.push_back(pick / kRow * lanes_.count + lane / kRow * kRow + pick % kRow);
    }
    return ir_.CreateShuffleVector(a, b, indices);
  };
  LlvmValues in(vectors);
  in.resize(kRow, llvm::PoisonValue::get(vectors[0]->getType()));
  LlvmValues out;
  for (const std::array<int, kRow>& half : {std::array{0, 4, 1, 5}, std::array{2, 6, 3, 7}}) {
    Value* top = shuffle(in[0], in[1], half);
    Value* bottom = shuffle(in[2], in[3], half);
    out.append({shuffle(top, bottom, {0, 1, 4, 5}), shuffle(top, bottom, {2, 3, 6, 7})});
  }
  return out;
}

LlvmValues LaneMemory::load_dense(Value* start) const {
  llvm::Type* type = lanes_.vector_of(element_);
  LlvmValues parts;
  for (int i = 0; i < components_; ++i) {
    Value* address = lanes_.advance(start, i * size_ * lanes_.count);
    if (!mask_ || at_.is_lane_private) {
      parts.push_back(lanes_.load(type, address));
      continue;
    }
    const auto owners = llvm::createReplicatedMask(components_, lanes_.count);
    Value* mask = ir_.CreateShuffleVector(
        mask_, llvm::ArrayRef(owners).slice(static_cast<size_t>(i) * lanes_.count, lanes_.count));
    parts.push_back(
        ir_.CreateMaskedLoad(type, address, kUnaligned, lanes_.to_bits(mask), llvm::Constant::getNullValue(type)));
  }
  Value* block = lanes_.concat(parts);
  if (components_ == 1) return {block};
  LlvmValues components;
  for (int i = 0; i < components_; ++i) {
    components.push_back(ir_.CreateShuffleVector(block, llvm::createStrideMask(i, components_, lanes_.count)));
  }
  return components;
}

LlvmValues LaneMemory::load_rows() const {
  llvm::Type* vector = lanes_.vector_of(element_);
  if (components_ == 1 && size_ >= 4 && lanes_.can.gather && (at_.varying || mask_)) {
    return {ir_.CreateMaskedGather(vector, ir_.CreatePtrAdd(origin(), lane_offsets()), kUnaligned,
                                   mask_ ? lanes_.to_bits(mask_) : nullptr, llvm::Constant::getNullValue(vector))};
  }
  const auto address_of = lane_addresses(true);
  LlvmValues addresses;
  for (int lane = 0; lane < lanes_.count; ++lane) addresses.push_back(address_of(ir_.getInt64(lane)));
  if (components_ == 1) {
    Value* result = llvm::PoisonValue::get(vector);
    for (int lane = 0; lane < lanes_.count; ++lane) {
      result = ir_.CreateInsertElement(result, lanes_.load(element_, addresses[lane]), lane);
    }
    return {result};
  }
  LlvmValues components(components_);
  const int size = std::min(components_, kRow);
  for (int next = 0; next < components_; next += kRow) {
    const int first = std::min(next, components_ - size);  // the last row may overlap the one before
    std::array<LlvmValues, kRow> rows;
    for (int lane = 0; lane < lanes_.count; ++lane) {
      rows[lane % kRow].push_back(lanes_.slice(lanes_.load(row_type(size), addresses[lane], first * size_), 0, kRow));
    }
    const LlvmValues columns =
        transpose({lanes_.concat(rows[0]), lanes_.concat(rows[1]), lanes_.concat(rows[2]), lanes_.concat(rows[3])});
    for (int i = next; i < first + size; ++i) components[i] = columns[i - first];
  }
  return components;
}

// A vector of wide elements takes so many instructions that the processor looks too few lines ahead by itself.
void LaneMemory::prefetch() const {
  constexpr int64_t kLine = 64;
  constexpr int64_t kAhead = 2048;
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(at_.step);
  const int64_t step = constant && !at_.varying && !mask_ && !at_.is_lane_private ? constant->getSExtValue() : 0;
  if (step < kLine / 4 || step > kLine) return;
  for (int64_t offset = 0; offset < step * lanes_.count; offset += kLine) {
    ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
                        {lanes_.advance(origin(), kAhead + offset), ir_.getInt32(0), ir_.getInt32(3), ir_.getInt32(1)});
  }
}

LlvmValues LaneMemory::load() const {
  Density dense = density();
  prefetch();
  // Narrow elements have no masked load, but the rest of a page that one lane reads is safe to read too.
  if (dense.start && mask_ && size_ < 4 && !lanes_.can.mask_registers && !at_.is_lane_private) {
    Value* in_page = ir_.CreateAnd(ir_.CreatePtrToInt(dense.start, ir_.getInt64Ty()), kPage - 1);
    Value* is_safe = ir_.CreateICmpULE(in_page, ir_.getInt64(kPage - size_ * components_ * lanes_.count));
    if (dense.holds != ir_.getFalse()) dense.holds = ir_.CreateAnd(dense.holds, is_safe);
    const LaneMemory unmasked(lanes_, at_, element_, components_, nullptr);
    return lanes_.choose(
        dense.holds, [&] { return unmasked.load_dense(dense.start); }, [&] { return load_rows(); },
        Lanes::Odds::Likely);
  }
  return lanes_.choose(
      dense.holds, [&] { return load_dense(dense.start); }, [&] { return load_rows(); }, Lanes::Odds::Likely);
}

void LaneMemory::for_each_row(const LlvmValues& components, int row_size, bool unrolled, RowVisitor visit) const {
  struct Rows {
    Value* data;  // a scalar for all lanes, a vector, or where one was spilled
    int first;
    int size;
  };
  unrolled &= !mask_;
  llvm::SmallVector<Rows, 4> groups;
  for (int first = 0; first < components_; first += row_size) {
    const int size = std::min(row_size, components_ - first);
    if (size == 1) {
      Value* same = llvm::getSplatValue(components[first]);
      groups.push_back({same ? same : spill(components[first]), first, size});
    } else {
      Value* rows = lanes_.concat(transpose(llvm::ArrayRef(components).slice(first, size)));
      groups.push_back({unrolled ? rows : spill(rows), first, size});
    }
  }
  const auto address_of = lane_addresses(false);
  lanes_.for_each_lane(mask_ || unrolled ? mask_ : lanes_.every_lane(), [&](Value* lane) {
    Value* address = address_of(lane);
    // After transposing, vector (lane % 4) has the lane's row in block (lane / 4).
    Value* row_start = ir_.CreateAdd(ir_.CreateMul(ir_.CreateAnd(lane, kRow - 1), ir_.getInt64(lanes_.count)),
                                     ir_.CreateAnd(lane, ~uint64_t{kRow - 1}));
    for (const auto& [data, first, size] : groups) {
      Value* row = data;
      if (data->getType()->isVectorTy()) {
        row = lanes_.slice(data, static_cast<int>(llvm::cast<llvm::ConstantInt>(row_start)->getSExtValue()), size);
      } else if (data->getType()->isPointerTy()) {
        row = lanes_.load(row_type(size == 1 ? 1 : kRow), ir_.CreateGEP(element_, data, size == 1 ? lane : row_start));
        if (size > 1) row = lanes_.slice(row, 0, size);
      }
      visit(lane, lanes_.advance(address, first * size_), row);
    }
  });
}

void LaneMemory::store_rows(const LlvmValues& components) const {
  for_each_row(components, kRow, true, [&](Value*, Value* address, Value* row) { lanes_.store(row, address); });
}

void LaneMemory::store_block(Value* block, Value* start) const {
  const auto cached = [&] { lanes_.store(block, start); };
  if (!at_.streams || mask_ || size_ * lanes_.count % kStreamAlignment != 0) return cached();
  const auto streamed = [&] {
    ir_.CreateAlignedStore(block, start, llvm::Align(kStreamAlignment))
        ->setMetadata(llvm::LLVMContext::MD_nontemporal,
                      llvm::MDNode::get(ir_.getContext(), llvm::ConstantAsMetadata::get(ir_.getInt32(1))));
  };
  // One test decides: where nothing streams, every bit of the address counts against it.
  Value* forbidden = ir_.CreateSelect(at_.streams, ir_.getInt64(kStreamAlignment - 1), ir_.getInt64(-1));
  lanes_.when(ir_.CreateIsNull(ir_.CreateAnd(ir_.CreatePtrToInt(start, ir_.getInt64Ty()), forbidden)), streamed,
              cached);
}

void LaneMemory::store_dense(Value* start, const LlvmValues& components) const {
  const auto whole = [&] {
    Value* block = lanes_.concat(components);
    if (components_ > 1) block = ir_.CreateShuffleVector(block, llvm::createInterleaveMask(lanes_.count, components_));
    if (mask_ && at_.is_lane_private) block = lanes_.blend(mask_, block, lanes_.load(block->getType(), start));
    store_block(block, start);
  };
  const auto masked = [&] { ir_.CreateMaskedStore(components[0], start, kUnaligned, lanes_.to_bits(mask_)); };
  if (!mask_ || at_.is_lane_private) {
    whole();
  } else if (components_ == 1 && lanes_.can.mask_registers) {
    masked();
  } else {
    // AVX2's masked store is slow on some processors, and masks are often full.
    lanes_.when(lanes_.all(mask_), whole,
                [&] { components_ == 1 && size_ >= 4 && lanes_.can.gather ? masked() : store_rows(components); });
  }
}

void LaneMemory::store(const LlvmValues& components) const {
  const Density dense = density();
  lanes_.when(
      dense.holds, [&] { store_dense(dense.start, components); }, [&] { store_rows(components); }, Lanes::Odds::Likely);
}

}  // namespace qd::codegen
