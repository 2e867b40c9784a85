#pragma once

#include "quadrants/codegen/llvm/lanes.h"

namespace qd::codegen {

// What a store that bypasses the cache must be aligned to.
inline constexpr int kStreamAlignment = 16;

// Where each lane's run of adjacent components starts: base + offset + lane * step + varying[lane], in bytes.
struct LaneAddress {
  llvm::Value* base;
  llvm::Value* offset;
  llvm::Value* step;
  llvm::Value* varying = nullptr;
  bool small = true;               // offsets from the base fit an i32
  bool may_be_dense = false;       // worth testing at run time whether the lanes' runs are adjacent
  bool is_lane_private = false;    // lanes that are off may be read, and written back
  llvm::Value* streams = nullptr;  // an i1: whole vectors are stored past the cache

  bool is_uniform() const {
    const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(step);
    return !varying && constant && constant->isZero();
  }
};

// Moves vectors of components between lanes and memory.
//
// Adjacent runs take wide accesses and shuffles. Otherwise each lane moves a row of up to four components at once, and
// the rows are transposed. Some lane must be on: that makes the base a safe address for those that are off.
class LaneMemory {
 public:
  LaneMemory(const Lanes& lanes, LaneAddress address, llvm::Type* element, int components, llvm::Value* mask);

  LlvmValues load() const;
  void store(const LlvmValues& components) const;
  // Why those two may have to take the lanes one by one. Empty if they never do.
  std::string_view irregularity() const;

  // Calls `visit` with each active lane's address and row of `components`, for rows of at most `row_size`, which is 1
  // or 4. A row of one is a scalar.
  using RowVisitor = llvm::function_ref<void(llvm::Value* lane, llvm::Value* address, llvm::Value* row)>;
  void for_each_row(const LlvmValues& components, int row_size, bool unrolled, RowVisitor visit) const;

 private:
  struct Density {
    llvm::Value* holds;  // an i1
    llvm::Value* start;
  };

  Density density() const;
  // The lanes' offsets leave the uniform part to the origin, so that accesses which differ only in that share them.
  llvm::Value* origin() const { return ir_.CreatePtrAdd(at_.base, at_.offset); }
  llvm::Value* lane_offsets() const;
  // Gives a function from a lane to its address. With `safe`, lanes that are off get the base.
  std::function<llvm::Value*(llvm::Value*)> lane_addresses(bool safe) const;
  llvm::Value* spill(llvm::Value* vector) const;
  llvm::Type* row_type(int size) const;
  LlvmValues transpose(llvm::ArrayRef<llvm::Value*> vectors) const;
  void prefetch() const;
  LlvmValues load_dense(llvm::Value* start) const;
  LlvmValues load_rows() const;
  void store_block(llvm::Value* block, llvm::Value* start) const;
  void store_dense(llvm::Value* start, const LlvmValues& components) const;
  void store_rows(const LlvmValues& components) const;

  const Lanes& lanes_;
  llvm::IRBuilder<>& ir_;
  LaneAddress at_;
  llvm::Type* element_;
  int64_t size_;
  int components_;
  llvm::Value* mask_;
};

}  // namespace qd::codegen
