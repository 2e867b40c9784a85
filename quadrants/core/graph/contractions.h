// Reductions and matrix products on a graph.
#pragma once

#include "quadrants/core/graph/graph.h"

namespace qd::graph {

// In the type of `x`. A narrow float is accumulated in f32 and rounded once. Min and Max propagate NaN.
NodeId reduce(Graph& graph, Combine combine, NodeId x, std::vector<int64_t> axes, bool keeps_axes);
NodeId matmul(Graph& graph, NodeId left, NodeId right);
// The same values as a Matmul node, from elementwise products and a Reduce.
NodeId sum_of_products(Graph& graph, NodeId product);

}  // namespace qd::graph
