// Copies between an array of any strides and packed, row-major host memory.
#pragma once

#include "quadrants/runtime/array_binder.h"
#include "quadrants/runtime/device.h"

namespace qd::runtime {

struct StridedArray {
  Device* gpu;  // or null for host memory
  std::byte* data;
  Type type;
  std::span<const int64_t> extents;
  std::span<const int64_t> strides;  // in bytes
};

std::vector<int64_t> packed_strides(Type type, std::span<const int64_t> extents);

void read_packed(const StridedArray& from, std::byte* to);
// Leaves what lies between the elements as it was.
void write_packed(const StridedArray& to, const std::byte* from);

}  // namespace qd::runtime
