#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace qd::runtime {

struct CopyAxis {
  int64_t extent;
  int64_t to;    // strides, in bytes
  int64_t from;  // zero repeats the source
};

// Copies items of `item` bytes between two layouts in host memory, which must not overlap, on up to `threads` threads.
void strided_copy(std::byte* to, const std::byte* from, std::vector<CopyAxis> axes, int64_t item, int threads);

}  // namespace qd::runtime
