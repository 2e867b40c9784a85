#pragma once

#include <cstddef>
#include <cstdint>

#include "quadrants/core/types.h"

namespace qd::runtime {

// Floats of any type and alignment, as a matrix product reads them.
struct Matrix {
  const std::byte* data;
  Type type;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;  // in bytes
  int64_t column_stride;

  Matrix transposed() const { return {data, type, columns, rows, column_stride, row_stride}; }
  Matrix part(int64_t row, int64_t column, int64_t row_count, int64_t column_count) const {
    return {data + row * row_stride + column * column_stride, type, row_count, column_count, row_stride, column_stride};
  }
};

}  // namespace qd::runtime
