// Operations on a graph that rearrange elements and compute nothing.
#pragma once

#include "quadrants/core/graph/graph.h"

namespace qd::graph {

// Counts negative axes from the end, and refuses one that `x` lacks or that is repeated.
std::vector<int64_t> checked_axes(const Graph& graph, NodeId x, std::vector<int64_t> axes);

NodeId copy(Graph& graph, NodeId x);
NodeId broadcast_to(Graph& graph, NodeId x, const Shape& shape);
NodeId permute_dims(Graph& graph, NodeId x, std::vector<int64_t> axes);
// One extent may be -1.
NodeId reshape(Graph& graph, NodeId x, Shape shape);
// Adds an axis of extent 1, or drops some.
NodeId expand_dims(Graph& graph, NodeId x, size_t axis);
NodeId drop_axes(Graph& graph, NodeId x, std::span<const int64_t> axes);
// With Python's rules. A missing bound is kNoValue.
NodeId slice(Graph& graph, NodeId x, size_t axis, HostValue start, HostValue stop, int64_t step);
// Keeps the axis, with extent 1.
NodeId take(Graph& graph, NodeId x, size_t axis, HostValue index);
NodeId pad(Graph& graph, NodeId x, const Shape& before, const Shape& after, NodeId fill);

}  // namespace qd::graph
