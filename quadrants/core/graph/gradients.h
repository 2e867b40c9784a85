#pragma once

#include "quadrants/core/graph/graph.h"

namespace qd::graph {

// Reverse mode. Given a seed for each output, it adds the gradient of each of `wanted`, in that node's type and shape.
// Whatever those need of the forward computation is computed again.
Nodes gradients(Graph& graph, const Nodes& outputs, const Nodes& seeds, const Nodes& wanted);

// The row of the op table that has the derivative of an Elementwise.
ir::Op differentiated_as(const Node& node);

}  // namespace qd::graph
