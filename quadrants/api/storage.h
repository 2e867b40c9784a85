#pragma once

#include <vector>

#include "quadrants/runtime/device.h"

namespace qd {

// Memory as an array argument sees it. The rank is the parameter's.
struct ArrayView {
  std::byte* data = nullptr;
  const int64_t* extents = nullptr;
  const int64_t* strides = nullptr;  // in bytes
  bool writable = true;
};

// An array that we own: what lies under both fields and ndarrays.
struct Storage {
  // `order` lists the axes from the slowest in memory to the fastest.
  Storage(runtime::Device& device, Type type, std::vector<int64_t> extents, size_t element_rank,
          std::span<const size_t> order);

  ArrayView view() const { return {buffer.get(), extents.data(), strides.data()}; }

  Type type;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;
  size_t element_rank;
  int64_t bytes;
  runtime::Buffer buffer;
};

}  // namespace qd
