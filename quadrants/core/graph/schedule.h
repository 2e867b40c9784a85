// Decides which nodes are written to memory. Every other node is computed inside the passes that read it.
#pragma once

#include "quadrants/core/graph/graph.h"

namespace qd::graph {

// One pass over memory, which writes its root. Its loops are over the root's long axes.
struct Stage {
  // A node that is computed before the loops that do not index it.
  struct Hoisted {
    NodeId node;
    std::vector<int> loops;  // for each of its axes, the loop that indexes it; negative for an axis of extent 1
  };

  NodeId root;
  // A product that has the root's long axes. The rest of the stage is then its epilogue.
  std::optional<NodeId> product;
  // Reductions to one value, in order.
  Nodes totals;
  // If there are other reductions, they run inside this many of the loops, which makes each iteration a row.
  size_t row_loops = 0;
  std::vector<Hoisted> for_each_row;
  // A costly node that several loops over a row need. The first keeps it in the root's memory for the others.
  std::optional<NodeId> kept;
};

// In the order in which they run. Each output is the root of one.
std::vector<Stage> schedule(Graph& graph, const Nodes& outputs);

}  // namespace qd::graph
