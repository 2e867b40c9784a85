#include "quadrants/runtime/array_binder.h"

#include <alloca.h>
#include <fmt/format.h>

#include <algorithm>

#include "quadrants/core/artifact/abi.h"
#include "quadrants/runtime/errors.h"

namespace qd::runtime {
namespace {

constexpr int64_t kMaxShortRow = 4;

using Span = MemorySpan;

// The span that is left when each stride that is a multiple of `period` is taken out. No period takes out none.
Span span_within(int64_t period, const Signature::Array& array, const ArrayView& view) {
  Span span{view.data, view.data + size_of(array.type)};
  for (size_t axis = 0; axis < array.rank; ++axis) {
    const int64_t stride = view.strides[axis];
    if (period == 0 || stride % period != 0) (stride < 0 ? span.begin : span.end) += (view.extents[axis] - 1) * stride;
  }
  return span;
}

// As different columns of one table do.
bool interleave(const Signature::Array& first, const ArrayView& a, const Signature::Array& second, const ArrayView& b) {
  return std::any_of(a.strides, a.strides + first.rank, [&](int64_t stride) {
    const int64_t period = std::abs(stride);
    if (period == 0) return false;
    const Span one = span_within(period, first, a);
    const Span other = span_within(period, second, b);
    const int64_t gap = ((other.begin - one.begin) % period + period) % period;
    return gap >= one.size() && period - gap >= other.size();
  });
}

bool overlap_matters(const Signature::Array& a, const Signature::Array& b) {
  return a.accessed && b.accessed && (a.written || b.written) && !(a.is_field && b.is_field);
}

Span bind_one(const Signature::Array& array, const ArrayView& view, std::span<uint64_t> slots, Layout& layout) {
  const size_t rank = array.rank;
  const int64_t item = size_of(array.type);
  if (array.written && !view.writable) {
    throw ArgumentError(fmt::format("the kernel writes to '{}', but that array is read-only", array.name));
  }
  slots[array.slot] = reinterpret_cast<uint64_t>(view.data);
  const Span span = span_within(0, array, view);
  int64_t packed = item;
  bool rows_are_packed = false;
  for (size_t axis = rank; axis-- > 0;) {
    const int64_t extent = view.extents[axis];
    const int64_t stride = view.strides[axis];
    if (array.fixed) continue;
    if (extent > INT32_MAX) {
      throw ArgumentError(
          fmt::format("axis {} of '{}' has {} elements, and indices are i32", axis, array.name, extent));
    }
    slots[abi::extent_slot(array.slot, axis)] = extent;
    slots[abi::stride_slot(array.slot, rank, axis)] = stride;
    const bool is_packed = stride == packed || extent <= 1;
    if (rank - axis <= array.element_rank + 1) layout.unit_stride &= is_packed;
    if (rank - axis == 2) rows_are_packed = is_packed;
    layout.shifted |= array.written && stride == 0 && extent > 1;
    packed *= extent;
  }
  if (packed == 0) {
    layout.shifted = false;
    return {};
  }
  layout.small = span.end - span.begin <= kSmallBytes;
  layout.shifted |= array.written && span.end - span.begin < packed;
  if (rows_are_packed && !view.any_row_length && layout.unit_stride && array.element_rank == 0 &&
      view.extents[rank - 1] <= kMaxShortRow) {
    layout.short_row = view.extents[rank - 1];
  }
  return span;
}

}  // namespace

MemorySpan span_of(const Signature::Array& array, const ArrayView& view) { return span_within(0, array, view); }

void ArrayBinder::note_alignment(std::span<const ArrayView> views, std::span<Layout> layouts) {
  for (size_t i = 0; i < views.size(); ++i) layouts[i].aligned = reinterpret_cast<uintptr_t>(views[i].data) % 16 == 0;
}

ArrayBinder::ArrayBinder(const Signature& signature) : parameters_(signature.arrays) {
  if (parameters_.size() > UINT16_MAX)
    throw ArgumentError(fmt::format("a kernel can use at most {} arrays", UINT16_MAX));
  for (const Signature::Array& array : parameters_) {
    const auto matters = [&](const Signature::Array& other) {
      return &other != &array && overlap_matters(array, other);
    };
    if (std::ranges::any_of(parameters_, matters)) suspects_.push_back(&array - parameters_.data());
  }
}

void ArrayBinder::join(size_t a, size_t b, std::span<const ArrayView> views, std::span<Layout> layouts) const {
  const Signature::Array& first = parameters_[a];
  const Signature::Array& second = parameters_[b];
  const bool identical = views[a].data == views[b].data && first.type == second.type && first.rank == second.rank &&
                         std::equal(views[a].extents, views[a].extents + first.rank, views[b].extents) &&
                         std::equal(views[a].strides, views[a].strides + first.rank, views[b].strides);
  const bool shifted = !identical || layouts[a].shifted || layouts[b].shifted;
  const auto [kept, merged] = std::minmax({layouts[a].alias_of, layouts[b].alias_of});
  for (Layout& layout : layouts) {
    if (layout.alias_of != kept && layout.alias_of != merged) continue;
    layout.alias_of = kept;
    layout.shifted = shifted;
  }
}

void ArrayBinder::bind(std::span<const ArrayView> views, std::span<uint64_t> slots, std::span<Layout> layouts) const {
  auto* spans = static_cast<Span*>(alloca(parameters_.size() * sizeof(Span)));
  for (size_t i = 0; i < parameters_.size(); ++i) {
    layouts[i] = {.alias_of = static_cast<uint16_t>(i)};
    spans[i] = bind_one(parameters_[i], views[i], slots, layouts[i]);
  }
  // In order of address, an array can meet only those that follow it closely. Testing all pairs of a hundred arrays
  // would cost more than the rest of the launch.
  struct Start {
    const std::byte* address;
    size_t array;
  };
  const std::span starts(static_cast<Start*>(alloca(suspects_.size() * sizeof(Start))), suspects_.size());
  std::ranges::transform(suspects_, starts.begin(), [&](size_t array) { return Start{spans[array].begin, array}; });
  std::ranges::sort(starts, {}, &Start::address);
  for (auto lower = starts.begin(); lower != starts.end(); ++lower) {
    for (auto upper = lower + 1; upper != starts.end() && upper->address < spans[lower->array].end; ++upper) {
      const auto [a, b] = std::minmax(lower->array, upper->array);
      if (overlap_matters(parameters_[a], parameters_[b]) &&
          !interleave(parameters_[a], views[a], parameters_[b], views[b])) {
        join(a, b, views, layouts);
      }
    }
  }
}

}  // namespace qd::runtime
