// A graph in the form in which it runs: kernels and matrix products, over buffers whose sizes the host computes.
#pragma once

#include "quadrants/core/graph/views.h"

namespace qd::graph {

struct KernelCall {
  struct Scalar {
    uint32_t slot;
    Type type;
    HostValue value;
  };

  ir::Function function;
  std::vector<View> arrays;  // for its last array parameters
  std::vector<Scalar> scalars;
};

// A matrix product that the runtime computes, a tile at a time.
struct Product {
  View left;
  View right;
  Type type;
  // Turns a tile of sums into results. Its first array is the tile, and its first slots say where that starts.
  KernelCall epilogue;
};

// If it has both, they are equivalent, and the kernel serves where the runtime cannot compute the product.
struct Step {
  std::optional<Product> product;
  std::optional<KernelCall> kernel;
  View result;
  HostValue bytes;                // of the result
  std::vector<uint32_t> expired;  // temporary buffers that no later step reads
};

// Its buffers are the arguments, then the outputs, then temporaries.
struct Program {
  HostProgram host;
  size_t arguments = 0;
  std::vector<View> outputs;
  size_t buffers = 0;
  std::vector<Step> steps;
  std::string explanation;
};

struct LoweringOptions {
  std::string name;
  bool fast_math = true;
  bool for_gpu = false;
};

// Takes a copy of the graph, which it rewrites.
Program lower(Graph graph, const Nodes& outputs, const LoweringOptions& options);

}  // namespace qd::graph
