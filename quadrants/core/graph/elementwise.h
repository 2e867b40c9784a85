// Elementwise operations on a graph, with the types and the broadcasting of the Python array API standard, and of NumPy
// where that is silent. Promotion inserts casts, so that the operands of a node have one type.
#pragma once

#include "quadrants/core/graph/graph.h"

namespace qd::graph {

Type promoted_type(Type a, Type b);
// `operation` is for an error.
Type common_type(const Graph& graph, std::string_view operation, std::span<const NodeId> operands);
// Lines up two extents, or gives nothing if they differ and neither is 1.
std::optional<HostValue> common_extent(Graph& graph, HostValue a, HostValue b);

NodeId cast(Graph& graph, NodeId x, Type type);
// A cast that the user did not write. It refuses a Python integer that does not fit.
NodeId convert(Graph& graph, NodeId x, Type type);
NodeId bit_cast(Graph& graph, NodeId x, Type type);
// By its name in the standard, if the front end has an operator for it.
NodeId elementwise(Graph& graph, std::string_view name, Nodes operands);
NodeId where(Graph& graph, NodeId condition, NodeId yes, NodeId no);
NodeId constant(Graph& graph, Type type, double value);

}  // namespace qd::graph
