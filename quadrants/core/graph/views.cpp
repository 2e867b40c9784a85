#include "quadrants/core/graph/views.h"

namespace qd::graph {

using ir::Op;

Shape Views::strides_from(HostValue last, const Shape& extents) {
  Shape strides(extents.size());
  for (size_t axis = extents.size(); axis-- > 0; last = graph_.host.apply(Op::Mul, last, extents[axis]))
    strides[axis] = last;
  return strides;
}

const View& Views::store(NodeId id, uint32_t buffer) {
  const Node& node = graph_[id];
  HostValues& host = graph_.host;
  known_[id] =
      View{buffer, node.type, host.integer(0), node.shape, strides_from(host.integer(size_of(node.type)), node.shape)};
  return *known_[id];
}

const std::optional<View>& Views::of(NodeId id) {
  const auto found = known_.find(id);
  return found != known_.end() ? found->second : known_.emplace(id, derive(id)).first->second;
}

std::optional<View> Views::flattened(const View& view) {
  HostValues& host = graph_.host;
  const Shape extents = graph_.long_extents(view.extents);
  const Shape strides = across_unit_axes(graph_, view.strides, view.extents, extents, ir::kNoValue);
  const HostValue last = strides.empty() ? host.integer(0) : strides.back();
  const Shape needed = strides_from(last, extents);
  HostValue agrees = host.apply_constant(Op::Le, host.product(extents), INT32_MAX);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (host.is_fixed(strides[axis], 0) != host.is_fixed(last, 0)) return std::nullopt;
    const HostValue is_unused = host.apply_constant(Op::Le, extents[axis], 1);
    agrees =
        host.apply(Op::And, agrees, host.apply(Op::Or, is_unused, host.apply(Op::Eq, strides[axis], needed[axis])));
  }
  if (!host.holds(agrees)) return std::nullopt;
  return View{view.buffer, view.type, view.offset, {host.product(extents)}, {last}};
}

std::optional<View> Views::reshaped(NodeId id, View view) {
  const Shape& shape = graph_[id].shape;
  if (graph_.keeps_axes(id)) {
    view.strides = across_unit_axes(graph_, view.strides, view.extents, shape, graph_.host.integer(0));
  } else if (const auto flat = flattened(view)) {
    view.strides = strides_from(flat->strides[0], shape);
  } else {
    return std::nullopt;
  }
  view.extents = shape;
  return view;
}

std::optional<View> Views::derive(NodeId id) {
  const Node& node = graph_[id];
  HostValues& host = graph_.host;
  if (node.kind == Kind::Argument)
    return View{static_cast<uint32_t>(node.numbers[0]), node.type, host.integer(0), node.shape, node.values};
  if (node.kind < Kind::Copy || node.kind > Kind::Reshape) return std::nullopt;
  const std::optional<View>& source = of(node.inputs[0]);
  if (!source) return std::nullopt;
  if (node.kind == Kind::Reshape) return reshaped(id, *source);

  View view{source->buffer, source->type, source->offset, node.shape, Shape(node.rank(), host.integer(0))};
  for (size_t axis = 0; axis < source->extents.size(); ++axis) {
    if (node.kind == Kind::Permute) {
      view.strides[axis] = source->strides[node.numbers[axis]];
    } else if (node.kind == Kind::Slice) {
      view.offset = host.apply(Op::Add, view.offset, host.apply(Op::Mul, source->strides[axis], node.values[axis]));
      view.strides[axis] = host.apply_constant(Op::Mul, source->strides[axis], node.numbers[axis]);
    } else if (!graph_.is_unit(source->extents[axis])) {
      view.strides[node.rank() - source->extents.size() + axis] = source->strides[axis];
    }
  }
  return view;
}

}  // namespace qd::graph
