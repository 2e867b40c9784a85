#pragma once

#include <vector>

#include "quadrants/api/runtime.h"
#include "quadrants/runtime/array_binder.h"
#include "quadrants/runtime/device.h"

namespace qd {

using runtime::ArrayView;

// An array that we own: what lies under both fields and ndarrays.
struct Storage {
  // `order` lists the axes from the slowest in memory to the fastest.
  Storage(std::shared_ptr<Runtime> runtime, Type type, std::vector<int64_t> extents, size_t element_rank,
          const std::vector<size_t>& order);

  ArrayView view() const { return {buffer.get(), extents.data(), strides.data()}; }
  runtime::Device& device() const { return runtime->device(); }

  std::shared_ptr<Runtime> runtime;
  Type type;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;
  size_t element_rank;
  int64_t bytes;
  runtime::Buffer buffer;
};

}  // namespace qd
