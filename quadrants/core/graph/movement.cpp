#include "quadrants/core/graph/movement.h"

#include <algorithm>

#include "quadrants/core/frontend/context.h"
#include "quadrants/core/graph/elementwise.h"

namespace qd::graph {
namespace {

using frontend::fail;
using ir::Op;
using Error = CompileError::Kind;

bool is_negative(HostValues& host, HostValue value) { return host.holds(host.apply_constant(Op::Lt, value, 0)); }

void check_extents(Graph& graph, const Shape& shape) {
  HostValues& host = graph.host;
  for (const HostValue extent : shape) {
    if (host.holds(host.apply_constant(Op::Le, host.cast(extent, Type::U64), INT32_MAX))) continue;
    fail(Error::Other, "each extent must be from 0 to {}, but the shape is {}", INT32_MAX, graph.describe_shape(shape));
  }
}

NodeId moved(Graph& graph, Kind kind, NodeId x, Shape shape, std::vector<HostValue> values = {},
             std::vector<int64_t> numbers = {}) {
  const Type type = graph[x].type;
  return graph.add({kind, type, std::move(shape), {cast(graph, x, type)}, std::move(values), std::move(numbers)});
}

NodeId slice_axis(Graph& graph, NodeId x, size_t axis, HostValue start, HostValue extent, int64_t step) {
  Shape shape = graph[x].shape;
  Shape starts(shape.size(), graph.host.integer(0));
  std::vector<int64_t> steps(shape.size(), 1);
  shape[axis] = extent;
  starts[axis] = start;
  steps[axis] = step;
  return moved(graph, Kind::Slice, x, std::move(shape), std::move(starts), std::move(steps));
}

HostValue from_end(HostValues& host, HostValue index, HostValue extent) {
  return host.select(host.apply_constant(Op::Lt, index, 0), host.apply(Op::Add, index, extent), index);
}

}  // namespace

std::vector<int64_t> checked_axes(const Graph& graph, NodeId x, std::vector<int64_t> axes) {
  const auto rank = std::ssize(graph[x].shape);
  for (int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) fail(Error::Index, "{} has no axis {}", graph.describe(x), axis);
    if (axis < 0) axis += rank;
    if (std::find(axes.data(), &axis, axis) != &axis) fail(Error::Other, "axis {} is repeated", axis);
  }
  return axes;
}

NodeId copy(Graph& graph, NodeId x) { return moved(graph, Kind::Copy, x, graph[x].shape); }

NodeId broadcast_to(Graph& graph, NodeId x, const Shape& shape) {
  check_extents(graph, shape);
  const Shape& own = graph[x].shape;
  bool fits = own.size() <= shape.size();
  for (size_t back = 1; fits && back <= own.size(); ++back) {
    const HostValue extent = own[own.size() - back];
    const HostValue wanted = shape[shape.size() - back];
    const bool are_equal = graph.host.example(extent) == graph.host.example(wanted);
    fits = graph.is_unit(extent) || graph.host.unify(extent, are_equal ? wanted : graph.host.integer(1));
  }
  if (!fits) fail(Error::Other, "{} does not broadcast to shape {}", graph.describe(x), graph.describe_shape(shape));
  const bool is_same = own.size() == shape.size() && graph.long_extents(own) == graph.long_extents(shape);
  return is_same ? cast(graph, x, graph[x].type) : moved(graph, Kind::Copy, x, shape);
}

NodeId permute_dims(Graph& graph, NodeId x, std::vector<int64_t> axes) {
  axes = checked_axes(graph, x, std::move(axes));
  if (axes.size() != graph[x].rank())
    fail(Error::Other, "{} needs {} axes to permute, not {}", graph.describe(x), graph[x].rank(), axes.size());
  Shape shape;
  for (const int64_t axis : axes) shape.push_back(graph[x].shape[axis]);
  return moved(graph, Kind::Permute, x, std::move(shape), {}, std::move(axes));
}

