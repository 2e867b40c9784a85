#pragma once

#include "quadrants/codegen/llvm/arithmetic.h"

namespace qd::codegen {

// One reduction's partial results within a chunk, one for each lane.
//
// A float sum is kept in f64. Widening every term would halve the speed of a simple sum, so if `in_blocks` is set,
// terms go to a short f32 sum first, and the caller ends a block after a few of them.
class Accumulator {
 public:
  Accumulator(const Lanes& lanes, const Arithmetic& math, Combine combine, Type type, bool in_blocks);

  bool has_blocks() const { return block_.slot != total_.slot; }
  void add(llvm::Value* terms) const;
  void add_in_lane(llvm::Value* term, llvm::Value* lane) const;
  void end_block() const;
  // Of the accumulator type, as it is held in memory.
  llvm::Value* result() const;

 private:
  struct Partial {
    Type type;
    llvm::Value* slot;
  };

  llvm::Value* identities(Type type) const;
  Partial start(Type type) const;
  llvm::Value* read(const Partial& partial) const;
  void add_to(const Partial& partial, llvm::Value* terms, Type type) const;

  const Lanes& lanes_;
  const Arithmetic& math_;
  Combine combine_;
  Type type_;
  Partial total_;
  Partial block_;
};

}  // namespace qd::codegen
