#pragma once

#include "quadrants/core/graph/kernel_writer.h"
#include "quadrants/core/graph/reducer.h"
#include "quadrants/core/graph/stage_kernels.h"

namespace qd::graph {

// GPU threads that share a row. Each takes every `size`th element along the last axis of a loop.
struct Team {
  ir::Value member;
  ir::Value size;
  ir::Value has_row;
};

// Writes the code for one element of any node of a stage.
class Elements {
 public:
  Elements(const StageSource& source, KernelWriter& writer);

  ir::Value at(NodeId id, ir::Values indices);
  // From here on, `at` gives this value.
  void provide(NodeId id, ir::Values indices, ir::Value value);
  // Stores the root's element. `loops` has an index for each of its long axes.
  void write_root(const ir::Values& loops);
  // One index for each axis of a node, from one for each long axis.
  ir::Values spread(NodeId id, const ir::Values& loops);

  // Whether a node's elements can be found from their row-major position alone.
  bool is_flat(NodeId id);
  ir::Value at_position(NodeId id, ir::Value position);

  // This thread's part of a Reduce's element, before Reducer::result.
  ir::Value partial_reduction(NodeId id, ir::Values indices, const std::optional<Team>& team);
  // Runs `round` for this thread's share of the indices below `extent`.
  ir::Values along(ir::Value extent, const std::optional<Team>& team, const ir::Values& initial,
                   const KernelWriter::Round& round);

 private:
  // Indices, or a row-major position.
  struct Place {
    ir::Values indices;
    bool is_position = false;

    friend auto operator<=>(const Place&, const Place&) = default;
  };

  Place normalised(NodeId id, Place place);
  ir::Value find(NodeId id, Place place);
  ir::Value compute(NodeId id, const Place& place);
  ir::Value operand(NodeId id, const Place& place);
  ir::Value chosen(const Node& where, const Place& place);
  ir::Value reshaped(NodeId id, const ir::Values& indices);
  ir::Value padded(const Node& pad, ir::Values indices);
  ir::Value accumulate(NodeId id, size_t level, ir::Values indices, ir::Value partial, const std::optional<Team>& team);
  const View* view_of(NodeId id);

  Graph& graph_;
  Views& views_;
  const Stage& stage_;
  KernelWriter& w_;
  ir::Builder& b_;
  std::map<std::tuple<NodeId, Place, ir::Value>, ir::Value> known_;  // also by the guard, if it may fail
  std::map<NodeId, bool> is_flat_;
  std::map<NodeId, int> guarded_copies_;
  bool has_kept_ = false;
};

}  // namespace qd::graph
