#include "quadrants/runtime/staging.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "quadrants/runtime/errors.h"

namespace qd::runtime {
namespace {

using Parameter = Signature::Array;

constexpr int64_t kAlignment = 16;

// Saturates, because an array of zero strides can have any number of elements.
int64_t packed_bytes(const Parameter& array, const ArrayView& view) {
  double bytes = static_cast<double>(size_of(array.type));
  for (const int64_t extent : std::span(view.extents, array.rank)) bytes *= static_cast<double>(extent);
  return static_cast<int64_t>(std::min(bytes, 0x1p62));
}

bool is_aligned(const Parameter& array, const ArrayView& view) {
  auto bits = reinterpret_cast<uintptr_t>(view.data);
  for (size_t axis = 0; axis < array.rank; ++axis) bits |= view.extents[axis] > 1 ? view.strides[axis] : 0;
  return bits % size_of(array.type) == 0;
}

// Whether the elements fill their span, each once.
bool is_solid(const Parameter& array, const ArrayView& view) {
  std::multimap<int64_t, int64_t> extents_by_stride;
  for (size_t axis = 0; axis < array.rank; ++axis)
    extents_by_stride.emplace(std::abs(view.strides[axis]), view.extents[axis]);
  int64_t filled = size_of(array.type);
  for (const auto& [stride, extent] : extents_by_stride) {
    if (extent > 1 && stride != filled) return false;
    filled *= extent;
  }
  return true;
}

void copy_elements(const Parameter& array, ArrayView to, ArrayView from, size_t axis = 0) {
  const int64_t item = size_of(array.type);
  if (axis == array.rank || (axis + 1 == array.rank && to.strides[axis] == item && from.strides[axis] == item)) {
    std::memcpy(to.data, from.data, axis == array.rank ? item : item * to.extents[axis]);
    return;
  }
  for (int64_t i = 0; i < to.extents[axis]; ++i, to.data += to.strides[axis], from.data += from.strides[axis]) {
    copy_elements(array, to, from, axis + 1);
  }
}

}  // namespace

Staging::Staging(Device& device, const Signature& signature, std::span<const ArrayView> views,
                 std::span<const Layout> layouts)
    : device_(device), arrays_(signature.arrays), originals_(views), staged_(views.begin(), views.end()) {
  std::map<size_t, std::vector<size_t>> overlapping;
  for (size_t i = 0; i < views.size(); ++i) {
    if (views[i].on_host && arrays_[i].accessed && packed_bytes(arrays_[i], views[i]) != 0)
      overlapping[layouts[i].alias_of].push_back(i);
  }
  for (const auto& [first, members] : overlapping) {
    const Parameter& array = arrays_[first];
    const bool is_compact =
        span_of(array, views[first]).size() <= packed_bytes(array, views[first]) && is_aligned(array, views[first]);
    if (layouts[first].shifted || is_compact) {
      mirror(members);
      continue;
    }
    // Arrays that overlap with no shift are all the same view.
    pack(first);
    for (const size_t i : members) staged_[i] = staged_[first];
  }
}

void Staging::pack(size_t index) {
  const Parameter& array = arrays_[index];
  ArrayView& view = staged_[index];
  std::vector<int64_t>& strides = packed_strides_.emplace_back(array.rank);
  int64_t bytes = size_of(array.type);
  for (size_t axis = array.rank; axis-- > 0; bytes *= view.extents[axis]) strides[axis] = bytes;
  std::byte* data = buffers_.emplace_back(device_.allocate(bytes, Contents::Unspecified)).get();

  std::vector<std::byte> packed(bytes);
  view = {packed.data(), view.extents, strides.data()};
  copy_elements(array, view, originals_[index]);
  device_.copy(data, packed.data(), bytes, Direction::ToDevice);
  view.data = data;
}

// Copies all the memory from the first element to the last.
void Staging::mirror(std::span<const size_t> members) {
  MemorySpan whole = span_of(arrays_[members[0]], originals_[members[0]]);
  for (const size_t i : members) {
    const MemorySpan own = span_of(arrays_[i], originals_[i]);
    whole = {std::min(whole.begin, own.begin), std::max(whole.end, own.end)};
  }
  std::byte* start = buffers_.emplace_back(device_.allocate(whole.size() + kAlignment, Contents::Unspecified)).get();
  // If any placement aligns them all, this one does.
  const size_t widest = std::ranges::max(members, {}, [&](size_t i) { return size_of(arrays_[i].type); });
  start += (whole.begin - originals_[widest].data) & (kAlignment - 1);
  for (const size_t i : members) {
    staged_[i].data = start + (originals_[i].data - whole.begin);
    staged_[i].on_host = false;
    if (is_aligned(arrays_[i], staged_[i])) continue;
    throw ArgumentError(
        fmt::format("'{}' overlaps an array at an unaligned distance, which a GPU cannot reproduce", arrays_[i].name));
  }
  device_.copy(start, whole.begin, whole.size(), Direction::ToDevice);
}

void Staging::copy_back() const {
  for (size_t i = 0; i < staged_.size(); ++i) {
    const Parameter& array = arrays_[i];
    const ArrayView& original = originals_[i];
    if (!array.written || original.on_host == staged_[i].on_host) continue;
    const MemorySpan span = span_of(array, staged_[i]);
    const int64_t start = staged_[i].data - span.begin;
    if (staged_[i].strides == original.strides && is_solid(array, original)) {
      device_.copy(original.data - start, span.begin, span.size(), Direction::ToHost);
      continue;
    }
    std::vector<std::byte> fetched(span.size());
    device_.copy(fetched.data(), span.begin, span.size(), Direction::ToHost);
    copy_elements(array, original, {fetched.data() + start, original.extents, staged_[i].strides});
  }
}

}  // namespace qd::runtime
