#pragma once

#include "quadrants/runtime/array_binder.h"
#include "quadrants/runtime/device.h"

namespace qd::runtime {

// Device copies of a launch's host arrays. Arrays that overlap on the host overlap in the same way there.
class Staging {
 public:
  // Uploads those that the kernel uses. `layouts` are those of `views`.
  Staging(Device& device, const Signature& signature, std::span<const ArrayView> views,
          std::span<const Layout> layouts);

  // All the arrays, as the kernel is to see them.
  std::span<const ArrayView> views() const { return staged_; }
  // Writes the elements of the arrays that the kernel writes, and nothing between them.
  void copy_back() const;

 private:
  void pack(size_t array);
  void mirror(std::span<const size_t> arrays);

  Device& device_;
  const std::vector<Signature::Array>& arrays_;
  std::span<const ArrayView> originals_;
  std::vector<ArrayView> staged_;
  std::vector<std::vector<int64_t>> packed_strides_;
  std::vector<Buffer> buffers_;
};

}  // namespace qd::runtime
