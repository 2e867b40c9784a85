#pragma once

#include <functional>

#include "quadrants/core/artifact/cpu_level.h"
#include "quadrants/runtime/array_binder.h"
#include "quadrants/runtime/matrix.h"

namespace qd::runtime {

// Matrix products for a batch. No more than a tile of the result need ever be in memory.
struct Gemm {
  // The last two axes are the matrix, and the others are the same in both operands.
  struct Operand {
    ArrayView view;
    Type type;
  };

  // Of the first product in the batch.
  Matrix matrix(const Operand& operand) const {
    const ArrayView& view = operand.view;
    return {view.data,
            operand.type,
            view.extents[rank - 2],
            view.extents[rank - 1],
            view.strides[rank - 2],
            view.strides[rank - 1]};
  }

  Operand left;
  Operand right;
  size_t rank;
  Type type;  // of the sums: f32 or f64
  // Takes each tile of sums once, with the indices of its first. It may change them. Only the call that
  // `is_on_caller` may use the host.
  std::function<void(const ArrayView& sums, const int64_t* origin, bool is_on_caller)> finish;
  const CpuLevel* level = nullptr;  // for the CPU
};

}  // namespace qd::runtime