NodeId reshape(Graph& graph, NodeId x, Shape shape) {
  HostValues& host = graph.host;
  const std::string wanted = graph.describe_shape(shape);
  const HostValue size = host.product(graph[x].shape);
  const auto open = std::ranges::find_if(shape, [&](HostValue extent) { return host.unify(extent, host.integer(-1)); });
  bool fits = true;
  if (open != shape.end()) {
    *open = host.integer(1);
    const HostValue rest = host.product(shape);
    fits = host.holds(host.apply(Op::Lt, host.integer(0), rest));
    // Cancelling names keeps an axis known as the same one.
    Shape left = graph.long_extents(graph[x].shape);
    Shape right;
    for (const HostValue extent : graph.long_extents(shape)) {
      const auto found = std::ranges::find(left, extent);
      found == left.end() ? right.push_back(extent) : static_cast<void>(left.erase(found));
    }
    *open = host.apply(Op::FloorDiv, host.product(left), host.product(right));
  }
  if (!fits || !host.holds(host.apply(Op::Eq, host.product(shape), size)))
    fail(Error::Other, "{} cannot be reshaped to {}", graph.describe(x), wanted);
  check_extents(graph, shape);
  return moved(graph, Kind::Reshape, x, std::move(shape));
}

NodeId expand_dims(Graph& graph, NodeId x, size_t axis) {
  Shape shape = graph[x].shape;
  shape.insert(shape.begin() + axis, graph.host.integer(1));
  return moved(graph, Kind::Reshape, x, std::move(shape));
}

NodeId drop_axes(Graph& graph, NodeId x, std::span<const int64_t> axes) {
  Shape shape;
  for (size_t axis = 0; axis < graph[x].rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      shape.push_back(graph[x].shape[axis]);
    } else if (!graph.host.unify(graph[x].shape[axis], graph.host.integer(1))) {
      fail(Error::Other, "axis {} of {} cannot be dropped, because its extent is not 1", axis, graph.describe(x));
    }
  }
  return axes.empty() ? x : moved(graph, Kind::Reshape, x, std::move(shape));
}

NodeId slice(Graph& graph, NodeId x, size_t axis, HostValue start, HostValue stop, int64_t step) {
  if (step == 0) fail(Error::Other, "the step of a slice must not be zero");
  if (start == ir::kNoValue && stop == ir::kNoValue && step == 1) return x;
  step = std::clamp<int64_t>(step, -INT32_MAX, INT32_MAX);
  HostValues& host = graph.host;
  const HostValue extent = graph[x].shape[axis];
  const HostValue lowest = host.integer(step < 0 ? -1 : 0);
  const HostValue highest = host.apply(Op::Add, extent, lowest);
  const auto bound = [&](HostValue given, bool is_high) {
    if (given == ir::kNoValue) return is_high ? highest : lowest;
    return host.apply(Op::Min, host.apply(Op::Max, from_end(host, given, extent), lowest), highest);
  };
  start = bound(start, step < 0);
  stop = bound(stop, step > 0);
  const HostValue length = step < 0 ? host.apply(Op::Sub, start, stop) : host.apply(Op::Sub, stop, start);
  const HostValue count = host.divide_up(host.apply_constant(Op::Max, length, 0), host.integer(std::abs(step)));
  return slice_axis(graph, x, axis, start, count, step);
}

NodeId take(Graph& graph, NodeId x, size_t axis, HostValue index) {
  HostValues& host = graph.host;
  const HostValue position = from_end(host, index, graph[x].shape[axis]);
  if (is_negative(host, position) || !host.holds(host.apply(Op::Lt, position, graph[x].shape[axis]))) {
    fail(Error::Index, "index {} is out of bounds for axis {} of {}", host.example(index).as_int(), axis,
         graph.describe(x));
  }
  return slice_axis(graph, x, axis, position, host.integer(1), 1);
}

NodeId pad(Graph& graph, NodeId x, const Shape& before, const Shape& after, NodeId fill) {
  HostValues& host = graph.host;
  if (graph[fill].rank() != 0) fail(Error::Other, "pad needs a scalar to fill with, not {}", graph.describe(fill));
  Shape shape = graph[x].shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (is_negative(host, before.at(axis)) || is_negative(host, after.at(axis)))
      fail(Error::Other, "the padding of {} must not be negative", graph.describe(x));
    shape[axis] = host.apply(Op::Add, shape[axis], host.apply(Op::Add, before[axis], after[axis]));
  }
  check_extents(graph, shape);
  const Type type = graph[x].type;
  return graph.add({Kind::Pad, type, std::move(shape), {cast(graph, x, type), convert(graph, fill, type)}, before});
}

}  // namespace qd::graph
