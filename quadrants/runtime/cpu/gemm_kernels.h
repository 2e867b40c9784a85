// The inner loops of a matrix product, for each instruction set.
#pragma once

#include "quadrants/core/artifact/cpu_level.h"
#include "quadrants/runtime/matrix.h"

namespace qd::runtime {

// The most columns of the left operand, and rows of the right, that are packed at once.
inline constexpr int64_t kGemmDepth = 256;
// Between packed rows of the left operand, in elements. The excess keeps them in different cache sets.
inline constexpr int64_t kGemmLeftStride = kGemmDepth + 16;

// Packed operands and sums are of one type, f32 or f64, and start at a multiple of 64 bytes.
struct GemmKernels {
  int64_t rows;     // of the sums that registers hold
  int64_t columns;  // likewise

  // Widens `from` into rows.
  void (*pack_left)(const Matrix& from, std::byte* to);
  // Widens `from` into panels of `columns` columns, the last filled up with zeros.
  void (*pack_right)(const Matrix& from, std::byte* to);
  // Adds to `sums`, or sets them if `is_first`. It touches whole panels of each row.
  void (*multiply)(const std::byte* left, const std::byte* right, int64_t rows, int64_t columns, int64_t depth,
                   std::byte* sums, int64_t sums_stride, bool is_first);
};

const GemmKernels& gemm_kernels(const CpuLevel& level, Type type);

}  // namespace qd::runtime
