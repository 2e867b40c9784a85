#pragma once

#include <mutex>

#include "quadrants/runtime/array_binder.h"
#include "quadrants/runtime/device.h"

namespace qd::runtime {

// Host copies of a launch's arrays that are on a GPU other than the kernel's device. Arrays that overlap there overlap
// in the same way here.
class Fetching {
 public:
  // Downloads those that the kernel uses. `homes` has that GPU for each such array, and null for the rest.
  Fetching(const Signature& signature, std::span<const ArrayView> views, std::span<Device* const> homes);

  // All the arrays, as the kernel is to see them.
  std::span<const ArrayView> views() const { return fetched_; }
  // Writes each array that the kernel writes, from its first element to its last.
  void copy_back() const;

 private:
  // What lies between an array's elements goes back too, so two threads with columns of one table must take turns.
  std::unique_lock<std::recursive_mutex> turn_;
  const std::vector<Signature::Array>& arrays_;
  std::span<const ArrayView> originals_;
  std::span<Device* const> homes_;
  std::vector<ArrayView> fetched_;
  std::vector<size_t> copied_;
  std::vector<Buffer> buffers_;
};

}  // namespace qd::runtime
