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
  bool on_host = false;         // as opposed to wherever the kernel's device keeps its memory
  bool any_row_length = false;  // short rows get no variant of their own
};

struct MemorySpan {
  const std::byte* begin;
  const std::byte* end;

  int64_t size() const { return end - begin; }
};

// From the lowest element to the end of the highest, of an array that is not empty.
MemorySpan span_of(const Signature::Array& array, const ArrayView& view);

class ArrayBinder {
 public:
  explicit ArrayBinder(const Signature& signature);

  // Writes each array to its argument slots and describes it. Throws an ArgumentError for one that cannot be passed.
  void bind(std::span<const ArrayView> views, std::span<uint64_t> slots, std::span<Layout> layouts) const;
  // Adds what only a GPU gains from.
  static void note_alignment(std::span<const ArrayView> views, std::span<Layout> layouts);

 private:
  void join(size_t a, size_t b, std::span<const ArrayView> views, std::span<Layout> layouts) const;

  std::vector<Signature::Array> parameters_;
  std::vector<uint16_t> suspects_;  // those whose overlap with some other would matter
};

}  // namespace qd::runtime
