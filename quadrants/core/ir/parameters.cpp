#include "quadrants/core/ir/parameters.h"

#include <algorithm>

namespace qd::ir {
namespace {

void fix_last_extent(Function& function, Array& array, int64_t extent) {
  array.axes.back().extent = extent;
  for (Node& node : function.nodes) {
    if (node.op != Op::Extent || node.imm != abi::extent_slot(array.slot, array.rank() - 1)) continue;
    node = {.op = Op::Const, .type = Type::I32, .imm = static_cast<uint64_t>(extent)};
  }
}

void pack_last_axes(Array& array, size_t count) {
  int64_t stride = size_of(array.type);
  for (size_t axis = array.rank(); axis-- > array.rank() - std::min(count, array.rank());) {
    array.axes[axis].stride = stride;
    stride *= array.axes[axis].extent;
  }
}

}  // namespace

Signature signature_of(const Function& function) {
  Signature signature{.slots = function.argument_slots};
  std::vector<size_t> position;
  for (const Array& array : function.arrays) {
    position.push_back(signature.arrays.size());
    if (array.space != Space::Argument) continue;
    signature.arrays.push_back({array.name, array.type, array.slot, static_cast<uint32_t>(array.rank()),
                                array.element_rank, array.has_fixed_layout(), array.is_field});
  }
  for (const Node& node : function.nodes) {
    if (node.op == Op::Arg && node.imm >= abi::kFirstArgumentSlot) {
      signature.scalars.push_back({static_cast<uint32_t>(node.imm), node.type});
    }
    if (!is_access(node.op) || function.arrays[node.imm].space != Space::Argument) continue;
    Signature::Array& array = signature.arrays[position[node.imm]];
    array.accessed = true;
    array.written |= is_write(node.op);
  }
  for (const ArrayId result : function.results) signature.results.push_back(function.arrays[result].type);
  return signature;
}

Artifact artifact_of(const Function& function, std::string_view target) {
  Artifact artifact{.name = function.name,
                    .target = std::string(target),
                    .frame_bytes = function.frame_bytes,
                    .sites = function.sites,
                    .locations = function.locations};
  for (const ArrayId result : function.results) {
    artifact.results.push_back({function.arrays[result].type, function.arrays[result].slot});
  }
  for (const Node& node : function.nodes) artifact.uses_random |= node.op == Op::Arg && node.imm == abi::kRandomKeySlot;
  return artifact;
}

void assume_layouts(Function& function, std::span<const Layout> layouts) {
  std::vector<ArrayId> parameters;
  for (ArrayId id = 0; id < function.arrays.size(); ++id) {
    Array& array = function.arrays[id];
    if (array.space != Space::Argument) continue;
    const Layout& layout = layouts[parameters.size()];
    parameters.push_back(id);
    array.alias_class = parameters[layout.alias_of];
    array.shifted_alias = layout.shifted;
    array.small = layout.small;
    array.aligned = layout.aligned;
    if (array.has_fixed_layout() || !layout.unit_stride) continue;
    if (layout.short_row != 0) fix_last_extent(function, array, layout.short_row);
    pack_last_axes(array, layout.short_row != 0 ? 2 : array.element_rank + 1);
  }
}

}  // namespace qd::ir
