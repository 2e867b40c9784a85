#include "quadrants/api/layout.h"

#include <alloca.h>
#include <fmt/format.h>

#include <algorithm>

#include "quadrants/runtime/errors.h"

namespace qd {
namespace {

constexpr int64_t kMaxShortRow = 4;

// The trailing axes that unit_stride speaks of.
size_t packed_axes(const ir::Array& array) { return std::min<size_t>(array.element_rank + 1, array.rank()); }

}  // namespace

ArrayParameters::ArrayParameters(const ir::Function& function) {
  std::vector<Parameter*> by_id(function.arrays.size());
  for (ir::ArrayId id = 0; id < function.arrays.size(); ++id) {
    const ir::Array& array = function.arrays[id];
    if (array.space == ir::Space::Argument) parameters_.push_back({id, array, array.has_fixed_layout()});
  }
  for (Parameter& parameter : parameters_) by_id[parameter.id] = &parameter;
  for (const ir::Node& node : function.nodes) {
    if (!is_access(node.op) || !by_id[node.imm]) continue;
    by_id[node.imm]->accessed = true;
    by_id[node.imm]->written |= is_write(node.op);
  }
  for (size_t b = 0; b < size(); ++b) {
    for (size_t a = 0; a < b; ++a) {
      const Parameter& first = parameters_[a];
      const Parameter& second = parameters_[b];
      const bool fields = first.array.is_field && second.array.is_field;
      if (first.accessed && second.accessed && (first.written || second.written) && !fields)
        conflicts_.emplace_back(a, b);
    }
  }
}

ArrayParameters::Span ArrayParameters::bind_one(const Parameter& parameter, const ArrayView& view,
                                                std::span<uint64_t> slots, Layout& layout) {
  const ir::Array& array = parameter.array;
  const size_t rank = array.rank();
  const int64_t item = size_of(array.type);
  if (parameter.written && !view.writable) {
    throw ArgumentError(fmt::format("the kernel writes to '{}', but that array is read-only", array.name));
  }
  slots[array.slot] = reinterpret_cast<uint64_t>(view.data);
  Span span{view.data, view.data + item};
  int64_t packed = item;
  bool rows_are_packed = false;
  for (size_t axis = rank; axis-- > 0;) {
    const int64_t extent = view.extents[axis];
    const int64_t stride = view.strides[axis];
    (stride < 0 ? span.begin : span.end) += (extent - 1) * stride;
    if (parameter.fixed) continue;
    if (extent > INT32_MAX) {
      throw ArgumentError(
          fmt::format("axis {} of '{}' has {} elements, and indices are i32", axis, array.name, extent));
    }
    slots[abi::extent_slot(array.slot, axis)] = extent;
    slots[abi::stride_slot(array.slot, rank, axis)] = stride;
    const bool is_packed = stride == packed || extent <= 1;
    if (rank - axis <= packed_axes(array)) layout.unit_stride &= is_packed;
    if (rank - axis == 2) rows_are_packed = is_packed;
    layout.shifted |= parameter.written && stride == 0 && extent > 1;
    packed *= extent;
  }
  if (packed == 0) {
    layout.shifted = false;
    return {};
  }
  layout.small = span.end - span.begin <= INT32_MAX;
  layout.shifted |= parameter.written && span.end - span.begin < packed;
  if (rows_are_packed && layout.unit_stride && array.element_rank == 0 && view.extents[rank - 1] <= kMaxShortRow) {
    layout.short_row = view.extents[rank - 1];
  }
  return span;
}

void ArrayParameters::join(size_t a, size_t b, std::span<const ArrayView> views, std::span<Layout> layouts) const {
  const ir::Array& first = parameters_[a].array;
  const ir::Array& second = parameters_[b].array;
  const bool identical = views[a].data == views[b].data && first.type == second.type && first.rank() == second.rank() &&
                         std::equal(views[a].extents, views[a].extents + first.rank(), views[b].extents) &&
                         std::equal(views[a].strides, views[a].strides + first.rank(), views[b].strides);
  const bool shifted = !identical || layouts[a].shifted || layouts[b].shifted;
  const auto [kept, merged] = std::minmax({layouts[a].alias_of, layouts[b].alias_of});
  for (Layout& layout : layouts) {
    if (layout.alias_of != kept && layout.alias_of != merged) continue;
    layout.alias_of = kept;
    layout.shifted = shifted;
  }
}

void ArrayParameters::bind(std::span<const ArrayView> views, std::span<uint64_t> slots,
                           std::span<Layout> layouts) const {
  auto* spans = static_cast<Span*>(alloca(size() * sizeof(Span)));
  for (size_t i = 0; i < size(); ++i) {
    layouts[i] = {.alias_of = static_cast<uint16_t>(i)};
    spans[i] = bind_one(parameters_[i], views[i], slots, layouts[i]);
  }
  for (const auto& [a, b] : conflicts_) {
    if (spans[a].begin < spans[b].end && spans[b].begin < spans[a].end) join(a, b, views, layouts);
  }
}

void ArrayParameters::specialise(ir::Function& function, std::span<const Layout> layouts) const {
  for (size_t i = 0; i < size(); ++i) {
    const Layout& layout = layouts[i];
    ir::Array& array = function.arrays[parameters_[i].id];
    array.alias_class = parameters_[layout.alias_of].id;
    array.shifted_alias = layout.shifted;
    array.small = layout.small;
    if (parameters_[i].fixed || !layout.unit_stride) continue;
    if (layout.short_row != 0) {
      array.axes.back().extent = layout.short_row;
      for (ir::Node& node : function.nodes) {
        if (node.op != ir::Op::Extent || node.imm != abi::extent_slot(array.slot, array.rank() - 1)) continue;
        node = {.op = ir::Op::Const, .type = Type::I32, .imm = layout.short_row};
      }
    }
    int64_t stride = size_of(array.type);
    const auto axes = std::span(array.axes).last(layout.short_row != 0 ? 2 : packed_axes(array));
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      axis->stride = stride;
      stride *= axis->extent;
    }
  }
}

}  // namespace qd
