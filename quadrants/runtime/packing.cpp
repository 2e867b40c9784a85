#include "quadrants/runtime/packing.h"

#include <algorithm>

#include "quadrants/runtime/cpu/strided_copy.h"

namespace qd::runtime {
namespace {

void transfer(const StridedArray& array, std::byte* packed, Direction direction) {
  if (std::ranges::count(array.extents, 0) != 0) return;
  const bool reads = direction == Direction::ToHost;
  const std::vector<int64_t> tight = packed_strides(array.type, array.extents);
  const auto copy_on_host = [&](std::byte* first) {
    std::vector<CopyAxis> axes;
    for (size_t axis = 0; axis < tight.size(); ++axis) {
      axes.push_back({array.extents[axis], tight[axis], array.strides[axis]});
      if (!reads) std::swap(axes.back().to, axes.back().from);
    }
    strided_copy(reads ? packed : first, reads ? first : packed, std::move(axes), size_of(array.type), 1);
  };
  if (!array.gpu) return copy_on_host(array.data);

  const MemorySpan span = span_of({.type = array.type, .rank = static_cast<uint32_t>(tight.size())},
                                  {array.data, array.extents.data(), array.strides.data()});
  if (std::ranges::equal(array.strides, tight)) {
    return array.gpu->copy(reads ? packed : array.data, reads ? array.data : packed, span.size(), direction);
  }
  const int64_t start = array.data - span.begin;
  std::vector<std::byte> mirror(span.size());
  array.gpu->copy(mirror.data(), span.begin, mirror.size(), Direction::ToHost);
  copy_on_host(mirror.data() + start);
  if (!reads) array.gpu->copy(array.data - start, mirror.data(), mirror.size(), Direction::ToDevice);
}

}  // namespace

std::vector<int64_t> packed_strides(Type type, std::span<const int64_t> extents) {
  std::vector<int64_t> strides(extents.size(), size_of(type));
  for (size_t axis = extents.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * extents[axis];
  return strides;
}

void read_packed(const StridedArray& from, std::byte* to) { transfer(from, to, Direction::ToHost); }

void write_packed(const StridedArray& to, const std::byte* from) {
  transfer(to, const_cast<std::byte*>(from), Direction::ToDevice);
}

}  // namespace qd::runtime
