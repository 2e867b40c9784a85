// The kernels that a stage becomes. They are the same IR as traced ones, with no bounds checks: guards have made sure.
#pragma once

#include "quadrants/core/graph/program.h"
#include "quadrants/core/graph/schedule.h"

namespace qd::graph {

struct StageSource {
  Graph& graph;
  Views& views;
  const Stage& stage;
  const LoweringOptions& options;
};

// For a stage with no product.
KernelCall loop_kernel(const StageSource& source);
// As Product describes. On the CPU it is serial, since each thread finishes its own tiles.
KernelCall epilogue_kernel(const StageSource& source);
// A product and its epilogue on a GPU, through tiles in shared memory.
KernelCall tiled_product_kernel(const StageSource& source);

}  // namespace qd::graph
