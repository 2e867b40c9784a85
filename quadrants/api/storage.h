#pragma once

#include <vector>

#include "quadrants/api/runtime.h"
#include "quadrants/runtime/array_binder.h"
#include "quadrants/runtime/device.h"

namespace qd {

using runtime::ArrayView;

// An array in memory that we own: what lies under both fields and ndarrays. Several may share one allocation.
struct Storage {
  // `order` lists the axes from the slowest in memory to the fastest.
  Storage(std::shared_ptr<Runtime> runtime, Type type, std::vector<int64_t> extents, size_t element_rank,
          const std::vector<size_t>& order, runtime::Contents contents = runtime::Contents::Zeros);
  // A view that starts `offset` bytes into `whole`, and lies within it.
  Storage(const Storage& whole, int64_t offset, Type type, std::vector<int64_t> extents, std::vector<int64_t> strides,
          size_t element_rank);

  ArrayView view() const { return {buffer.get(), extents.data(), strides.data()}; }
  runtime::Device& device() const { return runtime->device(); }

  std::shared_ptr<Runtime> runtime;
  Type type;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;  // in bytes, and positive
  size_t element_rank;
  int64_t bytes;           // from the first element to the end of the last, with whatever lies in between
  runtime::Buffer buffer;  // points to the first element, and keeps the whole allocation alive
};

}  // namespace qd
