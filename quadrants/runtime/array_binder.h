#pragma once

#include <cstddef>
#include <span>

#include "quadrants/core/artifact/signature.h"

namespace qd::runtime {

// Memory as an array argument sees it. The rank is the parameter's.
struct ArrayView {
  std::byte* data = nullptr;
  const int64_t* extents = nullptr;
  const int64_t* strides = nullptr;  // in bytes
  bool writable = true;
};

class ArrayBinder {
 public:
  explicit ArrayBinder(const Signature& signature);

  // Writes each array to its argument slots and describes it. Throws an ArgumentError for one that cannot be passed.
  void bind(std::span<const ArrayView> views, std::span<uint64_t> slots, std::span<Layout> layouts) const;

 private:
  void join(size_t a, size_t b, std::span<const ArrayView> views, std::span<Layout> layouts) const;

  std::vector<Signature::Array> parameters_;
  std::vector<std::pair<uint16_t, uint16_t>> conflicts_;  // the pairs whose overlap would matter
};

}  // namespace qd::runtime
