#pragma once

#include "quadrants/core/graph/graph.h"

namespace qd::graph {

struct Rewritten {
  Nodes outputs;
  std::vector<std::string> remarks;  // why a matrix product was not made to read FP8
};

// Offers each node to each rule once, in order. The old nodes stay as they are.
Rewritten rewrite(Graph& graph, const Nodes& outputs, bool fast_math);

}  // namespace qd::graph
